//! The quick way from a file to records whose fields are all scalars.
//!
//! A reader gathers a batch of rows into one typed column for each field, in code that is compiled once. Filling a
//! record is then a load for each field. This way reports no faults: a row that it cannot take is *odd*, and is read
//! again as a [`Value`](crate::Value), which either takes it or says why not.

mod column;
mod fill;
mod plain;
#[cfg(test)]
#[cfg(all(feature = "csv", feature = "parquet"))]
mod tests;

use std::cell::{Cell, OnceCell};

#[cfg(feature = "parquet")]
pub(crate) use column::Cells;
pub(crate) use column::Column;

use crate::convert::Rules;
use crate::shape::Field;

/// A batch of rows, with a column for each field of a record, in the order of the fields.
pub struct Columns {
    pub(crate) fields: Vec<Column>,
    pub(crate) rows: usize,
    pub(crate) odd: Vec<usize>,
    /// Whether serde derived the record's `Deserialize`.
    is_derived: OnceCell<bool>,
    /// The absent field that a record was last left to fill by itself.
    left_out: Cell<Option<usize>>,
}

impl Columns {
    /// `None` if a field is not a scalar.
    pub(crate) fn new(fields: &[Field], rules: &Rules) -> Option<Self> {
        let fields = fields.iter().map(|field| Column::new(&field.shape, rules)).collect::<Option<_>>()?;
        Some(Self { fields, rows: 0, odd: Vec::new(), is_derived: OnceCell::new(), left_out: Cell::new(None) })
    }

    pub(crate) fn clear(&mut self) {
        self.fields.iter_mut().for_each(Column::clear);
        self.odd.clear();
        self.rows = 0;
    }

    /// Ends a row whose cells were pushed one by one, or some of them if it is odd.
    #[inline]
    pub(crate) fn end_row(&mut self, is_plain: bool) {
        self.rows += 1;
        if !is_plain {
            self.odd.push(self.rows - 1);
            self.fields.iter_mut().for_each(|column| column.resize(self.rows));
        }
    }
}
