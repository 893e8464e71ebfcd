//! Actions: the operators that run a job.

mod aggregate;
mod collect;
mod extremes;
mod for_each;

pub(super) use aggregate::Count;
pub use collect::LocalIterator;
