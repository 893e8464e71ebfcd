//! The rows of one part of a file.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;

use memchr::memchr2;
use stokehold_storage::TableFile;

use super::members::Members;
use crate::convert::{Reader, Rules, parse_json};
use crate::rows::{Binding, RowSink, Rows, give_columns};
use crate::shape::{Shape, same_name};
use crate::text_file::{Batch, Lines, MAX_RECORD, NOT_UTF_8, TextFile, Window};
use crate::value::{Fault, Value};

/// How many bytes at the start of a file are searched for the names of fields.
const SAMPLE: u64 = 64 << 10;
const TOO_LONG: &str = "it is over the limit of 16 MiB for one record; each line must hold one JSON value";
const NOT_LINES: &str = "the file is one JSON document, and not a value on each line; `jq -c '.[]'` converts an array";

pub fn open(
    text: &TextFile,
    file: &TableFile,
    range: &Range<u64>,
    shape: &Shape,
    rules: &Rules,
) -> io::Result<Box<dyn Rows>> {
    let (mut window, owned) = text.start(range)?;
    let mut lines = Lines::of(text);
    if owned.start > window.offset {
        window = text.window(owned.start - 1..owned.end)?;
        window.pass_to_line_end(owned.end)?;
    } else if window.pass_to_record(owned.end)? && starts_a_document(&mut window, shape)? {
        return Err(lines.fatal(window.offset, NOT_LINES));
    }
    let (folders, is_tuple) = match shape {
        Shape::Tuple(items) => (Binding::new(&Shape::Struct(items.clone()), Vec::new(), file)?, true),
        shape => (Binding::new(shape, Vec::new(), file)?, false),
    };
    let members = Members::new(shape, &folders, rules);
    let parser = Parser { window, folders, is_tuple, rules: rules.clone() };
    Ok(Box::new(JsonRows { parser, end: owned.end, lines, members, ranges: Vec::new() }))
}

/// Takes the names in the first lines for the file's columns. `None` if those lines have no object.
pub fn sample_binding(text: &TextFile, file: &TableFile, shape: &Shape) -> io::Result<Option<Binding>> {
    let (mut window, mut names) = (text.start(&(1..1))?.0, BTreeSet::new());
    while window.pass_to_record(SAMPLE)?
        && let Some(length) = line_length(&mut window)?
    {
        _ = parse_json(&String::from_utf8_lossy(&window.rest()[..length]), &mut |value| {
            if let Value::Struct(members) = value {
                names.extend(members.iter().map(|(name, _)| name.to_string()));
            }
            Ok(())
        });
        window.pass(length);
    }
    (!names.is_empty()).then(|| Binding::new(shape, Vec::from_iter(names), file)).transpose()
}

/// Every line of such a file would be a bad record, so skipping those would hide the cause.
fn starts_a_document(window: &mut Window, shape: &Shape) -> io::Result<bool> {
    let length = line_length(window)?.unwrap_or(MAX_RECORD);
    let line = window.rest()[..length].trim_ascii();
    let holds_objects = line.strip_prefix(b"[").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"{"));
    Ok(line == b"[" || line == b"{" || holds_objects && matches!(shape, Shape::Struct(_)))
}

/// `None` past the limit.
fn line_length(window: &mut Window) -> io::Result<Option<usize>> {
    loop {
        let end = memchr2(b'\n', b'\r', window.rest());
        if end.is_some() || window.rest().len() > MAX_RECORD || !window.grow()? {
            return Ok(Some(end.unwrap_or(window.rest().len())).filter(|&length| length <= MAX_RECORD));
        }
    }
}

struct JsonRows {
    parser: Parser,
    end: u64,
    lines: Lines,
    members: Option<Members>,
    /// Where in the window each row of `members` is.
    ranges: Vec<Range<usize>>,
}

struct Parser {
    window: Window,
    folders: Binding,
    is_tuple: bool,
    rules: Rules,
}

impl Parser {
    /// `line` is a range of the window.
    fn text(&self, line: Range<usize>) -> Result<&str, Fault> {
        let line = &self.window.rest()[line];
        self.window.check_decoded(line)?;
        str::from_utf8(line).map_err(|_| Fault::new(NOT_UTF_8))
    }

    /// The line, if it was taken.
    fn give_or_reject(
        &self,
        line: Range<usize>,
        lines: &mut Lines,
        sink: &mut dyn RowSink,
    ) -> io::Result<Option<&str>> {
        let offset = self.window.offset + line.start as u64;
        match self.text(line.clone()).and_then(|text| self.give_value(text, sink).map(|()| text)) {
            Ok(text) => Ok(Some(text)),
            Err(fault) => {
                sink.reject(&mut || lines.bad_record(offset, &fault, &self.window.rest()[line.clone()])).map(|()| None)
            }
        }
    }

    fn give_value(&self, line: &str, sink: &mut dyn RowSink) -> Result<(), Fault> {
        parse_json(line, &mut |value| match (value, self.folders.row(|_, _| Value::Null)) {
            (Value::Struct(members), Value::Struct(mut row)) if !row.is_empty() => {
                row.retain(|(key, _)| !members.iter().any(|(name, _)| same_name(name, key)));
                row.splice(..0, members.iter().cloned());
                if self.is_tuple {
                    row.sort_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
                }
                sink.take(Reader::new(&Value::Struct(row), &self.rules))
            }
            _ => sink.take(Reader::new(value, &self.rules)),
        })
    }
}

impl Rows for JsonRows {
    /// A batch ends with the window, so that an odd row can be parsed again.
    fn read(&mut self, sink: &mut dyn RowSink) -> io::Result<bool> {
        let Self { parser, lines, members, ranges, .. } = self;
        if !parser.window.pass_to_record(self.end)? {
            return Ok(false);
        }
        let offset = parser.window.offset;
        let mut next = Some(line_length(&mut parser.window)?.ok_or_else(|| lines.fatal(offset, TOO_LONG))?);
        let (mut batch, bytes) = (Batch::up_to(self.end), parser.window.rest());
        members.iter_mut().for_each(|members| members.columns.clear());
        ranges.clear();
        while let Some(length) = next.filter(|&length| length <= MAX_RECORD) {
            let line = batch.length..batch.length + length;
            match members {
                _ if bytes[line.clone()].trim_ascii().is_empty() => {}
                Some(members) => {
                    let is_plain = parser.text(line.clone()).is_ok_and(|text| members.gather(text, &parser.rules));
                    members.columns.end_row(is_plain);
                    ranges.push(line);
                }
                None => _ = parser.give_or_reject(line, lines, sink)?,
            }
            next = batch.add(length, &parser.window).then(|| memchr2(b'\n', b'\r', &bytes[batch.length..])).flatten();
        }
        if let Some(Members { columns, names, .. }) = members {
            give_columns(columns, sink, &mut |row, sink| {
                parser.give_or_reject(ranges[row].clone(), lines, sink).map(|taken| names.learn(taken))
            })?;
        }
        parser.window.pass(batch.length);
        Ok(true)
    }
}
