//! Actions, the limit on their results, and cancelling them.

use std::path::Path;

use stokehold::{Context, Error, JobGroup};

use crate::{assert_fails, calls, count_call, wait_until};

on_both_backends! {
    partitions_are_merged_in_order_and_empty_ones_skipped,
    take_reads_no_more_partitions_than_it_must,
    the_local_iterator_computes_a_partition_when_it_reaches_it,
    a_group_cancels_its_own_jobs_and_frees_their_slots,
    cancelling_all_jobs_leaves_later_ones_alone,
    errors_and_bad_arguments_name_their_operator,
}

on_both_backends! {
    from stokehold::Context::builder().max_result_size(64 << 10);
    results_over_the_limit_fail_by_name_whether_in_one_partition_or_in_many,
}

fn partitions_are_merged_in_order_and_empty_ones_skipped(ctx: &Context, _: &Path) {
    let letters = ctx.parallelize(('a'..='e').map(String::from), 9);
    assert_eq!(letters.reduce(|a, b| a + &b).unwrap().unwrap(), "abcde");
    assert_eq!(letters.aggregate(0, |len, letter| len + letter.len(), |a, b| a + b).unwrap(), 5);
    assert_eq!(ctx.parallelize([10], 4).fold(1, |a, b| a + b).unwrap(), 15, "once per partition and once more");

    for nothing in [ctx.parallelize(0..0, 3), ctx.union([])] {
        assert_eq!((nothing.reduce(i32::max).unwrap(), nothing.first().unwrap()), (None, None));
        assert_eq!((nothing.top(2).unwrap(), nothing.sum().unwrap()), (vec![], 0));
        assert_eq!((nothing.is_empty().unwrap(), nothing.to_local_iterator().count()), (true, 0));
    }
}

fn take_reads_no_more_partitions_than_it_must(ctx: &Context, folder: &Path) {
    let numbers = ctx.parallelize(0..100, 100).with(folder.to_owned()).map(|folder, n| {
        count_call(folder, "read");
        n
    });
    assert_eq!((numbers.take(0).unwrap(), calls(folder, "read")), (vec![], 0));
    assert_eq!((numbers.first().unwrap(), calls(folder, "read")), (Some(0), 1));
    assert_eq!(numbers.filter(|n| *n > 5).first().unwrap(), Some(6));
    assert_eq!(calls(folder, "read"), 1 + (1 + 4 + 20));
    assert_eq!(numbers.take(usize::MAX).unwrap().len(), 100);
    assert_eq!(ctx.parallelize([0u64], 1).flat_map(|start| start..).take(3).unwrap(), [0, 1, 2]);
}

fn the_local_iterator_computes_a_partition_when_it_reaches_it(ctx: &Context, folder: &Path) {
    let numbers = ctx.parallelize(0..6, 3).with(folder.to_owned()).try_map(|folder, n| {
        count_call(folder, "read");
        if n < 4 { Ok(n) } else { Err("too large") }
    });
    let mut records = numbers.to_local_iterator();
    assert_eq!((records.next().unwrap().unwrap(), calls(folder, "read")), (0, 2));
    assert_eq!((records.nth(2).unwrap().unwrap(), calls(folder, "read")), (3, 4));
    assert_fails(records.next().unwrap(), &["partition 2", "too large"]);
    assert!(records.next().is_none());
}

/// Fills every slot with a task that never ends.
fn count_for_ever(ctx: &Context, folder: &Path) -> stokehold::Result<u64> {
    let endless = ctx.parallelize([0u64; 16], 16).with(folder.to_owned()).flat_map(|folder, start| {
        count_call(folder, "started");
        start..
    });
    endless.count()
}

fn a_group_cancels_its_own_jobs_and_frees_their_slots(ctx: &Context, folder: &Path) {
    let (group, numbers) = (JobGroup::new(), ctx.parallelize(0..10, 4));
    std::thread::scope(|scope| {
        let endless = scope.spawn(|| group.run(|| count_for_ever(ctx, folder)));
        wait_until("a task to start", || calls(folder, "started") > 0);
        let bystander = scope.spawn(|| numbers.count());
        group.cancel();
        assert!(matches!(endless.join().unwrap(), Err(Error::Cancelled)));
        assert_eq!(bystander.join().unwrap().unwrap(), 10);
    });
    assert!(matches!(group.run(|| numbers.count()), Err(Error::Cancelled)));
}

fn cancelling_all_jobs_leaves_later_ones_alone(ctx: &Context, folder: &Path) {
    std::thread::scope(|scope| {
        let endless = scope.spawn(|| count_for_ever(ctx, folder));
        wait_until("a task to start", || calls(folder, "started") > 0);
        ctx.cancel_all_jobs();
        assert!(matches!(endless.join().unwrap(), Err(Error::Cancelled)));
    });
    assert_eq!(ctx.parallelize(0..10, 4).count().unwrap(), 10);
}

fn errors_and_bad_arguments_name_their_operator(ctx: &Context, _: &Path) {
    let numbers = ctx.parallelize(0..6, 2);
    assert_fails(numbers.sample(1.5, 0).count(), &["sample at", "not 1.5"]);
    assert_fails(numbers.sample_with_replacement(f64::NAN, 0).count(), &["not NaN"]);
    assert_fails(numbers.coalesce(0).count(), &["coalesce at", "not 0"]);
    assert_fails(numbers.zip(&numbers.coalesce(1)).count(), &["zip at", "not 2 and 1"]);
    assert_fails(numbers.zip(&numbers.filter(|n| *n != 4)).count(), &["partition 1", "zip at", "left side"]);
    let failing = numbers.try_map(|n| u8::try_from(n - 1));
    assert_fails(failing.map_partitions(|records| [records.count()]).collect(), &["try_map at", "out of range"]);
}

fn results_over_the_limit_fail_by_name_whether_in_one_partition_or_in_many(ctx: &Context, _: &Path) {
    let endless = ctx.parallelize([0u64], 1).flat_map(|start| start..);
    assert_fails(endless.collect(), &["collect at", "max_result_size (64Ki)"]);
    let many = ctx.parallelize(0..100_000u32, 20);
    assert_fails(many.collect(), &["collect at", "max_result_size (64Ki)"]);
    assert_eq!(many.to_local_iterator().map(Result::unwrap).count(), 100_000);
}
