//! Cuts the record at the start of some bytes into cells.

use std::io;
use std::ops::Range;

use csv_core::{ReadFieldResult, ReaderBuilder};
use memchr::memchr2;
use wide::u8x16;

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
    #[inline]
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
        Ok(self.check(window.rest()))
    }

    /// Of the record that was parsed from `bytes`. After such a fault the next record cannot be found.
    pub fn check(&self, bytes: &[u8]) -> Result<(), &'static str> {
        let has_lines = || memchr2(b'\n', b'\r', &bytes[..self.length]).is_some();
        match self.length {
            length if length > MAX_RECORD => Err(TOO_LONG),
            _ if self.cells.len() > MAX_CELLS => Err(TOO_WIDE),
            _ if self.has_stray_quote && has_lines() => Err(RUNAWAY_QUOTE),
            _ => Ok(()),
        }
    }

    /// False if it needs more bytes.
    pub fn parse(&mut self, bytes: &[u8], is_all: bool) -> bool {
        self.cells.clear();
        (self.unquoted, self.has_stray_quote) = (None, false);
        let (mut start, mut at) = (0, 0);
        while at < bytes.len() {
            let (mut delimiters, stops) = self.marks(&bytes[at..]);
            delimiters &= stops.wrapping_sub(1) & !stops;
            self.cells.truncate(MAX_CELLS + 1);
            while delimiters != 0 {
                let end = at + delimiters.trailing_zeros() as usize;
                self.cells.push(Cell { range: start..end, is_quoted: false });
                (start, delimiters) = (end + 1, delimiters & (delimiters - 1));
            }
            at += stops.trailing_zeros() as usize;
            if stops == 0 {
                continue;
            } else if bytes[at] != b'"' {
                return self.end_at(start..at, false);
            }
            // A quoted cell with nothing to unescape is read where it lies, too.
            let end = memchr2(b'"', self.escape.unwrap_or(b'"'), &bytes[at + 1..]).map(|length| at + 1 + length);
            match end.filter(|_| at == start).map(|end| (end, &bytes[end..])) {
                Some((end, [b'"', b'\n' | b'\r', ..])) => return self.end_at(at + 1..end, true),
                Some((end, [b'"', next, ..])) if *next == self.delimiter => {
                    self.cells.push(Cell { range: at + 1..end, is_quoted: true });
                    (start, at) = (end + 2, end + 2);
                }
                _ => return self.parse_quoted(bytes, is_all),
            }
        }
        is_all && self.end_at(start..bytes.len(), false)
    }

    #[inline]
    fn end_at(&mut self, range: Range<usize>, is_quoted: bool) -> bool {
        self.length = range.end + usize::from(is_quoted);
        self.cells.push(Cell { range, is_quoted });
        true
    }

    /// Among the first 64 bytes, a bit for each delimiter, and one for each quote or line end.
    #[inline]
    fn marks(&self, bytes: &[u8]) -> (u64, u64) {
        let of_block = |block: &[u8; 64]| {
            block.as_chunks().0.iter().rfold((0, 0), |(delimiters, stops), lane| {
                let is = |byte| u8x16::from_array(*lane).simd_eq(u8x16::splat(byte));
                let ends = is(b'\n') | is(b'\r') | is(b'"');
                (
                    delimiters << 16 | u64::from(is(self.delimiter).to_bitmask()),
                    stops << 16 | u64::from(ends.to_bitmask()),
                )
            })
        };
        bytes.first_chunk().map(of_block).unwrap_or_else(|| {
            let (delimiters, stops) = of_block(&std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)));
            (delimiters & ((1 << bytes.len()) - 1), stops)
        })
    }

    fn parse_quoted(&mut self, bytes: &[u8], is_all: bool) -> bool {
        self.cells.clear();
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PIECES: &[&str] = &["x", "twenty-one characters", ",", ",", "\"", "\"y\",", ",\"a,b\"", "\n", "\r", "\\"];

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn cells_are_cut_as_the_library_cuts_them(
            pieces in prop::collection::vec(prop::sample::select(PIECES), 1..16),
            start in 0..70usize,
            escape in prop::option::of(Just(b'\\')),
            is_all: bool,
        ) {
            let bytes = format!("{},{}", "x".repeat(start), pieces.concat()).into_bytes();
            let cut = |parse: fn(&mut Record, &[u8], bool) -> bool| {
                let mut record = Record::new(b',', escape);
                parse(&mut record, &bytes, is_all).then(|| {
                    let cells = record.cells.iter().map(|cell| (record.text(&bytes, cell).to_vec(), cell.is_quoted));
                    (Vec::from_iter(cells), record.length, record.has_stray_quote)
                })
            };
            prop_assert_eq!(cut(Record::parse), cut(Record::parse_quoted));
        }
    }
}
