//! Tasks that run several small partitions or a share of a large one, and the joins and counts that spare a shuffle.

use std::collections::{BTreeSet, HashMap};
use std::hash::{Hash, Hasher};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};
use stokehold::storage::{Attempt, BoxError, Sink};
use stokehold::{Context, Data, Key, Rdd};

use crate::{assert_fails, calls, count_call, scatter, sorted};

on_both_backends!(
    bundled_partitions_stay_apart,
    a_bundle_has_four_attempts_for_each_of_its_partitions,
    a_shared_join_gives_the_rows_of_a_whole_one_in_their_order,
    a_hot_key_is_computed_by_several_tasks_unless_an_operator_could_tell,
    a_broadcast_join_keeps_the_large_sides_partitions_and_order,
    an_approximate_count_is_within_its_error,
);
on_both_backends!(from crate::tiny_budget(); a_small_side_that_is_not_small_is_refused);
on_the_cluster!(a_shared_join_is_exact_when_executors_die);

const MANY: usize = 3000;

/// Returns each partition with the task that staged it.
#[derive(Clone, Serialize, Deserialize)]
struct Attempts(std::path::PathBuf);

impl Sink<u32> for Attempts {
    type Staged = (usize, u64);

    fn stage(&self, attempt: Attempt, records: impl Iterator<Item = u32>) -> Result<Self::Staged, BoxError> {
        records.for_each(drop);
        Ok((attempt.partition, attempt.id))
    }

    fn commit(&self, staged: Vec<Self::Staged>) -> Result<(), BoxError> {
        assert!(staged.iter().map(|(partition, _)| *partition).eq(0..MANY));
        assert_eq!(BTreeSet::from_iter(staged.iter().map(|(_, id)| id)).len(), MANY);
        let tasks = BTreeSet::from_iter(staged.iter().map(|(_, id)| *id as u32));
        Ok(std::fs::write(&self.0, tasks.len().to_string())?)
    }

    fn abort(&self) -> Result<(), BoxError> {
        Ok(())
    }
}

fn bundled_partitions_stay_apart(ctx: &Context, folder: &Path) {
    let numbers = ctx.parallelize(0..9000u32, 3).repartition(MANY);
    let seen = ctx.accumulator::<u64>();
    let counted = numbers.with(seen.clone()).map(|seen, n| (seen.add(1), n).1);
    let parts = counted.glom().collect().unwrap();
    assert!(parts.len() == MANY && parts.iter().all(|part| part.len() == 3));
    assert_eq!((counted.collect().unwrap(), seen.value().unwrap()), (parts.concat(), 9000));

    let groups = numbers.key_by(|n| n % 7).group_by_key_in(MANY).collect().unwrap();
    let in_order = |key| Vec::from_iter(parts.concat().into_iter().filter(|n| n % 7 == key));
    assert!(groups.len() == 7 && groups.into_iter().all(|(key, values)| values == in_order(key)));
    assert!(numbers.sort().collect().unwrap().into_iter().eq(0..9000));

    numbers.save(Attempts(folder.join("tasks"))).unwrap();
    assert!(std::fs::read_to_string(folder.join("tasks")).unwrap().parse::<usize>().unwrap() <= MANY / 2);
}

fn a_bundle_has_four_attempts_for_each_of_its_partitions(ctx: &Context, folder: &Path) {
    let numbers = ctx.parallelize(0..10u32, 1).repartition(MANY);
    let flaky = numbers.with(folder.to_owned()).map_partitions_with_index(|folder, index, records| {
        assert!(index > 1 || count_call(&folder, &index.to_string()) > 3, "not yet");
        records
    });
    assert_eq!(flaky.count().unwrap(), 10);
    let broken = numbers.map_partitions_with_index(|index, records| (assert_ne!(index, 1235), records).1);
    assert_fails(broken.count(), &["partition 1235 failed 4 times"]);
}

/// Neighbours have the same hash.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Colliding(u64);

impl Hash for Colliding {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0 / 2);
    }
}

const ROWS: u64 = 80_000;

/// Half of the rows have the key 10, and a third the key 21.
fn skewed(ctx: &Context) -> Rdd<(u64, u64)> {
    ctx.parallelize(0..ROWS, 8).key_by(|&n| [10, 10, 10, 21, 21, n % 999][(scatter(n) >> 20) as usize % 6])
}

fn assert_as_whole<T: Data + PartialEq>(joined: &Rdd<T>) {
    let whole = joined.glom().collect().unwrap().concat();
    assert!(joined.collect().unwrap() == whole);
    assert_eq!(joined.count().unwrap(), whole.len() as u64);
}

fn check_joins<K: Key>(large: &Rdd<(K, u64)>, small: &Rdd<(K, u64)>) {
    assert_as_whole(&large.join(small));
    assert_as_whole(&small.join(large));
    assert_as_whole(&large.left_outer_join(small));
    assert_as_whole(&small.left_outer_join(large));
    assert_as_whole(&small.right_outer_join(large));
    assert_as_whole(&large.full_outer_join(small));
}

fn a_shared_join_gives_the_rows_of_a_whole_one_in_their_order(ctx: &Context, _: &Path) {
    let (large, small) = (skewed(ctx), ctx.parallelize([10, 11, 10, 20, 500, 5000].into_iter().zip(0..), 2));
    check_joins(&large.map(|(key, n)| (Colliding(key), n)), &small.map(|(key, n)| (Colliding(key), n)));
    assert_as_whole(&large.join(&small.reduce_by_key_in(8, |a, b| a + b)));

    // The other side has more rows with that hash, so it decides their order.
    let few = ctx.parallelize(0..ROWS / 2, 8).map(|n| (10, n));
    let square = few.left_outer_join_in(16, &ctx.parallelize(0..ROWS, 1).map(|n| (10, n)));
    assert!(square.take(50_000).unwrap() == square.map_partitions(|rows| rows).take(50_000).unwrap());

    let grouped = |rows: Rdd<(u64, (u64, u64))>| rows.map(|(_, (n, m))| (n % 5, (n, m))).group_by_key().collect();
    let joined = large.join(&small);
    assert!(grouped(joined.clone()).unwrap() == grouped(joined.map_partitions(|rows| rows)).unwrap());
}

/// Each task decodes its own copy of a split or a shuffle, but shares a `with` value. So this counts the tasks by the
/// copies of the hot key's partner.
#[derive(Serialize)]
struct Partner(u64);

impl Clone for Partner {
    fn clone(&self) -> Self {
        Self(self.0)
    }
}

impl<'de> Deserialize<'de> for Partner {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        static COPIES: AtomicU64 = AtomicU64::new(0);
        u64::deserialize(deserializer)?;
        Ok(Self(u64::from(std::process::id()) << 32 | COPIES.fetch_add(1, Ordering::Relaxed)))
    }
}

fn a_hot_key_is_computed_by_several_tasks_unless_an_operator_could_tell(ctx: &Context, _: &Path) {
    let copies = skewed(ctx).join(&ctx.parallelize([(10, Partner(0))], 1)).map(|(_, (_, partner))| partner.0);
    let by_task: HashMap<u64, u64> = copies.count_by_value().unwrap();
    assert!(by_task.len() >= 4 && by_task.values().all(|&rows| rows < ROWS / 6), "{by_task:?}");

    let tasks = |copies: Rdd<u64>| copies.distinct().count().unwrap();
    assert_eq!(tasks(copies.map_partitions(|rows| rows)), 1);
    assert_eq!(tasks(copies.with(ctx.accumulator::<u64>()).map(|_, copy| copy)), 1);
    assert_eq!(tasks(copies.cache()), 1);
}

fn a_shared_join_is_exact_when_executors_die(ctx: &Context, folder: &Path) {
    let joined = skewed(ctx).join(&ctx.parallelize([(10, 1u64), (21, 2), (7, 3)], 2));
    let expected = joined.map_partitions(|rows| rows).map(|(key, (n, _))| (key, n)).group_by_key().collect().unwrap();
    let dying = joined.with(folder.to_owned()).map(|folder, (key, (n, _))| {
        if key == 10 && n > ROWS - 100 && calls(folder, "deaths") < 2 {
            count_call(folder, "deaths");
            std::process::abort();
        }
        (key, n)
    });
    assert!(dying.group_by_key().collect().unwrap() == expected);
    assert_eq!(calls(folder, "deaths"), 2);
}

fn a_broadcast_join_keeps_the_large_sides_partitions_and_order(ctx: &Context, _: &Path) {
    let (large, small) = (skewed(ctx), ctx.parallelize([(21, 'a'), (5, 'b'), (21, 'c'), (9999, 'd')], 3));
    let joined = large.broadcast_left_outer_join(&small);
    let expected = large.flat_map(|(key, n)| {
        let partners = match key {
            21 => vec![Some('a'), Some('c')],
            key => vec![(key == 5).then_some('b')],
        };
        partners.into_iter().map(move |partner| (key, (n, partner)))
    });
    assert!(joined.glom().collect().unwrap() == expected.glom().collect().unwrap());
    assert!(sorted(large.broadcast_join(&small).collect().unwrap()) == sorted(large.join(&small).collect().unwrap()));
    assert_eq!(large.broadcast_join(&small.filter(|_| false)).count().unwrap(), 0);
}

fn a_small_side_that_is_not_small_is_refused(ctx: &Context, _: &Path) {
    let small = ctx.parallelize(0..50_000u64, 2).map(|n| (n, n));
    assert_fails(small.broadcast_join(&small).count(), &["broadcast_join at", "use `join`"]);
}

fn an_approximate_count_is_within_its_error(ctx: &Context, _: &Path) {
    for distinct in [0, 1, 20, 3000, 150_000u64] {
        let numbers = ctx.parallelize([distinct; 2], 2).flat_map(|count| 0..count);
        for error in [0.005, 0.05] {
            let count = numbers.count_approx_distinct(error).unwrap();
            assert!(count.abs_diff(distinct) as f64 <= 4.0 * error * distinct as f64, "{count} for {distinct}");
        }
    }
    assert_fails(ctx.parallelize([1], 1).count_approx_distinct(5.0), &["0.001 to 0.25, not 5"]);
}
