//! Why a value cannot be read or written, and where in its row it is.

use std::fmt::{self, Display};

use serde::de::{Expected, Unexpected};

use super::Value;

/// How many characters of a value a message shows.
const SHOWN: usize = 100;

/// It is boxed, because every call of serde returns one.
#[derive(Clone, Debug)]
pub struct Fault(pub(crate) Box<Details>);

#[derive(Clone, Debug, Default)]
pub(crate) struct Details {
    /// With a dot before each nested name.
    pub column: Option<String>,
    pub value: Option<String>,
    pub cause: String,
    /// The field that had no column.
    pub missing: Option<&'static str>,
}

impl Fault {
    #[cold]
    pub(crate) fn new(cause: impl Display) -> Self {
        Self(Box::new(Details { cause: cause.to_string(), ..Details::default() }))
    }

    /// Says which part of a larger value is at fault. The innermost call comes first.
    #[cold]
    pub(crate) fn at(mut self, name: &dyn Display, value: &Value) -> Self {
        let details = &mut *self.0;
        if details.column.is_none() && details.missing.is_none() && *value != Value::Null {
            details.value = Some(shorten(&value.to_string(), SHOWN));
        }
        details.column = Some(details.column.take().map_or_else(|| name.to_string(), |rest| format!("{name}.{rest}")));
        self
    }
}

pub(crate) fn shorten(text: &str, length: usize) -> String {
    match text.char_indices().nth(length) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Details { column: Some(column), value: Some(value), cause, .. } => {
                write!(f, "column `{column}`, value {value:?}: {cause}")
            }
            Details { column: Some(column), cause, .. } => write!(f, "column `{column}`: {cause}"),
            Details { cause, .. } => f.write_str(cause),
        }
    }
}

impl std::error::Error for Fault {}

impl serde::ser::Error for Fault {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }
}

impl serde::de::Error for Fault {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }

    fn invalid_type(_: Unexpected, expected: &dyn Expected) -> Self {
        Self::new(format_args!("it is not {expected}"))
    }

    fn invalid_value(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn invalid_length(length: usize, expected: &dyn Expected) -> Self {
        Self::new(format_args!("it has {length} items, and so is not {expected}"))
    }

    fn unknown_variant(_: &str, variants: &'static [&'static str]) -> Self {
        Self::new(format_args!("it is none of {variants:?}"))
    }

    fn unknown_field(name: &str, fields: &'static [&'static str]) -> Self {
        Self::new(format_args!("it has `{name}`, which is none of the fields {fields:?}"))
    }

    fn missing_field(field: &'static str) -> Self {
        let mut fault = Self::new(format_args!("it has no `{field}`, and only an `Option` may be missing"));
        fault.0.missing = Some(field);
        fault
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self::new(format_args!("it has `{field}` twice"))
    }
}
