//! CPU, memory, disk and extended resources together, and bounds on them.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Cpu, Memory};

/// Counts of devices and the like, by names such as `nvidia.com/gpu`.
pub type Extended = BTreeMap<String, u64>;

/// The size of a container, or an amount of room. Sums and differences saturate.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub struct Resources {
    pub cpu: Cpu,
    pub memory: Memory,
    /// A container with none has no limit on its files.
    #[serde(default, skip_serializing_if = "Memory::is_zero")]
    pub disk: Memory,
    /// Counts by names such as `nvidia.com/gpu`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[cfg_attr(feature = "utoipa", schema(value_type = BTreeMap<String, u64>))]
    pub extended: Extended,
}

impl Resources {
    #[inline]
    pub fn new(cpu: Cpu, memory: Memory) -> Self {
        Self { cpu, memory, ..Self::default() }
    }

    #[inline]
    pub fn is_zero(&self) -> bool {
        self.against(self).all(|(amount, _)| amount == 0)
    }

    /// Whether `size` fits in this much room.
    #[inline]
    pub fn holds(&self, size: &Self) -> bool {
        size.against(self).all(|(size, room)| size <= room)
    }

    /// How many of `size` fit in this much room.
    pub fn count_of(&self, size: &Self) -> u64 {
        size.against(self).filter_map(|(size, room)| room.checked_div(size)).min().unwrap_or(u64::MAX)
    }

    /// The largest fraction that this is of any resource of `whole`.
    #[inline]
    pub fn dominant_share(&self, whole: &Self) -> f64 {
        self.against(whole).map(|(part, whole)| part as f64 / whole.max(1) as f64).fold(0.0, f64::max)
    }

    /// The larger amount of each.
    #[must_use]
    pub fn each_max(mut self, other: &Self) -> Self {
        self.combine(other, u64::max);
        self
    }

    #[must_use]
    #[inline]
    pub fn times(&self, count: u64) -> Self {
        let mut product = self.clone();
        product.combine(self, |amount, _| amount.saturating_mul(count));
        product
    }

    /// Each of these amounts, beside the other's amount of the same resource.
    #[inline]
    fn against(&self, other: &Self) -> impl Iterator<Item = (u64, u64)> {
        let extended = self.extended.iter().map(|(name, count)| (*count, other.count(name)));
        [(self.cpu.0, other.cpu.0), (self.memory.0, other.memory.0), (self.disk.0, other.disk.0)]
            .into_iter()
            .chain(extended)
    }

    #[inline]
    fn count(&self, name: &str) -> u64 {
        self.extended.get(name).copied().unwrap_or(0)
    }

    /// Sets each amount to what `combine` makes of it and the other's.
    #[inline]
    pub fn combine(&mut self, other: &Self, combine: impl Fn(u64, u64) -> u64) {
        self.cpu.0 = combine(self.cpu.0, other.cpu.0);
        self.memory.0 = combine(self.memory.0, other.memory.0);
        self.disk.0 = combine(self.disk.0, other.disk.0);
        if !other.extended.is_empty() {
            self.combine_extended(other, &combine);
        }
    }

    #[cold]
    fn combine_extended(&mut self, other: &Self, combine: &dyn Fn(u64, u64) -> u64) {
        for (name, count) in &other.extended {
            match combine(self.count(name), *count) {
                0 => self.extended.remove(name),
                count => self.extended.insert(name.clone(), count),
            };
        }
    }
}

/// Gives a type saturating sums and differences, of values and of references, from its method `combine`.
#[macro_export]
#[doc(hidden)]
macro_rules! arithmetic {
    ($Type:ident) => {
        $crate::arithmetic!($Type, Add add, AddAssign add_assign, u64::saturating_add);
        $crate::arithmetic!($Type, Sub sub, SubAssign sub_assign, u64::saturating_sub);

        impl<T: std::borrow::Borrow<$Type>> std::iter::Sum<T> for $Type {
            fn sum<I: Iterator<Item = T>>(terms: I) -> Self {
                terms.fold(Self::default(), std::ops::Add::add)
            }
        }
    };
    ($Type:ident, $Op:ident $op:ident, $OpAssign:ident $op_assign:ident, $combine:path) => {
        impl<T: std::borrow::Borrow<$Type>> std::ops::$OpAssign<T> for $Type {
            fn $op_assign(&mut self, other: T) {
                self.combine(other.borrow(), $combine);
            }
        }

        impl<T: std::borrow::Borrow<$Type>> std::ops::$Op<T> for $Type {
            type Output = Self;

            fn $op(mut self, other: T) -> Self {
                self.combine(other.borrow(), $combine);
                self
            }
        }

        impl<T: std::borrow::Borrow<$Type>> std::ops::$Op<T> for &$Type {
            type Output = $Type;

            fn $op(self, other: T) -> $Type {
                std::ops::$Op::$op(self.clone(), other)
            }
        }
    };
}

arithmetic!(Resources);

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        list(f, Some(self.cpu), Some(self.memory), Some(self.disk).filter(|disk| !disk.is_zero()), &self.extended)
    }
}

/// A queue's guarantee or cap. It says nothing about a resource that it leaves out.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields, expecting = "fields such as cpu, memory and extended")]
pub struct Bound {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Cpu>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[cfg_attr(feature = "utoipa", schema(value_type = BTreeMap<String, u64>))]
    pub extended: Extended,
}

impl Bound {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether `amount` is within every stated bound.
    pub fn holds(&self, amount: &Resources) -> bool {
        self.against(amount).all(|(bound, amount)| amount <= bound)
    }

    /// The largest fraction that `amount` is of any stated bound above zero.
    pub fn fill(&self, amount: &Resources) -> Option<f64> {
        let stated = self.against(amount).filter(|(bound, _)| *bound > 0);
        stated.map(|(bound, amount)| amount as f64 / bound as f64).reduce(f64::max)
    }

    /// The stated amounts, with zero for the rest.
    pub fn stated(&self) -> Resources {
        let (cpu, memory) = (self.cpu.unwrap_or_default(), self.memory.unwrap_or_default());
        Resources { extended: self.extended.clone(), ..Resources::new(cpu, memory) }
    }

    fn against(&self, amount: &Resources) -> impl Iterator<Item = (u64, u64)> {
        let own = [self.cpu.map(|cpu| (cpu.0, amount.cpu.0)), self.memory.map(|memory| (memory.0, amount.memory.0))];
        own.into_iter().flatten().chain(self.extended.iter().map(|(name, bound)| (*bound, amount.count(name))))
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        list(f, self.cpu, self.memory, None, &self.extended)
    }
}

fn list(
    f: &mut fmt::Formatter,
    cpu: Option<Cpu>,
    memory: Option<Memory>,
    disk: Option<Memory>,
    extended: &Extended,
) -> fmt::Result {
    let own = [
        cpu.map(|it| format!("{it} CPU")),
        memory.map(|it| format!("{it} memory")),
        disk.map(|it| format!("{it} disk")),
    ];
    let extended = extended.iter().map(|(name, count)| format!("{count} {name}"));
    match own.into_iter().flatten().chain(extended).collect::<Vec<_>>().as_slice() {
        [most @ .., last] if !most.is_empty() => write!(f, "{} and {last}", most.join(", ")),
        all => f.write_str(&all.concat()),
    }
}

/// Room held over time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub core_seconds: f64,
    /// Gibibytes times seconds.
    pub memory_gib_seconds: f64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_extended_resource_counts_like_the_others_and_leaves_no_trace() {
        let read = |json| serde_json::from_str::<Resources>(json).unwrap();
        let node = read(r#"{"cpu": 8, "memory": "8Gi", "extended": {"a.io/gpu": 2}}"#);
        let size = read(r#"{"cpu": 1, "memory": "1Gi", "extended": {"a.io/gpu": 1}}"#);
        assert_eq!((node.count_of(&size), size.dominant_share(&node)), (2, 0.5));
        assert_eq!(size.to_string(), "1 CPU, 1Gi memory and 1 a.io/gpu");
        let left = &node - size.times(2);
        assert!(!left.holds(&size) && left == read(r#"{"cpu": 6, "memory": "6Gi"}"#));
    }
}
