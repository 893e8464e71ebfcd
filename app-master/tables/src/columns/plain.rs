//! The commonest spellings of cells, read straight from bytes. Any other is `None`, and is left to `convert`.

use jiff::civil::Date;
use rust_decimal::Decimal;

use crate::convert::numbers::quotient;

/// So many digits fit in an `i64`.
const MAX_DIGITS: usize = 18;

/// The digits of a number such as `-12.50`, and how many of them follow the point.
#[inline]
fn number(cell: &[u8]) -> Option<(i64, u32)> {
    let unsigned = cell.strip_prefix(b"-").unwrap_or(cell);
    if unsigned.len() > MAX_DIGITS || !unsigned.last()?.is_ascii_digit() {
        return None;
    }
    let (mut digits, mut scale) = (0, 0);
    for (at, &byte) in unsigned.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
            b'.' if scale == 0 => scale = unsigned.len() - at - 1,
            _ => return None,
        }
    }
    match unsigned.len() < cell.len() {
        // Types differ on what minus zero is.
        true => (digits != 0).then_some((-digits, scale as u32)),
        false => Some((digits, scale as u32)),
    }
}

#[inline]
pub(super) fn integer(cell: &[u8]) -> Option<i64> {
    number(cell).and_then(|(digits, scale)| (scale == 0).then_some(digits))
}

#[inline]
pub(super) fn double(cell: &[u8]) -> Option<f64> {
    number(cell).and_then(|(digits, scale)| quotient(digits.into(), scale as i32))
}

#[inline]
pub(super) fn decimal(cell: &[u8]) -> Option<Decimal> {
    number(cell).and_then(|(digits, scale)| Decimal::try_new(digits, scale).ok())
}

#[inline]
pub(super) fn date(cell: &[u8]) -> Option<Date> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = cell else { return None };
    let pair = |tens: u8, ones: u8| {
        (tens.is_ascii_digit() && ones.is_ascii_digit()).then(|| ((tens - b'0') * 10 + (ones - b'0')) as i8)
    };
    Date::new(i16::from(pair(y1, y2)?) * 100 + i16::from(pair(y3, y4)?), pair(m1, m2)?, pair(d1, d2)?).ok()
}

/// Text that is blank, or starts with a space or a quote, may stand for something else.
#[inline]
pub(super) fn text(cell: &[u8]) -> Option<&str> {
    cell.first().filter(|first| matches!(first, b'#'..=b'~')).and_then(|_| str::from_utf8(cell).ok())
}
