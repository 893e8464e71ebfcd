//! Every type, through every format and through a shuffle.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use rust_decimal::Decimal;
use serde_json::json;
use stokehold::storage::{Compression, Output};
use stokehold::{Context, Json};
use uuid::Uuid;

use super::{Lab, of};
use crate::assert_fails;

on_both_backends!(every_type_comes_back_from_every_format);

records! {
    enum Fuel { Coal, Oil }
    struct Item { price: Decimal, due: Option<Date> }
    struct Typed {
        #[serde(alias = "number")]
        id: u64,
        day: Date,
        at: Timestamp,
        clock: DateTime,
        price: Decimal,
        key: Uuid,
        blob: bytes::Bytes,
        numbers: Vec<u8>,
        ratio: f64,
        flag: bool,
        letter: char,
        text: String,
        note: Option<String>,
        fuel: Option<Fuel>,
        items: Vec<Item>,
        counts: BTreeMap<i32, String>,
        pair: (i8, Option<f32>),
        any: Json<serde_json::Value>,
    }
}

fn samples() -> Vec<Typed> {
    let first = Typed {
        id: u64::MAX,
        day: of("2024-03-10"),
        at: of("2024-03-10T12:00:00.5Z"),
        clock: of("9999-12-31T23:59:59.999999"),
        price: of("-12345678901.000000000000000001"),
        key: of("00112233-4455-6677-8899-aabbccddeeff"),
        blob: b"ab\xff"[..].into(),
        numbers: vec![0, 255],
        ratio: 0.1,
        flag: true,
        letter: '"',
        text: " \"a\",b\r\n\\é\u{1}".into(),
        note: Some(String::new()),
        fuel: Some(Fuel::Oil),
        items: vec![Item { price: of("0.10"), due: Some(of("0001-01-01")) }, Item { price: of("7"), due: None }],
        counts: BTreeMap::from([(-1, "null".into())]),
        pair: (-128, Some(0.1)),
        any: Json(json!({"deep": [1, "two", null]})),
    };
    let (text, note, fuel, items, blob, numbers) = Default::default();
    let (at, ratio, any) = (of("1899-12-31T23:59:59.000001Z"), f64::NEG_INFINITY, Json(json!("text")));
    vec![Typed { text, note, fuel, items, blob, numbers, at, ratio, any, ..first.clone() }, first]
}

fn every_type_comes_back_from_every_format(ctx: &Context, folder: &Path) {
    let rows = ctx.parallelize(samples(), 2).key_by(|row| (row.price, row.key, row.day, row.at)).sort_by_key().values();
    assert_eq!(rows.collect().unwrap(), samples());

    let output = |name: &str| Output::new(folder.join(name));
    for (name, keys) in [("flat", &[][..]), ("deep", &["day", "at", "price", "key", "flag", "letter", "fuel", "ratio"])]
    {
        let output = |format: &str| output(&format!("{name}.{format}")).partition_by(keys);
        rows.save_as_csv(output("csv").compression(Compression::Gzip)).unwrap();
        rows.save_as_json(output("json")).unwrap();
        rows.save_as_parquet(output("parquet").uuid_type()).unwrap();
        let path = |format: &str| folder.join(format!("{name}.{format}"));
        assert_eq!(ctx.csv_file::<Typed>(path("csv")).collect().unwrap(), samples());
        assert_eq!(ctx.json_file::<Typed>(path("json")).collect().unwrap(), samples());
        assert_eq!(ctx.parquet_file::<Typed>(path("parquet")).collect().unwrap(), samples());
    }
    let json = String::from_iter(ctx.text_file(folder.join("flat.json")).collect().unwrap());
    assert!(json.contains(r#""items":[{"price":0.10,"due":"0001-01-01"}"#) && json.contains(r#""any":{"deep":[1,"#));
}

#[test]
fn parquet_rounds_nothing_and_names_the_option() {
    let lab = Lab::new();
    let output = || Output::new(lab.path("out")).overwrite();
    let items = lab.ctx.parallelize([(vec![Item { price: of("0.125"), due: None }], of::<Decimal>("1.5"))], 1);
    let too_few = ["column `_1.element.price`, value \"0.125\"", "DECIMAL(9, 2)", "`decimals`"];
    assert_fails(items.save_as_parquet(output().decimals(9, 2)), &too_few);
    assert_fails(items.save_as_parquet(output().decimals(39, 2)), &["1 to 38 digits"]);
    assert_fails(items.save_as_parquet(output().decimals_of("cost", 9, 2)), &["`cost` is none", "\"_1.price\""]);
    items.save_as_parquet(output().decimals_of("_1.price", 3, 3).decimals(2, 1)).unwrap();

    let times = lab.ctx.parallelize([(of::<Timestamp>("2024-03-10T12:00:00.000000001Z"),)], 1);
    let by_key = times.map(|(time,)| (0, time)).save_as_parquet(output().partition_by(["_1"]));
    assert_fails(by_key, &["finer than a microsecond", "`nanoseconds`"]);
    times.save_as_parquet(output()).unwrap();
    assert_eq!(lab.ctx.parquet_file::<(Timestamp,)>(lab.path("out")).collect().unwrap(), times.collect().unwrap());
}

#[test]
fn csv_keeps_null_apart_from_any_text() {
    let lab = Lab::new();
    let notes = lab.ctx.parallelize([None, Some(""), Some("NA"), Some(" ")].map(|note| (note.map(String::from),)), 1);
    assert_fails(notes.save_as_csv(lab.path("out")), &["`null_text`"]);
    notes.save_as_csv(Output::new(lab.path("out")).null_text("NA").delimiter(';')).unwrap();
    assert_eq!(fs::read_to_string(lab.path("out/part-00000.csv")).unwrap(), "_1\nNA\n\"\"\n\"NA\"\n\" \"\n");
    let read = lab.ctx.read(stokehold::storage::Csv::new(lab.path("out")).null_text("NA"));
    assert_eq!(notes.collect().unwrap(), read.collect().unwrap());
    assert_fails(lab.ctx.parallelize([1], 1).save_as_csv(lab.path("other")), &["cannot be saved as CSV", "a struct"]);
}

#[test]
fn any_record_is_shown_and_its_text_stays_text() {
    let ctx = Lab::new().ctx;
    let rows = ctx.parallelize([("東京\u{1b}[2J".to_owned(), f64::NAN, vec![of::<Decimal>("1.50")])], 1);
    let expected = "_1              _2  _3\n-------------  ---  --------\n東京\\u{1b}[2J  NaN  [\"1.50\"]\n";
    assert_eq!(rows.show_string(1).unwrap(), expected);
    assert_eq!(ctx.parallelize([7], 1).show_string(5).unwrap(), "value\n-----\n    7\n");
    assert_eq!(rows.filter(|_| false).show_string(5).unwrap(), "(no rows)\n");
}

#[test]
fn a_field_that_would_be_lost_is_refused() {
    records! {
        struct Visit { id: u8, #[serde(rename(deserialize = "userId"))] user_id: Option<u8> }
    }
    let lab = Lab::new();
    let visits = lab.ctx.parallelize([7], 1).map(|id| Visit { id, user_id: Some(id) });
    let by_user = Output::new(lab.path("out")).partition_by(["userId"]);
    for saved in
        [visits.save_as_csv(lab.path("out")), visits.save_as_parquet(lab.path("out")), visits.save_as_json(by_user)]
    {
        assert_fails(saved, &["the field `user_id` has no column"]);
    }
}
