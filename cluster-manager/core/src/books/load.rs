//! Room together with the number of containers that it is for.

use stokehold_protocol::Resources;

/// What counts against a queue's cap or a namespace's quota. Sums and differences saturate.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Load {
    pub size: Resources,
    pub containers: u64,
}

impl Load {
    /// `count` containers of one size. A driver outside the cluster has no size, and counts as none.
    pub fn of(size: &Resources, count: u64) -> Self {
        Self { size: size.times(count), containers: if size.is_zero() { 0 } else { count } }
    }

    pub fn one(size: &Resources) -> Self {
        Self::of(size, 1)
    }

    pub fn is_zero(&self) -> bool {
        self.size.is_zero()
    }

    fn combine(&mut self, other: &Self, combine: impl Fn(u64, u64) -> u64) {
        self.size.combine(&other.size, &combine);
        self.containers = combine(self.containers, other.containers);
    }
}

stokehold_protocol::arithmetic!(Load);
