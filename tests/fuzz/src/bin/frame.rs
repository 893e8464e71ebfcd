//! A frame, and the messages in it.

#![no_main]
#![allow(dead_code, reason = "only the readers are fuzzed")]

#[path = "../../../../app-master/runtime/src/net/frame.rs"]
mod frame;

use serde::Serialize;
use serde::de::DeserializeOwned;
use stokehold_scheduler::{ToDriver, ToExecutor};

fn written(message: &impl Serialize) -> Vec<u8> {
    let mut frame = Vec::new();
    frame::write_frame(&mut frame, message).unwrap();
    frame
}

fn reads_back<T: Serialize + DeserializeOwned>(mut bytes: &[u8]) {
    if let Ok(message) = frame::read_frame::<T>(&mut bytes) {
        let again = written(&message);
        assert_eq!(written(&frame::read_frame::<T>(&mut &again[..]).unwrap()), again);
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A checksum would hide the decoder from the fuzzer, so the bytes are also tried with a right one.
    let header =
        [&(bytes.len() as u32).to_le_bytes()[..], &twox_hash::XxHash3_64::oneshot(bytes).to_le_bytes()].concat();
    for bytes in [bytes, &[&header, bytes].concat()] {
        reads_back::<ToExecutor>(bytes);
        reads_back::<ToDriver>(bytes);
    }
});
