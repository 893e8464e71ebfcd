//! The cells of one field, in the field's own type.

use std::cell::Cell;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use rust_decimal::Decimal;

use super::plain;
use crate::convert::{Rules, boolean, character, numbers, times};
use crate::shape::{Leaf, Shape};
use crate::value::Value;

pub(crate) struct Column {
    pub cells: Cells,
    pub is_optional: bool,
    /// It ends with the last row that has no value.
    pub(super) gaps: Vec<Option<Gap>>,
    /// What [`Reader`](crate::Reader) would say of these cells: that they are not human-readable.
    pub is_compact: bool,
    /// The record has shown that it has no default for this field.
    pub(super) has_no_default: Cell<bool>,
    /// No option changes how text is read as this type.
    has_plain_spelling: bool,
}

pub(crate) enum Cells {
    Bools(Vec<bool>),
    /// A wider number is odd.
    Integers(Vec<i64>),
    Singles(Vec<f32>),
    Doubles(Vec<f64>),
    Decimals(Vec<Decimal>),
    Dates(Vec<Date>),
    Timestamps(Vec<Timestamp>),
    DateTimes(Vec<DateTime>),
    Chars(Vec<char>),
    /// Where each ends, and all of them.
    Texts(Vec<usize>, String),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Gap {
    Null,
    Absent,
}

/// Does the same to the vector of any kind of cells.
macro_rules! each {
    ($cells:expr, $vector:ident => $work:expr) => {
        match $cells {
            Cells::Bools($vector) => $work,
            Cells::Integers($vector) => $work,
            Cells::Singles($vector) => $work,
            Cells::Doubles($vector) => $work,
            Cells::Decimals($vector) => $work,
            Cells::Dates($vector) => $work,
            Cells::Timestamps($vector) => $work,
            Cells::DateTimes($vector) => $work,
            Cells::Chars($vector) => $work,
            Cells::Texts($vector, _) => $work,
        }
    };
}

impl Column {
    pub(super) fn new(shape: &Shape, rules: &Rules) -> Option<Self> {
        let Shape::Leaf(leaf) = shape.without_option() else { return None };
        let cells = match leaf {
            Leaf::Bool => Cells::Bools(Vec::new()),
            Leaf::Signed(_) | Leaf::Unsigned(_) => Cells::Integers(Vec::new()),
            Leaf::F32 => Cells::Singles(Vec::new()),
            Leaf::F64 => Cells::Doubles(Vec::new()),
            Leaf::Decimal => Cells::Decimals(Vec::new()),
            Leaf::Date => Cells::Dates(Vec::new()),
            Leaf::Timestamp => Cells::Timestamps(Vec::new()),
            Leaf::DateTime => Cells::DateTimes(Vec::new()),
            Leaf::Char => Cells::Chars(Vec::new()),
            Leaf::Text | Leaf::Enum | Leaf::Uuid => Cells::Texts(Vec::new(), String::new()),
            Leaf::Bytes | Leaf::Json => return None,
        };
        let has_plain_spelling = match leaf {
            Leaf::F64 | Leaf::Decimal => rules.decimal_mark.map_or(!rules.doubts_points, |mark| mark == '.'),
            Leaf::Date => rules.date_format.is_none(),
            _ => true,
        };
        let (is_optional, has_no_default) = (matches!(shape, Shape::Optional(_)), Cell::new(false));
        Some(Self { cells, is_optional, gaps: Vec::new(), is_compact: false, has_no_default, has_plain_spelling })
    }

    #[inline]
    pub fn len(&self) -> usize {
        each!(&self.cells, cells => cells.len())
    }

    pub fn clear(&mut self) {
        self.resize(0);
    }

    /// Rows that it adds are placeholders.
    pub fn resize(&mut self, rows: usize) {
        self.gaps.truncate(rows);
        match &mut self.cells {
            Cells::Texts(ends, all) => {
                ends.resize(rows, all.len());
                all.truncate(ends.last().copied().unwrap_or(0));
            }
            cells => each!(cells, cells => cells.resize(rows, Default::default())),
        }
    }

    /// Says that a row which is there already is null. False if the field cannot be.
    pub fn set_null(&mut self, row: usize) -> bool {
        self.set_gap(row, Gap::Null)
    }

    fn set_gap(&mut self, row: usize, gap: Gap) -> bool {
        self.gaps.resize(self.gaps.len().max(row + 1), None);
        self.gaps[row] = Some(gap);
        self.is_optional
    }

    fn push_gap(&mut self, gap: Gap) -> bool {
        let row = self.len();
        self.resize(row + 1);
        self.set_gap(row, gap)
    }

    /// For a row that does not name the field. False if that makes it odd.
    pub fn push_absent(&mut self) -> bool {
        self.push_gap(Gap::Absent)
    }

    /// Converts a value as [`Reader`](crate::Reader) does. False if that makes its row odd.
    pub fn push(&mut self, value: &Value, rules: &Rules) -> bool {
        if matches!(value, Value::Null) {
            return self.push_gap(Gap::Null);
        }
        self.is_compact = matches!(value, Value::Int(_));
        match &mut self.cells {
            Cells::Bools(cells) => push(cells, boolean(value).ok()),
            Cells::Integers(cells) => push(cells, numbers::integer(value, rules).ok()),
            Cells::Singles(cells) => push(cells, numbers::single(value, rules).ok()),
            Cells::Doubles(cells) => push(cells, numbers::double(value, rules).ok()),
            Cells::Decimals(cells) => push(cells, numbers::decimal(value, rules).ok()),
            Cells::Dates(cells) => push(cells, times::date(value, rules).ok()),
            Cells::Timestamps(cells) => push(cells, times::timestamp(value, rules).ok()),
            Cells::DateTimes(cells) => push(cells, times::date_time(value, rules).ok()),
            Cells::Chars(cells) => push(cells, character(value).ok()),
            Cells::Texts(ends, all) => match value {
                Value::Text(text) | Value::Cell(text) | Value::Number(text) => push_text(ends, all, text),
                Value::Uuid(_) => push_text(ends, all, &value.to_string()),
                _ => false,
            },
        }
    }

    /// A short cut for the usual spellings of a [`Value::Cell`]. If it is false, nothing was pushed.
    #[inline]
    pub fn push_plain(&mut self, cell: &[u8]) -> bool {
        self.has_plain_spelling
            && match &mut self.cells {
                Cells::Integers(cells) => push(cells, plain::integer(cell)),
                Cells::Doubles(cells) => push(cells, plain::double(cell)),
                Cells::Decimals(cells) => push(cells, plain::decimal(cell)),
                Cells::Dates(cells) => push(cells, plain::date(cell)),
                Cells::Texts(ends, all) => plain::text(cell).is_some_and(|text| push_text(ends, all, text)),
                _ => false,
            }
    }

    /// Fills an empty column with one value, or with none.
    pub fn repeat(&mut self, value: Option<&Value>, rows: usize, rules: &Rules) -> bool {
        if !value.map_or(self.is_optional, |value| self.push(value, rules)) {
            return false;
        }
        if value.is_none() {
            self.push_absent();
        }
        self.gaps = self.gaps.repeat(rows);
        match &mut self.cells {
            Cells::Texts(ends, all) => (*ends, *all) = ((1..=rows).map(|n| n * all.len()).collect(), all.repeat(rows)),
            cells => each!(cells, cells => cells.resize(rows, cells[0])),
        }
        true
    }
}

#[inline]
fn push<T>(cells: &mut Vec<T>, cell: Option<T>) -> bool {
    cell.map(|cell| cells.push(cell)).is_some()
}

#[inline]
fn push_text(ends: &mut Vec<usize>, all: &mut String, text: &str) -> bool {
    all.push_str(text);
    push(ends, Some(all.len()))
}
