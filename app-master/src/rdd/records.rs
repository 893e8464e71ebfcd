//! A partition as a plain iterator, for closures that take all of it.

use std::cell::Cell;
use std::fmt;
use std::iter::FusedIterator;
use std::panic::{self, AssertUnwindSafe};

use std::rc::Rc;

use stokehold_runtime::TaskResult;
use stokehold_scheduler::TaskFailure;

use crate::batch::{AnyBatch, Stream};

/// The records of one partition, in order, computed as they are asked for.
///
/// If the task loses its input or is cancelled, `next` unwinds out of the closure, so the closure never mistakes
/// part of a partition for the whole. It can be read only on its task's thread, while that task lasts.
pub struct Records<T> {
    batch: std::vec::IntoIter<T>,
    loan: Rc<Loan>,
    next_batch: fn(&Loan) -> Vec<T>,
}

/// The user's code may keep `Records` for as long as it likes, so they reach their parent only during [`Lender::lend`].
#[derive(Default)]
struct Loan {
    parent: Cell<Option<Stream>>,
    has_failed: Cell<bool>,
    failure: Cell<Option<Box<TaskFailure>>>,
}

impl Loan {
    #[cold]
    fn next_batch<T: 'static>(&self) -> Vec<T> {
        let mut batch = Vec::new();
        self.pull(&mut batch);
        batch
    }

    fn pull(&self, batch: &mut dyn AnyBatch) {
        if self.has_failed.get() {
            return;
        }
        let mut parent = self.parent.take().expect("a partition's `Records` were read outside their own operator");
        let pulled = parent.pull(batch);
        self.parent.set(Some(parent));
        if let Err(failure) = pulled {
            batch.clear();
            self.has_failed.set(true);
            self.failure.set(Some(failure));
            // Where panics abort, the records just end. The task fails all the same.
            if cfg!(panic = "unwind") {
                panic::resume_unwind(Box::new(()));
            }
        }
    }
}

impl<T> Iterator for Records<T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        self.batch.next().or_else(|| {
            self.batch = (self.next_batch)(&self.loan).into_iter();
            self.batch.next()
        })
    }
}

impl<T> FusedIterator for Records<T> {}

impl<T> fmt::Debug for Records<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Records").finish_non_exhaustive()
    }
}

/// Owns the parent behind a [`Records`].
pub(crate) struct Lender {
    parent: Option<Stream>,
    loan: Rc<Loan>,
}

impl Lender {
    pub fn new<T: 'static>(parent: Stream) -> (Self, Records<T>) {
        let loan = Rc::<Loan>::default();
        let records = Records { batch: Default::default(), loan: Rc::clone(&loan), next_batch: Loan::next_batch };
        (Self { parent: Some(parent), loan }, records)
    }

    /// Runs the user's code, which may read the records. A failure of the parent overrides whatever it made of them.
    pub fn lend<R>(&mut self, work: impl FnOnce() -> R) -> TaskResult<R> {
        let (mut work, mut outcome) = (Some(work), None);
        self.lend_to(&mut || outcome = work.take().map(|work| work()))?;
        Ok(outcome.expect("the work has been done"))
    }

    fn lend_to(&mut self, work: &mut dyn FnMut()) -> TaskResult<()> {
        self.loan.parent.set(self.parent.take());
        let outcome = panic::catch_unwind(AssertUnwindSafe(work));
        self.parent = self.loan.parent.take();
        match (self.loan.failure.take(), outcome) {
            (Some(failure), _) => Err(failure),
            (None, Err(panic)) => panic::resume_unwind(panic),
            (None, Ok(())) => Ok(()),
        }
    }
}
