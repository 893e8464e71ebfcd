//! The encoding of records.

#![no_main]
#![allow(dead_code, reason = "only the reader is fuzzed")]

#[path = "../../../../app-master/src/codec/mod.rs"]
mod codec;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A record with most of the shapes that serde has.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Record {
    A,
    B(u64, String),
    C { inputs: BTreeMap<(usize, u32), Vec<u8>>, node: Option<usize> },
    D(Vec<(Result<(), String>, Duration, bool)>),
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(record) = codec::decode::<Record>(bytes) {
        assert_eq!(codec::decode::<Record>(&codec::encode(&record).unwrap()).unwrap(), record);
    }
});
