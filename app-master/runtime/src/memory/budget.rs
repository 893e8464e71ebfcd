//! The executor's account of memory: how much its tasks hold, and how much its cache does.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use stokehold_storage::WriteBehind;

use super::gauge::{Gauge, machine_memory};

/// What a process needs whatever its size: stacks, batches on their way, and the buffers of files and sockets.
const OVERHEAD: usize = 32 << 20;

type Evictor = Box<dyn Fn() -> bool + Send + Sync>;

pub struct MemoryBudget {
    total: usize,
    /// What the whole process may use.
    limit: usize,
    slots: usize,
    scratch: PathBuf,
    account: Mutex<Account>,
    evictor: OnceLock<Evictor>,
}

struct Account {
    tasks: usize,
    cache: usize,
    gauge: Gauge,
}

#[derive(PartialEq)]
enum Refusal {
    Spent,
    /// The account has room, but the process is measured to be near its limit.
    Measured,
}

impl MemoryBudget {
    /// For a process that is killed beyond `limit`. The rest is left for small blocks, the user's own values, the
    /// allocator's slack and files that are being written.
    pub fn of_container(limit: usize, chosen: Option<usize>, slots: usize, scratch: PathBuf) -> Arc<Self> {
        let most = (limit.saturating_sub(OVERHEAD) / 5 * 3).max(limit / 4);
        Self::new(chosen.unwrap_or(most).min(limit), limit, slots, scratch)
    }

    /// For local threads, which share their process with the driver and their machine with anything.
    pub fn of_machine(chosen: Option<usize>, slots: usize, scratch: PathBuf) -> Arc<Self> {
        let limit = machine_memory();
        Self::new(chosen.unwrap_or(limit / 4), limit, slots, scratch)
    }

    fn new(total: usize, limit: usize, slots: usize, scratch: PathBuf) -> Arc<Self> {
        let account = Mutex::new(Account { tasks: 0, cache: 0, gauge: Gauge::new(limit) });
        Arc::new(Self { total, limit, slots, scratch, account, evictor: OnceLock::new() })
    }

    /// Names what to call when tasks need the cache's memory. It should drop one block's [`CacheLease`], or return
    /// false if it has none to give up. It runs on a task's thread, with no lock of the budget held.
    pub fn set_evictor(&self, evict_one: impl Fn() -> bool + Send + Sync + 'static) {
        self.evictor.get_or_init(|| Box::new(evict_one));
    }

    /// An empty lease, to grow as a block is gathered.
    pub fn lease(self: &Arc<Self>) -> CacheLease {
        CacheLease { budget: Arc::clone(self), bytes: 0 }
    }

    /// For a file that a task is about to write.
    pub fn write_behind(&self) -> WriteBehind {
        WriteBehind::new(self.limit / 32 / self.slots)
    }

    pub(super) fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// The most that one task may hold.
    pub(super) fn slot_share(&self) -> usize {
        self.total / self.slots
    }

    /// What one task may hold without evicting the half of the budget that the cache is entitled to.
    pub(super) fn polite_share(&self) -> usize {
        (self.total - self.account.lock().cache.min(self.total / 2)) / self.slots
    }

    /// Books memory for a task that could spill instead.
    pub(super) fn try_take(&self, bytes: usize) -> bool {
        loop {
            let mut account = self.account.lock();
            let Err(refusal) = account.admit(bytes, self.total) else {
                account.tasks += bytes;
                return true;
            };
            let evictable = account.cache > self.total / 2 || refusal == Refusal::Measured;
            drop(account);
            if !(evictable && self.evict_one()) || refusal == Refusal::Measured {
                return false;
            }
        }
    }

    /// Books memory that a task cannot do without, evicting as much of the cache as that takes.
    pub(super) fn take(&self, bytes: usize) {
        self.account.lock().tasks += bytes;
        while self.is_overdrawn() && self.evict_one() {}
    }

    pub(super) fn give_back(&self, bytes: usize) {
        self.account.lock().tasks -= bytes;
    }

    fn is_overdrawn(&self) -> bool {
        let account = self.account.lock();
        account.tasks + account.cache > self.total
    }

    fn evict_one(&self) -> bool {
        self.evictor.get().is_some_and(|evict_one| evict_one())
    }
}

impl Account {
    fn admit(&mut self, bytes: usize, total: usize) -> Result<(), Refusal> {
        if self.tasks + self.cache + bytes > total {
            Err(Refusal::Spent)
        } else if self.gauge.has_room_for(bytes) {
            Ok(())
        } else {
            Err(Refusal::Measured)
        }
    }
}

/// The memory of one cached block. Dropping it gives the memory back.
pub struct CacheLease {
    budget: Arc<MemoryBudget>,
    bytes: usize,
}

impl CacheLease {
    /// Takes more of what neither tasks nor other blocks hold. It evicts nothing: that is for the cache to decide.
    pub fn try_grow(&mut self, more: usize) -> bool {
        let mut account = self.budget.account.lock();
        let granted = account.admit(more, self.budget.total).is_ok();
        if granted {
            account.cache += more;
            self.bytes += more;
        }
        granted
    }
}

impl Drop for CacheLease {
    fn drop(&mut self) {
        self.budget.account.lock().cache -= self.bytes;
    }
}
