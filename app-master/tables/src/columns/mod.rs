//! The quick way from a file to records whose fields are all scalars.
//!
//! A reader gathers a batch of rows into one typed column for each field, in code that is compiled once. Filling a
//! record is then a load for each field. This way reports no faults: a row that it cannot take is *odd*, and is read
//! again as a [`Value`](crate::Value), which either takes it or says why not.

mod column;
mod fill;
mod plain;
#[cfg(all(test, feature = "csv", feature = "parquet"))]
mod tests;

use std::cell::{Cell, OnceCell};
use std::io;

#[cfg(feature = "parquet")]
pub(crate) use column::Cells;
pub(crate) use column::Column;

use crate::convert::Rules;
use crate::rows::{Binding, RowSink, Source};
use crate::shape::{Field, Shape};
use crate::value::Value;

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

    /// Also gives the slot of `binding` that fills each field. `None` also if no slot fills one that needs it.
    pub(crate) fn bound(shape: &Shape, binding: &Binding, rules: &Rules) -> Option<(Self, Vec<Option<usize>>)> {
        let slot_of = |field: &Field| binding.slots.iter().position(|slot| slot.name == field.name);
        let (fields, slots) = match shape {
            Shape::Struct(fields) => (fields, Vec::from_iter(fields.iter().map(slot_of))),
            Shape::Tuple(items) if items.len() == binding.slots.len() => (items, (0..items.len()).map(Some).collect()),
            _ => return None,
        };
        let columns = Self::new(fields, rules)?;
        let is_filled = |(column, slot): (&Column, &Option<usize>)| slot.is_some() || column.is_optional;
        columns.fields.iter().zip(&slots).all(is_filled).then_some((columns, slots))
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

    /// Fills the fields that no column of the file does, for all rows.
    pub(crate) fn fill_constants(&mut self, binding: &Binding, slots: &[Option<usize>], rules: &Rules) {
        for (column, slot) in self.fields.iter_mut().zip(slots) {
            let value: Option<&Value> = match slot.map(|slot| &binding.slots[slot].source) {
                Some(Source::Column(_)) => continue,
                Some(Source::Folder(value)) => Some(value),
                None => None,
            };
            column.clear();
            if !column.repeat(value, self.rows, rules) {
                self.odd.extend(0..self.rows);
            }
        }
    }

    /// Gives `sink` all rows in order. `give_value` is called for those that are odd, or that the record refuses.
    pub(crate) fn give(
        &mut self,
        sink: &mut dyn RowSink,
        give_value: &mut dyn FnMut(usize, &mut dyn RowSink) -> io::Result<()>,
    ) -> io::Result<()> {
        self.odd.sort_unstable();
        let mut next = 0;
        for &end in self.odd.iter().chain([&self.rows]) {
            while next <= end {
                next = if next < end { sink.take_columns(self, next..end) } else { end };
                if next < self.rows {
                    give_value(next, sink)?;
                }
                next += 1;
            }
        }
        Ok(())
    }
}
