//! Finds the first record of a part without reading the file from its start.
//!
//! After a line end, a parser is either between records or inside quotes. Both cases are followed, from a line end
//! before the part up to the part's first record. A case that meets a fatal fault is dropped: were it true, the job
//! would fail in an earlier part. If the two disagree, they start further back, and at last from the header. So nothing
//! is guessed, and the records are those of a sequential read.

use std::io;
use std::ops::Range;

use memchr::memchr2;

use super::records::Record;
use crate::text_file::{Lines, MAX_RECORD, TextFile, Window};

const FIRST_LOOK_BACK: u64 = if cfg!(test) { 1 } else { 16 << 10 };

/// Returns a window that is between records, and has none before `part`. `data` is where the header ends.
pub(super) fn find(file: &TextFile, data: u64, part: &Range<u64>, record: &mut Record) -> io::Result<Window> {
    let mut look_back = FIRST_LOOK_BACK;
    while let Some(from) = part.start.checked_sub(look_back).filter(|&from| from > data) {
        look_back *= 4;
        let mut outside = file.window(from..part.end)?;
        if !outside.pass_to_line_end(part.start)? {
            continue;
        }
        let inside = leave_quotes(file, outside.offset, part, record)?;
        let outside = advance(outside, part, record)?.ok();
        match (outside, inside) {
            (Some(one), Some(other)) if one.offset != other.offset => {}
            (Some(window), _) | (_, Some(window)) => return Ok(window),
            (None, None) => {}
        }
    }
    let sequential = advance(file.window(data..part.end.max(data))?, part, record)?;
    sequential.map_err(|(offset, cause)| Lines::of(file).fatal(offset, cause))
}

/// Passes the records that start before the part. The inner error is a fatal fault, with its offset.
fn advance(
    mut window: Window,
    part: &Range<u64>,
    record: &mut Record,
) -> io::Result<Result<Window, (u64, &'static str)>> {
    while window.pass_to_record(u64::MAX)? && window.offset < part.start {
        if let Err(cause) = record.read(&mut window)? {
            return Ok(Err((window.offset, cause)));
        }
        window.pass(record.length);
    }
    Ok(Ok(window))
}

/// Follows the case that the line end at `line_end` is inside quotes. `None` if it cannot be.
fn leave_quotes(file: &TextFile, line_end: u64, part: &Range<u64>, record: &mut Record) -> io::Result<Option<Window>> {
    let (mut window, escape) = (file.window(line_end..part.start)?, record.escape.unwrap_or(b'"'));
    if !window.pass_to(line_end + MAX_RECORD as u64, |bytes| memchr2(b'"', escape, bytes))? {
        return Ok(None);
    }
    // This stands for all of the cell so far.
    window.unread(b"\"\n");
    if record.read(&mut window)?.is_err() {
        return Ok(None);
    }
    window.pass(record.length);
    Ok(advance(window, part, record)?.ok())
}
