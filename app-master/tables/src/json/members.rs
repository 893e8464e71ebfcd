//! From the members of a line's object to typed columns, without an allocation.
//!
//! Lines mostly have the same names in the same order, so a name is compared with the likely one and not parsed. Plain
//! strings and numbers are passed here, which halves a line's time; serde_json passes all other values.

use std::cell::LazyCell;

use memchr::memchr;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::columns::{Column, Columns};
use crate::convert::{Rules, check_depth, open, parse_json};
use crate::rows::{Binding, Source};
use crate::shape::{Field, Shape};
use crate::value::Value;

/// Bounds the search for a name that is not where it was in the line before.
const MAX_NAMES: usize = 256;

pub(super) struct Members {
    pub columns: Columns,
    pub names: Names,
    /// What fills each field that a line does not name.
    folders: Vec<Option<Value<'static>>>,
}

/// The names in lines that the record has taken as values, each as JSON and with its field. A line with any other is
/// odd, since only the record knows whether it allows a member that it does not name.
pub(super) struct Names {
    fields: Vec<Field>,
    known: Vec<(String, Option<usize>)>,
    is_incomplete: bool,
}

impl Members {
    pub fn new(shape: &Shape, folders: &Binding, rules: &Rules) -> Option<Self> {
        let Shape::Struct(fields) = shape else { return None };
        let folder = |field: &Field| match &folders.slots.iter().find(|slot| slot.name == field.name)?.source {
            Source::Folder(value) => Some(value.clone()),
            Source::Column(_) => None,
        };
        let names = Names { fields: fields.clone(), known: Vec::new(), is_incomplete: false };
        Some(Self { columns: Columns::new(fields, rules)?, names, folders: fields.iter().map(folder).collect() })
    }

    /// False if the row is odd.
    pub fn gather(&mut self, line: &str, rules: &Rules) -> bool {
        let row = self.columns.rows;
        if self.push_members(line, rules).is_none() {
            return false;
        }
        self.columns.fields.iter_mut().zip(&self.folders).all(|(column, folder)| match (column.len() - row, folder) {
            (0, Some(value)) => column.push(value, rules),
            (0, None) => column.push_absent(),
            (times, _) => times == 1,
        })
    }

    fn push_members(&mut self, line: &str, rules: &Rules) -> Option<()> {
        let has_escapes = line.bytes().fold(false, |has, byte| has | (byte < b' ') | (byte == b'\\'));
        let is_shallow = LazyCell::new(|| check_depth(line).is_ok());
        let (mut rest, mut likely) = (after(b'{', line)?, 0);
        loop {
            let at = self.names.find(rest, likely)?;
            let (name, field) = &self.names.known[at];
            let value;
            (value, rest) = split_value(after(b':', &rest[name.len()..])?, has_escapes)?;
            if value.starts_with(['[', '{']) && !*is_shallow {
                return None;
            }
            if let Some(field) = field {
                push(&mut self.columns.fields[*field], value, has_escapes, rules).then_some(())?;
            }
            let Some(more) = after(b',', rest) else { return after(b'}', rest)?.is_empty().then_some(()) };
            (rest, likely) = (more, at + 1);
        }
    }
}

impl Names {
    /// The one that `text` starts with.
    #[inline]
    fn find(&mut self, text: &str, likely: usize) -> Option<usize> {
        let found = (likely..self.known.len()).chain(0..likely).find(|&at| text.starts_with(&self.known[at].0));
        self.is_incomplete |= found.is_none();
        found
    }

    /// Is given each odd line that the record took.
    pub fn learn(&mut self, line: Option<&str>) {
        let Some(line) = line.filter(|_| self.is_incomplete && self.known.len() < MAX_NAMES) else { return };
        _ = parse_json(line, &mut |object| {
            let Value::Struct(members) = object else { return Ok(()) };
            for (name, _) in members.iter().take(MAX_NAMES) {
                let quoted = Value::Text(name.clone()).as_json().to_string();
                if self.known.iter().all(|(known, _)| *known != quoted) {
                    let mut named = (0..self.fields.len()).filter(|&at| self.fields[at].is_named(name));
                    let (field, other) = (named.next(), named.next());
                    self.known.extend(other.is_none().then_some((quoted, field)));
                }
            }
            Ok(())
        });
        self.is_incomplete = false;
    }
}

/// What follows a mark, without the spaces around that.
#[inline]
fn after(mark: u8, text: &str) -> Option<&str> {
    let spaces = |text: &str| text.bytes().take_while(|&byte| byte == b' ').count();
    let at = spaces(text);
    let rest = text.get(at + 1..).filter(|_| text.as_bytes()[at] == mark)?;
    rest.get(spaces(rest)..)
}

/// The valid value that `text` starts with, and the rest.
#[inline]
fn split_value(text: &str, has_escapes: bool) -> Option<(&str, &str)> {
    let length = match text.as_bytes() {
        [b'"', rest @ ..] if !has_escapes => memchr(b'"', rest)? + 2,
        number if let Some(length) = plain_number(number) => length,
        [b'\t', ..] => return None,
        _ => <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(text)).ok()?.get().len(),
    };
    text.split_at_checked(length)
}

/// The length of the number that `text` starts with, unless it has an exponent.
#[inline]
fn plain_number(text: &[u8]) -> Option<usize> {
    let digits = |start: usize| text[start..].iter().position(|byte| !byte.is_ascii_digit()).filter(|&count| count > 0);
    let sign = usize::from(text.first() == Some(&b'-'));
    let mut end = sign + digits(sign).filter(|&count| count == 1 || text[sign] != b'0')?;
    if text[end] == b'.' {
        end += 1 + digits(end + 1)?;
    }
    (!matches!(text[end], b'e' | b'E')).then_some(end)
}

#[inline]
fn push(column: &mut Column, json: &str, has_escapes: bool, rules: &Rules) -> bool {
    let is_plain = match json.as_bytes() {
        [b'"', text @ .., b'"'] => !(has_escapes && text.contains(&b'\\')) && column.push_plain(text),
        number @ [b'-' | b'0'..=b'9', ..] => column.push_plain(number),
        _ => false,
    };
    is_plain || open(json).is_ok_and(|value| column.push(&value, rules))
}
