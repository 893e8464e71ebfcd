//! The rows of one part of a file.

use std::io;
use std::ops::Range;

use stokehold_storage::TableFile;

use super::header::{self, Header};
use super::records::STRAY_QUOTE;
use super::{Dialect, boundary};
use crate::convert::{Reader, Rules};
use crate::rows::{Binding, RowSink, Rows, Source};
use crate::shape::Shape;
use crate::text_file::{Batch, Lines, NOT_UTF_8, TextFile, Window};
use crate::value::{Fault, Value};

const SPACED_QUOTE: &str = "a space stands before its opening quote; remove the spaces after the delimiters";

/// `None` if the file is blank.
pub fn binding(text: &TextFile, file: &TableFile, shape: &Shape, dialect: &Dialect) -> io::Result<Option<Binding>> {
    Ok(header::read(&mut text.start(&(1..1))?.0, dialect, shape, file)?.map(|header| header.binding))
}

/// `None` if the part has nothing to read.
pub fn open(
    text: &TextFile,
    file: &TableFile,
    range: &Range<u64>,
    shape: &Shape,
    (rules, dialect): (&Rules, &Dialect),
) -> io::Result<Option<Box<dyn Rows>>> {
    let (mut window, owned) = text.start(range)?;
    let Some(mut header) = header::read(&mut window, dialect, shape, file)?.filter(|_| !owned.is_empty()) else {
        return Ok(None);
    };
    if owned.start > window.offset {
        window = boundary::find(text, window.offset, &owned, &mut header.record)?;
    }
    let mut rules = rules.clone();
    rules.doubts_points = header.record.delimiter == b';';
    let (lines, null_text) = (Lines::of(text), dialect.null_text.clone().filter(|text| !text.is_empty()));
    Ok(Some(Box::new(CsvRows { window, end: owned.end, lines, header, rules, null_text })))
}

struct CsvRows {
    window: Window,
    end: u64,
    lines: Lines,
    header: Header,
    rules: Rules,
    null_text: Option<String>,
}

impl CsvRows {
    /// A spreadsheet saves a blank line as delimiters alone. That is a row only if it could be one of nulls.
    fn is_blank(&self, bytes: &[u8]) -> bool {
        let Header { binding, width, record, .. } = &self.header;
        if !bytes.iter().all(|byte| *byte == record.delimiter || b" \t".contains(byte)) {
            return false;
        }
        let mut columns = binding.slots.iter().filter(|slot| matches!(slot.source, Source::Column(_)));
        match record.cells.len() {
            1 if *width == 1 => !columns.all(|slot| slot.shape.can_be_empty()),
            count => count != *width || !columns.all(|slot| matches!(slot.shape, Shape::Optional(_))),
        }
    }

    fn give(&self, bytes: &[u8], sink: &mut dyn RowSink) -> Result<(), Fault> {
        let Header { binding, width, record, .. } = &self.header;
        self.window.check_decoded(bytes)?;
        if record.has_stray_quote {
            return Err(Fault::new(STRAY_QUOTE));
        } else if record.cells.len() != *width {
            return Err(Fault::new(format_args!("it has {} cells, and a row has {width}", record.cells.len())));
        }
        let quotes_all = || self.header.quotes_all && record.cells.iter().all(|cell| cell.is_quoted);
        let mut unclear = None;
        let row = binding.row(|index, slot| {
            let (cell, null_text) = (&record.cells[index], self.null_text.as_deref());
            let mut raw = record.text(bytes, cell);
            if self.header.is_spaced && index > 0 && !cell.is_quoted {
                raw = raw.strip_prefix(b" ").unwrap_or(raw);
                if raw.starts_with(b"\"") {
                    unclear.get_or_insert_with(|| Fault::new(SPACED_QUOTE).at(&slot.name, &Value::Null));
                }
            }
            let Ok(text) = str::from_utf8(raw) else {
                let shown = Value::Text(String::from_utf8_lossy(raw));
                unclear.get_or_insert_with(|| Fault::new(NOT_UTF_8).at(&slot.name, &shown));
                return Value::Null;
            };
            let is_null = match &slot.shape {
                _ if !cell.is_quoted && Some(text) == null_text => true,
                shape @ (Shape::Optional(_) | Shape::Unknown) if shape.can_be_empty() => {
                    text.is_empty() && (!cell.is_quoted || quotes_all()) && null_text.is_none()
                }
                Shape::Optional(_) => text.trim().is_empty() || Some(text) == null_text,
                _ => false,
            };
            if is_null { Value::Null } else { Value::Cell(text.into()) }
        });
        unclear.map_or_else(|| sink.take(Reader::new(&row, &self.rules)), Err)
    }
}

impl Rows for CsvRows {
    fn read(&mut self, sink: &mut dyn RowSink) -> io::Result<bool> {
        let (mut batch, mut has_read) = (Batch::at(&self.window), false);
        while batch.has_room(&self.window) && self.window.pass_to_record(self.end)? {
            let offset = self.window.offset;
            self.header.record.read(&mut self.window)?.map_err(|cause| self.lines.fatal(offset, cause))?;
            let bytes = &self.window.rest()[..self.header.record.length];
            if !self.is_blank(bytes)
                && let Err(fault) = self.give(bytes, sink)
            {
                self.header.binding.check_is_of_the_row(&fault)?;
                sink.reject(&mut || self.lines.bad_record(offset, &fault, bytes))?;
            }
            self.window.pass(self.header.record.length);
            has_read = true;
        }
        Ok(has_read)
    }
}
