//! Amounts of CPU, memory and time, as people write them.

#![no_main]
#![allow(dead_code, reason = "only the readers are fuzzed")]

use std::fmt::{Debug, Display};
use std::str::FromStr;

/// The wire form is the same text, so it adds nothing here.
macro_rules! text_on_the_wire {
    ($($ignored:tt)*) => {};
}

#[path = "../../../../protocol/src/quantity.rs"]
mod quantity;

#[derive(Debug, PartialEq)]
pub struct ParseError;

impl ParseError {
    fn new(_text: &str, _expected: &str) -> Self {
        Self
    }
}

fn reads_back<T: FromStr<Err = ParseError> + Display + Debug + PartialEq>(text: &str) {
    if let Ok(amount) = text.parse::<T>() {
        assert_eq!(amount.to_string().parse(), Ok(amount));
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    reads_back::<quantity::Cpu>(text);
    reads_back::<quantity::Memory>(text);
    reads_back::<quantity::Span>(text);
});
