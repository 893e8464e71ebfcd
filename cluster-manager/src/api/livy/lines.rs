//! Reading logs by the line. Clients ask for a hundred lines at a time, so each log is scanned only once.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use stokehold_protocol::{ContainerId, Stream};

use crate::store::StoreResult;

/// The rest of a longer line is left out.
const LINE_BYTES: usize = 8 << 10;
/// The least distance between two marks.
const MARK_BYTES: u64 = 16 << 10;
const LOGS_REMEMBERED: usize = 256;

type Shared = Arc<Mutex<LineIndex>>;

/// Of the logs that were read last.
#[derive(Default)]
pub struct LineIndexes(Mutex<VecDeque<((ContainerId, Stream), Shared)>>);

impl LineIndexes {
    pub(super) fn of(&self, id: ContainerId, stream: Stream) -> Shared {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let found = all.iter().position(|(log, _)| *log == (id, stream)).and_then(|at| all.remove(at));
        let index = found.map(|(_, index)| index).unwrap_or_default();
        all.push_front(((id, stream), index.clone()));
        all.truncate(LOGS_REMEMBERED);
        index
    }
}

/// Gives the next bytes of a log from an offset, and none at its end.
pub(super) type Read<'a> = &'a dyn Fn(u64) -> StoreResult<Vec<u8>>;

#[derive(Default)]
pub(super) struct LineIndex {
    /// Some lines, each with its offset.
    marks: Vec<(usize, u64)>,
    /// The line after the last line end, with its offset.
    last: (usize, u64),
    scanned: u64,
}

impl LineIndex {
    /// Scans what the log has gained, and returns how many lines it has. One that has no end yet counts too.
    pub fn count(&mut self, read: Read) -> StoreResult<usize> {
        while let piece @ [_, ..] = &read(self.scanned)?[..] {
            for line in piece.split_inclusive(|byte| *byte == b'\n') {
                self.scanned += line.len() as u64;
                if line.ends_with(b"\n") {
                    self.last = (self.last.0 + 1, self.scanned);
                    let is_far = self.scanned - self.marks.last().map_or(0, |(_, offset)| *offset) >= MARK_BYTES;
                    self.marks.extend(is_far.then_some(self.last));
                }
            }
        }
        Ok(self.last.0 + usize::from(self.scanned > self.last.1))
    }

    /// `count` of the lines that have been counted, from the line `first`.
    pub fn lines(&self, read: Read, first: usize, count: usize) -> StoreResult<Vec<String>> {
        let before = self.marks.partition_point(|(line, _)| *line <= first);
        let (mut number, mut offset) = self.marks[..before].last().copied().unwrap_or_default();
        let mut lines = vec![Vec::new(); count];
        while number < first + count
            && let piece @ [_, ..] = &read(offset)?[..]
        {
            offset += piece.len() as u64;
            for part in piece.split_inclusive(|byte| *byte == b'\n') {
                if number == first + count {
                    break;
                }
                let (text, ends) = part.strip_suffix(b"\n").map_or((part, 0), |text| (text, 1));
                if let Some(line) = number.checked_sub(first).map(|at| &mut lines[at]) {
                    line.extend(&text[..text.len().min(LINE_BYTES - line.len())]);
                }
                number += ends;
            }
        }
        Ok(lines.iter().map(|line| String::from_utf8_lossy(line).trim_end_matches('\r').to_owned()).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn paging_through_a_growing_log_gives_every_line_and_reads_little() {
        let all = Vec::from_iter((0..20_000).map(|number| "é".repeat(number % 40)));
        let (text, length, read_bytes) = (all.join("\r\n").into_bytes(), Cell::new(1001), Cell::new(0));
        let read = |offset: u64| {
            let piece = text[offset as usize..length.get().min(offset as usize + 999)].to_vec();
            read_bytes.update(|sum| sum + piece.len());
            Ok(piece)
        };
        let mut index = LineIndex::default();
        assert_eq!(index.count(&read).unwrap(), 32);
        length.set(text.len());
        for (page, expected) in all.chunks(100).enumerate() {
            assert_eq!(index.count(&read).unwrap(), all.len());
            assert_eq!(index.lines(&read, 100 * page, 100).unwrap(), expected);
        }
        assert!(read_bytes.get() < 8 * text.len());
    }
}
