//! Random lineages over numbered records. Shuffles only move records, so each job's result is known as a multiset.

use fastrand::Rng;

use super::*;
use crate::ids::{RddId, ShuffleId};
use crate::portion::Sharing;

pub type Records = Vec<u32>;

const RECORDS_PER_PARTITION: u32 = 4;

pub enum Shape {
    Source { first: u32 },
    Shuffled(ShuffleId),
    Zipped([RddId; 2]),
}

#[derive(Default)]
pub struct Workload {
    pub rdds: Vec<Arc<Node>>,
    pub shapes: BTreeMap<RddId, Shape>,
    /// In order.
    pub records: BTreeMap<RddId, Records>,
    /// Whether each shuffle's keys are random, and so differ in a rerun.
    pub is_random: BTreeMap<ShuffleId, bool>,
}

pub fn source_partition(first: u32, partition: usize) -> Range<u32> {
    let start = first + partition as u32 * RECORDS_PER_PARTITION;
    start..start + RECORDS_PER_PARTITION
}

/// There are so few that most are hot.
pub fn hash_of(record: u32) -> u64 {
    u64::from(record % 7 / 5)
}

/// A shuffle's reader that makes shares as a join does.
fn joined(parent: &Arc<Node>, partitions: usize) -> Arc<Node> {
    let dependency = Dependency { parent: Arc::clone(parent), shuffle: Some(Shuffle::new(Ok(code().blind()), |_| {})) };
    let join = Shipped { sharing: Sharing::Join { can_cut: [true, false] }, ..code() };
    Node::new(CallSite::caller("join"), Ok(join), vec![dependency], Partitions::Fixed(partitions))
}

impl Workload {
    pub fn new(rng: &mut Rng) -> Self {
        let mut workload = Self::default();
        (0..rng.usize(2..7)).for_each(|_| workload.grow(rng));
        workload
    }

    /// Later RDDs have longer lineages, and are picked more often.
    pub fn pick(&self, rng: &mut Rng) -> &Arc<Node> {
        &self.rdds[rng.usize(..self.rdds.len()).max(rng.usize(..self.rdds.len()))]
    }

    fn grow(&mut self, rng: &mut Rng) {
        let partitions = if rng.u8(..8) == 0 { rng.usize(8..20) } else { rng.usize(1..5) };
        let (rdd, shape, mut records) = match rng.u8(..8) {
            kind if kind == 0 || self.rdds.is_empty() => {
                let first = 1000 * self.rdds.len() as u32;
                (
                    source(partitions),
                    Shape::Source { first },
                    (first..source_partition(first, partitions).start).collect(),
                )
            }
            1 | 2 => {
                let left = self.pick(rng);
                let right = self.rdds.iter().find(|rdd| rdd.partition_count() == left.partition_count()).unwrap();
                let records = [&self.records[&left.id][..], &self.records[&right.id]].concat();
                (zipped(&[left, right]), Shape::Zipped([left.id, right.id]), records)
            }
            _ => {
                let parent = Arc::clone(self.pick(rng));
                let rdd = if rng.bool() { shuffled } else { joined }(&parent, partitions);
                let shuffle = rdd.dependencies[0].shuffle.as_ref().unwrap().id;
                self.is_random.insert(shuffle, rng.u8(..3) == 0);
                (rdd, Shape::Shuffled(shuffle), self.records[&parent.id].clone())
            }
        };
        rdd.resolve().unwrap();
        records.sort();
        self.shapes.insert(rdd.id, shape);
        self.records.insert(rdd.id, records);
        self.rdds.push(rdd);
    }
}
