//! Which fields of a record go into a file, and which name its folder.

use std::fmt::Write;

use stokehold_storage::{PartitionFolder, PartitionKey};

use super::keys;
use crate::shape::{Field, Leaf, Shape};
use crate::value::{Fault, Value};

/// How the records of one type are written.
#[derive(Clone)]
pub struct Layout {
    /// What is left of a record for its file.
    pub(crate) row: Shape,
    /// Each with its place among the fields.
    keys: Vec<(usize, Field)>,
}

impl Layout {
    pub fn new(record: Shape, keys: &[String]) -> Result<Self, String> {
        if keys.is_empty() {
            return Ok(Self { row: record, keys: Vec::new() });
        }
        let fields = columns_of(&record)?;
        let key = |(nth, key): (usize, &String)| {
            let names = || Vec::from_iter(fields.iter().map(|field| &field.name));
            let at = fields.iter().position(|field| field.name == *key);
            let at =
                at.ok_or_else(|| format!("`partition_by` names `{key}`, which is none of its fields {:?}", names()))?;
            match fields[at].shape.without_option() {
                _ if keys[..nth].contains(key) => Err(format!("`partition_by` names `{key}` twice")),
                Shape::Leaf(leaf) if !matches!(leaf, Leaf::Bytes | Leaf::Json) => Ok((at, fields[at].clone())),
                _ => Err(format!("`{key}` cannot name a folder, as text, a number or a date can")),
            }
        };
        let rest = Vec::from_iter(fields.iter().filter(|field| !keys.contains(&field.name)).cloned());
        let keys = keys.iter().enumerate().map(key).collect::<Result<_, _>>()?;
        match rest.is_empty() {
            true => Err("`partition_by` names all its fields, which leaves none for the files".into()),
            false => Ok(Self { row: Shape::Struct(rest), keys }),
        }
    }

    pub fn keys(&self) -> Vec<PartitionKey> {
        self.keys.iter().map(|(_, field)| keys::key(field)).collect()
    }

    pub(crate) fn columns(&self) -> Result<&[Field], String> {
        columns_of(&self.row)
    }

    /// Takes the keys out of a record, and replaces `folder` with the path that they make.
    pub fn take_folder(&self, record: &mut Value, folder: &mut String) -> Result<(), Fault> {
        folder.clear();
        for (at, key) in &self.keys {
            let value = member(record, *at, &key.name);
            let text = match (value, key.shape.without_option()) {
                (Value::Null, _) => None,
                // Equal decimals must share a folder.
                (Value::Text(text), Shape::Leaf(Leaf::Decimal)) if text.contains('.') => {
                    Some(text.trim_end_matches('0').trim_end_matches('.').to_owned())
                }
                // Spark takes it for a time only with a space.
                (Value::Text(text), Shape::Leaf(Leaf::DateTime)) => Some(text.replace('T', " ")),
                _ => Some(value.to_string()),
            };
            if text.as_deref() == Some("") {
                let cause =
                    "an empty string cannot name a folder, since Hive and Spark take it for null; make it `None`";
                return Err(Fault::new(cause).at(&key.name, &Value::Null));
            }
            let separator = if folder.is_empty() { "" } else { "/" };
            _ = write!(folder, "{separator}{}", PartitionFolder { key: key.name.clone(), value: text });
        }
        if let Value::List(items) = record {
            *record = Value::Struct((1..).map(|number| format!("_{number}").into()).zip(items.drain(..)).collect());
        }
        if let Value::Struct(members) = record {
            members.retain(|(name, _)| self.keys.iter().all(|(_, key)| key.name != *name));
        }
        let columns = self.row.fields().unwrap_or_default();
        check_members(record, columns.len(), &|at| &columns[at].name)
    }
}

fn columns_of(record: &Shape) -> Result<&[Field], String> {
    match record {
        Shape::Struct(fields) | Shape::Tuple(fields) if !fields.is_empty() => Ok(fields),
        _ => Err("it must be a struct or a tuple, with at least one field and without `flatten`".into()),
    }
}

/// A field of a captured struct or tuple. One that was skipped is null.
pub(crate) fn member<'a>(record: &'a Value<'a>, at: usize, name: &str) -> &'a Value<'a> {
    let found = match record {
        Value::List(items) => items.get(at),
        Value::Struct(members) => members.get(at).into_iter().chain(members).find(|it| it.0 == name).map(|it| &it.1),
        _ => None,
    };
    found.unwrap_or(&Value::Null)
}

/// Columns come from the record's `Deserialize`, so a field that its `Serialize` names otherwise would be lost.
pub(crate) fn check_members<'a>(
    record: &Value,
    columns: usize,
    name_of: &dyn Fn(usize) -> &'a str,
) -> Result<(), Fault> {
    let Value::Struct(members) = record else { return Ok(()) };
    let has_column = |at: usize, name: &str| (at..columns).chain(0..columns).any(|column| name_of(column) == name);
    match members.iter().enumerate().find(|(at, (name, _))| !has_column(*at, name)) {
        Some((_, (name, _))) => Err(Fault::new(format_args!(
            "the field `{name}` has no column, as it is not deserialized by that name; use `rename` or `skip` both ways"
        ))),
        None => Ok(()),
    }
}
