//! JSON text, taken apart a level at a time. Numbers stay text until a field's type is known, so none is rounded.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::value::{Fault, Value};

/// How deep arrays and objects may be inside each other.
const MAX_DEPTH: usize = 100;
/// What Python and DuckDB write for floats, although JSON has no such words.
const NOT_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// Checks all of `text`, and gives its first level to `take`.
pub(crate) fn parse_json(text: &str, take: &mut dyn FnMut(&Value) -> Result<(), Fault>) -> Result<(), Fault> {
    check_depth(text)?;
    let text = text.trim_matches([' ', '\t', '\r', '\n']);
    let parse = |text| match text {
        _ if str::starts_with(text, ['{', '[']) => first_level(text),
        _ => serde_json::from_str::<&RawValue>(text).map(|scalar| Value::Json(scalar.get())),
    };
    let error = match parse(text) {
        Ok(value) => return take(&value),
        Err(error) => error,
    };
    let mended = quote_words(text);
    take(&parse(&mended).map_err(|_| match error.is_eof() {
        true => Fault::new("its JSON ends early"),
        false => Fault::new(format_args!("it is not valid JSON, at byte {}", error.column())),
    })?)
}

/// Opens one level of JSON that is known to be valid.
pub(crate) fn open(json: &str) -> Result<Value<'_>, Fault> {
    first_level(json).map_err(|_| Fault::new("it has an escape that stands for no character"))
}

fn first_level(json: &str) -> serde_json::Result<Value<'_>> {
    Ok(match json.as_bytes().first() {
        Some(b'{') => Value::Struct(serde_json::from_str::<Members>(json)?.0),
        Some(b'[') => Value::List(
            serde_json::from_str::<Vec<&RawValue>>(json)?.iter().map(|item| Value::Json(item.get())).collect(),
        ),
        Some(b'"') if !json.contains('\\') => Value::Cell(json[1..json.len() - 1].into()),
        Some(b'"') => Value::Cell(serde_json::from_str::<String>(json)?.into()),
        Some(b'n') => Value::Null,
        Some(first @ (b't' | b'f')) => Value::Bool(*first == b't'),
        _ => Value::Number(json.into()),
    })
}

struct Members<'a>(Vec<(Cow<'a, str>, Value<'a>)>);

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::with_capacity(8)))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some((Name(name), value)) = members.next_entry::<_, &RawValue>()? {
            self.0.push((name, Value::Json(value.get())));
        }
        Ok(self)
    }
}

fn outside_strings(text: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut is_inside, mut is_escaped) = (false, false);
    text.bytes().enumerate().filter(move |&(_, byte)| {
        is_inside ^= byte == b'"' && !is_escaped;
        is_escaped = is_inside && byte == b'\\' && !is_escaped;
        !is_inside
    })
}

pub(crate) fn check_depth(text: &str) -> Result<(), Fault> {
    let mut depth = 0usize;
    let is_too_deep = |(_, byte)| {
        depth = (depth + usize::from(matches!(byte, b'[' | b'{'))).saturating_sub(matches!(byte, b']' | b'}').into());
        depth > MAX_DEPTH
    };
    let could_be = memchr::memchr2_iter(b'[', b'{', text.as_bytes()).nth(MAX_DEPTH).is_some();
    match could_be && outside_strings(text).any(is_too_deep) {
        true => Err(Fault::new(format_args!("its JSON is nested deeper than the limit of {MAX_DEPTH} levels"))),
        false => Ok(()),
    }
}

fn quote_words(text: &str) -> String {
    let (mut mended, mut copied) = (String::new(), 0);
    for (at, _) in outside_strings(text) {
        let word = NOT_FINITE.iter().find(|word| at >= copied && text.as_bytes()[at..].starts_with(word.as_bytes()));
        if let Some(word) = word {
            mended.extend([&text[copied..at], "\"", word, "\""]);
            copied = at + word.len();
        }
    }
    mended + &text[copied..]
}
