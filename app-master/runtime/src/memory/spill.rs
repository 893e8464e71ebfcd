//! Scratch files for what does not fit.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::fs::File;
use std::os::unix::fs::FileExt;

use super::{MemoryBudget, WriteBehind};
use crate::report::meter;
use crate::scheduler::{TaskFailure, TaskResult};

/// A file with no name, so that nothing is left of it however its task or its process ends.
pub(crate) struct SpillFile<'a> {
    budget: &'a MemoryBudget,
    file: File,
    len: Cell<u64>,
    write_behind: RefCell<WriteBehind>,
}

impl<'a> SpillFile<'a> {
    pub fn create(budget: &'a MemoryBudget) -> TaskResult<Self> {
        let file = tempfile::tempfile_in(budget.scratch()).map_err(|error| failure(budget, "write", error))?;
        Ok(Self { budget, file, len: Cell::new(0), write_behind: budget.write_behind().into() })
    }

    pub fn len(&self) -> u64 {
        self.len.get()
    }

    pub fn append(&self, bytes: &[u8]) -> TaskResult<()> {
        meter::count(|task| task.spilled_bytes += bytes.len() as u64);
        let start = self.len.replace(self.len() + bytes.len() as u64);
        let written = self.file.write_all_at(bytes, start);
        written
            .and_then(|()| self.write_behind.borrow_mut().grown_to(&self.file, self.len()))
            .map_err(|error| failure(self.budget, "write", error))
    }

    pub fn read_at(&self, out: &mut [u8], offset: u64) -> TaskResult<()> {
        self.file.read_exact_at(out, offset).map_err(|error| failure(self.budget, "read", error))
    }

    pub fn damaged(&self) -> TaskFailure {
        failure(self.budget, "read", "it is damaged")
    }
}

fn failure(budget: &MemoryBudget, verb: &str, cause: impl Display) -> TaskFailure {
    TaskFailure::Error(format!("cannot {verb} a spill file in {}: {cause}", budget.scratch().display()))
}
