//! Scratch files for what does not fit.

use std::fmt::Display;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use stokehold_scheduler::TaskFailure;
use stokehold_storage::WriteBehind;

use super::reservation::TaskMemory;
use crate::failure::TaskResult;

/// A file with no name, so that nothing is left of it however its task or its process ends.
pub struct SpillFile {
    task: Arc<TaskMemory>,
    file: File,
    end: Mutex<(u64, WriteBehind)>,
}

impl SpillFile {
    pub(crate) fn create(task: Arc<TaskMemory>) -> TaskResult<Self> {
        let file = tempfile::tempfile_in(task.budget.scratch()).map_err(|error| failure(&task, "write", error))?;
        Ok(Self { file, end: Mutex::new((0, task.budget.write_behind())), task })
    }

    pub fn size(&self) -> u64 {
        self.end.lock().0
    }

    pub fn append(&self, bytes: &[u8]) -> TaskResult<()> {
        self.task.spilled.fetch_add(bytes.len() as u64, Relaxed);
        let (size, write_behind) = &mut *self.end.lock();
        let written = self.file.write_all_at(bytes, *size);
        *size += bytes.len() as u64;
        written
            .and_then(|()| write_behind.grown_to(&self.file, *size))
            .map_err(|error| failure(&self.task, "write", error))
    }

    pub fn read_at(&self, out: &mut [u8], offset: u64) -> TaskResult<()> {
        self.file.read_exact_at(out, offset).map_err(|error| failure(&self.task, "read", error))
    }

    pub fn damaged(&self) -> Box<TaskFailure> {
        failure(&self.task, "read", "it is damaged")
    }
}

fn failure(task: &TaskMemory, verb: &str, cause: impl Display) -> Box<TaskFailure> {
    TaskFailure::Error(format!("cannot {verb} a spill file in {}: {cause}", task.budget.scratch().display())).into()
}
