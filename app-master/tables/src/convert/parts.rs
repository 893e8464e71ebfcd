//! The deserializer's way through a value that has parts.

use std::borrow::Cow;
use std::fmt::Display;

use serde::de::{self, DeserializeSeed};

use super::{Reader, Rules, misfit, text};
use crate::shape::same_name;
use crate::value::{Fault, Value};

#[derive(Clone, Copy)]
pub(super) enum Wanted {
    List,
    Tuple,
    Map,
    Struct(&'static [&'static str]),
}

/// The items of a list, or the entries of a map or a struct.
pub(super) struct Parts<'a> {
    whole: &'a Value<'a>,
    rules: &'a Rules,
    /// Of the struct that is being filled, if it is one.
    fields: &'static [&'static str],
    next: usize,
    count: usize,
}

impl<'a> Parts<'a> {
    pub fn of(whole: &'a Value<'a>, wanted: Wanted, rules: &'a Rules) -> Result<Self, Fault> {
        let count = match (whole, wanted) {
            (Value::List(items), Wanted::List | Wanted::Tuple) => items.len(),
            (Value::Bytes(bytes), Wanted::List | Wanted::Tuple) => bytes.len(),
            (Value::Uuid(bytes), Wanted::List | Wanted::Tuple) => bytes.len(),
            (Value::Map(entries), Wanted::Map | Wanted::Struct(_)) => entries.len(),
            // The members of JSON's objects have no order.
            (Value::Struct(members), Wanted::Tuple) if is_unnumbered_json(members) => {
                return Err(misfit(whole, "a tuple"));
            }
            (Value::Struct(members), Wanted::Tuple | Wanted::Map | Wanted::Struct(_)) => members.len(),
            (_, Wanted::List) => return Err(misfit(whole, "a list")),
            (_, Wanted::Tuple) => return Err(misfit(whole, "a tuple")),
            (_, Wanted::Map) => return Err(misfit(whole, "a map")),
            (_, Wanted::Struct(_)) => return Err(misfit(whole, "a struct")),
        };
        let fields = if let Wanted::Struct(fields) = wanted { fields } else { &[] };
        Ok(Self { whole, rules, fields, next: 0, count })
    }

    /// A record may leave columns out, but not the end of a list.
    pub fn check_none_is_left(&self) -> Result<(), Fault> {
        match self.next < self.count && !matches!(self.whole, Value::Struct(_)) {
            true => Err(Fault::new(format_args!("it has {} items, and the field takes {}", self.count, self.next))),
            false => Ok(()),
        }
    }

    pub fn check_is_variant(&self) -> Result<(), Fault> {
        if self.count == 1 { Ok(()) } else { Err(misfit(self.whole, "an enum")) }
    }

    fn key(&self) -> Option<Cow<'a, Value<'a>>> {
        match self.whole {
            Value::Map(entries) => Some(Cow::Borrowed(&entries.get(self.next)?.0)),
            Value::Struct(members) => {
                let name = &*members.get(self.next)?.0;
                let is_spelled = self.fields.get(self.next) == Some(&name) || self.fields.contains(&name);
                let is_free = |field: &&str| members.iter().all(|(other, _)| other != field);
                let in_other_case = || self.fields.iter().copied().find(|field| same_name(field, name)).filter(is_free);
                Some(Cow::Owned(Value::Text(if is_spelled { name } else { in_other_case().unwrap_or(name) }.into())))
            }
            _ => None,
        }
    }

    fn take(&mut self) -> Cow<'a, Value<'a>> {
        let index = self.next;
        self.next += 1;
        match self.whole {
            Value::List(items) => Cow::Borrowed(&items[index]),
            Value::Map(entries) => Cow::Borrowed(&entries[index].1),
            Value::Struct(members) => Cow::Borrowed(&members[index].1),
            Value::Bytes(bytes) => Cow::Owned(Value::Int(bytes[index].into())),
            Value::Uuid(bytes) => Cow::Owned(Value::Int(bytes[index].into())),
            _ => unreachable!("nothing else has parts"),
        }
    }

    #[cold]
    fn blame(&self, fault: Fault, index: usize, value: &Value) -> Fault {
        let name: &dyn Display = match self.whole {
            Value::Map(entries) => &entries[index].0,
            Value::Struct(members) => &members[index].0,
            _ => &index,
        };
        let scalar =
            Reader::new(value, self.rules).opened().ok().filter(|it| **it == Value::Null || text(it).is_some());
        fault.at(name, scalar.as_deref().unwrap_or(value))
    }
}

fn is_unnumbered_json(members: &[(Cow<str>, Value)]) -> bool {
    let is_numbered =
        |(name, number): (&Cow<str>, usize)| name.strip_prefix('_').is_some_and(|n| n.parse() == Ok(number));
    members.iter().any(|(_, value)| matches!(value, Value::Json(_)))
        && !members.iter().map(|it| &it.0).zip(1..).all(is_numbered)
}

impl<'de> de::SeqAccess<'de> for Parts<'_> {
    type Error = Fault;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        (self.next < self.count).then(|| de::MapAccess::next_value_seed(self, seed)).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.count - self.next)
    }
}

impl<'de> de::MapAccess<'de> for Parts<'_> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        let Some(key) = self.key() else { return Ok(None) };
        seed.deserialize(Reader::new(&key, self.rules)).map(Some).map_err(|fault| self.blame(fault, self.next, &key))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        let value = self.take();
        seed.deserialize(Reader::new(&value, self.rules)).map_err(|fault| self.blame(fault, self.next - 1, &value))
    }
}
