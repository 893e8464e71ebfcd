//! Room together with the number of containers that it is for.

use std::borrow::Borrow;
use std::ops::{Add, AddAssign, Sub, SubAssign};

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
}

macro_rules! arithmetic {
    ($Op:ident $op:ident, $OpAssign:ident $op_assign:ident, $count:ident) => {
        impl<L: Borrow<Load>> $OpAssign<L> for Load {
            fn $op_assign(&mut self, other: L) {
                self.size.$op_assign(&other.borrow().size);
                self.containers = self.containers.$count(other.borrow().containers);
            }
        }

        impl<L: Borrow<Load>> $Op<L> for Load {
            type Output = Self;

            fn $op(mut self, other: L) -> Self {
                self.$op_assign(other);
                self
            }
        }

        impl<L: Borrow<Load>> $Op<L> for &Load {
            type Output = Load;

            fn $op(self, other: L) -> Load {
                self.clone().$op(other)
            }
        }
    };
}

arithmetic!(Add add, AddAssign add_assign, saturating_add);
arithmetic!(Sub sub, SubAssign sub_assign, saturating_sub);

impl<L: Borrow<Load>> std::iter::Sum<L> for Load {
    fn sum<I: Iterator<Item = L>>(loads: I) -> Self {
        loads.fold(Self::default(), Add::add)
    }
}
