//! The lines of one split.
//!
//! A split that does not start its file discards through its first line end. It then owns every line that starts at
//! or before its own end. Neighbours apply the same rule at the same offset, so each line is read exactly once.

use std::io::{self, BufRead, Read};

use memchr::{memchr2, memchr2_iter};

use crate::plan::BATCH;

/// About how much text is decoded at once.
const BLOCK: u64 = 32 << 10;

pub(super) struct LineReader<R> {
    source: R,
    /// The file offset that `source` is at.
    position: u64,
    end: u64,
    bytes: Vec<u8>,
    /// Whole lines, of which those before `taken` have been handed out.
    text: String,
    taken: usize,
}

impl<R: BufRead> LineReader<R> {
    /// `source` runs from `start` to the end of the file.
    pub fn new(mut source: R, start: u64, end: u64) -> io::Result<Self> {
        let mut position = start;
        if start > 0 {
            // A line that goes on past `end` leaves nothing for this split, however long it is.
            position += pass_line_end(&mut (&mut source).take(end - start + 2), |_| {})?;
        }
        Ok(Self { source, position, end, bytes: Vec::new(), text: String::new(), taken: 0 })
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
        self.taken = 0;
        let Some(left) = self.end.checked_sub(self.position) else { return Ok(()) };
        self.bytes.resize(left.min(BLOCK) as usize, 0);
        self.source.read_exact(&mut self.bytes)?;
        pass_line_end(&mut self.source, |bytes| self.bytes.extend_from_slice(bytes))?;

        let without_mark = self.bytes.strip_prefix("\u{feff}".as_bytes()).filter(|_| self.position == 0);
        self.text.push_str(&encoding_rs::UTF_8.decode_without_bom_handling(without_mark.unwrap_or(&self.bytes)).0);
        self.position += self.bytes.len() as u64;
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

    fn lines(file: &[u8], split_size: usize, buffer: usize) -> Vec<String> {
        let mut lines = Vec::new();
        for start in (0..file.len()).step_by(split_size) {
            let source = io::BufReader::with_capacity(buffer, &file[start..]);
            let mut reader = LineReader::new(source, start as u64, file.len().min(start + split_size) as u64).unwrap();
            loop {
                let mut batch = Vec::new();
                reader.read(&mut batch).unwrap();
                if batch.is_empty() {
                    break;
                }
                lines.append(&mut batch);
            }
        }
        lines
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
        ) {
            let file = pieces.concat();
            for split_size in 1..=file.len() {
                prop_assert_eq!(lines(&file, split_size, buffer), model(&file));
            }
        }
    }

    #[test]
    fn lines_and_line_ends_may_cross_blocks() {
        for shift in 0..4 {
            let file = ["x".repeat(3 * BLOCK as usize + shift), "é\r\n".repeat(BLOCK as usize)].concat().into_bytes();
            assert_eq!(lines(&file, 100_001, 4096), model(&file));
        }
    }

    #[test]
    fn a_file_that_ends_before_its_split_is_an_error() {
        assert!(LineReader::new(&b"short\n"[..], 0, 100).unwrap().read(&mut Vec::new()).is_err());
    }
}
