//! Actions: the operators that run a job.

mod aggregate;
mod collect;
mod extremes;
mod for_each;

pub(crate) use aggregate::counter;
pub use collect::LocalIterator;
