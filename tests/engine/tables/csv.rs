//! CSV as people save it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use rust_decimal::Decimal;
use stokehold::Data;
use stokehold::storage::{BinaryText, Csv, TimeUnit};

use super::{Lab, of};
use crate::assert_fails;

records! {
    struct Ship { name: String, boilers: Option<u32> }
    struct One<T> { v: T }
}

fn ships() -> Vec<Ship> {
    vec![Ship { name: "Étoile".into(), boilers: Some(29) }, Ship { name: "a,\"b\"\nc,1".into(), boilers: None }]
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let (lab, cell) = (Lab::new(), "\"a,\"\"b\"\"\nc,1\"");
    let clean = format!("name,boilers\nÉtoile,29\n{cell},\n");
    let variants = [
        format!("\u{feff}name,boilers\r\nÉtoile,29\r\n{cell},\r\n"),
        format!("name,boilers\rÉtoile,29\r{cell},"),
        format!("\n\nname,boilers\n\n  \nÉtoile, 29 \n,\n{cell},\"\"\n\n"),
        format!("\" Boilers\",other,NAME\n29.0,x,Étoile\n,,{cell}\n"),
        format!("sep=;\nname;boilers\nÉtoile;29\n{cell};\n"),
        format!("Ships of 1912\t\n\t\nname\tboilers\nÉtoile\t29\n{cell}\t\n"),
        format!("name, boilers\nÉtoile, 29\n{cell}, \n"),
        format!("name\nname|boilers|\nÉtoile|29|\n{cell}||\n"),
    ];
    let utf_16 = Vec::from_iter(format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes));
    let files = variants.iter().zip(0..).map(|(text, number)| lab.file(&format!("{number}.csv"), text));
    for path in files.chain([lab.file("packed.csv.gz", &clean), lab.file("wide.csv", utf_16)]) {
        for partitions in [1, 7, 200] {
            let read = lab.ctx.read(Csv::<Ship>::new(&path).partitions(partitions));
            assert_eq!(read.collect().unwrap(), ships(), "{path:?} in {partitions}");
        }
    }
}

#[test]
fn what_cannot_be_told_is_refused_and_its_option_mends_it() {
    type Mend = fn(Csv<Ship>) -> Csv<Ship>;
    let cases: [(&[u8], &str, Mend); 6] = [
        (b"name:boilers\n\xc3\x89toile:29\n", "`delimiter`", |csv| csv.delimiter(':')),
        (b"\xc3\x89toile,29\n", "`no_header`", Csv::no_header),
        (b"Ships,1912\nname,boilers\n\xc3\x89toile,29\n", "`skip_lines`", |csv| csv.skip_lines(1)),
        (b"name,boilers\n\xc9toile,29\n", "`encoding(\"windows-1252\")`", |csv| csv.encoding("windows-1252")),
        (b"name,boilers,note\n\xc3\x89toile,29,\"a \\\"b\\\" c\"\n", "`escape('\\\\')`", |csv| csv.escape('\\')),
        (b"name;boilers\n\xc3\x89toile;29,0\n", "`decimal_mark(',')`", |csv| csv.decimal_mark(',')),
    ];
    let lab = Lab::new();
    for (bytes, option, mend) in cases {
        let csv = Csv::new(lab.file("ships.csv", bytes));
        assert_fails(lab.ctx.read(csv.clone()).collect(), &["ships.csv", option]);
        assert_eq!(lab.ctx.read(mend(csv)).collect().unwrap(), ships()[..1]);
    }
    let read = |text: &str| lab.ctx.csv_file::<Ship>(lab.file("ships.csv", text)).collect();
    assert_fails(read("nmae,boilers\nx,1\n"), &["missing field `name`", "the nearest is `nmae`"]);
    assert_fails(read("name,boilers,name\nx,1,y\n"), &["`name` and `name` both suit"]);
    assert_fails(read("name,boilers\r\nx,1\r\n\r\ny,1,5\r\n"), &["line 4, \"y,1,5\": it has 3 cells, and a row has 2"]);
    let escaped = Csv::<Ship>::new(lab.file("ships.csv", "name,boilers\n\"x\"y\",1")).escape('\\');
    assert_fails(lab.ctx.read(escaped).collect(), &["does not end at its closing quote"]);
    assert_fails(read("boilers, name\n1, \"x\""), &["a space stands before its opening quote"]);
    let cut_short = lab.file("ships.csv", b"\xff\xfen\0a\0m\0e\0\n\0x\0y");
    assert_fails(lab.ctx.csv_file::<Ship>(cut_short).collect(), &["line 2", "its encoding does not allow"]);
    assert_fails(read("PK\x03\x04"), &["workbook"]);
    assert_eq!([read(""), read("\n"), read("name,boilers")].map(Result::unwrap), [[], [], []]);
}

/// Reads one cell, in a file of semicolons.
fn cell<T: Data>(text: &str, options: impl Fn(Csv<One<T>>) -> Csv<One<T>>) -> stokehold::Result<T> {
    let lab = Lab::new();
    let csv = Csv::new(lab.file("cell.csv", format!("v;w\n{text};x\n")));
    lab.ctx.read(options(csv)).collect().map(|mut rows| rows.remove(0).v)
}

#[test]
fn no_date_or_number_is_guessed() {
    assert_fails(cell::<Date>("01/02/2024", |csv| csv), &["line 2, column `v`, value \"01/02/2024\"", "`date_format`"]);
    assert_eq!(cell::<Date>("01/02/2024", |csv| csv.date_format("%d/%m/%Y")).unwrap(), of("2024-02-01"));
    assert_eq!(cell::<Date>("2024-02-01 00:00:00", |csv| csv).unwrap(), of("2024-02-01"));
    assert_fails(cell::<Date>("2024-02-01 10:00", |csv| csv), &["does not fit `Date`"]);
    assert_fails(cell::<Date>("10/03/24", |csv| csv.date_format("%d/%m/%Y")), &["`%y` two"]);
    assert_fails(cell::<Date>("2024-02-30", |csv| csv), &["not a real date"]);
    assert_fails(cell::<Date>("45323", |csv| csv), &["a number does not fit `Date`"]);
    assert_fails(cell::<Date>("", |csv| csv), &["it is empty"]);
    assert_fails(cell::<Date>("", |csv| csv.date_format("dd/MM/yyyy")), &["strftime"]);

    let noon = of::<Timestamp>("2024-03-10T12:00:00.5Z");
    for text in ["2024-03-10 12:00:00.5+00", "2024-03-10T13:00:00.500000+0100", "2024-03-10T13:00:00.5[Europe/Oslo]"] {
        assert_eq!(cell::<Timestamp>(text, |csv| csv).unwrap(), noon);
    }
    assert_eq!(cell::<Timestamp>("1710072000.5", |csv| csv.epoch(TimeUnit::Seconds)).unwrap(), noon);
    assert_eq!(cell::<Timestamp>("2024-03-10 13:00:00.5", |csv| csv.time_zone("Europe/Oslo")).unwrap(), noon);
    assert_fails(cell::<Timestamp>("2016-12-31T23:59:60Z", |csv| csv), &["not a real date"]);
    assert_fails(cell::<Timestamp>("2024-03-10 13:00", |csv| csv), &["`time_zone`"]);
    assert_fails(cell::<Timestamp>("2024-10-27 02:30", |csv| csv.time_zone("Europe/Oslo")), &["twice or never"]);
    assert_fails(cell::<Timestamp>("", |csv| csv.time_zone("Oslo")), &["\"Oslo\" is not a time zone"]);

    assert_fails(cell::<f64>("1.234", |csv| csv), &["`decimal_mark('.')`"]);
    assert_eq!(cell::<f64>("1.234", |csv| csv.decimal_mark('.')).unwrap(), 1.234);
    assert_fails(cell::<f64>("1.234", |csv| csv.decimal_mark(',')), &["digits in groups"]);
    assert_fails(cell::<f64>("1e999", |csv| csv), &["does not fit `f64`"]);
    assert_fails(cell::<i64>("1.23457E+11", |csv| csv), &["last digits are lost"]);
    assert_fails(cell::<i64>("1.5", |csv| csv), &["this number does not fit `i64`; `rust_decimal::Decimal` or `f64`"]);
    assert_eq!(cell::<Decimal>("0E-18", |csv| csv).unwrap(), Decimal::ZERO);
    assert_fails(cell::<Decimal>("0.00000000000000000000000000001", |csv| csv), &["does not fit `Decimal`"]);
    assert_fails(cell::<uuid::Uuid>("nope", |csv| csv), &["this text does not fit `Uuid`"]);
    assert!(cell::<bool>("TRUE", |csv| csv).unwrap());
    assert_eq!(cell::<Option<i8>>("\\N", |csv| csv.null_text("\\N")).unwrap(), None);
    for (text, form) in
        [("YWL/", BinaryText::Base64), ("[61 62 FF]", BinaryText::Hex), ("ab\\xFF", BinaryText::Escaped)]
    {
        assert_eq!(cell::<Vec<u8>>(text, |csv| csv.binary(form)).unwrap(), b"ab\xff");
    }
}

#[test]
fn a_map_takes_every_column_and_a_tuple_takes_them_in_order() {
    let lab = Lab::new();
    let path = lab.file("file.csv", "a;b\n1;x\n");
    let expected = BTreeMap::from([("a", "1"), ("b", "x")].map(|(name, text)| (name.to_owned(), text.to_owned())));
    assert_eq!(lab.ctx.csv_file::<BTreeMap<String, String>>(&path).collect().unwrap(), [expected]);
    let pairs = lab.ctx.read(Csv::<(u8, char)>::new(&path).skip_lines(1).no_header());
    assert_eq!(pairs.collect().unwrap(), [(1, 'x')]);
    let unclear = Csv::<(String, String)>::new(lab.file("file.csv", "Ward, A.\t42")).no_header();
    assert_fails(lab.ctx.read(unclear).collect(), &["either ',' or '\\t'", "`delimiter`"]);
    let titled = lab.ctx.csv_file::<(u8, u8, u8)>(lab.file("file.csv", "_1,_2\n_1,_2,_3\n1,2,3"));
    assert_eq!(titled.collect().unwrap(), [(1, 2, 3)]);
}

#[test]
fn a_large_file_is_split_exactly_and_small_files_are_packed() {
    let lab = Lab::new();
    let ship = |n: u32| Ship {
        name: format!("{n}\n{}\"", "fake,1\n".repeat(n as usize % 7 * (n as usize % 901))),
        boilers: Some(n),
    };
    lab.ctx.parallelize(0..400, 1).map(ship).save_as_csv(lab.path("large")).unwrap();
    let large = lab.ctx.read(Csv::<Ship>::new(lab.path("large")).partitions(23));
    assert!(large.num_partitions().unwrap() == 23 && large.collect().unwrap().into_iter().eq((0..400).map(ship)));

    (0..300).for_each(|n| _ = lab.file(&format!("small/{n:03}.csv"), format!("name,boilers\nx,{n}\n")));
    let small = lab.ctx.csv_file::<Ship>(lab.path("small")).flat_map(|ship| ship.boilers);
    assert!(small.num_partitions().unwrap() == 4 && small.collect().unwrap().into_iter().eq(0..300));
}

#[test]
fn a_record_past_a_limit_fails_even_a_job_that_skips() {
    let lab = Lab::new();
    let cases = [
        (format!("\"{}", "x\n".repeat(9 << 20)), "line 3: it is over the limit of 16 MiB"),
        (format!("x{}", ",".repeat(70_000)), "line 3: it is over the limit of 65,536 cells"),
        ("\"x,1\ny,2\n".into(), "line 3: a quote is never closed"),
    ];
    for (record, message) in cases {
        let csv = Csv::<Ship>::new(lab.file("ships.csv", format!("name,boilers\nx,1\n{record}"))).partitions(1);
        assert_fails(lab.ctx.read(csv.skip_bad_records(&lab.ctx.bad_records())).count(), &[message]);
    }
}

#[test]
fn empty_quotes_are_an_empty_string_unless_every_cell_has_quotes() {
    let lab = Lab::new();
    let read = |text: &str| lab.ctx.csv_file::<(u8, Option<String>)>(lab.file("file.csv", text)).values().collect();
    assert_eq!(read("_1,_2\n1,\"\"\n2,\n").unwrap(), [Some(String::new()), None]);
    assert_eq!(read("\"_1\",\"_2\"\n1,\"\"\n\"2\",\"\"\n").unwrap(), [Some(String::new()), None]);
}
