//! Finds the nodes that have room for a size, in logarithmic time.
//!
//! It is a treap ordered by CPU in which every entry knows the most memory below it, so a search never enters a
//! subtree that is short of either.

use std::cmp::Reverse;

use stokehold_protocol::{Cpu, Memory, NodeName, Resources};

use crate::rules::Placement;

type Key = (Cpu, Reverse<u64>);
type Tree = Option<Box<Entry>>;

struct Entry {
    key: Key,
    name: NodeName,
    memory: Memory,
    most_memory: Memory,
    /// The lesser keys, and the greater.
    sides: [Tree; 2],
}

impl Entry {
    /// A scramble of the node's number, which balances the tree as a random number would.
    fn priority(&self) -> u64 {
        let mixed = (self.key.1.0 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed ^ (mixed >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93)
    }

    fn mended(mut self: Box<Self>) -> Tree {
        self.most_memory = self.sides.iter().flatten().map(|side| side.most_memory).fold(self.memory, Memory::max);
        Some(self)
    }
}

#[derive(Default)]
pub struct Index(Tree);

impl Index {
    pub fn insert(&mut self, number: u64, name: &NodeName, room: &Resources) {
        let (key, memory) = ((room.cpu, Reverse(number)), room.memory);
        let entry = Entry { key, name: name.clone(), memory, most_memory: memory, sides: [None, None] };
        self.0 = insert(self.0.take(), Box::new(entry));
    }

    /// Removes a node, if it was inserted with this room.
    pub fn remove(&mut self, number: u64, room: &Resources) {
        self.0 = remove(self.0.take(), (room.cpu, Reverse(number)));
    }

    /// The nodes with at least the CPU and memory of `size`, best first.
    pub fn fitting<'a>(&'a self, size: &Resources, order: Placement) -> impl Iterator<Item = &'a NodeName> + use<'a> {
        let (cpu, memory, first) = (size.cpu, size.memory, usize::from(order == Placement::Spread));
        let (mut path, mut next) = (Vec::<&Entry>::with_capacity(32), self.0.as_deref());
        std::iter::from_fn(move || {
            loop {
                while let Some(entry) = next.filter(|entry| entry.most_memory >= memory) {
                    let has_cpu = entry.key.0 >= cpu;
                    path.extend(has_cpu.then_some(entry));
                    next = entry.sides[if has_cpu { first } else { 1 }].as_deref();
                }
                let entry = path.pop()?;
                next = entry.sides[1 - first].as_deref();
                if entry.memory >= memory {
                    return Some(&entry.name);
                }
            }
        })
    }
}

fn insert(tree: Tree, mut new: Box<Entry>) -> Tree {
    match tree {
        Some(mut top) if top.priority() > new.priority() => {
            let side = &mut top.sides[usize::from(new.key > top.key)];
            *side = insert(side.take(), new);
            top.mended()
        }
        tree => {
            new.sides = split(tree, new.key);
            new.mended()
        }
    }
}

fn remove(tree: Tree, key: Key) -> Tree {
    let mut top = tree?;
    if top.key == key {
        return join(top.sides);
    }
    let side = &mut top.sides[usize::from(key > top.key)];
    *side = remove(side.take(), key);
    top.mended()
}

fn split(tree: Tree, key: Key) -> [Tree; 2] {
    let Some(mut top) = tree else { return [None, None] };
    let towards = usize::from(key > top.key);
    let mut parts = split(top.sides[towards].take(), key);
    top.sides[towards] = parts[1 - towards].take();
    parts[1 - towards] = top.mended();
    parts
}

fn join(sides: [Tree; 2]) -> Tree {
    match sides {
        [Some(mut lesser), Some(greater)] if lesser.priority() > greater.priority() => {
            lesser.sides[1] = join([lesser.sides[1].take(), Some(greater)]);
            lesser.mended()
        }
        [lesser @ Some(_), Some(mut greater)] => {
            greater.sides[0] = join([lesser, greater.sides[0].take()]);
            greater.mended()
        }
        [lesser, greater] => lesser.or(greater),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_a_sorted_list_would() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut index, mut rooms) = (Index::default(), vec![None; 50]);
        let name = |number: usize| format!("n{number}").parse::<NodeName>().unwrap();
        for _ in 0..2000 {
            let [room, size] = [(); 2].map(|()| Resources::new(Cpu(rng.u64(..8)), Memory(rng.u64(..8))));
            let number = rng.usize(..rooms.len());
            rooms[number].iter().for_each(|old| index.remove(number as u64, old));
            index.insert(number as u64, &name(number), rooms[number].insert(room));
            let mut fitting: Vec<_> = (0..50).filter(|n| rooms[*n].as_ref().is_some_and(|r| r.holds(&size))).collect();
            fitting.sort_by_key(|n| rooms[*n].as_ref().map(|room| Reverse(room.cpu)));
            assert!(index.fitting(&size, Placement::Spread).cloned().eq(fitting.iter().map(|n| name(*n))));
            assert!(index.fitting(&size, Placement::Pack).cloned().eq(fitting.iter().rev().map(|n| name(*n))));
        }
    }
}
