//! JSON lines.

use rust_decimal::Decimal;
use serde_json::{Value, json};
use stokehold::Json;
use stokehold::storage::JsonLines;

use super::{Lab, of};
use crate::assert_fails;

records! {
    struct Click { user_id: i64, page: Option<Page> }
    struct Page { tags: Vec<String> }
}

#[test]
fn every_split_size_gives_the_lines_of_the_whole_file() {
    let lab = Lab::new();
    let text = "\u{feff}{\"user_id\":1}\r\n\n \t\n\
                {\"PAGE\": {\"Tags\": [\"\\u00e9\\n\"]}, \"User_Id\": 2.0, \"x\": [NaN]}\r{\"user_id\":3}";
    let click = |user_id, page| Click { user_id, page };
    let expected = [click(1, None), click(2, Some(Page { tags: vec!["é\n".into()] })), click(3, None)];
    for partitions in 1..=text.len() {
        let clicks = lab.ctx.read(JsonLines::<Click>::new(lab.file("clicks", text)).partitions(partitions));
        assert_eq!(clicks.collect().unwrap(), expected, "in {partitions}");
    }
}

#[test]
fn numbers_are_exact_and_any_shape_travels_in_json() {
    records! {
        struct Numbers { price: Decimal, big: u128, odd: Vec<f64>, outcome: Result<u8, String> }
    }
    let lab = Lab::new();
    let line = concat!(
        r#"{"price": 12345678901234567.891, "big": 18446744073709551617, "#,
        r#""odd": [-Infinity, "Infinity", 1e-7], "outcome": {"Err": "NaN"}}"#
    );
    let odd = vec![f64::NEG_INFINITY, f64::INFINITY, 1e-7];
    let expected = Numbers { price: of("12345678901234567.891"), big: (1 << 64) + 1, odd, outcome: Err("NaN".into()) };
    assert_eq!(lab.ctx.json_file::<Numbers>(lab.file("numbers", line)).collect().unwrap(), [expected]);

    lab.file("any/day=mon/file", "{\"a\": [1, {\"b\": null}]}\n\"text\"");
    let any = lab.ctx.json_file::<Json<Value>>(lab.path("any")).repartition(1).collect().unwrap();
    assert_eq!(any, [json!({"a": [1, {"b": null}], "day": "mon"}), json!("text")].map(Json));
}

#[test]
fn a_fault_is_named_with_its_place() {
    let lab = Lab::new();
    let read = |text: &str| lab.ctx.json_file::<Click>(lab.file("clicks.json", text)).collect();
    let cases = [
        (r#"{"user_id": "abc"}"#, r#"line 2, column `user_id`, value "abc": this text does not fit `i64`"#),
        (r#"{"user_id": 1, "page": {"tags": ["a", null]}}"#, "line 2, column `page.tags.1`: it is null"),
        (r#"{"user_id": 1, "page": {}}"#, "column `page`: it has no `tags`"),
        (r#"{"user_id": 1, "user_id": 2}"#, "it has `user_id` twice"),
        (r#"{"user_id": 1"#, "its JSON ends early"),
        (r#"{"user_id": 1} x"#, "not valid JSON, at byte 16"),
        ("7", "this number does not fit a struct"),
        (&"[".repeat(1 << 20), "nested deeper than the limit of 100 levels"),
        (&" ".repeat((16 << 20) + 1), "line 2: it is over the limit of 16 MiB"),
    ];
    for (line, message) in cases {
        assert_fails(read(&format!("{{\"user_id\": 0}}\n{line}")), &["clicks.json", message]);
    }
    assert_fails(lab.ctx.json_file::<(u8, u8)>(lab.file("pair", r#"{"b": 2, "a": 1}"#)).count(), &["not fit a tuple"]);
    assert_fails(read("[{\"user_id\": 0}]"), &["one JSON document"]);
}
