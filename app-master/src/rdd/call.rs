//! A user's closure as the fields of an operator or a sink.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use crate::data::{Closure, Data};
use crate::plan::Code;

/// A user's closure from `T` to `U`, and the value that it is given first.
///
/// Each operator is written once, for a closure that takes such a value. The plain methods pass `()`.
#[derive(Serialize, Deserialize)]
#[serde(bound = "W: Data, F: Closure")]
pub(crate) struct Call<W, F, T, U> {
    pub value: W,
    pub f: Code<F>,
    types: PhantomData<fn(T) -> U>,
}

impl<W, F: Closure, T, U> Call<W, F, T, U> {
    pub fn new(value: W, f: F) -> Self {
        Self { value, f: Code::new(f), types: PhantomData }
    }
}
