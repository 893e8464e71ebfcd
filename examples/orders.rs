//! A nightly job. It joins orders with their latest event, and writes a table that is partitioned by day.
//!
//! `orders INPUT OUTPUT [DAY]` reads `INPUT/orders` and `INPUT/events`. With a day, it replaces only that one.

use jiff::Timestamp;
use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use stokehold::Context;
use stokehold::storage::{Csv, JsonLines, Output};

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Order {
    id: i64,
    day: Date,
    customer: String,
    amount: Decimal,
}

#[derive(Clone, Serialize, Deserialize)]
struct Event {
    order_id: i64,
    status: String,
    at: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
struct Row {
    id: i64,
    day: Date,
    customer: String,
    amount: Decimal,
    status: Option<String>,
    updated: Option<Timestamp>,
}

pub fn nightly(ctx: &Context, input: &str, output: &str, day: Option<Date>) -> stokehold::Result<u64> {
    let bad = ctx.bad_records();
    let orders = ctx.read(Csv::<Order>::new(format!("{input}/orders")).skip_bad_records(&bad));
    let events = ctx.read(JsonLines::<Event>::new(format!("{input}/events/**/*.jsonl.gz")).skip_bad_records(&bad));

    let orders = orders.with(day).filter(|day, order| day.is_none_or(|day| order.day == day)).distinct();
    let latest = events.map(|event| (event.order_id, (event.at, event.status))).reduce_by_key(Ord::max);
    let rows = orders.key_by(|order| order.id).left_outer_join(&latest).map(|(_, (order, event))| {
        let (Order { id, day, customer, amount }, (updated, status)) = (order, event.unzip());
        Row { id, day, customer, amount, status, updated }
    });

    let table = Output::new(format!("{output}/table")).partition_by(["day"]).overwrite_partitions();
    rows.save_as_parquet(table.decimals(12, 2))?;
    bad.save(Output::new(format!("{output}/bad")).overwrite())?;
    ctx.parquet_file::<Row>(format!("{output}/table")).show(5)?;
    bad.count()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let ctx = Context::new()?;
    let args = Vec::from_iter(std::env::args().skip(1));
    let [input, output, day @ ..] = &args[..] else { return Err("usage: orders INPUT OUTPUT [DAY]".into()) };
    let bad = nightly(&ctx, input, output, day.first().map(|day| day.parse()).transpose()?)?;
    println!("bad records: {bad}");
    Ok(())
}
