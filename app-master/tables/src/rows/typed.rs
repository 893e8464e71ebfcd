//! Batches of typed columns, on their way from a reader to its sink.

use std::io;

use super::{Binding, RowSink, Source};
use crate::columns::{Column, Columns};
use crate::convert::Rules;
use crate::shape::{Field, Shape};

/// The columns for a file whose rows all have the same cells.
pub(crate) struct Typed {
    pub columns: Columns,
    /// The slot of the file's binding that fills each field.
    pub slots: Vec<Option<usize>>,
}

impl Typed {
    /// `None` if a field is not a scalar, or if no slot fills one that needs it.
    pub fn new(shape: &Shape, binding: &Binding, rules: &Rules) -> Option<Self> {
        let slot_of = |field: &Field| binding.slots.iter().position(|slot| slot.name == field.name);
        let (fields, slots) = match shape {
            Shape::Struct(fields) => (fields, Vec::from_iter(fields.iter().map(slot_of))),
            Shape::Tuple(items) if items.len() == binding.slots.len() => (items, (0..items.len()).map(Some).collect()),
            _ => return None,
        };
        let columns = Columns::new(fields, rules)?;
        let is_filled = |(column, slot): (&Column, &Option<usize>)| slot.is_some() || column.is_optional;
        columns.fields.iter().zip(&slots).all(is_filled).then_some(Self { columns, slots })
    }

    /// Fills the fields that no column of the file does, for all rows.
    pub fn fill_constants(&mut self, binding: &Binding, rules: &Rules) {
        let Columns { fields, rows, odd, .. } = &mut self.columns;
        for (column, slot) in fields.iter_mut().zip(&self.slots) {
            let value = match slot.map(|slot| &binding.slots[slot].source) {
                Some(Source::Column(_)) => continue,
                Some(Source::Folder(value)) => Some(value),
                None => None,
            };
            column.clear();
            if !column.repeat(value, *rows, rules) {
                odd.extend(0..*rows);
            }
        }
    }
}

/// Gives `sink` all rows in order. `give_value` is called for those that are odd, or that the record refuses.
pub(crate) fn give_columns(
    columns: &mut Columns,
    sink: &mut dyn RowSink,
    give_value: &mut dyn FnMut(usize, &mut dyn RowSink) -> io::Result<()>,
) -> io::Result<()> {
    columns.odd.sort_unstable();
    let mut next = 0;
    for &end in columns.odd.iter().chain([&columns.rows]) {
        while next <= end {
            next = if next < end { sink.take_columns(columns, next..end) } else { end };
            if next < columns.rows {
                give_value(next, sink)?;
            }
            next += 1;
        }
    }
    Ok(())
}
