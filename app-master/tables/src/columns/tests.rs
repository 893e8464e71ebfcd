//! Whatever a file holds, the quick way gives what reading each row as a value gives.

use std::fmt::Debug;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::*;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use rust_decimal::Decimal;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};
use stokehold_storage::{TableFile, list_table};

use crate::{BadRecord, Columns, Fault, Reader, RowSink, Rules, Shape, TextFile, csv, json, parquet};

struct Seen<T> {
    rows: Vec<Result<T, BadRecord>>,
    /// `None` refuses all columns.
    quick: Option<usize>,
}

impl<T: DeserializeOwned> RowSink for Seen<T> {
    fn take(&mut self, row: Reader) -> Result<(), Fault> {
        T::deserialize(row).map(|row| self.rows.push(Ok(row)))
    }

    fn take_columns(&mut self, columns: &Columns, rows: Range<usize>) -> usize {
        let Some(quick) = &mut self.quick else { return rows.start };
        let mut taken = Vec::new();
        let end = columns.fill(rows, &mut taken);
        *quick += taken.len();
        self.rows.extend(taken.into_iter().map(Ok));
        end
    }

    fn reject(&mut self, describe: &mut dyn FnMut() -> io::Result<BadRecord>) -> io::Result<()> {
        describe().map(|bad| self.rows.push(Err(bad)))
    }
}

struct Table {
    file: TableFile,
    bytes: Vec<u8>,
    rules: Rules,
    _folder: tempfile::TempDir,
}

impl Table {
    fn new(bytes: impl Into<Vec<u8>>, rules: Rules) -> Self {
        let (bytes, folder) = (bytes.into(), tempfile::tempdir().unwrap());
        std::fs::create_dir(folder.path().join("day=2024-03-10")).unwrap();
        std::fs::write(folder.path().join("day=2024-03-10/file"), &bytes).unwrap();
        Self { file: list_table(folder.path(), &|_| Ok(true)).unwrap().remove(0), bytes, rules, _folder: folder }
    }

    fn read<T: DeserializeOwned + Debug>(&self, quick: Option<usize>) -> (String, usize) {
        let Self { file, bytes, rules, .. } = self;
        let (text, shape, all) = (TextFile::in_memory(bytes), Shape::of::<T>(), 0..bytes.len() as u64);
        let mut rows = match bytes[0] {
            b'P' => parquet::open(file, &(0..1), &shape, rules).unwrap(),
            b'{' => json::open(&text, file, &all, &shape, rules).unwrap(),
            _ => csv::open(&text, file, &all, &shape, (rules, &csv::Dialect::default())).unwrap().unwrap(),
        };
        let mut seen = Seen::<T> { rows: Vec::new(), quick };
        let end = std::iter::repeat_with(|| rows.read(&mut seen)).find(|more| !matches!(more, Ok(true)));
        (format!("{:?} {end:?}", seen.rows), seen.quick.unwrap_or(0))
    }

    /// Returns how many rows went the quick way.
    fn compare<T: DeserializeOwned + Debug>(&self) -> usize {
        let (seen, quick) = self.read::<T>(Some(0));
        assert_eq!(seen, self.read::<T>(None).0, "as {}", std::any::type_name::<T>());
        quick
    }

    fn compare_all_types(&self) {
        macro_rules! each {
            ($($type:ty),*) => {$(
                self.compare::<Row<$type>>();
                self.compare::<Row<Option<$type>>>();
            )*};
        }
        each!(bool, u8, i64, u64, f32, f64, char, String, Decimal, Date, Timestamp, DateTime, Color, std::net::IpAddr);
        self.compare::<Strict>();
        self.compare::<Lenient>();
    }
}

#[derive(Debug, Deserialize)]
#[expect(dead_code, reason = "rows are compared as they print")]
struct Row<T> {
    #[serde(alias = "cell")]
    a: T,
    #[serde(default = "seven")]
    b: Option<i32>,
    absent: Option<bool>,
    day: Date,
}

fn seven() -> Option<i32> {
    Some(7)
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "rows are compared as they print")]
struct Strict {
    #[serde(deserialize_with = "Option::deserialize")]
    a: Option<String>,
    pad: Option<String>,
}

#[derive(Debug, Deserialize)]
#[expect(dead_code, reason = "rows are compared as they print")]
struct Lenient {
    #[serde(deserialize_with = "or_its_error")]
    a: Result<Option<Color>, String>,
    #[serde(default = "seven", deserialize_with = "or_none")]
    b: Option<i32>,
}

fn or_its_error<'de, D: Deserializer<'de>>(cell: D) -> Result<Result<Option<Color>, String>, D::Error> {
    Ok(Option::deserialize(cell).map_err(|error| error.to_string()))
}

fn or_none<'de, D: Deserializer<'de>>(cell: D) -> Result<Option<i32>, D::Error> {
    Option::deserialize(cell).or(Ok(None))
}

#[derive(Debug, Deserialize)]
enum Color {
    Red,
    #[serde(other)]
    Other,
}

#[rustfmt::skip]
const SPELLINGS: &[&str] = &[
    "", " ", "0", "1", "-0", "-0.0", "255", "256", "-7", "007", "+5", " 5", "5 ", "1.50", "-12.345", "1.234", ".5", "5.",
    "1.2.3", "-", "1e3", "1,5", "0.1", "9007199254740993", "9007199254740.993", "123456789012345678", "18446744073709551615",
    "0.00000000000000001", "NaN", "true", "x", "é", "Red", "{\"Red\":null}", "a\"b", "a\\b", "a\nb", "10.0.0.1", "2024-02-29",
    "2023-02-29", "0000-01-01", "2024-03-04", "2024-1a-01", "2024-03-10T01:02:03Z", "2024-03-10 01:02:03", "null",
    "\"a\tb\"", "\"\\ud800\"", "1.e3", "tru", "[1,]",
];

fn rules() -> impl Strategy<Value = Rules> {
    let with = |change: fn(&mut Rules)| {
        let mut rules = Rules::default();
        change(&mut rules);
        rules
    };
    select(vec![
        Rules::default(),
        with(|rules| rules.decimal_mark = Some(',')),
        with(|rules| rules.date_format = Some("%Y-%d-%m".into())),
        with(|rules| rules.epoch = Some(crate::TimeUnit::Seconds)),
    ])
}

/// Tests read through a tiny window. A long first row widens it, so that a batch has many rows.
fn pad() -> String {
    "x".repeat(6200)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 8, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn in_csv(rows in prop::collection::vec((select(SPELLINGS), 0..8), 60), mark in select(&[',', ';'][..]), rules in rules()) {
        let lines = rows.iter().map(|(cell, form)| match form {
            _ if cell.contains(['"', '\n', mark]) || *form == 0 => format!("\"{}\"{mark}1{mark}\n", cell.replace('"', "\"\"")),
            1 => format!("{cell}\n"),
            2 => format!("{cell}{mark}{mark}\"p\"\r\n"),
            _ => format!("{cell}{mark}{form}{mark}p\n"),
        });
        let file = format!("a{mark}b{mark}pad\n1{mark}1{mark}{}\n{}", pad(), String::from_iter(lines));
        Table::new(file, rules).compare_all_types();
    }

    #[test]
    fn in_json(rows in prop::collection::vec((select(SPELLINGS), any::<bool>(), 0..16usize), 100), rules in rules()) {
        let lines = rows.iter().map(|&(cell, is_string, form)| {
            let value = if is_string { serde_json::to_string(cell).unwrap() } else { cell.to_owned() };
            let rest = [r#","b":null"#, r#","b":2,"b":null"#, r#","c":[{}]"#, r#","DAY":"2001-01-01""#, r#","a":null"#];
            let name = ["a", "a", "A", "cell", "a", "other", "\\u0061"][form % 7];
            let (gap, end) = (["", " ", "", "\t", ""][cell.len() % 5], ["}", "} ", "", "}}", ",}"][form.max(11) - 11]);
            format!("{{{gap}\"{name}\"{gap}:{gap}{value}{gap}{}{end}\n", rest.get(form).unwrap_or(&""))
        });
        Table::new(format!("{{\"a\":1,\"pad\":\"{}\"}}\n{}", pad(), String::from_iter(lines)), rules).compare_all_types();
    }
}

fn parquet_of(array: ArrayRef) -> Table {
    let (batch, mut bytes) = (RecordBatch::try_from_iter([("a", array)]).unwrap(), Vec::new());
    let mut writer = ::parquet::arrow::ArrowWriter::try_new(&mut bytes, batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    Table::new(bytes, Rules::default())
}

#[test]
fn in_parquet() {
    let usual = (0..300).map(|n| Some(n * 4096 - 9).filter(|_| n % 7 > 0));
    let numbers = usual.chain([0, 1, 255, 1 << 53 | 1, i64::MIN, i64::MAX].map(Some));
    let wide = || Decimal128Array::from_iter(numbers.clone().map(|n| n.map(|n| i128::from(n) << (n & 60))));
    let arrays: [ArrayRef; _] = [
        Arc::new(Int64Array::from_iter(numbers.clone())),
        Arc::new(UInt64Array::from_iter(numbers.clone().map(|n| n.map(|n| n as u64)))),
        Arc::new(Int32Array::from_iter(numbers.clone().map(|n| n.map(|n| n as i32)))),
        Arc::new(Date32Array::from_iter(numbers.clone().map(|n| n.map(|n| (n >> (n & 1)) as i32)))),
        Arc::new(Date32Array::from_iter_values([0, 4096, -4096, 0, i32::MAX])),
        Arc::new(Float32Array::from_iter(numbers.clone().map(|n| n.map(|n| n as f32 / 4.0)))),
        Arc::new(Float64Array::from_iter(numbers.clone().map(|n| n.map(|n| n as f64 / 10.0)))),
        Arc::new(BooleanArray::from_iter(numbers.clone().map(|n| n.map(|n| n > 9)))),
        Arc::new(TimestampMicrosecondArray::from_iter(numbers.clone()).with_timezone("UTC")),
        Arc::new(Decimal128Array::from_iter(numbers.clone().map(|n| n.map(i128::from)))),
        Arc::new(wide().with_precision_and_scale(38, 2).unwrap()),
        Arc::new(wide().with_precision_and_scale(38, 30).unwrap()),
        Arc::new(StringArray::from_iter(SPELLINGS.repeat(7).into_iter().map(|it| Some(it).filter(|it| *it != "null")))),
        Arc::new(BinaryArray::from_iter_values(SPELLINGS)),
    ];
    arrays.into_iter().for_each(|array| parquet_of(array).compare_all_types());
}

#[test]
fn plain_rows_go_the_quick_way() {
    let csv = Table::new(format!("a,b\n{}", "1.50,\n".repeat(1000)), Rules::default());
    let json = Table::new("{\"a\":\"2024-03-10T01:02:03Z\",\"c\":[]}\n".repeat(1000), Rules::default());
    let parquet = parquet_of(Arc::new(StringArray::from_iter_values(["Red"; 1000])));
    let counts = [csv.compare::<Row<Decimal>>(), json.compare::<Row<Timestamp>>(), parquet.compare::<Row<Color>>()];
    assert!(counts.iter().all(|&quick| quick > 990), "{counts:?}");
    assert_eq!(Table::new("_1,_2\n1.5,\n2,3\n", Rules::default()).compare::<(f64, Option<u8>)>(), 2);
}

#[test]
fn a_visitor_that_is_written_by_hand_is_never_given_fields_by_their_order() {
    #[derive(Debug)]
    struct ByName;
    impl<'de> Deserialize<'de> for ByName {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            deserializer.deserialize_struct("ByName", &["a"], Self)
        }
    }
    impl<'de> de::Visitor<'de> for ByName {
        type Value = Self;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a struct")
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, _: A) -> Result<Self, A::Error> {
            Ok(self)
        }

        fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
            map.next_entry::<String, u8>().map(|_| self)
        }
    }
    assert_eq!(Table::new("a\n1\n2\n", Rules::default()).compare::<ByName>(), 0);
}
