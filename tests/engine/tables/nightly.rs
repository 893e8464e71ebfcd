//! The example job, while its executors are killed.

#[path = "../../../examples/orders.rs"]
#[expect(dead_code, reason = "its `main`")]
mod orders;

use std::fmt::Write;
use std::path::Path;

use jiff::Timestamp;
use jiff::civil::Date;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rust_decimal::Decimal;
use stokehold::Context;

use super::{of, write};
use crate::{files_in, sorted, wait_until};

on_the_cluster!(the_nightly_job_is_exact_when_an_executor_dies);

const ORDERS: i64 = 30_000;

records! {
    #[derive(Eq, PartialOrd, Ord)]
    struct Row {
        id: i64, day: Date, customer: String, amount: Decimal, status: Option<String>, updated: Option<Timestamp>,
    }
}

fn row(id: i64) -> Row {
    let (day, amount) = (of(&format!("2024-03-{:02}", 1 + id % 28)), Decimal::new(id, 2));
    let (status, updated) = (id % 3 > 0).then(|| ("sent".to_owned(), of::<Timestamp>("2024-04-02T00:00Z"))).unzip();
    Row { id, day, customer: format!("Ward,\n{id}"), amount, status, updated }
}

fn the_nightly_job_is_exact_when_an_executor_dies(ctx: &Context, folder: &Path) {
    let (mut csv, mut json) = ("id,day,customer,amount\n0,soon,x,1\n".to_owned(), "{}\n".to_owned());
    for Row { id, day, customer, amount, status, .. } in (0..ORDERS).chain(0..100).map(row) {
        writeln!(csv, "{id},{day},\"{customer}\",{amount}").unwrap();
        for (status, day) in status.iter().flat_map(|_| [("sent", 2), ("paid", 1)]) {
            writeln!(json, r#"{{"order_id": {id}, "status": "{status}", "at": "2024-04-0{day}T00:00:00Z"}}"#).unwrap();
        }
    }
    write(&folder.join("orders/all.csv"), csv.as_bytes());
    write(&folder.join("events/2024/04/all.jsonl.gz"), json.as_bytes());

    let (table, name) = (folder.join("table"), folder.to_str().unwrap());
    let victim = ctx.parallelize([()], 1).map(|()| std::process::id()).collect().unwrap()[0];
    std::thread::scope(|scope| {
        let job = scope.spawn(|| orders::nightly(ctx, name, name, None).unwrap());
        wait_until("a staged file", || files_in(&table).len() > 1 || job.is_finished());
        kill(Pid::from_raw(victim as i32), Signal::SIGKILL).unwrap();
        assert_eq!(job.join().unwrap(), 2);
    });
    let read = || sorted(ctx.parquet_file::<Row>(&table).collect().unwrap());
    assert!(read().into_iter().eq((0..ORDERS).map(row)));

    write(&folder.join("orders/all.csv"), b"id,day,customer,amount\n0,2024-03-01,\"Ward,\n0\",0\n1,2024-03-02,x,9\n");
    orders::nightly(ctx, name, name, Some(of("2024-03-01"))).unwrap();
    assert!(read().into_iter().eq((0..ORDERS).filter(|id| *id == 0 || id % 28 > 0).map(row)));
}
