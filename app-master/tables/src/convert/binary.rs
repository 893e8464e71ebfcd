//! Bytes, and the ways in which text spells them.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::{Rules, misfit};
use crate::value::{Fault, Value};

/// How CSV or JSON spells binary values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum BinaryText {
    /// `YWL/`, as Stokehold writes it, and Spark in JSON.
    #[default]
    Base64,
    /// `6162ff`, `\x6162ff` as PostgreSQL writes it, or `[61 62 FF]` as Spark does in CSV.
    Hex,
    /// `ab\xFF`, as DuckDB writes it.
    Escaped,
}

pub(super) fn bytes<'a>(value: &'a Value, rules: &Rules) -> Result<Cow<'a, [u8]>, Fault> {
    match value {
        Value::Bytes(bytes) => Ok(Cow::Borrowed(bytes)),
        Value::Uuid(bytes) => Ok(Cow::Borrowed(bytes)),
        Value::Text(text) => Ok(text.as_bytes().into()),
        Value::Cell(text) => decode(text, rules.binary).map(Cow::Owned).ok_or_else(|| {
            Fault::new(format_args!(
                "it is not binary in the form {:?}; the option `binary` names another",
                rules.binary
            ))
        }),
        _ => Err(misfit(value, "a binary field")),
    }
}

fn decode(text: &str, form: BinaryText) -> Option<Vec<u8>> {
    match form {
        BinaryText::Base64 => BASE64_STANDARD.decode(text).ok(),
        BinaryText::Hex => from_hex(&text.trim_start_matches("\\x").replace(['[', ']', ' '], "")),
        BinaryText::Escaped => {
            let mut pieces = text.split("\\x");
            let mut bytes = Vec::from(pieces.next()?);
            for piece in pieces {
                let (code, rest) = piece.split_at_checked(2)?;
                bytes.extend(from_hex(code)?.into_iter().chain(rest.bytes()));
            }
            Some(bytes)
        }
    }
}

pub(crate) fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digit = |pair: &[u8], at: usize| char::from(*pair.get(at)?).to_digit(16);
    text.as_bytes().chunks(2).map(|pair| Some((digit(pair, 0)? * 16 + digit(pair, 1)?) as u8)).collect()
}
