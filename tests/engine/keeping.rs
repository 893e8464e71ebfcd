//! What outlives a job: caches, checkpoints, broadcasts and accumulators, and how each is freed.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use stokehold::{Context, Rdd, StorageLevel};
use tempfile::TempDir;

use crate::failures::kill_this_executor;
use crate::{assert_fails, calls, count_call, files_in, scatter, wait_until};

on_both_backends! {
    a_persisted_rdd_is_computed_once_until_it_is_unpersisted,
    a_checkpoint_fixes_random_records_and_goes_with_its_rdd,
    a_broadcast_is_decoded_once_per_executor_and_freed_with_its_last_user,
    an_accumulator_counts_each_partition_once_despite_retries_and_later_jobs,
    a_thousand_cached_iterations_compute_each_step_once,
}

on_both_backends! {
    from crate::tiny_budget();
    what_does_not_fit_in_memory_goes_to_disk_or_is_computed_again,
}

on_the_cluster! {
    only_the_cached_partitions_of_a_killed_executor_are_computed_again,
}

/// Counts the partitions that are computed in `folder`, under the name `computed`.
fn noise(ctx: &Context, folder: &Path, partitions: u64, each: u64) -> Rdd<u64> {
    ctx.parallelize(0..partitions, partitions as usize).with((folder.to_owned(), each)).flat_map(
        |(folder, each), part| {
            count_call(folder, "computed");
            (part * each..(part + 1) * each).map(scatter)
        },
    )
}

fn noise_model(count: u64) -> Vec<u64> {
    (0..count).map(scatter).collect()
}

fn a_persisted_rdd_is_computed_once_until_it_is_unpersisted(ctx: &Context, folder: &Path) {
    for level in [StorageLevel::Memory, StorageLevel::MemoryAndDisk, StorageLevel::Disk] {
        let (before, kept) = (calls(folder, "computed"), noise(ctx, folder, 6, 5000).persist(level));
        for reader in [kept.clone(), kept.coalesce(1), kept.zip(&kept).map(|(a, _)| a)] {
            assert_eq!(reader.collect().unwrap(), noise_model(30_000));
        }
        assert_eq!(calls(folder, "computed") - before, 6);
        kept.unpersist();
        assert_eq!((kept.count().unwrap(), calls(folder, "computed") - before), (30_000, 12));
    }
}

fn what_does_not_fit_in_memory_goes_to_disk_or_is_computed_again(ctx: &Context, folder: &Path) {
    for (level, all_kept) in [(StorageLevel::MemoryAndDisk, true), (StorageLevel::Memory, false)] {
        let before = calls(folder, "computed");
        let both = [(); 2].map(|()| noise(ctx, folder, 12, 8000).persist(level));
        for kept in both.iter().chain(&both) {
            assert_eq!(kept.collect().unwrap(), noise_model(96_000));
        }
        assert_eq!(calls(folder, "computed") - before == 24, all_kept);
    }
}

fn only_the_cached_partitions_of_a_killed_executor_are_computed_again(ctx: &Context, folder: &Path) {
    let holders = noise(ctx, folder, 8, 1).map(|_| std::process::id()).cache();
    let before = holders.collect().unwrap();
    let after = holders.with((folder.to_owned(), before[0])).map(|(folder, victim), holder| {
        if std::process::id() == *victim && count_call(folder, "kill") == 1 {
            kill_this_executor();
        }
        holder
    });
    after.count().unwrap();
    let moved = before.iter().zip(holders.collect().unwrap()).map(|(&before, after)| before != after);
    assert!(moved.eq(before.iter().map(|&holder| holder == before[0])));
}

fn a_checkpoint_fixes_random_records_and_goes_with_its_rdd(ctx: &Context, folder: &Path) {
    let random = ctx.parallelize(0..100u8, 4).map(|n| (n, fastrand::u64(..))).partition_by(3);
    let fixed = random.checkpoint(folder).unwrap();
    let records = fixed.collect().unwrap();
    drop(random);
    assert_eq!(fixed.collect().unwrap(), records);
    // A `Value` cannot be shuffled.
    let reduced = fixed.map_values(serde_json::Value::from).reduce_by_key(|a, _| a).count();
    assert_eq!(reduced.unwrap(), 100, "it is still partitioned");
    drop(fixed);
    wait_until("the checkpoint to go", || fs::read_dir(folder).unwrap().count() == 0);
    assert_fails(ctx.parallelize([1], 1).checkpoint("/dev/null/folder"), &["/dev/null/folder"]);
}

/// Counts its decodings and its drops in the folder that it names.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "(std::path::PathBuf, Vec<u64>)")]
struct Watched(std::path::PathBuf, Vec<u64>);

impl From<(std::path::PathBuf, Vec<u64>)> for Watched {
    fn from((folder, numbers): (std::path::PathBuf, Vec<u64>)) -> Self {
        count_call(&folder, "decoded");
        Self(folder, numbers)
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        count_call(&self.0, "dropped");
    }
}

fn a_broadcast_is_decoded_once_per_executor_and_freed_with_its_last_user(ctx: &Context, folder: &Path) {
    let table = ctx.broadcast(Watched(folder.to_owned(), noise_model(300_000)));
    let looked_up = ctx.parallelize(0..8, 8).with(table).map(|table, n| table.1[n * 40_000]);
    for _ in 0..3 {
        assert_eq!(looked_up.collect().unwrap(), Vec::from_iter((0..8).map(|n| scatter(n * 40_000))));
    }
    assert!((1..=2).contains(&calls(folder, "decoded")));
    assert_eq!(calls(folder, "dropped"), 1, "only the driver's own value has gone");
    drop(looked_up);
    wait_until("the executors' copies to go", || calls(folder, "dropped") == 1 + calls(folder, "decoded"));
}

fn an_accumulator_counts_each_partition_once_despite_retries_and_later_jobs(ctx: &Context, folder: &Path) {
    let (mapped, visited) = (ctx.accumulator::<u64>(), ctx.accumulator::<Vec<u64>>());
    let numbers =
        ctx.parallelize(0..4000u64, 4).with((mapped.clone(), folder.to_owned())).map(|(mapped, folder), n| {
            mapped.add(1);
            assert!(n != 2500 || count_call(folder, "try") > 2);
            n
        });
    numbers.first().unwrap();
    numbers.map(|n| (n % 7, n)).reduce_by_key(|a, b| a + b).count().unwrap();
    for _ in 0..2 {
        numbers.filter(|n| n % 1500 == 0).with(visited.clone()).for_each(|visited, n| visited.add(vec![n])).unwrap();
    }
    assert_eq!((mapped.value().unwrap(), visited.value().unwrap()), (4000, [0, 1500, 3000].repeat(2)));
    assert_fails(numbers.with(mapped).try_map(|mapped, _| mapped.value()).count(), &["cannot read it"]);
}

fn a_thousand_cached_iterations_compute_each_step_once(ctx: &Context, folder: &Path) {
    let mut numbers = ctx.parallelize([0u64], 1);
    for round in 1..=1000 {
        let next = numbers.with(folder.to_owned()).map(|folder, n| n + count_call(folder, "step").min(1)).cache();
        assert_eq!(next.sum().unwrap(), round);
        std::mem::replace(&mut numbers, next).unpersist();
    }
    assert_eq!(calls(folder, "step"), 1000);
}

#[test]
fn dropping_an_rdd_deletes_its_cached_blocks_and_shuffle_files() {
    let (folder, scratch) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let ctx = Context::builder().local().scratch_dir(scratch.path()).build().unwrap();
    let kept = noise(&ctx, folder.path(), 1, 600_000).persist(StorageLevel::Disk);
    let dealt = kept.repartition(2);
    assert_eq!((dealt.count().unwrap(), files_in(scratch.path()).len()), (600_000, 2));
    drop(dealt);
    wait_until("the shuffle file to go", || files_in(scratch.path()).len() == 1);
    drop(kept);
    wait_until("the cached block to go", || files_in(scratch.path()).is_empty());
}
