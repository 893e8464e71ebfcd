//! JSON lines: one value on each line.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ops::Range;

use memchr::memchr2;
use stokehold_storage::TableFile;

use crate::convert::{Reader, Rules, parse_json};
use crate::rows::{Binding, Layout, RowSink, RowWriter, Rows};
use crate::shape::{Leaf, Shape, same_name};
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
    Ok(Box::new(JsonRows { window, end: owned.end, lines, folders, is_tuple, rules: rules.clone() }))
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
    window: Window,
    end: u64,
    lines: Lines,
    folders: Binding,
    is_tuple: bool,
    rules: Rules,
}

impl JsonRows {
    fn give(&self, line: &[u8], sink: &mut dyn RowSink) -> Result<(), Fault> {
        self.window.check_decoded(line)?;
        let line = str::from_utf8(line).map_err(|_| Fault::new(NOT_UTF_8))?;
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
    fn read(&mut self, sink: &mut dyn RowSink) -> io::Result<bool> {
        let (mut batch, mut has_read) = (Batch::at(&self.window), false);
        while batch.has_room(&self.window) && self.window.pass_to_record(self.end)? {
            let offset = self.window.offset;
            let length = line_length(&mut self.window)?.ok_or_else(|| self.lines.fatal(offset, TOO_LONG))?;
            let line = &self.window.rest()[..length];
            if !line.trim_ascii().is_empty()
                && let Err(fault) = self.give(line, sink)
            {
                sink.reject(&mut || self.lines.bad_record(offset, &fault, line))?;
            }
            self.window.pass(length);
            has_read = true;
        }
        Ok(has_read)
    }
}

pub fn writer<'a>(layout: &'a Layout, out: &'a mut dyn Write) -> Box<dyn RowWriter + 'a> {
    Box::new(JsonWriter { shape: &layout.row, out })
}

struct JsonWriter<'a> {
    shape: &'a Shape,
    out: &'a mut dyn Write,
}

impl RowWriter for JsonWriter<'_> {
    fn write(&mut self, rows: &[Value]) -> io::Result<()> {
        rows.iter().try_for_each(|row| writeln!(self.out, "{}", with_types(self.shape, row).as_json()))
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

/// Makes decimals numbers again, and the text of a `Json` its value.
pub(crate) fn with_types<'a>(shape: &Shape, value: &'a Value) -> Value<'a> {
    let of_field = |at: usize, name: Option<&str>| {
        let fields = shape.fields().unwrap_or_default();
        let mut candidates = fields.get(at).into_iter().chain(fields);
        candidates
            .find(|field| name.is_none_or(|name| field.name == name))
            .map_or(&Shape::Unknown, |field| &field.shape)
    };
    match (shape.without_option(), value) {
        (Shape::Leaf(Leaf::Decimal | Leaf::Json), Value::Text(text)) => Value::Json(text),
        (_, Value::Text(text)) => Value::Text(Cow::Borrowed(text)),
        (Shape::List(each), Value::List(items)) => {
            Value::List(items.iter().map(|item| with_types(each, item)).collect())
        }
        (Shape::Tuple(_), Value::List(items)) => {
            Value::List(items.iter().enumerate().map(|(at, item)| with_types(of_field(at, None), item)).collect())
        }
        (Shape::Map(_, each), Value::Map(entries)) => {
            Value::Map(entries.iter().map(|(key, value)| (key.clone(), with_types(each, value))).collect())
        }
        (Shape::Struct(_), Value::Struct(members)) => {
            let typed = |(at, (name, value)): (usize, &'a (Cow<str>, Value))| {
                (Cow::Borrowed(&**name), with_types(of_field(at, Some(name)), value))
            };
            Value::Struct(members.iter().enumerate().map(typed).collect())
        }
        _ => value.clone(),
    }
}
