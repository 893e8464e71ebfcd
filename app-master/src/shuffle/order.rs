//! The orders that keys are sorted in.

use std::any::Any;
use std::cmp::{Ordering, Reverse};
use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;

use crate::data::Closure;
use crate::text::Text;

/// Keys are ordered by a number first, which lies beside them. Most comparisons then follow no pointer.
pub(crate) trait SortOrder<K>: Closure {
    /// False if keys with equal prefixes always count as equal.
    const BREAKS_TIES: bool = true;

    fn prefix(self, key: &K) -> u64;

    /// Decides between keys with equal prefixes. With [`BREAKS_TIES`](Self::BREAKS_TIES), it is right for any two keys.
    fn break_tie(self, a: &K, b: &K) -> Ordering;

    #[inline]
    fn compare(self, a: (u64, &K), b: (u64, &K)) -> Ordering {
        a.0.cmp(&b.0).then_with(|| self.break_tie(a.1, b.1))
    }
}

/// Equal in every process of one executable.
#[inline]
pub(crate) fn fixed_hash(key: &impl Hash) -> u64 {
    FixedState::default().hash_one(key)
}

#[inline]
pub(crate) fn partition_by_hash(key: &impl Hash, partitions: usize) -> usize {
    partition_of_hash(fixed_hash(key), partitions)
}

#[inline]
pub(super) fn partition_of_hash(hash: u64, partitions: usize) -> usize {
    ((u128::from(hash) * partitions as u128) >> 64) as usize
}

/// Brings equal keys together without needing `Ord`. Keys whose hashes collide are mixed, in the order they came.
#[derive(Clone, Copy)]
pub(crate) struct ByHash;

impl<K: Hash> SortOrder<K> for ByHash {
    const BREAKS_TIES: bool = false;

    #[inline]
    fn prefix(self, key: &K) -> u64 {
        fixed_hash(key)
    }

    #[inline]
    fn break_tie(self, _: &K, _: &K) -> Ordering {
        Ordering::Equal
    }
}

/// The user's comparison, of which nothing is known.
#[derive(Clone, Copy)]
pub(crate) struct ByComparator<F>(pub F);

impl<K, F: Fn(&K, &K) -> Ordering + Closure> SortOrder<K> for ByComparator<F> {
    #[inline]
    fn prefix(self, _: &K) -> u64 {
        0
    }

    #[inline]
    fn break_tie(self, a: &K, b: &K) -> Ordering {
        (self.0)(a, b)
    }
}

/// The keys' own `Ord`.
#[derive(Clone, Copy)]
pub(crate) struct Natural;

impl<K: Ord + 'static> SortOrder<K> for Natural {
    /// Any other type may order itself however it likes. The tests of the type cost nothing once compiled.
    #[inline]
    fn prefix(self, key: &K) -> u64 {
        macro_rules! known {
            ($($($type:ty),+ => $prefix:expr;)*) => {$($(
                let prefix: fn(&$type) -> u64 = $prefix;
                if let Some(key) = <dyn Any>::downcast_ref(key) {
                    return prefix(key);
                }
                if let Some(Reverse(key)) = <dyn Any>::downcast_ref(key) {
                    return !prefix(key);
                }
            )+)*};
        }
        known! {
            String, Text => |text| first_bytes(text.as_bytes());
            Vec<u8> => |bytes| first_bytes(bytes);
            u32 => |&number| number.into();
            u64 => |&number| number;
            i32 => |number| number.abs_diff(i32::MIN).into();
            i64 => |number| number.abs_diff(i64::MIN);
        }
        0
    }

    #[inline]
    fn break_tie(self, a: &K, b: &K) -> Ordering {
        a.cmp(b)
    }
}

#[inline]
fn first_bytes(bytes: &[u8]) -> u64 {
    u64::from_be_bytes(bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 8];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    }))
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use super::*;

    fn check<K: Ord + Debug + 'static>(keys: impl IntoIterator<Item = K>) {
        let keys = Vec::from_iter(keys);
        for (a, b) in keys.iter().flat_map(|a| keys.iter().map(move |b| (a, b))) {
            assert_eq!(Natural.compare((Natural.prefix(a), a), (Natural.prefix(b), b)), a.cmp(b), "{a:?} {b:?}");
        }
    }

    #[test]
    fn prefixes_never_contradict_the_keys_own_order() {
        let words = ["", "\0", "a", "a\0", "ab", "abcdefgh", "abcdefgh\0", "abcdefghi", "b", "é", "\u{10ffff}"];
        check(words.map(String::from));
        check(words.map(|word| Reverse(Text::from(word))));
        check(words.map(Vec::<u8>::from));
        check([i64::MIN, -1, 0, 1, i64::MAX]);
        check([i32::MIN, -1, 0, 1, i32::MAX].map(Reverse));
        check([0, 1, 1 << 63, u64::MAX]);
        check([(1, 'b'), (1, 'a'), (0, 'z')]);
    }
}
