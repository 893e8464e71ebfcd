//! Deadlines, of which nearly all are moved or cancelled before they are due.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::hash::Hash;
use std::time::Duration;

use foldhash::fast::FixedState;

use crate::time::Time;

/// At most one deadline for each key. Those that are due at one time come in the order of their keys.
pub struct Timers<K> {
    deadlines: HashMap<K, Time, FixedState>,
    /// It also has deadlines that no longer hold, but never on top, and never many more of them than of the others.
    queue: BinaryHeap<Reverse<(Time, K)>>,
}

impl<K: Ord> Default for Timers<K> {
    fn default() -> Self {
        Self { deadlines: HashMap::default(), queue: BinaryHeap::new() }
    }
}

impl<K: Hash + Ord + Clone> Timers<K> {
    pub fn set(&mut self, key: K, deadline: Time) {
        let before = self.deadlines.insert(key.clone(), deadline);
        self.queue.push(Reverse((deadline, key)));
        if before.is_some() {
            self.tidy();
        }
    }

    pub fn cancel(&mut self, key: &K) {
        if self.deadlines.remove(key).is_some() {
            self.tidy();
        }
    }

    pub fn postpone(&mut self, by: Duration, which: impl Fn(&K) -> bool) {
        self.deadlines.iter_mut().filter(|(key, _)| which(key)).for_each(|(_, deadline)| *deadline = *deadline + by);
        self.requeue();
    }

    pub fn is_set(&self, key: &K) -> bool {
        self.deadlines.contains_key(key)
    }

    pub fn next(&self) -> Option<Time> {
        self.queue.peek().map(|Reverse((deadline, _))| *deadline)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<K> {
        let (_, key) = self.queue.peek().filter(|Reverse((deadline, _))| *deadline <= now)?.0.clone();
        self.cancel(&key);
        Some(key)
    }

    fn tidy(&mut self) {
        if self.queue.len() > 2 * self.deadlines.len() + self.deadlines.capacity() / 8 {
            self.requeue();
        }
        while self.queue.peek().is_some_and(|Reverse((deadline, key))| self.deadlines.get(key) != Some(deadline)) {
            self.queue.pop();
        }
    }

    fn requeue(&mut self) {
        self.queue = self.deadlines.iter().map(|(key, deadline)| Reverse((*deadline, key.clone()))).collect();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn timers_fire_as_a_sorted_list_would_and_keep_few_old_deadlines() {
        let (mut rng, mut timers, mut model) = (fastrand::Rng::with_seed(1), Timers::default(), BTreeMap::new());
        for _ in 0..20_000 {
            let (key, time) = (rng.u8(..20), Time(rng.u64(..10)));
            let first = model.iter().map(|(key, deadline)| (*deadline, *key)).min();
            assert_eq!((timers.next(), timers.is_set(&key)), (first.map(|it| it.0), model.contains_key(&key)));
            match rng.u8(..100) {
                0 => {
                    timers.postpone(Duration::from_millis(3), |other| *other < key);
                    model.range_mut(..key).for_each(|(_, deadline)| deadline.0 += 3);
                }
                1..10 => {
                    let due = first.filter(|(deadline, _)| *deadline <= time).map(|(_, key)| key);
                    assert_eq!(timers.pop_due(time), due);
                    due.and_then(|key| model.remove(&key));
                }
                10..30 => _ = (timers.cancel(&key), model.remove(&key)),
                _ => _ = (timers.set(key, time), model.insert(key, time)),
            }
            assert!(timers.queue.len() < 70);
        }
    }
}
