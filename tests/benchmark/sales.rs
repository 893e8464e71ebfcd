//! The job whose rebuild is measured: an ordinary report, with a dozen operators and several types of record.
//!
//! It uses only what the first release has, so that any later version can be compared with that.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use stokehold::{Context, Text};

const LEAST_CENTS: i64 = 100;

#[derive(Clone, Serialize, Deserialize)]
struct Sale {
    customer: u64,
    product: Text,
    day: u32,
    cents: i64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Customer {
    name: String,
    country: Text,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Totals {
    sales: u64,
    cents: i64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Row {
    country: Text,
    day: u32,
    totals: Totals,
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{},{},{},{}", self.country, self.day, self.totals.sales, self.totals.cents)
    }
}

fn sale(line: &str) -> Option<Sale> {
    let mut cells = line.split(',');
    let (customer, product) = (cells.next()?.parse().ok()?, cells.next()?.into());
    Some(Sale { customer, product, day: cells.next()?.parse().ok()?, cents: cells.next()?.parse().ok()? })
}

fn customer(line: &str) -> Option<(u64, Customer)> {
    let mut cells = line.split(',');
    Some((cells.next()?.parse().ok()?, Customer { name: cells.next()?.into(), country: cells.next()?.into() }))
}

fn main() -> stokehold::Result<()> {
    let ctx = Context::new()?;
    let folder = std::path::PathBuf::from(std::env::args_os().nth(1).unwrap_or_default());
    let discounts = ctx.broadcast(HashMap::from([(Text::from("coal"), 10)]));
    let sales = ctx
        .text_file(folder.join("sales.csv"))
        .filter_map(|line| sale(&line))
        .filter(|sale| sale.cents >= LEAST_CENTS)
        .with(discounts)
        .map(|discounts, sale| Sale { cents: sale.cents - discounts.get(&sale.product).unwrap_or(&0), ..sale })
        .cache();
    let customers = ctx.text_file(folder.join("customers.csv")).filter_map(|line| customer(&line));

    sales
        .key_by(|sale| sale.customer)
        .join(&customers)
        .map(|(_, (sale, customer))| ((customer.country, sale.day), sale.cents))
        .aggregate_by_key(
            Totals::default(),
            |totals, cents| Totals { sales: totals.sales + 1, cents: totals.cents + cents },
            |a, b| Totals { sales: a.sales + b.sales, cents: a.cents + b.cents },
        )
        .map(|((country, day), totals)| Row { country, day, totals })
        .sort_by(|row| Reverse(row.totals.cents))
        .save_as_text_file(folder.join("report"))?;

    let revenues = sales.map(|sale| (sale.product, sale.cents)).reduce_by_key(|a, b| a + b);
    let baskets = sales.map(|sale| (sale.customer, sale.product)).group_by_key();
    println!("best: {:?}", revenues.top_by(1, |a, b| a.1.cmp(&b.1))?);
    println!("customers: {}", baskets.filter(|(_, products)| products.len() > 1).count()?);
    Ok(())
}
