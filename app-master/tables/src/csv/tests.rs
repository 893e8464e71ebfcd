use std::io;
use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Deserialize;
use stokehold_storage::{InputFile, Location, TableFile, Version};

use super::*;
use crate::{BadRecord, Columns, Fault, Reader, RowSink, Rules, Shape, TextFile};

#[derive(Debug, PartialEq, Deserialize)]
struct Row {
    a: String,
    b: String,
}

/// The rows, and the line and text of each bad record.
#[derive(Debug, Default, PartialEq)]
struct Seen(Vec<Result<Row, (u64, String)>>);

impl RowSink for Seen {
    fn take(&mut self, row: Reader) -> Result<(), Fault> {
        Row::deserialize(row).map(|row| self.0.push(Ok(row)))
    }

    fn take_columns(&mut self, columns: &Columns, rows: Range<usize>) -> usize {
        let mut taken = Vec::new();
        let end = columns.fill(rows, &mut taken);
        self.0.extend(taken.into_iter().map(Ok));
        end
    }

    fn reject(&mut self, describe: &mut dyn FnMut() -> io::Result<BadRecord>) -> io::Result<()> {
        describe().map(|bad| self.0.push(Err((bad.line, bad.text))))
    }
}

/// `None` if any part fails, as the job then does.
fn read(bytes: &[u8], part_size: usize, escape: Option<char>) -> Option<Seen> {
    let (mut text, mut seen, len) = (TextFile::in_memory(bytes), Seen::default(), bytes.len() as u64);
    let input = InputFile {
        location: Location::parse("/file".as_ref()).unwrap(),
        version: Version { len, tag: String::new() },
    };
    let (file, dialect) = (TableFile { input, depth: 0 }, Dialect { escape, ..Dialect::default() });
    for start in (0..len).step_by(part_size) {
        let range = start..len.min(start + part_size as u64);
        let mut rows = open(&text, &file, &range, &Shape::of::<Row>(), (&Rules::default(), &dialect)).ok()?.unwrap();
        while rows.read(&mut seen).ok()? {}
        text.known_lines = (range.end, text.known_lines.1 + text.count_lines(&range).unwrap());
    }
    Some(seen)
}

const PIECES: &[&str] =
    &["x", "é", ",", "\"", "\"\"", "\n", "\r\n", "\r", "\",\"", "\"\n\"", "1,2\n", "\\", "\u{feff}"];
const ENDS: &[&str] = &["\n", "\r\n", "\r", "\n\n"];
const HEADS: &[&str] = &["a,b\n", "\u{feff}\"A\",b\r\n", "\nTitle\r\ra,b\r"];

fn text(most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(PIECES), 0..most).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn every_split_size_gives_the_rows_that_were_written(
        head in prop::sample::select(HEADS),
        rows in prop::collection::vec((text(4), text(4), prop::sample::select(ENDS)), 0..5),
    ) {
        let cell = |text: &str| match text.is_empty() || text.contains(['"', ',', '\n', '\r']) {
            true => format!("\"{}\"", text.replace('"', "\"\"")),
            false => text.to_owned(),
        };
        let body = String::from_iter(rows.iter().map(|(a, b, end)| format!("{},{}{end}", cell(a), cell(b))));
        let expected = Seen(rows.into_iter().map(|(a, b, _)| Ok(Row { a, b })).collect());
        let file = format!("{head}{body}");
        for part_size in 1..=file.len() {
            let seen = read(file.trim_end_matches('\n').as_bytes(), part_size, None);
            prop_assert_eq!(seen.as_ref(), Some(&expected), "in parts of {}", part_size);
        }
    }

    #[test]
    fn every_split_size_of_any_text_equals_a_sequential_read(body in text(14), escape in prop::option::of(Just('\\'))) {
        let file = format!("a,b\n{body}");
        let sequential = read(file.as_bytes(), file.len(), escape);
        for part_size in 1..file.len() {
            prop_assert_eq!(&read(file.as_bytes(), part_size, escape), &sequential, "in parts of {}", part_size);
        }
    }
}
