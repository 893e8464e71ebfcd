//! From Arrow's arrays to typed columns. The commonest pairs of types are converted in one loop each.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_schema::DataType;
use jiff::civil::{Date, date};
use rust_decimal::Decimal;

use super::legacy::Calendar;
use super::values::Decoder;
use crate::columns::{Cells, Column};
use crate::convert::numbers::quotient;
use crate::convert::{Rules, times};

/// Eleven years of them.
const REMEMBERED_DAYS: usize = 4096;

/// The dates of recent counts of days. A table has few, and working one out takes longer than all else in a row.
#[derive(Default)]
pub(super) struct Days(Vec<(i32, Date)>);

impl Days {
    #[inline]
    fn date(&mut self, days: i32, calendar: Calendar, rules: &Rules) -> Option<Date> {
        let known = self.0.get_mut(days as usize % REMEMBERED_DAYS)?;
        if known.0 != days {
            *known = (days, times::date(&calendar.date(days), rules).ok()?);
        }
        Some(known.1)
    }
}

/// Fills an empty column, and adds the rows that it cannot take to `odd`.
pub(super) fn convert(
    array: &dyn Array,
    column: &mut Column,
    odd: &mut Vec<usize>,
    (mut decoder, days, rules): (Decoder, &mut Days, &Rules),
) {
    if convert_all(array, &mut column.cells, (decoder.calendar, days, rules)) {
        column.is_compact = array.data_type().is_integer();
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0).into_iter().flatten();
        odd.extend(nulls.enumerate().filter(|&(row, is_valid)| !is_valid && !column.set_null(row)).map(|it| it.0));
        return;
    }
    column.clear();
    for (row, value) in decoder.values(array).iter().enumerate() {
        if !column.push(value, rules) {
            column.resize(row + 1);
            odd.push(row);
        }
    }
}

/// False if there is no loop for these types, or if any cell does not fit it.
fn convert_all(array: &dyn Array, cells: &mut Cells, (calendar, days, rules): (Calendar, &mut Days, &Rules)) -> bool {
    match (cells, array.data_type()) {
        (Cells::Bools(cells), DataType::Boolean) => cells.extend(array.as_boolean().values()),
        (Cells::Integers(cells), DataType::Int64) => cells.extend(&array.as_primitive::<Int64Type>().values()[..]),
        (Cells::Integers(cells), DataType::Int32) => {
            cells.extend(array.as_primitive::<Int32Type>().values().iter().map(|&number| i64::from(number)));
        }
        (Cells::Singles(cells), DataType::Float32) => cells.extend(&array.as_primitive::<Float32Type>().values()[..]),
        (Cells::Doubles(cells), DataType::Float64) => cells.extend(&array.as_primitive::<Float64Type>().values()[..]),
        (Cells::Doubles(cells), &DataType::Decimal128(_, scale)) => {
            let digits = array.as_primitive::<Decimal128Type>().values();
            return try_extend(cells, digits, |digits| quotient(digits, scale.into()));
        }
        (Cells::Decimals(cells), &DataType::Decimal128(_, scale @ 0..)) => {
            let digits = array.as_primitive::<Decimal128Type>().values();
            return try_extend(cells, digits, |digits| Decimal::try_from_i128_with_scale(digits, scale as u32).ok());
        }
        (Cells::Dates(cells), DataType::Date32) => {
            days.0.resize(REMEMBERED_DAYS, (0, date(1970, 1, 1)));
            let counts = array.as_primitive::<Date32Type>().values();
            return try_extend(cells, counts, |count| days.date(count, calendar, rules));
        }
        (Cells::Texts(ends, all), DataType::Utf8) => {
            let (offsets, bytes) = (array.as_string::<i32>().value_offsets(), array.as_string::<i32>().value_data());
            let Ok(text) = str::from_utf8(&bytes[offsets[0] as usize..offsets[array.len()] as usize]) else {
                return false;
            };
            all.push_str(text);
            ends.extend(offsets[1..].iter().map(|end| (end - offsets[0]) as usize));
        }
        _ => return false,
    }
    true
}

#[inline]
fn try_extend<S: Copy, T: Default>(cells: &mut Vec<T>, stored: &[S], mut convert: impl FnMut(S) -> Option<T>) -> bool {
    let mut all_fit = true;
    cells.extend(stored.iter().map(|&cell| {
        convert(cell).unwrap_or_else(|| {
            all_fit = false;
            T::default()
        })
    }));
    all_fit
}
