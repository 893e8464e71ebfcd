//! Spark-style data processing for Rust, on local threads or a Stokehold cluster.
