//! Writes a header and rows. A nested value is a cell of JSON.

use std::fmt::Write as _;
use std::io::{self, Write};

use csv_core::WriterBuilder;
use stokehold_storage::bad_data;

use super::Dialect;
use crate::json::with_types;
use crate::rows::{Layout, RowWriter, check_members, member};
use crate::shape::Field;
use crate::value::Value;

pub fn writer<'a>(
    layout: &'a Layout,
    dialect: &'a Dialect,
    out: &'a mut dyn Write,
) -> io::Result<Box<dyn RowWriter + 'a>> {
    let (columns, delimiter) = (layout.columns().map_err(bad_data)?, dialect.delimiter.unwrap_or(',') as u8);
    let rules = WriterBuilder::new().delimiter(delimiter).build();
    let mut writer = CsvWriter { columns, rules, null_text: dialect.null_text.as_deref().unwrap_or_default(), out };
    for (at, column) in columns.iter().enumerate() {
        writer.cell(at, Some(&column.name))?;
    }
    Ok(Box::new(writer))
}

struct CsvWriter<'a> {
    columns: &'a [Field],
    rules: csv_core::Writer,
    null_text: &'a str,
    out: &'a mut dyn Write,
}

impl CsvWriter<'_> {
    /// Quotes also keep text from being taken for null, or for a blank line.
    fn cell(&mut self, at: usize, text: Option<&str>) -> io::Result<()> {
        let needs_quotes = |text: &str| {
            text.trim().is_empty()
                || text == self.null_text
                || text.starts_with('\u{feff}')
                || self.rules.should_quote(text.as_bytes())
        };
        match text {
            Some(text) if needs_quotes(text) => write!(self.out, "\"{}\"", text.replace('"', "\"\""))?,
            None if self.columns.len() > 1 || !self.null_text.is_empty() => {
                self.out.write_all(self.null_text.as_bytes())?
            }
            None if !self.columns[at].shape.can_be_empty() => self.out.write_all(b"\"\"")?,
            None => {
                return Err(bad_data("a null in its only column would be a blank line; give the option `null_text`"));
            }
            Some(text) => self.out.write_all(text.as_bytes())?,
        }
        self.out.write_all(&[if at + 1 < self.columns.len() { self.rules.get_delimiter() } else { b'\n' }])
    }
}

impl RowWriter for CsvWriter<'_> {
    fn write(&mut self, rows: &[Value]) -> io::Result<()> {
        let mut text = String::new();
        for row in rows {
            check_members(row, self.columns.len(), &|at| &self.columns[at].name).map_err(bad_data)?;
            for (at, column) in self.columns.iter().enumerate() {
                let value = member(row, at, &column.name);
                text.clear();
                _ = write!(text, "{}", with_types(&column.shape, value));
                self.cell(at, Some(text.as_str()).filter(|_| *value != Value::Null))?;
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}
