//! The rows of one part of a file.

use std::io;
use std::ops::Range;

use stokehold_storage::TableFile;

use super::header::{self, Header};
use super::records::STRAY_QUOTE;
use super::{Dialect, boundary};
use crate::convert::{Reader, Rules};
use crate::rows::{Binding, RowSink, Rows, Slot, Source, Typed, give_columns};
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
    let typed = Typed::new(shape, &header.binding, &rules);
    let parser = Parser { window, header, rules, null_text };
    Ok(Some(Box::new(CsvRows { parser, end: owned.end, lines, typed, starts: Vec::new() })))
}

struct CsvRows {
    parser: Parser,
    end: u64,
    lines: Lines,
    typed: Option<Typed>,
    /// Where in the window each row of `typed` starts.
    starts: Vec<usize>,
}

/// Its methods are about the record that was parsed last, whose bytes they are given.
struct Parser {
    window: Window,
    header: Header,
    rules: Rules,
    null_text: Option<String>,
}

impl Parser {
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

    #[inline]
    fn check(&self, bytes: &[u8]) -> Result<(), Fault> {
        let Header { width, record, .. } = &self.header;
        self.window.check_decoded(bytes)?;
        if record.has_stray_quote {
            Err(Fault::new(STRAY_QUOTE))
        } else if record.cells.len() != *width {
            Err(Fault::new(format_args!("it has {} cells, and a row has {width}", record.cells.len())))
        } else {
            Ok(())
        }
    }

    fn value<'a>(&'a self, bytes: &'a [u8], index: usize, slot: &Slot) -> Result<Value<'a>, Fault> {
        let record = &self.header.record;
        let quotes_all = || self.header.quotes_all && record.cells.iter().all(|cell| cell.is_quoted);
        let (cell, null_text) = (&record.cells[index], self.null_text.as_deref());
        let mut raw = record.text(bytes, cell);
        if self.header.is_spaced && index > 0 && !cell.is_quoted {
            raw = raw.strip_prefix(b" ").unwrap_or(raw);
            if raw.starts_with(b"\"") {
                return Err(Fault::new(SPACED_QUOTE).at(&slot.name, &Value::Null));
            }
        }
        let Ok(text) = str::from_utf8(raw) else {
            return Err(Fault::new(NOT_UTF_8).at(&slot.name, &Value::Text(String::from_utf8_lossy(raw))));
        };
        let is_null = match &slot.shape {
            _ if !cell.is_quoted && Some(text) == null_text => true,
            shape @ (Shape::Optional(_) | Shape::Unknown) if shape.can_be_empty() => {
                text.is_empty() && (!cell.is_quoted || quotes_all()) && null_text.is_none()
            }
            Shape::Optional(_) => text.trim().is_empty() || Some(text) == null_text,
            _ => false,
        };
        Ok(if is_null { Value::Null } else { Value::Cell(text.into()) })
    }

    /// False if the row is odd.
    fn gather(&self, bytes: &[u8], Typed { columns, slots }: &mut Typed) -> bool {
        let (Header { binding, record, .. }, null_text) = (&self.header, self.null_text.as_ref().map(String::as_bytes));
        let mut fields = columns.fields.iter_mut().zip(&*slots);
        self.check(bytes).is_ok()
            && fields.all(|(column, slot)| {
                let Some(slot @ &Slot { source: Source::Column(index), .. }) = slot.map(|at| &binding.slots[at]) else {
                    return true;
                };
                let raw = record.text(bytes, &record.cells[index]);
                Some(raw) != null_text && column.push_plain(raw)
                    || self.value(bytes, index, slot).is_ok_and(|value| column.push(&value, &self.rules))
            })
    }

    fn give_value(&self, bytes: &[u8], sink: &mut dyn RowSink) -> Result<(), Fault> {
        self.check(bytes)?;
        let mut unclear = None;
        let row = self.header.binding.row(|index, slot| {
            self.value(bytes, index, slot).map_err(|fault| _ = unclear.get_or_insert(fault)).unwrap_or_default()
        });
        unclear.map_or_else(|| sink.take(Reader::new(&row, &self.rules)), Err)
    }

    /// The record starts that far into the window.
    fn give_or_reject(&self, start: usize, lines: &mut Lines, sink: &mut dyn RowSink) -> io::Result<()> {
        let bytes = &self.window.rest()[start..start + self.header.record.length];
        let Err(fault) = self.give_value(bytes, sink) else { return Ok(()) };
        self.header.binding.check_is_of_the_row(&fault)?;
        sink.reject(&mut || lines.bad_record(self.window.offset + start as u64, &fault, bytes))
    }

    /// Parses the record that starts that far into the window. False if it is not whole there, or is beyond repair.
    fn parse_at(&mut self, start: usize) -> bool {
        let (record, bytes) = (&mut self.header.record, &self.window.rest()[start..]);
        record.parse(bytes, self.window.has_ended) && record.check(bytes).is_ok()
    }
}

impl Rows for CsvRows {
    /// A batch ends with the window, so that an odd row can be parsed again.
    fn read(&mut self, sink: &mut dyn RowSink) -> io::Result<bool> {
        let Self { parser, lines, typed, starts, .. } = self;
        if !parser.window.pass_to_record(self.end)? {
            return Ok(false);
        }
        let offset = parser.window.offset;
        parser.header.record.read(&mut parser.window)?.map_err(|cause| lines.fatal(offset, cause))?;
        let mut batch = Batch::up_to(self.end);
        typed.iter_mut().for_each(|typed| typed.columns.clear());
        starts.clear();
        loop {
            let (start, length) = (batch.length, parser.header.record.length);
            let bytes = &parser.window.rest()[start..start + length];
            match typed {
                _ if parser.is_blank(bytes) => {}
                Some(typed) => {
                    let is_plain = parser.gather(bytes, typed);
                    typed.columns.end_row(is_plain);
                    starts.push(start);
                }
                None => parser.give_or_reject(start, lines, sink)?,
            }
            if !batch.add(length, &parser.window) || !parser.parse_at(batch.length) {
                break;
            }
        }
        if let Some(typed) = typed {
            typed.fill_constants(&parser.header.binding, &parser.rules);
            give_columns(&mut typed.columns, sink, &mut |row, sink| {
                parser.parse_at(starts[row]);
                parser.give_or_reject(starts[row], lines, sink)
            })?;
        }
        parser.window.pass(batch.length);
        Ok(true)
    }
}
