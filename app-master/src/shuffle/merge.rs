//! Takes pairs off their shelves in order, merging runs if they were spilled. Equal keys keep the order of their runs.

use std::rc::Rc;
use std::vec::IntoIter;

use stokehold_runtime::{Reservation, SpillFile, TaskHandle, TaskResult};

use super::run::{Run, RunReader, RunWriter};
use super::shelves::{Shelves, Ticket, compare, sort_tickets};
use crate::batch::{AnyBatch, BATCH, DataBatch};

const MAX_FAN_IN: usize = 256;

pub(super) struct InOrder {
    tickets: Vec<Ticket>,
    taken: usize,
    /// Where further tickets come from.
    merge: Option<Merge>,
}

impl InOrder {
    pub fn of_tickets(tickets: Vec<Ticket>) -> Self {
        Self { tickets, taken: 0, merge: None }
    }

    /// If there is no memory to read all the runs at once, neighbours are first merged into longer ones.
    pub fn of_all(
        task: &TaskHandle,
        shelves: &mut dyn Shelves,
        mut runs: Vec<Run>,
        reservation: &mut Reservation,
    ) -> TaskResult<Self> {
        let allowance = reservation.allowance();
        loop {
            let chunk = runs.iter().map(|run| run.heaviest_chunk).fold(1, usize::max);
            let fan_in = (allowance / chunk).clamp(2, MAX_FAN_IN);
            reservation.cover(chunk * fan_in.min(runs.len()));
            if runs.len() <= fan_in {
                return Self::of_runs(shelves, runs);
            }
            let file = Rc::new(task.spill_file()?);
            let mut waiting = std::mem::take(&mut runs).into_iter();
            while waiting.len() > 1 && runs.len() + waiting.len() > fan_in {
                let excess = runs.len() + waiting.len() - fan_in;
                let merged = Self::of_runs(shelves, waiting.by_ref().take(fan_in.min(excess + 1)).collect())?;
                runs.push(merged.write_run(task, shelves, Rc::clone(&file), allowance)?);
            }
            runs.extend(waiting);
        }
    }

    fn of_runs(shelves: &mut dyn Shelves, runs: Vec<Run>) -> TaskResult<Self> {
        let tails = runs.into_iter().map(|run| (run, IntoIter::default())).collect();
        let (batch, reader) = (shelves.new_batch()(), RunReader::default());
        let mut merge = Merge { heads: Vec::new(), tails, is_first_spent: false, batch, reader };
        for shelf in 0..merge.tails.len() {
            let head = merge.load(shelves, shelf)?;
            merge.heads.extend(head);
        }
        sort_tickets(shelves, &mut merge.heads);
        Ok(Self { merge: Some(merge), ..Self::of_tickets(Vec::new()) })
    }

    /// Replaces `out` with the next batch. False at the end.
    pub fn pull(&mut self, shelves: &mut dyn Shelves, out: &mut dyn AnyBatch) -> TaskResult<bool> {
        if let Some(merge) = self.merge.as_mut().filter(|_| self.taken == self.tickets.len()) {
            self.tickets.clear();
            self.taken = 0;
            merge.choose(shelves, &mut self.tickets)?;
        }
        out.clear();
        shelves.take(&self.tickets[self.taken..], out);
        self.taken += out.len();
        Ok(out.len() > 0)
    }

    /// There must be at least one pair.
    pub fn write_run(
        mut self,
        task: &TaskHandle,
        shelves: &mut dyn Shelves,
        file: Rc<SpillFile>,
        allowance: usize,
    ) -> TaskResult<Run> {
        let (mut writer, mut batch) = (RunWriter::new(file, allowance, shelves.overhead()), shelves.new_batch()());
        while self.pull(shelves, &mut *batch)? {
            task.check_killed()?;
            writer.push(&*batch)?;
        }
        writer.finish()
    }
}

/// Each run has one chunk on its shelf.
struct Merge {
    /// The next ticket of each run, as a binary heap with the least first.
    heads: Vec<Ticket>,
    /// By shelf: the run, and the other tickets of its chunk.
    tails: Vec<(Run, IntoIter<Ticket>)>,
    /// Whether the first head has been chosen, and was the last of its chunk.
    is_first_spent: bool,
    batch: Box<dyn DataBatch>,
    reader: RunReader,
}

impl Merge {
    /// Appends the next tickets. It stops at the end of a chunk, whose pairs must be taken before the next is read.
    fn choose(&mut self, shelves: &mut dyn Shelves, chosen: &mut Vec<Ticket>) -> TaskResult<()> {
        if std::mem::take(&mut self.is_first_spent) {
            match self.load(shelves, self.heads[0].shelf())? {
                Some(head) => self.heads[0] = head,
                None => _ = self.heads.swap_remove(0),
            }
            self.sift_down(shelves);
        }
        while let Some(&first) = self.heads.first().filter(|_| chosen.len() < BATCH && !self.is_first_spent) {
            chosen.push(first);
            match self.tails[first.shelf()].1.next() {
                Some(next) => {
                    self.heads[0] = next;
                    self.sift_down(shelves);
                }
                None => self.is_first_spent = true,
            }
        }
        Ok(())
    }

    /// Reads a run's next chunk, and returns its first ticket.
    fn load(&mut self, shelves: &mut dyn Shelves, shelf: usize) -> TaskResult<Option<Ticket>> {
        let (run, tail) = &mut self.tails[shelf];
        shelves.clear(shelf);
        self.reader.read_chunk(run, &mut *self.batch)?;
        let mut tickets = Vec::with_capacity(self.batch.len());
        shelves.put(shelf, &mut *self.batch, &mut tickets);
        *tail = tickets.into_iter();
        Ok(tail.next())
    }

    /// `BinaryHeap` would need tickets that can be compared without their shelves.
    fn sift_down(&mut self, shelves: &dyn Shelves) {
        let (heads, mut at) = (&mut self.heads, 0);
        while let Some(&left) = heads.get(2 * at + 1) {
            let least = 2 * at
                + 1
                + usize::from(heads.get(2 * at + 2).is_some_and(|&right| compare(shelves, right, left).is_lt()));
            if compare(shelves, heads[at], heads[least]).is_lt() {
                break;
            }
            heads.swap(at, least);
            at = least;
        }
    }
}
