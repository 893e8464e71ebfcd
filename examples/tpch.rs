//! Queries 1 and 3 of TPC-H, the usual benchmark for engines that read tables.
//!
//! `tpch q1 LINEITEM` takes Parquet, or a file that ends in `.csv` or `.jsonl`. `tpch q3 FOLDER` takes a folder with
//! `customer.parquet`, `orders.parquet` and `lineitem.parquet`.

use std::error::Error;

use jiff::civil::{Date, date};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use stokehold::{Context, Text};

#[derive(Clone, Serialize, Deserialize)]
struct Priced {
    l_returnflag: Text,
    l_linestatus: Text,
    l_quantity: f64,
    l_extendedprice: f64,
    l_discount: f64,
    l_tax: f64,
    l_shipdate: Date,
}

/// Totals and averages of what was shipped, by its status.
fn pricing_summary(ctx: &Context, path: &str) -> stokehold::Result<()> {
    let items = match path.to_ascii_lowercase().rsplit('.').next() {
        Some("csv") => ctx.csv_file::<Priced>(path),
        Some("jsonl") => ctx.json_file(path),
        _ => ctx.parquet_file(path),
    };
    let amounts = items.filter(|item| item.l_shipdate <= date(1998, 9, 2)).map(|item| {
        let discounted = item.l_extendedprice * (1.0 - item.l_discount);
        let charged = discounted * (1.0 + item.l_tax);
        let sums = [item.l_quantity, item.l_extendedprice, discounted, charged, item.l_discount];
        ((item.l_returnflag, item.l_linestatus), (sums, 1u64))
    });
    let mut totals = amounts.reduce_by_key(|(a, m), (b, n)| (std::array::from_fn(|i| a[i] + b[i]), m + n)).collect()?;
    totals.sort_by(|a, b| a.0.cmp(&b.0));
    for ((flag, status), ([quantity, price, discounted, charged, discount], count)) in totals {
        let average_discount = discount / count as f64;
        println!("{flag} {status} {quantity} {price:.2} {discounted:.2} {charged:.2} {average_discount:.6} {count}");
    }
    Ok(())
}

#[derive(Clone, Serialize, Deserialize)]
struct Customer {
    c_custkey: i64,
    c_mktsegment: Text,
}

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    o_orderkey: i64,
    o_custkey: i64,
    o_orderdate: Date,
    o_shippriority: i32,
}

#[derive(Clone, Serialize, Deserialize)]
struct Shipped {
    l_orderkey: i64,
    l_extendedprice: Decimal,
    l_discount: Decimal,
    l_shipdate: Date,
}

/// The ten orders of one segment with the most revenue that is not shipped yet.
fn shipping_priority(ctx: &Context, folder: &str) -> stokehold::Result<()> {
    const DAY: Date = date(1995, 3, 15);
    let builders = ctx
        .parquet_file::<Customer>(format!("{folder}/customer.parquet"))
        .filter(|customer| customer.c_mktsegment == "BUILDING")
        .map(|customer| (customer.c_custkey, ()));
    let orders = ctx
        .parquet_file::<Order>(format!("{folder}/orders.parquet"))
        .filter(|order| order.o_orderdate < DAY)
        .key_by(|order| order.o_custkey)
        .broadcast_join(&builders)
        .map(|(_, (order, ()))| (order.o_orderkey, (order.o_orderdate, order.o_shippriority)));
    let revenues = ctx
        .parquet_file::<Shipped>(format!("{folder}/lineitem.parquet"))
        .filter(|item| item.l_shipdate > DAY)
        .key_by(|item| item.l_orderkey)
        .broadcast_join(&orders)
        .map(|(key, (item, order))| ((key, order), item.l_extendedprice * (Decimal::ONE - item.l_discount)))
        .reduce_by_key(|a, b| a + b);
    let greatest = revenues.map(|((key, (day, priority)), revenue)| (-revenue, day, key, priority)).take_ordered(10)?;
    for (revenue, day, key, priority) in greatest {
        println!("{key} {} {day} {priority}", -revenue);
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let ctx = Context::new()?;
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [query, lineitem] if query == "q1" => Ok(pricing_summary(&ctx, lineitem)?),
        [query, folder] if query == "q3" => Ok(shipping_priority(&ctx, folder)?),
        _ => Err("usage: tpch q1 LINEITEM, or tpch q3 FOLDER".into()),
    }
}
