//! A value as text: plain if it is a scalar, and otherwise JSON.

use std::fmt::{self, Display, Formatter, Write};

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use jiff::SignedDuration;
use jiff::civil::{DateTime, date};

use super::{TimeUnit, Value, nanos_in};

/// The date and time that many ticks after 1970. `None` outside the years -9999 to 9999.
pub(crate) fn civil(ticks: i64, unit: TimeUnit) -> Option<DateTime> {
    let since = SignedDuration::try_from_nanos_i128(i128::from(ticks) * nanos_in(unit))?;
    date(1970, 1, 1).at(0, 0, 0, 0).checked_add(since).ok()
}

/// Text as a JSON string.
fn quoted(text: &str) -> impl Display {
    fmt::from_fn(move |f| match text.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        true => f.write_str(&serde_json::to_string(text).map_err(|_| fmt::Error)?),
        false => ["\"", text, "\""].iter().try_for_each(|piece| f.write_str(piece)),
    })
}

impl Display for Value<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::F32(value) if value.is_finite() => write!(f, "{value:?}"),
            Self::F32(value) => Self::F64((*value).into()).fmt(f),
            Self::F64(value) if value.is_infinite() => f.write_str(if *value < 0.0 { "-Infinity" } else { "Infinity" }),
            Self::F64(value) => write!(f, "{value:?}"),
            Self::Number(text) | Self::Text(text) | Self::Cell(text) => f.write_str(text),
            Self::Json(text) => f.write_str(text),
            Self::Unreadable(_) => f.write_str("?"),
            Self::Decimal(digits, scale) => decimal(*digits, *scale, f),
            Self::Bytes(bytes) => Base64Display::new(bytes, &STANDARD).fmt(f),
            Self::Uuid(bytes) => bytes.iter().enumerate().try_for_each(|(index, byte)| {
                write!(f, "{}{byte:02x}", if matches!(index, 4 | 6 | 8 | 10) { "-" } else { "" })
            }),
            Self::Date(days) => match civil(i64::from(*days) * 86_400, TimeUnit::Seconds) {
                Some(midnight) => write!(f, "{}", midnight.date()),
                None => write!(f, "{days}"),
            },
            Self::Time(ticks, unit) | Self::Instant(ticks, unit) | Self::DateTime(ticks, unit) => {
                let Some(moment) = civil(*ticks, *unit) else { return write!(f, "{ticks}") };
                let fraction = moment.subsec_nanosecond();
                let digits =
                    (0..9).step_by(3).find(|digits| fraction % 10i32.pow(9 - digits) == 0).unwrap_or(9) as usize;
                match self {
                    Self::Time(..) => write!(f, "{:.digits$}", moment.time()),
                    Self::Instant(..) => write!(f, "{moment:.digits$}Z"),
                    _ => write!(f, "{moment:.digits$}"),
                }
            }
            Self::List(_) | Self::Map(_) | Self::Struct(_) => self.as_json().fmt(f),
        }
    }
}

fn decimal(digits: i128, scale: i32, f: &mut Formatter<'_>) -> fmt::Result {
    let Ok(scale @ 1..) = usize::try_from(scale) else {
        return write!(f, "{digits}{}", "0".repeat(if digits == 0 { 0 } else { scale.unsigned_abs() as usize }));
    };
    let text = format!("{:0width$}", digits.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = text.split_at(text.len() - scale);
    write!(f, "{}{whole}.{fraction}", if digits < 0 { "-" } else { "" })
}

impl Value<'_> {
    /// As in Spark, a float that is not finite becomes a string, and so does a map's key of any type.
    pub(crate) fn as_json(&self) -> impl Display {
        fmt::from_fn(move |f| self.write_json(f))
    }

    fn write_json(&self, f: &mut Formatter<'_>) -> fmt::Result {
        fn each<T>(
            f: &mut Formatter,
            ends: [char; 2],
            all: &[T],
            one: fn(&T, &mut Formatter) -> fmt::Result,
        ) -> fmt::Result {
            f.write_char(ends[0])?;
            for (index, item) in all.iter().enumerate() {
                f.write_str(if index > 0 { "," } else { "" })?;
                one(item, f)?;
            }
            f.write_char(ends[1])
        }
        match self {
            Self::List(items) => each(f, ['[', ']'], items, Self::write_json),
            Self::Struct(fields) => {
                each(f, ['{', '}'], fields, |(name, value), f| write!(f, "{}:{}", quoted(name), value.as_json()))
            }
            Self::Map(entries) => each(f, ['{', '}'], entries, |(key, value), f| {
                write!(f, "{}:{}", quoted(&key.to_string()), value.as_json())
            }),
            Self::Text(text) | Self::Cell(text) => quoted(text).fmt(f),
            Self::F32(value) if value.is_finite() => self.fmt(f),
            Self::F64(value) if value.is_finite() => self.fmt(f),
            Self::Null | Self::Bool(_) | Self::Int(_) | Self::Number(_) | Self::Decimal(..) | Self::Json(_) => {
                self.fmt(f)
            }
            _ => write!(f, "\"{self}\""),
        }
    }
}
