//! A file of text, read through a window that always holds one whole record.
//!
//! A part of a file owns the records that start inside its range of bytes.

use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::rc::Rc;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::{memchr2, memchr2_iter};
use stokehold_storage::bad_data;

use crate::rows::{BATCH, BATCH_BYTES, BadRecord};
use crate::value::Fault;

/// The most bytes that a record may have, without its line end.
pub(crate) const MAX_RECORD: usize = 16 << 20;
/// What is read at least, when more is needed.
const BLOCK: usize = if cfg!(test) { 3 } else { 64 << 10 };

type Open = dyn Fn(Range<u64>) -> io::Result<Box<dyn BufRead>>;

#[derive(Clone)]
pub struct TextFile {
    pub name: String,
    /// Reading may go on past the range. A compressed file is only opened from its start.
    pub open: Rc<Open>,
    pub is_compressed: bool,
    /// Unless it is UTF-8, or has a byte-order mark.
    pub encoding: Option<String>,
    /// An offset, and how many lines end before it. That spares counting them from the start.
    pub known_lines: (u64, u64),
}

impl TextFile {
    pub fn check_encoding(label: &str) -> Result<(), String> {
        let unknown = || format!("{label:?} is not an encoding, as \"windows-1252\" is");
        Encoding::for_label_no_replacement(label.as_bytes()).map(drop).ok_or_else(unknown)
    }

    /// Opens the start of the text, and says which bytes of it the part `range` of the file owns. Text that must be
    /// decoded cannot be cut, so all of it belongs to the first part.
    pub(crate) fn start(&self, range: &Range<u64>) -> io::Result<(Window, Range<u64>)> {
        let mut source = (self.open)(0..if range.start == 0 { range.end } else { BLOCK as u64 })?;
        let mut head = Vec::new();
        source.by_ref().take(3).read_to_end(&mut head)?;
        let named = self.encoding.as_ref().and_then(|label| Encoding::for_label(label.as_bytes()));
        let (encoding, mark) = Encoding::for_bom(&head).unwrap_or((named.unwrap_or(UTF_8), 0));
        let mut source: Box<dyn Read> = Box::new(io::Cursor::new(head.split_off(mark)).chain(source));
        if encoding != UTF_8 {
            source = Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(source));
        }
        let owned = match range.start {
            _ if encoding == UTF_8 && !self.is_compressed => range.clone(),
            0 => 0..u64::MAX,
            _ => 0..0,
        };
        Ok((Window { is_decoded: encoding != UTF_8, ..Window::new(source, mark as u64) }, owned))
    }

    /// How many lines end in that range.
    pub fn count_lines(&self, range: &Range<u64>) -> io::Result<u64> {
        Ok(Lines::of(&Self { known_lines: (range.start, 0), ..self.clone() }).line_at(range.end)? - 1)
    }

    pub(crate) fn window(&self, range: Range<u64>) -> io::Result<Window> {
        Ok(Window::new((self.open)(range.clone())?, range.start))
    }
}

pub(crate) struct Window {
    source: Box<dyn Read>,
    bytes: Vec<u8>,
    passed: usize,
    /// Where in the text [`rest`](Self::rest) starts.
    pub offset: u64,
    pub has_ended: bool,
    is_decoded: bool,
}

impl Window {
    fn new(source: Box<dyn Read>, offset: u64) -> Self {
        Self { source, bytes: Vec::new(), passed: 0, offset, has_ended: false, is_decoded: false }
    }

    /// A decoder puts U+FFFD where the file breaks its encoding.
    #[inline]
    pub fn check_decoded(&self, record: &[u8]) -> Result<(), Fault> {
        match self.is_decoded && memchr::memmem::find(record, "\u{fffd}".as_bytes()).is_some() {
            true => Err(Fault::new("it has bytes that its encoding does not allow")),
            false => Ok(()),
        }
    }

    #[inline]
    pub fn rest(&self) -> &[u8] {
        &self.bytes[self.passed..]
    }

    pub fn pass(&mut self, count: usize) {
        self.passed += count;
        self.offset += count as u64;
    }

    /// Puts bytes before the rest, as if the text had them there.
    #[cfg(feature = "csv")]
    pub fn unread(&mut self, bytes: &[u8]) {
        self.bytes.splice(..std::mem::take(&mut self.passed), bytes.iter().copied());
        self.offset -= bytes.len() as u64;
    }

    /// Doubles the rest, so that a record which is parsed anew each time costs no more than twice. False at the end.
    pub fn grow(&mut self) -> io::Result<bool> {
        self.bytes.drain(..std::mem::take(&mut self.passed));
        let wanted = self.bytes.len().min((MAX_RECORD + 1).saturating_sub(self.bytes.len())).max(BLOCK);
        self.bytes.shrink_to(self.bytes.len() + 2 * wanted);
        self.bytes.reserve_exact(wanted);
        let read = self.source.by_ref().take(wanted as u64).read_to_end(&mut self.bytes)?;
        self.has_ended = read < wanted;
        Ok(read > 0)
    }

    /// Goes on to the first byte that `find` finds. False if there is none before `end`.
    pub fn pass_to(&mut self, end: u64, find: impl Fn(&[u8]) -> Option<usize>) -> io::Result<bool> {
        loop {
            let found = find(self.rest());
            self.pass(found.unwrap_or(self.rest().len()));
            if self.offset >= end || found.is_some() || !self.grow()? {
                return Ok(found.is_some() && self.offset < end);
            }
        }
    }

    pub fn pass_to_line_end(&mut self, end: u64) -> io::Result<bool> {
        self.pass_to(end, |bytes| memchr2(b'\n', b'\r', bytes))
    }

    /// Passes empty lines. False if no record starts before `end`.
    pub fn pass_to_record(&mut self, end: u64) -> io::Result<bool> {
        self.pass_to(end, |bytes| bytes.iter().position(|byte| !b"\r\n".contains(byte)))
    }
}

/// Counts the records of one batch, which starts where a window's rest does.
pub(crate) struct Batch {
    rows: usize,
    /// Its bytes, with the line ends that follow it.
    pub length: usize,
    end: u64,
}

impl Batch {
    /// It takes no record that starts at the offset `end` or later.
    pub fn up_to(end: u64) -> Self {
        Self { rows: 0, length: 0, end }
    }

    /// Counts a record in. True if another starts in the window, and there is room for it.
    #[inline]
    pub fn add(&mut self, record: usize, window: &Window) -> bool {
        let next = window.rest()[self.length + record..].iter().position(|byte| !matches!(byte, b'\r' | b'\n'));
        (self.rows, self.length) = (self.rows + 1, self.length + record + next.unwrap_or(0));
        next.is_some()
            && self.rows < BATCH
            && self.length < BATCH_BYTES
            && window.offset + (self.length as u64) < self.end
    }
}

/// Turns offsets into line numbers. Only a bad record needs one, so the file is read a second time for them.
pub(crate) struct Lines {
    file: TextFile,
    counted: Option<Window>,
    line: u64,
    is_after_cr: bool,
}

impl Lines {
    pub fn of(file: &TextFile) -> Self {
        Self { file: file.clone(), counted: None, line: 1, is_after_cr: false }
    }

    /// Offsets must not go back.
    fn line_at(&mut self, offset: u64) -> io::Result<u64> {
        let window = match (&mut self.counted, self.file.known_lines) {
            (Some(window), _) => window,
            (none, (known @ 1.., lines)) if known <= offset => {
                let window = none.insert(self.file.window(known - 1..offset)?);
                window.grow()?;
                (self.line, self.is_after_cr) = (lines + 1, window.rest().starts_with(b"\r"));
                window.pass(1);
                window
            }
            (none, _) => none.insert(self.file.start(&(0..offset.max(1)))?.0),
        };
        while window.offset < offset && (!window.rest().is_empty() || window.grow()?) {
            let bytes = &window.rest()[..window.rest().len().min((offset - window.offset) as usize)];
            let follows_cr = |at: usize| at.checked_sub(1).map_or(self.is_after_cr, |before| bytes[before] == b'\r');
            let ends = memchr2_iter(b'\n', b'\r', bytes).filter(|&at| bytes[at] == b'\r' || !follows_cr(at));
            self.line += ends.count() as u64;
            self.is_after_cr = bytes.ends_with(b"\r");
            window.pass(bytes.len());
        }
        Ok(self.line)
    }

    pub fn bad_record(&mut self, offset: u64, fault: &Fault, record: &[u8]) -> io::Result<BadRecord> {
        let line = self.line_at(offset)?;
        Ok(BadRecord::new(&self.file.name, line, fault, record))
    }

    /// An error that no option skips.
    pub fn fatal(&mut self, offset: u64, cause: &str) -> io::Error {
        self.line_at(offset).map_or_else(|error| error, |line| bad_data(format_args!("line {line}: {cause}")))
    }
}

pub(crate) const NOT_UTF_8: &str = "it is not UTF-8; an option such as `encoding(\"windows-1252\")` says what it is";

#[cfg(test)]
impl TextFile {
    pub(crate) fn in_memory(bytes: &[u8]) -> Self {
        let bytes = bytes.to_vec();
        let open = move |range: Range<u64>| Ok(Box::new(io::Cursor::new(bytes[range.start as usize..].to_vec())) as _);
        Self { name: "file".into(), open: Rc::new(open), is_compressed: false, encoding: None, known_lines: (0, 0) }
    }
}
