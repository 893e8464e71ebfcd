//! From a [`Value`] to a field's type. No conversion changes a value, except that a float takes a decimal's nearest.

pub(crate) mod binary;
mod nested;
pub(crate) mod numbers;
mod parts;
mod reader;
pub(crate) mod times;

use std::borrow::Cow;
use std::sync::OnceLock;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

pub use binary::BinaryText;
pub(crate) use nested::{check_depth, open, parse_json};
pub use reader::Reader;

use crate::value::{Fault, TimeUnit, Value};

/// How a file spells what it could spell in several ways.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rules {
    pub date_format: Option<String>,
    pub timestamp_format: Option<String>,
    pub time_zone: Option<String>,
    pub epoch: Option<TimeUnit>,
    pub decimal_mark: Option<char>,
    pub binary: BinaryText,
    /// The file comes from where a point may group thousands.
    #[serde(skip)]
    pub(crate) doubts_points: bool,
    #[serde(skip)]
    zone: OnceLock<Option<TimeZone>>,
}

impl Rules {
    /// Finds a bad option before any file is read.
    pub fn check(&self) -> Result<(), String> {
        let sample = jiff::ZonedDateTime::new(jiff::Timestamp::UNIX_EPOCH, TimeZone::UTC);
        for format in self.date_format.iter().chain(&self.timestamp_format) {
            if !format.contains('%') || jiff::fmt::strtime::format(format, &sample).is_err() {
                return Err(format!("{format:?} is not a format of strftime's kind, such as \"%d/%m/%Y %H:%M\""));
            }
        }
        match (&self.time_zone, self.decimal_mark) {
            (Some(name), _) if self.zone().is_none() => {
                Err(format!("{name:?} is not a time zone, as \"Europe/Oslo\" is"))
            }
            (_, Some(mark)) if mark != '.' && mark != ',' => {
                Err(format!("the decimal mark is '.' or ',', not {mark:?}"))
            }
            _ => Ok(()),
        }
    }

    fn zone(&self) -> Option<&TimeZone> {
        self.zone.get_or_init(|| TimeZone::get(self.time_zone.as_ref()?).ok()).as_ref()
    }
}

/// The error for a value that a field of the type `wanted` cannot take.
#[cold]
fn misfit(value: &Value, wanted: &str) -> Fault {
    let (kind, fits) = match value {
        Value::Null => return Fault::new("it is null, which only an `Option` takes"),
        Value::Unreadable(cause) => return Fault::new(cause),
        Value::Cell(text) if text.trim().is_empty() => {
            return Fault::new(format_args!("it is empty, and does not fit {wanted}; in CSV an `Option` takes it"));
        }
        Value::Cell(_) | Value::Text(_) => ("text", "`String`"),
        Value::Bool(_) => ("boolean", "`bool`"),
        Value::Int(number) => ("integer", numbers::integer_type_for(*number)),
        Value::F32(_) => ("float", "`f32`"),
        Value::F64(_) => ("double", "`f64`"),
        Value::Number(text) => ("number", numbers::type_for(text)),
        Value::Decimal(digits, scale) => ("decimal", numbers::decimal_type_for(*digits, *scale)),
        Value::Bytes(_) => ("binary", "`Vec<u8>`"),
        Value::Uuid(_) => ("UUID", "`Uuid`"),
        Value::Date(_) if times::is_past_calendar(value) => ("date", "`i32`"),
        Value::Instant(..) | Value::DateTime(..) if times::is_past_calendar(value) => ("timestamp", "`i64`"),
        Value::Date(_) => ("date", "`jiff::civil::Date`"),
        Value::Time(..) => ("time", "`jiff::civil::Time`"),
        Value::Instant(..) => ("timestamp", "`jiff::Timestamp`"),
        Value::DateTime(..) => ("timestamp without a zone", "`jiff::civil::DateTime`"),
        Value::List(_) => ("list", "a `Vec`"),
        Value::Map(_) => ("map", "a `HashMap`"),
        Value::Struct(_) | Value::Json(_) => ("struct", "a struct or `Json<serde_json::Value>`"),
    };
    Fault::new(format_args!("this {kind} does not fit {wanted}; {fits} takes it"))
}

pub(crate) fn boolean(value: &Value) -> Result<bool, Fault> {
    let is_any = |text: &str, words: [&str; 3]| words.iter().any(|word| text.trim().eq_ignore_ascii_case(word));
    match value {
        Value::Bool(value) => Ok(*value),
        Value::Int(number @ (0 | 1)) => Ok(*number == 1),
        Value::Cell(text) | Value::Text(text) | Value::Number(text) if is_any(text, ["true", "t", "1"]) => Ok(true),
        Value::Cell(text) | Value::Text(text) | Value::Number(text) if is_any(text, ["false", "f", "0"]) => Ok(false),
        _ => Err(misfit(value, "`bool`")),
    }
}

pub(crate) fn character(value: &Value) -> Result<char, Fault> {
    let found = match value {
        Value::Int(code) => u32::try_from(*code).ok().and_then(char::from_u32),
        Value::Cell(text) | Value::Text(text) => text.parse().ok(),
        _ => None,
    };
    found.ok_or_else(|| misfit(value, "`char`"))
}

/// Any scalar, as it is spelled.
fn text<'a>(value: &'a Value) -> Option<Cow<'a, str>> {
    match value {
        Value::Cell(text) | Value::Text(text) | Value::Number(text) => Some(Cow::Borrowed(text)),
        Value::Bytes(bytes) => str::from_utf8(bytes).ok().map(Cow::Borrowed),
        Value::Null | Value::List(_) | Value::Map(_) | Value::Struct(_) | Value::Unreadable(_) => None,
        _ if times::is_past_calendar(value) => None,
        _ => Some(value.to_string().into()),
    }
}
