//! Typed tables, to and from Spark, DuckDB, pandas and Polars. `peers.py` is their half.

#[path = "../../examples/orders.rs"]
#[expect(dead_code, reason = "its `main`")]
mod orders;

use jiff::Timestamp;
use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use stokehold::storage::{BinaryText, Csv, JsonLines, Output, TimeUnit};
use uuid::Uuid;

use crate::{context, setting, spark_submit};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Typed {
    id: i64,
    day: Date,
    at: Timestamp,
    price: Decimal,
    key: Uuid,
    text: String,
    note: Option<String>,
    flag: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Blob {
    blob: bytes::Bytes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Placed {
    city: Option<String>,
    n: i32,
}

#[test]
fn other_tools_read_our_tables_and_we_read_theirs() {
    let (ctx, folder) = (context(), format!("{}/peers", setting("STORAGE_TEST_SCRATCH")));
    let path = |name: &str| format!("{folder}/{name}");
    let typed = [Typed {
        id: (1 << 53) + 1,
        day: "2024-03-10".parse().unwrap(),
        at: "2024-03-10T12:00:00.5Z".parse().unwrap(),
        price: "12.34".parse().unwrap(),
        key: "00112233-4455-6677-8899-aabbccddeeff".parse().unwrap(),
        text: "é, \"b\"\nc".into(),
        note: None,
        flag: true,
    }];
    let blob = [Blob { blob: b"ab\xff"[..].into() }];
    let placed = [Placed { city: Some("São Paulo/50%: a=b".into()), n: 1 }, Placed { city: None, n: 2 }];
    let ours = ctx.parallelize(typed.clone(), 1);
    ours.save_as_csv(path("ours/csv")).unwrap();
    ours.save_as_json(path("ours/json")).unwrap();
    ours.save_as_parquet(path("ours/parquet")).unwrap();
    ours.save_as_parquet(Output::new(path("ours/uuid")).uuid_type()).unwrap();
    ctx.parallelize(blob.clone(), 1).save_as_parquet(path("ours/blob")).unwrap();
    ctx.parallelize(placed.clone(), 1)
        .save_as_parquet(Output::new(path("ours/placed")).partition_by(["city"]))
        .unwrap();

    let run_peers = |step| spark_submit("peers.py", &[step, &folder]);
    run_peers("write");
    assert_eq!(orders::nightly(&ctx, &path("nightly"), &path("nightly"), None).unwrap(), 2);
    run_peers("check");

    for tool in ["spark", "duckdb", "pandas", "polars"] {
        let path = |name: &str| path(&format!("{tool}/{name}"));
        let csv = Csv::<Typed>::new(path("csv"));
        let csv = if tool == "spark" { csv.escape('\\') } else { csv };
        assert_eq!(ctx.read(csv).collect().unwrap(), typed, "{tool}");
        let json = JsonLines::<Typed>::new(path("json"));
        let json = if tool == "pandas" { json.epoch(TimeUnit::Milliseconds) } else { json };
        assert_eq!(ctx.read(json).collect().unwrap(), typed, "{tool}");
        assert_eq!(ctx.parquet_file::<Typed>(path("parquet")).collect().unwrap(), typed, "{tool}");
        assert_eq!(ctx.parquet_file::<Blob>(path("blob")).collect().unwrap(), blob, "{tool}");
        let cities = ctx.parquet_file::<Placed>(path("placed")).sort_by(|row| row.n);
        assert_eq!(cities.collect().unwrap(), placed, "{tool}");
    }
    for (tool, in_csv, in_json) in
        [("spark", BinaryText::Hex, BinaryText::Base64), ("duckdb", BinaryText::Escaped, BinaryText::Escaped)]
    {
        let path = |name: &str| path(&format!("{tool}/{name}"));
        assert_eq!(ctx.read(Csv::<Blob>::new(path("blob.csv")).binary(in_csv)).collect().unwrap(), blob);
        assert_eq!(ctx.read(JsonLines::<Blob>::new(path("blob.json")).binary(in_json)).collect().unwrap(), blob);
    }
    let ancient = ctx.parquet_file::<(Date, Timestamp)>(path("spark/legacy")).collect().unwrap();
    assert_eq!(ancient, [("1500-06-15".parse().unwrap(), "0001-01-01T00:00Z".parse().unwrap())]);
}
