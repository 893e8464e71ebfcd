//! Which partitions of its inputs each partition of a node reads. The driver and the task work it out the same way.

use serde::{Deserialize, Serialize};

use crate::ids::ShuffleId;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Input {
    /// An earlier node of the same plan.
    Node(usize),
    Shuffle(ShuffleId),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Wiring {
    /// The same partition of every input.
    Aligned,
    /// One partition of one input. Input `i` ends where `ends[i]` of the node's own partitions have been used.
    Concatenated { ends: Vec<usize> },
    /// An even run of the only input's partitions.
    Coalesced { parents: usize },
    /// One partition of each of two inputs, the second changing fastest.
    Product { right: usize },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Route {
    pub partitions: usize,
    pub inputs: Vec<Input>,
    pub wiring: Wiring,
}

impl Route {
    /// Each input that `partition` reads, with the partition of it, in order.
    pub fn reads(&self, partition: usize) -> Vec<(Input, usize)> {
        match &self.wiring {
            Wiring::Aligned => self.inputs.iter().map(|&input| (input, partition)).collect(),
            Wiring::Concatenated { ends } => {
                let input = ends.partition_point(|&end| end <= partition);
                vec![(self.inputs[input], partition - ends[..input].last().unwrap_or(&0))]
            }
            Wiring::Coalesced { parents } => {
                let start = |group: usize| (group as u64 * *parents as u64 / self.partitions as u64) as usize;
                (start(partition)..start(partition + 1)).map(|parent| (self.inputs[0], parent)).collect()
            }
            Wiring::Product { right } => vec![(self.inputs[0], partition / right), (self.inputs[1], partition % right)],
        }
    }
}
