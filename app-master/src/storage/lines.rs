//! The lines of one split.
//!
//! A split that does not start its file discards through its first line end. It then owns every line that starts at
//! or before its own end. Neighbours apply the same rule at the same offset, so each line is read exactly once.

use std::io::{self, BufRead, Read};

use memchr::{memchr2, memchr2_iter};
use stokehold_storage::bad_data;

use crate::batch::BATCH;

/// About how much text is decoded at once.
const BLOCK: u64 = 32 << 10;
/// Without its line end.
const MAX_LINE: usize = 256 << 20;
pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) struct LineReader<R> {
    source: R,
    /// The file offset that `source` is at.
    position: u64,
    end: u64,
    max_line: usize,
    bytes: Vec<u8>,
    /// Whole lines, of which those before `taken` have been handed out.
    text: String,
    taken: usize,
}

impl<R: BufRead> LineReader<R> {
    /// `source` runs from `start` to the end of the file, which may come before `end`.
    pub fn new(mut source: R, start: u64, end: u64) -> io::Result<Self> {
        let mut position = start;
        if start > 0 {
            // A line that goes on past `end` leaves nothing for this split, however long it is.
            position += pass_line_end(&mut (&mut source).take(end - start + 2), |_| {})?;
        }
        Ok(Self { source, position, end, max_line: MAX_LINE, bytes: Vec::new(), text: String::new(), taken: 0 })
    }

    /// Appends the next lines, or nothing at the end.
    pub fn read(&mut self, out: &mut Vec<String>) -> io::Result<()> {
        if self.taken == self.text.len() {
            self.read_block()?;
        }
        let text = &self.text[self.taken..];
        let mut start = 0;
        for end in memchr2_iter(b'\n', b'\r', text.as_bytes()) {
            if end < start {
                continue;
            }
            out.push(text[start..end].to_owned());
            start = end + if text.as_bytes()[end..].starts_with(b"\r\n") { 2 } else { 1 };
            if out.len() == BATCH {
                self.taken += start;
                return Ok(());
            }
        }
        if start < text.len() {
            out.push(text[start..].to_owned());
        }
        self.taken = self.text.len();
        Ok(())
    }

    fn read_block(&mut self) -> io::Result<()> {
        self.text.clear();
        self.text.shrink_to(4 * BLOCK as usize);
        self.taken = 0;
        let Some(left) = self.end.checked_sub(self.position) else { return Ok(()) };
        let buffered = self.source.fill_buf()?;
        let len = buffered.len().min(left.min(BLOCK) as usize);
        self.bytes.extend_from_slice(&buffered[..len]);
        self.source.consume(len);
        let rest_of_line = &mut (&mut self.source).take(self.max_line as u64 + 2);
        pass_line_end(rest_of_line, |bytes| self.bytes.extend_from_slice(bytes))?;
        if self.bytes.len() > self.max_line {
            self.check_line_lengths()?;
        }

        let without_mark = self.bytes.strip_prefix(BYTE_ORDER_MARK).filter(|_| self.position == 0);
        self.text.push_str(&encoding_rs::UTF_8.decode_without_bom_handling(without_mark.unwrap_or(&self.bytes)).0);
        self.position += self.bytes.len() as u64;
        self.bytes.clear();
        self.bytes.shrink_to(4 * BLOCK as usize);
        Ok(())
    }

    fn check_line_lengths(&self) -> io::Result<()> {
        let mut start = 0;
        for end in memchr2_iter(b'\n', b'\r', &self.bytes).chain([self.bytes.len()]) {
            if end - start > self.max_line {
                let (offset, limit) = (self.position + start as u64, self.max_line >> 20);
                return Err(bad_data(format_args!("the line at byte {offset} is over the line limit of {limit} MiB")));
            }
            start = end + 1;
        }
        Ok(())
    }
}

/// Consumes `source` through its first LF, CRLF or lone CR. Shows those bytes to `visit`, and counts them.
fn pass_line_end(source: &mut impl BufRead, mut visit: impl FnMut(&[u8])) -> io::Result<u64> {
    let (mut passed, mut after_cr) = (0, false);
    loop {
        let bytes = source.fill_buf()?;
        let len = match after_cr {
            true => usize::from(bytes.first() == Some(&b'\n')),
            false => memchr2(b'\n', b'\r', bytes).map_or(bytes.len(), |end| end + 1),
        };
        let last = bytes[..len].last().copied();
        visit(&bytes[..len]);
        source.consume(len);
        passed += len as u64;
        if matches!(last, None | Some(b'\n')) {
            return Ok(passed);
        }
        after_cr = last == Some(b'\r');
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PIECES: &[&[u8]] = &[b"a", b"\n", b"\r", b"\r\n", b"\xef\xbb\xbf", b"\xc3\xa9", b"\xff", b"\xe2\x82"];

    fn lines(file: &[u8], split_size: usize, buffer: usize, max_line: usize) -> Option<Vec<String>> {
        let mut lines = Vec::new();
        for start in (0..file.len()).step_by(split_size) {
            let source = io::BufReader::with_capacity(buffer, &file[start..]);
            let reader = LineReader::new(source, start as u64, file.len().min(start + split_size) as u64).unwrap();
            let mut reader = LineReader { max_line, ..reader };
            loop {
                let mut batch = Vec::new();
                reader.read(&mut batch).ok()?;
                if batch.is_empty() {
                    break;
                }
                lines.append(&mut batch);
            }
        }
        Some(lines)
    }

    fn model(file: &[u8]) -> Vec<String> {
        let text = String::from_utf8_lossy(file);
        let text = text.strip_prefix('\u{feff}').unwrap_or(&text).replace("\r\n", "\n").replace('\r', "\n");
        text.lines().map(String::from).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_split_size_gives_the_lines_of_the_whole_file(
            pieces in prop::collection::vec(prop::sample::select(PIECES), 0..16),
            buffer in 1..6usize,
            max_line in 0..40usize,
        ) {
            let file = pieces.concat();
            let fits = file.split(|byte| b"\r\n".contains(byte)).all(|line| line.len() <= max_line);
            for split_size in 1..=file.len() {
                prop_assert_eq!(lines(&file, split_size, buffer, max_line), fits.then(|| model(&file)));
            }
        }
    }

    #[test]
    fn lines_and_line_ends_may_cross_blocks() {
        for shift in 0..4 {
            let file = ["x".repeat(3 * BLOCK as usize + shift), "é\r\n".repeat(BLOCK as usize)].concat().into_bytes();
            assert_eq!(lines(&file, 100_001, 40_000, MAX_LINE).unwrap(), model(&file));
        }
    }

    #[test]
    fn an_endless_line_is_refused_at_the_limit() {
        let source = io::BufReader::new(b"short\n".chain(io::repeat(b'x')));
        let mut reader = LineReader { max_line: 1 << 20, ..LineReader::new(source, 0, u64::MAX).unwrap() };
        let error = reader.read(&mut Vec::new()).unwrap_err();
        assert_eq!(error.to_string(), "the line at byte 6 is over the line limit of 1 MiB");
    }
}
