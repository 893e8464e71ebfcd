//! Finds a file's header and its delimiter, by the names of the record's fields.

use std::cmp::Reverse;
use std::io;

use memchr::memchr2_iter;
use stokehold_storage::{TableFile, bad_data};

use super::Dialect;
use super::records::Record;
use crate::rows::Binding;
use crate::shape::{Field, Shape};
use crate::text_file::Window;
use crate::value::shorten;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How far down the header is looked for.
const MAX_LINES: usize = 20;
const MAX_BYTES: usize = 1 << 20;

pub(super) struct Header {
    pub binding: Binding,
    pub width: usize,
    /// A space follows each delimiter, and is no part of a cell.
    pub is_spaced: bool,
    /// Its writer quotes without need, so `""` in a row of quoted cells may be a null.
    pub quotes_all: bool,
    pub record: Record,
}

/// A line that may be the header.
struct Candidate {
    names: Vec<String>,
    record: Record,
    end: usize,
}

/// Leaves the window after the header. `None` if the file is blank.
pub(super) fn read(
    window: &mut Window,
    dialect: &Dialect,
    shape: &Shape,
    file: &TableFile,
) -> io::Result<Option<Header>> {
    for _ in 0..dialect.skip_lines {
        if !window.pass_to_line_end(u64::MAX)? {
            break;
        }
        _ = window.rest().len() < 2 && window.grow()?;
        window.pass(if window.rest().starts_with(b"\r\n") { 2 } else { 1 });
    }
    window.pass_to_record(u64::MAX)?;
    while memchr2_iter(b'\n', b'\r', window.rest()).count() <= 2 * MAX_LINES
        && window.rest().len() < MAX_BYTES
        && window.grow()?
    {}
    if window.has_ended && window.rest().trim_ascii().is_empty() {
        return Ok(None);
    }
    let (delimiters, escape) = (dialect.delimiter.map_or(DELIMITERS.to_vec(), |own| vec![own as u8]), dialect.escape);
    let escape = escape.filter(|&escape| escape != '"').map(|escape| escape as u8);
    let head = Head { bytes: window.rest(), is_all: window.has_ended, delimiters, escape };
    let (folders, fields) = (file.partitions(), shape.fields().unwrap_or_default());
    let own = Vec::from_iter(fields.iter().filter(|field| !folders.iter().any(|folder| field.is_named(&folder.key))));
    let Candidate { names, record, end } = match (own.len(), dialect.has_no_header) {
        (0, false) => head.first(None)?,
        (_, false) => head.best_for(&own)?,
        (0, true) => {
            let first = head.first(None)?;
            Candidate { names: (1..=first.names.len()).map(|number| format!("_{number}")).collect(), end: 0, ..first }
        }
        (width, true) => Candidate {
            names: own.iter().map(|field| field.name.clone()).collect(),
            end: 0,
            ..head.first(Some(width))?
        },
    };
    let starts_with_space =
        |cell| record.text(&head.bytes[end.saturating_sub(record.length)..], cell).starts_with(b" ");
    let is_spaced =
        end > 0 && names.len() > 1 && record.cells[1..].iter().all(|cell| !cell.is_quoted && starts_with_space(cell));
    let is_plain = |name: &String| !name.contains(['"', '\r', '\n', record.delimiter.into()]);
    let quotes_all = record.cells.iter().all(|cell| cell.is_quoted) && names.iter().any(is_plain);
    window.pass(end);
    Ok(Some(Header { width: names.len(), is_spaced, quotes_all, binding: Binding::new(shape, names, file)?, record }))
}

struct Head<'a> {
    bytes: &'a [u8],
    is_all: bool,
    delimiters: Vec<u8>,
    escape: Option<u8>,
}

impl Head<'_> {
    /// Where the first lines start, but for blank ones and Excel's `sep=;`.
    fn lines(&self) -> impl Iterator<Item = usize> {
        let starts = [0].into_iter().chain(memchr2_iter(b'\n', b'\r', self.bytes).map(|end| end + 1));
        let has_text =
            |&start: &usize| !self.line(start).trim_ascii().is_empty() && !self.line(start).starts_with(b"sep=");
        starts.filter(has_text).take(MAX_LINES)
    }

    fn line(&self, start: usize) -> &[u8] {
        self.bytes[start..].split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default()
    }

    fn candidate(&self, start: usize, delimiter: u8) -> Option<Candidate> {
        let (mut record, bytes) = (Record::new(delimiter, self.escape), &self.bytes[start..]);
        if !record.parse(bytes, self.is_all) || record.has_stray_quote {
            return None;
        }
        let name = |cell| String::from_utf8_lossy(record.text(bytes, cell)).trim().to_owned();
        Some(Candidate { names: record.cells.iter().map(name).collect(), end: start + record.length, record })
    }

    /// The first line, at the one delimiter that cuts it, or that cuts it to that width.
    fn first(&self, width: Option<usize>) -> io::Result<Candidate> {
        let start = self.lines().next().unwrap_or(0);
        let mut candidates = Vec::from_iter(self.delimiters.iter().filter_map(|&it| self.candidate(start, it)));
        let merit = |line: &Candidate| (Some(line.names.len()) == width, line.names.len() > 1);
        candidates.sort_by_key(|candidate| Reverse(merit(candidate)));
        match &candidates[..] {
            [] => Err(bad_data("its first line has a stray quote, or is over the limit of 1 MiB for a header")),
            [one, other, ..] if merit(one) == merit(other) && one.names.len() > 1 => Err(bad_data(format_args!(
                "either {:?} or {:?} could be its delimiter; the option `delimiter` says which",
                char::from(one.record.delimiter),
                char::from(other.record.delimiter)
            ))),
            _ => Ok(candidates.swap_remove(0)),
        }
    }

    /// The first line with the most names of fields. Those above it must be too short to be rows.
    fn best_for(&self, fields: &[&Field]) -> io::Result<Candidate> {
        let (mut best, mut most) = (None, 0);
        let tries = self.lines().flat_map(|start| self.delimiters.iter().map(move |&delimiter| (start, delimiter)));
        for (start, delimiter) in tries {
            let Some(candidate) = self.candidate(start, delimiter) else { continue };
            let named = fields.iter().filter(|field| candidate.names.iter().any(|name| field.is_named(name))).count();
            if named > most {
                (best, most) = (Some((start, candidate)), named);
            }
            if most == fields.len() {
                break;
            }
        }
        let shown = |start| shorten(&String::from_utf8_lossy(self.line(start)), 100);
        let Some((header, best)) = best else {
            let (names, first) = (Vec::from_iter(fields.iter().map(|field| &field.name)), self.lines().next());
            return Err(bad_data(format_args!(
                "it has no header with any of the fields {names:?}; its first line is {:?}. The options `delimiter`, \
                 `skip_lines`, `encoding` and `no_header` may help",
                shown(first.unwrap_or(0))
            )));
        };
        let filled = |line: &Candidate| line.names.iter().filter(|name| !name.is_empty()).count();
        let is_full = |&start: &usize| {
            self.candidate(start, best.record.delimiter).is_some_and(|it| filled(&it) >= filled(&best))
        };
        match self.lines().take_while(|&start| start < header).find(is_full) {
            Some(start) => Err(bad_data(format_args!(
                "{:?} stands above its header, and could be a row; the option `skip_lines` passes over it",
                shown(start)
            ))),
            None => Ok(best),
        }
    }
}
