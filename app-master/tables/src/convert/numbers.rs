//! Integers, floats and decimals.

use std::borrow::Cow;

use rust_decimal::Decimal;

use super::{Rules, misfit};
use crate::value::{Fault, Value};

/// A number, exactly: `digits` divided by ten to the power of `scale`.
#[derive(Clone, Copy)]
pub(crate) struct Exact {
    pub digits: i128,
    pub scale: i32,
}

impl Exact {
    /// `None` also if it has too many digits.
    pub fn parse(text: &str) -> Option<Self> {
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = number.strip_prefix(['+', '-']).unwrap_or(number);
        let (whole, mut fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        if whole.len() + fraction.len() > 38 {
            fraction = fraction.trim_end_matches('0');
        }
        let sign = if number.starts_with('-') { -1 } else { 1 };
        let append =
            |digits: i128, next: char| digits.checked_mul(10)?.checked_add(sign * i128::from(next.to_digit(10)?));
        let digits = whole.chars().chain(fraction.chars()).try_fold(0, append)?;
        Some(Self {
            digits,
            scale: i32::try_from(fraction.len()).ok()?.checked_sub(exponent.parse::<i16>().ok()?.into())?,
        })
    }

    /// Its digits at another scale, unless that would change it.
    pub fn rescaled(self, scale: i32) -> Option<i128> {
        if self.digits == 0 || self.scale == scale {
            return Some(self.digits);
        }
        let factor = 10i128.checked_pow(self.scale.abs_diff(scale))?;
        match scale > self.scale {
            true => self.digits.checked_mul(factor),
            false => (self.digits % factor == 0).then(|| self.digits / factor),
        }
    }

    /// It keeps as many of its trailing zeros as there is room for.
    fn as_decimal(self) -> Option<Decimal> {
        let at = |scale| Some((self.rescaled(scale)?, scale as u32));
        let mut forms = (0..=self.scale.clamp(0, Decimal::MAX_SCALE as i32)).rev().map_while(at);
        forms.find_map(|(digits, scale)| Decimal::try_from_i128_with_scale(digits, scale).ok())
    }
}

/// The `f64` that is nearest to a decimal, if one division gives it: that is, if both operands are exact.
#[inline]
pub(crate) fn quotient(digits: i128, scale: i32) -> Option<f64> {
    const POWERS: [f64; 16] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
    let power = POWERS.get(usize::try_from(scale).ok()?)?;
    (digits.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS).then(|| digits as i64 as f64 / power)
}

/// A cell's number, with a point as its decimal mark.
fn spelled<'a>(value: &'a Value, rules: &Rules) -> Result<Option<Cow<'a, str>>, Fault> {
    let text = match value {
        Value::Number(text) | Value::Text(text) => return Ok(Some(text.trim().into())),
        Value::Cell(text) => text.trim(),
        _ => return Ok(None),
    };
    let could_group_thousands = || {
        let (whole, fraction) = text.trim_start_matches('-').split_once('.').unwrap_or_default();
        matches!(whole.parse(), Ok(1..=999u16)) && fraction.len() == 3 && fraction.parse::<u16>().is_ok()
    };
    let looks_like_a_number = || text.replace([',', '.'], "").parse::<f64>().is_ok();
    Err(Fault::new(match rules.decimal_mark {
        Some(',') if text.contains('.') && looks_like_a_number() => {
            "the decimal mark is a comma, and digits in groups are not read"
        }
        Some(',') => return Ok(Some(text.replace(',', ".").into())),
        None if rules.doubts_points && could_group_thousands() => {
            "its point may mark decimals or thousands; the option `decimal_mark('.')` says that it marks decimals"
        }
        _ if text.contains(',') && looks_like_a_number() => {
            "its comma may mark decimals or thousands; for CSV, the option `decimal_mark(',')` says decimals"
        }
        _ => return Ok(Some(text.into())),
    }))
}

fn exact(value: &Value, rules: &Rules) -> Result<Option<Exact>, Fault> {
    let of_float = |float: f64| Exact::parse(&format!("{float:.1074}"));
    Ok(match value {
        Value::Int(digits) => Some(Exact { digits: *digits, scale: 0 }),
        Value::Decimal(digits, scale) => Some(Exact { digits: *digits, scale: *scale }),
        Value::F64(float) if float.fract() == 0.0 && float.abs() < 1e38 => {
            Some(Exact { digits: *float as i128, scale: 0 })
        }
        Value::F64(float) => of_float(*float),
        Value::F32(float) => return exact(&Value::F64((*float).into()), rules),
        _ => match spelled(value, rules)?.and_then(|text| Exact::parse(&text)) {
            Some(Exact { digits, scale: ..0 }) if digits != 0 && matches!(value, Value::Cell(_)) => {
                return Err(Fault::new(
                    "its last digits are lost, as when a spreadsheet saves a long number; `f64` takes it",
                ));
            }
            number => number,
        },
    })
}

/// A date or a time gives the number that its file stores.
pub(crate) fn integer<N: TryFrom<i128> + std::str::FromStr>(value: &Value, rules: &Rules) -> Result<N, Fault> {
    let whole = match value {
        Value::Int(number) => Some(*number),
        Value::Cell(text) | Value::Number(text) | Value::Text(text) if let Ok(number) = text.parse() => {
            return Ok(number);
        }
        Value::Bool(value) => Some((*value).into()),
        Value::Date(days) => Some((*days).into()),
        Value::Time(ticks, _) | Value::Instant(ticks, _) | Value::DateTime(ticks, _) => Some((*ticks).into()),
        _ => exact(value, rules)?.and_then(|number| number.rescaled(0)),
    };
    whole.and_then(|whole| whole.try_into().ok()).ok_or_else(|| number_misfit(value, rules, std::any::type_name::<N>()))
}

pub(crate) fn decimal(value: &Value, rules: &Rules) -> Result<Decimal, Fault> {
    exact(value, rules)?.and_then(Exact::as_decimal).ok_or_else(|| number_misfit(value, rules, "Decimal"))
}

macro_rules! floats {
    ($($name:ident: $float:ty),*) => {$(
        pub(crate) fn $name(value: &Value, rules: &Rules) -> Result<$float, Fault> {
            let same = |wide: f64| Some(wide as $float).filter(|&float| f64::from(float) == wide || wide.is_nan());
            let nearest = |text: &str| {
                let has_digits = || text.contains(|letter: char| letter.is_ascii_digit());
                text.parse::<$float>().ok().filter(|float| float.is_finite() || !has_digits())
            };
            let float = match value {
                Value::F64(float) => same(*float),
                Value::F32(float) => same((*float).into()),
                Value::Int(number) => Some(*number as $float).filter(|&float| float as i128 == *number),
                Value::Decimal(digits, scale) => {
                    quotient(*digits, *scale).and_then(same).or_else(|| nearest(&value.to_string()))
                }
                _ => spelled(value, rules)?.and_then(|text| nearest(&text)),
            };
            float.ok_or_else(|| number_misfit(value, rules, stringify!($float)))
        }
    )*};
}

floats!(single: f32, double: f64);

#[cold]
fn number_misfit(value: &Value, rules: &Rules, wanted: &str) -> Fault {
    let number = spelled(value, rules).ok().flatten().filter(|text| text.parse::<f64>().is_ok());
    misfit(&number.map_or_else(|| value.clone(), Value::Number), &format!("`{wanted}`"))
}

pub(super) fn integer_type_for(number: i128) -> &'static str {
    match (i64::try_from(number), u64::try_from(number)) {
        (Ok(_), _) => "`i64`",
        (_, Ok(_)) => "`u64`",
        _ => "`i128`",
    }
}

pub(super) fn decimal_type_for(digits: i128, scale: i32) -> &'static str {
    if (Exact { digits, scale }).as_decimal().is_some() { "`rust_decimal::Decimal` or `f64`" } else { "`String`" }
}

pub(super) fn type_for(number: &str) -> &'static str {
    match Exact::parse(number) {
        Some(Exact { digits, scale: 0 }) => integer_type_for(digits),
        Some(Exact { digits, scale }) => decimal_type_for(digits, scale),
        None if number.contains(|letter: char| letter.is_ascii_digit()) => "`String`",
        None => "`f64`",
    }
}
