//! A shuffle block's index and chunks.

#![no_main]

#[path = "../../../../app-master/runtime/src/block/chunk.rs"]
mod chunk;
#[path = "../../../../app-master/runtime/src/block/index.rs"]
mod index;
#[path = "../../../../app-master/runtime/src/block/properties.rs"]
mod properties;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| properties::check(bytes));
