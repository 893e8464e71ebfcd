//! The library against real HDFS, a real S3 server and real Spark. The script `run` starts the servers and runs this.

#![cfg(test)]

mod failover;
mod spark;
mod stores;

use std::fmt::Debug;

use stokehold::Context;

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run these tests with tests/storage/run"))
}

fn context() -> Context {
    Context::builder().local().threads(3).build().unwrap()
}

#[track_caller]
fn assert_fails<T: Debug>(outcome: stokehold::Result<T>, fragments: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    assert!(fragments.iter().all(|fragment| message.contains(fragment)), "{fragments:?} are not all in: {message}");
}
