//! CSV, as RFC 4180 has it and as people save it.

mod boundary;
mod header;
mod read;
mod records;
#[cfg(test)]
mod tests;
mod write;

use serde::{Deserialize, Serialize};

pub use read::{binding, open};
pub use write::writer;

use crate::rows::Layout;

/// The options of a CSV file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Dialect {
    /// A reader finds it from the header, and a writer uses a comma.
    pub delimiter: Option<char>,
    pub escape: Option<char>,
    pub null_text: Option<String>,
    pub skip_lines: usize,
    pub has_no_header: bool,
}

impl Dialect {
    /// For writing.
    pub fn check_for(&self, layout: &Layout) -> Result<(), String> {
        let is_special = |letter| "\"\r\n".contains(letter) || letter == self.delimiter.unwrap_or(',');
        match self.null_text.as_ref().filter(|text| text.contains(is_special)) {
            Some(text) => {
                Err(format!("`null_text` cannot hold a quote, a line end or the delimiter, as {text:?} does"))
            }
            None => layout.columns().and(self.check()),
        }
    }

    pub fn check(&self) -> Result<(), String> {
        let is_odd = |letter: &char| !letter.is_ascii() || "\"\r\n".contains(*letter);
        match self.delimiter.iter().chain(self.escape.iter().filter(|&&escape| escape != '"')).find(|it| is_odd(it)) {
            Some(letter) => Err(format!("a delimiter or an escape is ASCII, and no quote or line end: not {letter:?}")),
            None => Ok(()),
        }
    }
}
