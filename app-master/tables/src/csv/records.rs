//! Cuts the record at the start of some bytes into cells.

use std::io;
use std::ops::Range;

use csv_core::{ReadFieldResult, ReaderBuilder};
use memchr::{memchr_iter, memchr2, memchr3};

use crate::text_file::{MAX_RECORD, Window};

pub(super) const STRAY_QUOTE: &str = "a quoted cell does not end at its closing quote; a quote inside one is doubled, \
                                      unless an option such as `escape('\\\\')` says otherwise";
const RUNAWAY_QUOTE: &str = "a quote is never closed, or is closed in the middle of a cell on a later line, so it is \
                             not clear where the record ends; if `\\\"` stands for a quote, use \
                             the option `escape('\\\\')`";
const TOO_LONG: &str = "it is over the limit of 16 MiB for one record, perhaps because a quote is never closed";
/// Keeps a record of nothing but delimiters from taking many times its size.
const MAX_CELLS: usize = 1 << 16;
const TOO_WIDE: &str = "it is over the limit of 65,536 cells for one record";

/// The last record that was parsed.
pub(super) struct Record {
    pub delimiter: u8,
    pub escape: Option<u8>,
    /// Made for the first quote, since that takes longer than a small file does.
    parser: Option<csv_core::Reader>,
    pub cells: Vec<Cell>,
    /// The cells without their quotes, if any has some. Otherwise they are read where they lie.
    unquoted: Option<usize>,
    buffer: Vec<u8>,
    /// Its bytes, without its line end.
    pub length: usize,
    pub has_stray_quote: bool,
}

pub(super) struct Cell {
    range: Range<usize>,
    pub is_quoted: bool,
}

impl Record {
    pub fn new(delimiter: u8, escape: Option<u8>) -> Self {
        let (parser, cells, buffer) = Default::default();
        Self { delimiter, escape, parser, cells, unquoted: None, buffer, length: 0, has_stray_quote: false }
    }

    /// `bytes` are those that were parsed.
    pub fn text<'a>(&'a self, bytes: &'a [u8], cell: &Cell) -> &'a [u8] {
        &self.unquoted.map_or(bytes, |length| &self.buffer[..length])[cell.range.clone()]
    }

    /// Parses the record at the start of a window, and leaves the window there. The inner error is a fault after which
    /// the next record cannot be found.
    pub fn read(&mut self, window: &mut Window) -> io::Result<Result<(), &'static str>> {
        while !self.parse(window.rest(), window.has_ended) {
            if window.rest().len() > MAX_RECORD {
                return Ok(Err(TOO_LONG));
            }
            window.grow()?;
        }
        let has_lines = || memchr2(b'\n', b'\r', &window.rest()[..self.length]).is_some();
        Ok(match self.length {
            length if length > MAX_RECORD => Err(TOO_LONG),
            _ if self.cells.len() > MAX_CELLS => Err(TOO_WIDE),
            _ if self.has_stray_quote && has_lines() => Err(RUNAWAY_QUOTE),
            _ => Ok(()),
        })
    }

    /// False if it needs more bytes.
    pub fn parse(&mut self, bytes: &[u8], is_all: bool) -> bool {
        self.cells.clear();
        (self.unquoted, self.has_stray_quote) = (None, false);
        self.length = match memchr3(b'\n', b'\r', b'"', bytes) {
            Some(at) if bytes[at] == b'"' => return self.parse_quoted(bytes, is_all),
            Some(line_end) => line_end,
            None if is_all => bytes.len(),
            None => return false,
        };
        let mut start = 0;
        for end in memchr_iter(self.delimiter, &bytes[..self.length]).chain([self.length]).take(MAX_CELLS + 1) {
            self.cells.push(Cell { range: start..end, is_quoted: false });
            start = end + 1;
        }
        true
    }

    fn parse_quoted(&mut self, bytes: &[u8], is_all: bool) -> bool {
        let new = || ReaderBuilder::new().delimiter(self.delimiter).escape(self.escape).build();
        let parser = self.parser.get_or_insert_with(new);
        // An empty line keeps the parser from looking for a byte-order mark here.
        parser.reset();
        parser.read_field(b"\n", &mut [0]);
        self.buffer.resize(self.buffer.len().max(bytes.len() + 1), 0);
        let (mut read, mut written, mut start) = (0, 0, (0, 0));
        while read < bytes.len() || is_all {
            let (outcome, more_read, more_written) = parser.read_field(&bytes[read..], &mut self.buffer[written..]);
            (read, written) = (read + more_read, written + more_written);
            let ReadFieldResult::Field { record_end } = outcome else { continue };
            self.length = read - usize::from(more_read > 0);
            let raw = &bytes[start.0..self.length];
            let is_quoted = raw.starts_with(b"\"");
            self.has_stray_quote |= is_quoted && !ends_at_its_quote(&raw[1..], self.escape.unwrap_or(b'"'));
            self.cells.push(Cell { range: start.1..written, is_quoted });
            start = (read, written);
            if record_end || self.cells.len() > MAX_CELLS {
                self.unquoted = Some(written);
                return true;
            }
        }
        false
    }
}

/// The parser takes a quote that is never closed, or text after a closing one, in silence.
fn ends_at_its_quote(mut cell: &[u8], escape: u8) -> bool {
    while let Some(at) = memchr2(b'"', escape, cell) {
        match &cell[at..] {
            [b'"'] => return true,
            [b'"', b'"', rest @ ..] => cell = rest,
            [first, _, rest @ ..] if *first != b'"' => cell = rest,
            _ => return false,
        }
    }
    false
}
