//! Reading a spec so that no field is dropped in silence: each is taken, warned of or refused, and what is left over is
//! refused too.

use std::cell::RefCell;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use stokehold_protocol::SpecError;

pub type Read<T> = Result<T, SpecError>;

pub struct Fields<'a> {
    path: String,
    left: Map<String, Value>,
    warnings: &'a RefCell<Vec<String>>,
}

/// The operator's own defaults leave such values behind.
fn says_nothing(value: &Value) -> bool {
    value.is_null()
        || *value == ""
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(Map::is_empty)
}

impl<'a> Fields<'a> {
    pub fn new(path: String, value: Value, warnings: &'a RefCell<Vec<String>>) -> Read<Self> {
        let mut left = match value {
            Value::Object(fields) => fields,
            Value::Null => Map::new(),
            _ => return Err(SpecError::new(path, "must hold fields by name")),
        };
        left.retain(|_, value| !says_nothing(value));
        Ok(Self { path, left, warnings })
    }

    fn path_of(&self, name: &str) -> String {
        format!("{}.{name}", self.path)
    }

    pub fn fault(&self, name: &str, problem: impl ToString) -> SpecError {
        SpecError::new(self.path_of(name), problem.to_string())
    }

    pub fn take<T: DeserializeOwned>(&mut self, name: &str) -> Read<Option<T>> {
        self.left
            .remove(name)
            .map(|value| serde_json::from_value(value).map_err(|error| self.fault(name, error)))
            .transpose()
    }

    pub fn or_default<T: DeserializeOwned + Default>(&mut self, name: &str) -> Read<T> {
        Ok(self.take(name)?.unwrap_or_default())
    }

    /// A field of one of Kubernetes' own types. A template has no schema, so it may hold what those types lack.
    pub fn take_as<T: DeserializeOwned + Serialize>(&mut self, name: &str) -> Read<Option<Value>> {
        let Some(stated) = self.left.get(name).cloned() else { return Ok(None) };
        let known = serde_json::json!(self.take::<T>(name)?);
        self.warn_of_lost(name, &stated, &known);
        Ok(Some(known))
    }

    fn warn_of_lost(&self, path: &str, stated: &Value, known: &Value) {
        match stated {
            _ if says_nothing(stated) => {}
            _ if known.is_null() => self.warn(path, "Kubernetes has no such field there"),
            Value::Object(fields) => {
                fields.iter().for_each(|(name, it)| self.warn_of_lost(&format!("{path}.{name}"), it, &known[name]))
            }
            Value::Array(items) => {
                (0..).zip(items).for_each(|(at, it)| self.warn_of_lost(&format!("{path}[{at}]"), it, &known[at]))
            }
            _ => {}
        }
    }

    pub fn part(&mut self, name: &str) -> Read<Self> {
        Self::new(self.path_of(name), self.left.remove(name).unwrap_or_default(), self.warnings)
    }

    pub fn parts(&mut self, name: &str) -> Read<Vec<Self>> {
        let items = self.or_default::<Vec<Value>>(name)?.into_iter().enumerate();
        items.map(|(at, item)| Self::new(self.path_of(&format!("{name}[{at}]")), item, self.warnings)).collect()
    }

    pub fn peek(&self, name: &str) -> &Value {
        self.left.get(name).unwrap_or(&Value::Null)
    }

    pub fn warn(&self, name: &str, why: &str) {
        self.warnings.borrow_mut().push(format!("{} has no effect: {why}", self.path_of(name)));
    }

    pub fn harmless(&mut self, names: &[&str], why: &str) {
        for name in names {
            if self.left.remove(*name).is_some_and(|value| value != false) {
                self.warn(name, why);
            }
        }
    }

    pub fn refuse(&self, name: &str, why: &str) -> Read<()> {
        if self.left.contains_key(name) { Err(self.fault(name, format!("is not supported: {why}"))) } else { Ok(()) }
    }

    /// What has not been taken, for a part whose other fields are all Kubernetes' own.
    pub fn rest_as<T: DeserializeOwned + Serialize>(self) -> Read<Value> {
        let (above, name) = self.path.rsplit_once('.').unwrap_or_default();
        let left = Map::from_iter([(name.to_owned(), self.left.into())]);
        Ok(Self { path: above.to_owned(), left, warnings: self.warnings }.take_as::<T>(name)?.unwrap_or_default())
    }

    pub fn finish(self) -> Read<()> {
        self.left.keys().try_for_each(|name| self.refuse(name, "Stokehold does not know this field"))
    }
}
