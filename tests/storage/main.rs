//! The library against real HDFS, a real S3 server and real Spark. The script `run` starts the servers and runs this.

#![cfg(test)]

mod failover;
mod peers;
mod spark;
mod stores;

use std::fmt::Debug;
use std::process::Command;

use stokehold::Context;

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run these tests with tests/storage/run"))
}

fn context() -> Context {
    Context::builder().local().threads(3).build().unwrap()
}

/// Runs a script of this folder.
fn spark_submit(script: &str, args: &[&str]) {
    let mut spark = Command::new(format!("{}/bin/spark-submit", setting("SPARK_HOME")));
    spark.args(["--master", "local[2]", "--conf", "spark.ui.enabled=false", "--conf", "spark.log.level=ERROR"]);
    spark.arg(format!("{}/../tests/storage/{script}", env!("CARGO_MANIFEST_DIR"))).args(args);
    // Java names files in the locale's encoding.
    spark.env("SPARK_LOCAL_IP", "127.0.0.1").env("LC_ALL", "C.UTF-8");
    let ran = spark.current_dir(setting("STORAGE_TEST_SCRATCH")).output().unwrap();
    assert!(ran.status.success(), "{}{}", String::from_utf8_lossy(&ran.stdout), String::from_utf8_lossy(&ran.stderr));
}

#[track_caller]
fn assert_fails<T: Debug>(outcome: stokehold::Result<T>, fragments: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    assert!(fragments.iter().all(|fragment| message.contains(fragment)), "{fragments:?} are not all in: {message}");
}
