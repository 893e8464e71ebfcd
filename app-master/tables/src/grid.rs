//! Rows as a table for a terminal.

use unicode_width::UnicodeWidthStr;

use crate::value::{Value, shorten};

/// How many characters of a cell are shown.
const CELL: usize = 40;

/// A struct or a map has a column for each name, a tuple or a list has `_1`, `_2` and so on, and the rest has `value`.
pub fn grid(rows: &[Value]) -> String {
    let mut columns = Vec::<Column>::new();
    for (row, value) in rows.iter().enumerate() {
        let cells = match value {
            Value::Struct(fields) => fields.iter().map(|(name, value)| (name.to_string(), value)).collect(),
            Value::Map(entries) => entries.iter().map(|(key, value)| (key.to_string(), value)).collect(),
            Value::List(items) => items.iter().zip(1..).map(|(value, number)| (format!("_{number}"), value)).collect(),
            _ => vec![("value".to_owned(), value)],
        };
        for (name, value) in cells {
            let index = columns.iter().position(|column| column.name == name).unwrap_or(columns.len());
            if index == columns.len() {
                columns.push(Column { name, cells: vec![String::new(); rows.len()], has_words: false });
            }
            let text = value.to_string();
            columns[index].has_words |= *value != Value::Null && text.parse::<f64>().is_err();
            columns[index].cells[row] = printable(&text);
        }
    }
    let columns = Vec::from_iter(columns.iter().map(Column::lines));
    let line = |index: usize| {
        let cells = Vec::from_iter(columns.iter().map(|lines| lines[index].as_str()));
        format!("{}\n", cells.join("  ").trim_end())
    };
    if columns.is_empty() { String::new() } else { (0..rows.len() + 2).map(line).collect() }
}

struct Column {
    name: String,
    cells: Vec<String>,
    has_words: bool,
}

impl Column {
    /// The name, a rule and the cells, all of one width. Numbers stand at the right.
    fn lines(&self) -> Vec<String> {
        let name = printable(&self.name);
        let width = self.cells.iter().map(|cell| cell.width()).fold(name.width(), usize::max);
        let pad = |text: &String| match " ".repeat(width - text.width()) {
            spaces if self.has_words => format!("{text}{spaces}"),
            spaces => format!("{spaces}{text}"),
        };
        [&name, &"-".repeat(width)].into_iter().chain(&self.cells).map(pad).collect()
    }
}

/// A control character would break the table, or command the terminal.
fn printable(text: &str) -> String {
    let escape =
        |letter: char| if letter.is_control() { letter.escape_default().collect() } else { letter.to_string() };
    shorten(text, CELL).chars().map(escape).collect()
}
