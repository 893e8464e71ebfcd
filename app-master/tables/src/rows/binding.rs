//! Which column or folder fills each field of a record.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io;

use stokehold_storage::{PartitionFolder, TableFile, bad_data};

use crate::shape::{Field, Shape, same_name};
use crate::value::{Fault, Value};

/// How many columns a message lists.
const LISTED: usize = 30;

/// The fields of one type, matched with the columns of one file.
pub struct Binding {
    pub(crate) slots: Vec<Slot>,
    columns: Vec<String>,
    /// The fields that have no slot.
    absent: Vec<String>,
}

pub(crate) struct Slot {
    pub name: String,
    pub shape: Shape,
    pub source: Source,
}

pub(crate) enum Source {
    Column(usize),
    Folder(Value<'static>),
}

impl Binding {
    /// A column of the file wins over a folder. A tuple takes the first columns, unless they have its names. A record
    /// without fields, such as a map, takes all columns and the folders below the one that was named.
    pub(crate) fn new(shape: &Shape, columns: Vec<String>, file: &TableFile) -> io::Result<Self> {
        let in_order = |shape_at: &dyn Fn(usize) -> Option<Shape>| -> Vec<Slot> {
            let slot = |(at, name): (usize, &String)| {
                Some(Slot { name: name.clone(), shape: shape_at(at)?, source: Source::Column(at) })
            };
            columns.iter().enumerate().map_while(slot).collect()
        };
        let (slots, absent) = match shape.without_option() {
            Shape::Struct(fields) => by_name(fields, &columns, &file.partitions())?,
            Shape::Tuple(items) => match by_name(items, &columns, &file.partitions())? {
                (slots, absent) if absent.is_empty() => (slots, absent),
                _ => (in_order(&|at| Some(items.get(at)?.shape.clone())), Vec::new()),
            },
            other => {
                let each = if let Shape::Map(_, value) = other { value } else { &Shape::Unknown };
                let mut slots = in_order(&|_| Some(each.clone()));
                let folders = file.partitions_below_input();
                let new = folders.iter().filter(|folder| !columns.iter().any(|name| same_name(name, &folder.key)));
                slots.extend(new.map(|folder| Slot::of_folder(&folder.key, each, folder)));
                (slots, Vec::new())
            }
        };
        Ok(Self { slots, columns, absent })
    }

    /// Refuses a file that would give nothing but `None`, unless a warning can name the column that was meant.
    pub(crate) fn check_any_is_filled(self) -> io::Result<Self> {
        let none = || format!("none of the fields {:?} is among the columns {}", self.absent, self.listed());
        let is_near = |field: &String| !advice(field, self.unused()).is_empty();
        if self.slots.is_empty() && !self.absent.is_empty() && !self.absent.iter().any(is_near) {
            Err(bad_data(none()))
        } else {
            Ok(self)
        }
    }

    /// `cell` is asked for each column that is needed.
    pub(crate) fn row<'a>(&'a self, mut cell: impl FnMut(usize, &Slot) -> Value<'a>) -> Value<'a> {
        let member = |slot: &'a Slot| match &slot.source {
            Source::Column(index) => (Cow::from(&slot.name), cell(*index, slot)),
            Source::Folder(Value::Text(text)) => (Cow::from(&slot.name), Value::Text(Cow::Borrowed(text))),
            Source::Folder(_) => (Cow::from(&slot.name), Value::Null),
        };
        Value::Struct(self.slots.iter().map(member).collect())
    }

    /// A missing column is a fault of the whole file, so it must not be skipped row by row.
    pub(crate) fn check_is_of_the_row(&self, fault: &Fault) -> io::Result<()> {
        match (fault.0.missing, &fault.0.column) {
            (Some(field), None) => Err(bad_data(format_args!(
                "missing field `{field}`: its columns are {}{}",
                self.listed(),
                advice(field, self.unused())
            ))),
            _ => Ok(()),
        }
    }

    fn listed(&self) -> String {
        let more = if self.columns.len() > LISTED { " and more" } else { "" };
        format!("{:?}{more}", &self.columns[..self.columns.len().min(LISTED)])
    }

    fn unused(&self) -> impl Iterator<Item = &String> {
        let is_used = |at| self.slots.iter().any(|slot| matches!(slot.source, Source::Column(used) if used == at));
        self.columns.iter().enumerate().filter(move |(at, _)| !is_used(*at)).map(|(_, name)| name)
    }
}

impl Slot {
    fn of_folder(name: &str, shape: &Shape, folder: &PartitionFolder) -> Self {
        let text = folder.value.clone().filter(|text| !shape.takes_folder_as_null(text));
        let source = Source::Folder(text.map_or(Value::Null, |text| Value::Text(text.into())));
        Self { name: name.to_owned(), shape: shape.clone(), source }
    }
}

fn by_name(fields: &[Field], columns: &[String], folders: &[PartitionFolder]) -> io::Result<(Vec<Slot>, Vec<String>)> {
    let (mut slots, mut absent) = (Vec::new(), Vec::new());
    for field in fields {
        let Field { name, shape, .. } = field;
        match (field.find(columns, fields).map_err(bad_data)?, folders.iter().rfind(|it| field.is_named(&it.key))) {
            (Some(at), _) => slots.push(Slot { name: name.clone(), shape: shape.clone(), source: Source::Column(at) }),
            (None, Some(folder)) => slots.push(Slot::of_folder(name, shape, folder)),
            (None, None) => absent.push(name.clone()),
        }
    }
    Ok((slots, absent))
}

fn advice<'a>(field: &str, columns: impl Iterator<Item = &'a String>) -> String {
    let letters = |name: &str| String::from_iter(name.to_lowercase().chars().filter(|letter| letter.is_alphanumeric()));
    let likeness = |column: &str| strsim::normalized_damerau_levenshtein(&letters(column), &letters(field));
    match columns.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|nearest| likeness(nearest) > 0.3) {
        Some(name) => format!("; the nearest is `{name}`, which `#[serde(rename = {name:?})]` would read"),
        None => String::new(),
    }
}

/// The end of a warning, for each field that no file fills. It takes no more bindings once it has seen every field
/// filled.
pub fn warn_of_absent_columns(bindings: &mut dyn Iterator<Item = Binding>) -> Vec<String> {
    let (mut absent, mut unused) = (None::<Vec<String>>, BTreeSet::new());
    while absent.as_ref().is_none_or(|absent| !absent.is_empty())
        && let Some(binding) = bindings.next()
    {
        unused.extend(binding.unused().cloned());
        absent.get_or_insert_with(|| binding.absent.clone()).retain(|field| binding.absent.contains(field));
    }
    let warning = |field: &String| format!("the column `{field}`{}", advice(field, unused.iter()));
    absent.iter().flatten().map(warning).collect()
}
