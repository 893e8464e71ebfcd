//! Variables that the driver shares with its tasks: broadcasts and accumulators.

mod accumulator;
mod broadcast;

pub use accumulator::{Accumulate, Accumulator};
pub use broadcast::Broadcast;
