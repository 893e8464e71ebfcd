//! Joins with a small RDD that every executor holds whole, so that the large one is not shuffled.

use std::any::Any;
use std::num::NonZero;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use stokehold_protocol::Memory;
use stokehold_runtime::{Reservation, TaskResult};
use stokehold_scheduler::{CallSite, Partitions, Shipped, TaskFailure};

use crate::batch::{Stream, new_batch};
use crate::data::{Closure, Data, Key};
use crate::footprint::heap_size;
use crate::rdd::{AnyRdd, Rdd, filtered};
use crate::task::{Partition, ship_consumer, ship_operator};

impl<K: Key, V: Data> Rdd<(K, V)> {
    /// A [`join`](Self::join) that does not shuffle this RDD, and keeps its partitions and its order. Each executor
    /// holds all of `small`, which must fit in a task's share of the
    /// [memory budget](crate::ContextBuilder::memory_budget).
    ///
    /// ```
    /// let ctx = stokehold::Context::local()?;
    /// let (sales, names) = (ctx.parallelize([(2, 9.5), (3, 1.0), (2, 4.0)], 2), ctx.parallelize([(2, 'x')], 1));
    /// assert_eq!(sales.broadcast_join(&names).collect()?, [(2, (9.5, 'x')), (2, (4.0, 'x'))]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn broadcast_join<W: Data>(&self, small: &Rdd<(K, W)>) -> Rdd<(K, (V, W))> {
        self.look_up(CallSite::caller("broadcast_join"), small, |partner| partner)
    }

    /// A [`broadcast_join`](Self::broadcast_join) that also keeps the pairs of this RDD that have no partner.
    ///
    /// ```
    /// let ctx = stokehold::Context::local()?;
    /// let (sales, names) = (ctx.parallelize([(2, 9.5), (3, 1.0)], 2), ctx.parallelize([(2, 'x')], 1));
    /// assert_eq!(sales.broadcast_left_outer_join(&names).collect()?, [(2, (9.5, Some('x'))), (3, (1.0, None))]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn broadcast_left_outer_join<W: Data>(&self, small: &Rdd<(K, W)>) -> Rdd<(K, (V, Option<W>))> {
        self.look_up(CallSite::caller("broadcast_left_outer_join"), small, Some)
    }

    /// `keep` is given each partner of a pair, or else `None`, and makes a value of those that it wants.
    fn look_up<W: Data, U: Data>(
        &self,
        site: CallSite,
        small: &Rdd<(K, W)>,
        keep: impl Fn(Option<W>) -> Option<U> + Closure,
    ) -> Rdd<(K, (V, U))> {
        let operator = ship_operator(&Shared::default(), move |shared, partition| {
            let table = shared.table::<K, W>(partition)?;
            let mut pairs = partition.parent(0)?;
            if keep(None).is_none() {
                // In a loop of its own, the look-ups that miss the cache overlap.
                let table = Arc::clone(&table);
                pairs = filtered(pairs, move |(key, _): &(K, V)| table.ends.contains_key(key));
            }
            let (mut pairs, mut next_partner) = (pairs.one_by_one::<(K, V)>(), None);
            Ok(Stream::of_each(move || {
                while let [pair, ..] = pairs.rest()?.as_slice() {
                    let at = next_partner.or_else(|| table.ends.get(&pair.0).map(|ends| ends.first));
                    let partner = at.map(|at| &table.partners[at]);
                    let kept = keep(partner.map(|partner| partner.value.clone()));
                    next_partner = partner.and_then(|partner| partner.next).map(NonZero::get);
                    let pair = if next_partner.is_some() { Some(pair.clone()) } else { pairs.next()? };
                    if let Some(((key, ours), theirs)) = pair.zip(kept) {
                        return Ok(Some((key, (ours, theirs))));
                    }
                }
                Ok(None)
            }))
        });
        // All of it goes to the first section, which every partition reads.
        let publish = ship_consumer(&(), |_, task| task.write_records(new_batch::<(K, W)>, usize::MAX, u64::MAX));
        let inputs = vec![self.any.dependency(), small.any.shuffled_by(publish)];
        let joined = AnyRdd::new(self.context(), site, operator.map(Shipped::blind), inputs, Partitions::Inherited);
        Rdd::new(joined).partitioned_like(&self.any)
    }
}

/// The operator's value. An executor decodes that once for each plan, so its tasks find the table here.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Shared {
    #[serde(skip)]
    table: Arc<Mutex<Option<Arc<dyn Any + Send + Sync>>>>,
}

struct Table<K, W> {
    ends: HashMap<K, Ends>,
    /// Each key's are a linked list, so that no key needs an allocation.
    partners: Vec<Partner<W>>,
    memory: Reservation,
}

struct Ends {
    first: usize,
    last: usize,
}

struct Partner<W> {
    value: W,
    next: Option<NonZero<usize>>,
}

impl Shared {
    fn table<K: Key, W: Data>(&self, partition: &Partition) -> TaskResult<Arc<Table<K, W>>> {
        let mut shared = self.table.lock();
        if let Some(table) = shared.clone().and_then(|table| table.downcast().ok()) {
            return Ok(table);
        }
        let memory = partition.task.handle.reservation();
        let mut table = Table::<K, W> { ends: HashMap::default(), partners: Vec::new(), memory };
        let (mut input, mut batch, mut bytes) =
            (partition.section(1, 0, new_batch::<(K, W)>)?, Vec::<(K, W)>::new(), 0);
        while input.pull(&mut batch)? {
            for (key, value) in batch.drain(..) {
                bytes += size_of::<Partner<W>>() + heap_size(&key) + heap_size(&value);
                let at = table.partners.len();
                table.partners.push(Partner { value, next: None });
                let ends = table.ends.entry(key).or_insert(Ends { first: at, last: at });
                if ends.first < at {
                    table.partners[std::mem::replace(&mut ends.last, at)].next = NonZero::new(at);
                }
            }
            if !table.memory.cover_group(bytes + table.ends.capacity() * size_of::<(K, Ends)>()) {
                return Err(too_large(table.memory.share()));
            }
        }
        table.partners.shrink_to_fit();
        let table = Arc::new(table);
        *shared = Some(table.clone());
        Ok(table)
    }
}

fn too_large(share: usize) -> Box<TaskFailure> {
    Box::new(TaskFailure::Fatal(format!(
        "the small side does not fit in a task's share of the memory budget ({}); use `join`, or raise \
         --executor-memory or `ContextBuilder::memory_budget`",
        Memory(share as u64 >> 10 << 10)
    )))
}
