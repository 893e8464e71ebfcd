//! Actions: the operators that run a job.

mod aggregate;
mod collect;
mod extremes;
mod for_each;
mod show;

pub(crate) use aggregate::counter;
pub use collect::LocalIterator;
