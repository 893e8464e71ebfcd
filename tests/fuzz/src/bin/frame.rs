//! A frame, and the decoder behind it.

#![no_main]
#![allow(dead_code, reason = "only the readers are fuzzed")]

#[path = "../../../../app-master/src/codec/mod.rs"]
mod codec;
#[path = "../../../../app-master/src/net/frame.rs"]
mod frame;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Every shape that the real messages have.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Message {
    A,
    B(u64, String),
    C { inputs: BTreeMap<(usize, u32), Vec<u8>>, node: Option<usize> },
    D(Vec<(Result<(), String>, Duration, bool)>),
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A checksum would hide the decoder from the fuzzer, so the bytes are also tried with a right one.
    let header =
        [&(bytes.len() as u32).to_le_bytes()[..], &twox_hash::XxHash3_64::oneshot(bytes).to_le_bytes()].concat();
    for bytes in [bytes, &[&header, bytes].concat()] {
        if let Ok(message) = frame::read_frame::<Message>(&mut &bytes[..]) {
            let mut again = Vec::new();
            frame::write_frame(&mut again, &message).unwrap();
            assert_eq!(frame::read_frame::<Message>(&mut &again[..]).unwrap(), message);
        }
    }
});
