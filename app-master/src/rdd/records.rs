//! A partition as a plain iterator, for closures that take all of it.

use std::cell::Cell;
use std::fmt;
use std::iter::FusedIterator;
use std::panic::{self, AssertUnwindSafe};
use std::ptr::NonNull;
use std::rc::Rc;

use crate::plan::Batches;
use crate::scheduler::{TaskFailure, TaskResult};

/// The records of one partition, in order, computed as they are asked for.
///
/// If the task loses its input or is cancelled, `next` unwinds out of the closure, so the closure never mistakes
/// part of a partition for the whole. It can be read only on its task's thread, while that task lasts.
pub struct Records<T> {
    batch: std::vec::IntoIter<T>,
    loan: Rc<Loan<T>>,
    failed: bool,
}

/// A closure's return type cannot name the lifetime of its argument, so `Records` has none. It reaches its parent
/// through this instead, which is filled only during [`Lender::lend`].
struct Loan<T> {
    parent: Cell<Option<NonNull<()>>>,
    pull: unsafe fn(NonNull<()>, &mut Vec<T>) -> TaskResult<bool>,
    failure: Cell<Option<TaskFailure>>,
}

impl<T> Records<T> {
    #[cold]
    fn refill(&mut self) {
        if self.failed {
            return;
        }
        let parent = self.loan.parent.take().expect("a partition's `Records` were read outside their own operator");
        let mut batch = Vec::new();
        // SAFETY: the loan is filled only while `lend` borrows the parent exclusively, on this thread. The pointer was
        // taken out above, so no nested call can use it.
        let pulled = unsafe { (self.loan.pull)(parent, &mut batch) };
        self.loan.parent.set(Some(parent));
        match pulled {
            Ok(_) => self.batch = batch.into_iter(),
            Err(failure) => {
                self.failed = true;
                self.loan.failure.set(Some(failure));
                // Where panics abort, the records just end. The task fails all the same.
                if cfg!(panic = "unwind") {
                    panic::resume_unwind(Box::new(()));
                }
            }
        }
    }
}

impl<T> Iterator for Records<T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        self.batch.next().or_else(|| {
            self.refill();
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
pub(crate) struct Lender<'a, T> {
    parent: Batches<'a, T>,
    loan: Rc<Loan<T>>,
}

impl<'a, T> Lender<'a, T> {
    pub fn new(parent: Batches<'a, T>) -> (Self, Records<T>) {
        unsafe fn pull<T>(parent: NonNull<()>, batch: &mut Vec<T>) -> TaskResult<bool> {
            // SAFETY: the caller passes the pointer that `lend` made from a `Batches<T>`, while it is still lent.
            unsafe { parent.cast::<Batches<T>>().as_mut() }.pull(batch)
        }
        let loan = Rc::new(Loan { parent: Cell::new(None), pull: pull::<T>, failure: Cell::new(None) });
        (Self { parent, loan: Rc::clone(&loan) }, Records { batch: Vec::new().into_iter(), loan, failed: false })
    }

    /// Runs the user's code, which may read the records. A failure of the parent overrides whatever it made of them.
    pub fn lend<R>(&mut self, work: impl FnOnce() -> R) -> TaskResult<R> {
        self.loan.parent.set(Some(NonNull::from(&mut self.parent).cast()));
        let outcome = panic::catch_unwind(AssertUnwindSafe(work));
        self.loan.parent.set(None);
        match self.loan.failure.take() {
            Some(failure) => Err(failure),
            None => Ok(outcome.unwrap_or_else(|panic| panic::resume_unwind(panic))),
        }
    }
}
