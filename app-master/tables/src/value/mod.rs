//! What a cell holds, in any format.

mod capture;
mod fault;
mod render;

use std::borrow::Cow;

pub use capture::capture;
pub use fault::Fault;
pub(crate) use fault::shorten;
#[cfg(feature = "files")]
pub(crate) use render::civil;

/// A cell, or a whole row. It has the type that its file gives it, which need not be that of the record's field.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "files", derive(serde::Serialize, serde::Deserialize))]
pub enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    Int(i128),
    F32(f32),
    F64(f64),
    /// A number as JSON spells it.
    Number(Cow<'a, str>),
    /// The digits, and how many of them follow the point.
    Decimal(i128, i32),
    Text(#[cfg_attr(feature = "files", serde(borrow))] Cow<'a, str>),
    /// Text that may stand for any type, spelled as the reader's options say.
    Cell(Cow<'a, str>),
    /// Valid JSON, which is taken apart only as far as it is needed.
    Json(&'a str),
    Bytes(Cow<'a, [u8]>),
    Uuid([u8; 16]),
    /// Days since 1970.
    Date(i32),
    /// Since midnight.
    Time(i64, TimeUnit),
    /// Since 1970, in UTC.
    Instant(i64, TimeUnit),
    /// Since 1970, on a clock whose zone is not known.
    DateTime(i64, TimeUnit),
    List(Vec<Self>),
    Map(Vec<(Self, Self)>),
    Struct(#[cfg_attr(feature = "files", serde(borrow))] Vec<(Cow<'a, str>, Self)>),
    /// Why no field can take it.
    Unreadable(&'a str),
}

/// The unit of a time that is stored as a number since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "files", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum TimeUnit {
    /// As Unix counts.
    Seconds,
    /// As Java, JavaScript and pandas' JSON count.
    Milliseconds,
    /// As Spark counts.
    Microseconds,
    /// Billionths of a second.
    Nanoseconds,
}

/// The nanoseconds in one of that unit.
pub(crate) fn nanos_in(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Seconds => 1_000_000_000,
        TimeUnit::Milliseconds => 1_000_000,
        TimeUnit::Microseconds => 1_000,
        TimeUnit::Nanoseconds => 1,
    }
}

/// What `stokehold::Json` deserializes. Any other format takes it for a `String`, and a table gives it a cell as JSON.
pub struct JsonText(pub String);

impl<'de> serde::Deserialize<'de> for JsonText {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl serde::de::Visitor<'_> for Visitor {
            type Value = JsonText;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a string")
            }

            fn visit_str<E>(self, text: &str) -> Result<JsonText, E> {
                Ok(JsonText(text.to_owned()))
            }
        }
        deserializer.deserialize_string(Visitor)
    }
}
