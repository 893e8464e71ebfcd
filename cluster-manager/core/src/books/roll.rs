//! An application's containers by their indexes.

use std::collections::{BTreeSet, VecDeque};

use super::Container;

/// Indexes only rise, so sorted vectors do what B-trees would, and a new container touches only their ends.
#[derive(Debug, Clone, Default)]
pub struct Roll {
    all: Vec<(u32, Box<Container>)>,
    /// The indexes of those that have not ended. When all end, they do so from the front.
    live: VecDeque<u32>,
}

impl Roll {
    fn position(&self, index: u32) -> Option<usize> {
        self.all.binary_search_by_key(&index, |(index, _)| *index).ok()
    }

    pub fn get(&self, index: u32) -> Option<&Container> {
        Some(&self.all[self.position(index)?].1)
    }

    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Container> + ExactSizeIterator {
        self.all.iter().map(|(_, container)| &**container)
    }

    pub fn live(&self) -> impl Iterator<Item = &Container> {
        self.live.iter().map(|index| self.get(*index).expect("only containers that have ended are removed"))
    }

    pub fn ended(&self) -> usize {
        self.all.len() - self.live.len()
    }

    pub fn next_index(&self) -> u32 {
        self.all.last().map_or(0, |(index, _)| index + 1)
    }

    pub fn push(&mut self, container: Container) {
        debug_assert!(container.id.index >= self.next_index());
        self.live.extend(container.exit.is_none().then_some(container.id.index));
        self.all.push((container.id.index, Box::new(container)));
    }

    /// The change may end the container, but not revive it.
    pub fn edit<T>(&mut self, index: u32, change: impl FnOnce(&mut Container) -> T) -> Option<T> {
        let at = self.position(index)?;
        let outcome = change(&mut self.all[at].1);
        if self.all[at].1.exit.is_some()
            && let Ok(at) = self.live.binary_search(&index)
        {
            self.live.remove(at);
        }
        Some(outcome)
    }

    /// Only for containers that have ended.
    pub fn remove(&mut self, indexes: &BTreeSet<u32>) -> Vec<Container> {
        self.all.extract_if(.., |(index, _)| indexes.contains(index)).map(|(_, container)| *container).collect()
    }
}
