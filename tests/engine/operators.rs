//! Answers, against plain Rust.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;
use stokehold::{Context, Json, Text};

use crate::{assert_fails, scatter, sorted};

on_both_backends! {
    a_chain_of_operators_matches_the_same_chain_on_iterators,
    keys_are_combined_in_partition_order_for_any_partition_count,
    small_and_large_results_arrive_in_partition_order,
    values_reach_closures_through_with,
    shapes_that_the_codec_cannot_carry_fail_by_name_and_travel_as_json,
    jobs_run_from_several_threads_on_one_shuffle,
    long_lineages_run,
}

fn a_chain_of_operators_matches_the_same_chain_on_iterators(ctx: &Context, _: &Path) {
    let expected: Vec<_> = (0..700u32).filter(|n| n % 100 > 96).flat_map(|n| 0..n).flat_map(|n| [n, n + 1]).collect();
    for partitions in [1, 3, 1000] {
        let rdd = ctx.parallelize(0..700u32, partitions).filter(|n| n % 100 > 96).flat_map(|n| 0..n);
        let rdd = rdd.flat_map_into(|n, out| out.extend([n, n + 1])).map(u64::from).map(|n| n as u32);
        assert_eq!(rdd.collect().unwrap(), expected);
        assert_eq!(rdd.count().unwrap(), expected.len() as u64);
    }
    assert_eq!(ctx.parallelize(Vec::<(u8, u8)>::new(), 2).reduce_by_key(|a, _| a).collect().unwrap(), []);
    assert_fails(ctx.parallelize([1], 0).count(), &["parallelize at", "not 0"]);
}

fn keys_are_combined_in_partition_order_for_any_partition_count(ctx: &Context, _: &Path) {
    let pairs: Vec<_> = (0..3000).map(|n| (Text::from("k".repeat(scatter(n) as usize % 40)), n)).collect();
    let mut expected = BTreeMap::<_, Vec<_>>::new();
    pairs.iter().for_each(|(key, n)| expected.entry(key.clone()).or_default().push(*n));
    for partitions in [1, 2, 7, 64] {
        let groups = ctx.parallelize(pairs.clone(), partitions).combine_by_key(
            |n| vec![n],
            |group, n| [group, vec![n]].concat(),
            |a, b| [a, b].concat(),
        );
        assert_eq!(sorted(groups.collect().unwrap()), Vec::from_iter(expected.clone()));
    }
}

fn small_and_large_results_arrive_in_partition_order(ctx: &Context, _: &Path) {
    // Returned directly, from the executor's memory, from its disk, and empty.
    let sizes = [10, 200_000, 600_000, 0u64];
    let records = ctx.parallelize(sizes, sizes.len()).flat_map(|size| (0..size).map(scatter)).collect().unwrap();
    assert!(records.into_iter().eq(sizes.into_iter().flat_map(|size| (0..size).map(scatter))));
}

fn values_reach_closures_through_with(ctx: &Context, _: &Path) {
    let names = BTreeMap::from([(8, "eight".to_owned()), (9, "nine".to_owned())]);
    let large = ctx.parallelize(0..10, 4).with(7).filter(|limit, n| n > limit);
    let named = large.with(names).map(|names, n| names[&n].clone());
    let twice = named.with(2).flat_map(|&times, name| vec![name; times]);
    let parts = twice.with('i').flat_map_into(|&at, name, out| out.extend(name.split(at).map(Text::from)));
    assert_eq!(parts.collect().unwrap(), ["e", "ght", "e", "ght", "n", "ne", "n", "ne"]);
}

fn shapes_that_the_codec_cannot_carry_fail_by_name_and_travel_as_json(ctx: &Context, _: &Path) {
    #[derive(Clone, Debug, Serialize, Deserialize)]
    struct Sparse {
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<u8>,
    }
    let numbers = ctx.parallelize(0..2, 2);
    assert_fails(numbers.map(|_| Sparse { note: None }).collect(), &["Sparse", "`note`", "stokehold::Json"]);
    assert_fails(numbers.map(|n| json!([n])).collect(), &["serde_json::value::Value", "stokehold::Json"]);
    assert_fails(numbers.map(|n| (0, json!(n))).reduce_by_key(|a, _| a).count(), &["Value", "stokehold::Json"]);
    assert_fails(numbers.with(json!(1)).map(|_, n| n).count(), &["Value", "stokehold::Json"]);
    assert_eq!(numbers.map(|n| Json(json!([n]))).collect().unwrap(), [Json(json!([0])), Json(json!([1]))]);
}

fn jobs_run_from_several_threads_on_one_shuffle(ctx: &Context, _: &Path) {
    let counts = ctx.parallelize(0..1000u32, 5).map(|n| (n % 10, 1)).reduce_by_key(|a, b| a + b);
    std::thread::scope(|scope| {
        for key in 0..10 {
            let one = counts.with(key).filter(|key, record| record.0 == *key);
            scope.spawn(move || assert_eq!(one.collect().unwrap(), [(key, 100)]));
        }
    });
}

fn long_lineages_run(ctx: &Context, _: &Path) {
    let mut rdd = ctx.parallelize([(1, 0), (2, 0)], 2);
    for _ in 0..1000 {
        rdd = rdd.map(|(key, n)| (key, n + 1)).reduce_by_key(|a, b| a + b);
    }
    for _ in 0..5000 {
        rdd = rdd.map(|(key, n)| (key, n + 1));
    }
    assert_eq!(sorted(rdd.collect().unwrap()), [(1, 6000), (2, 6000)]);
}
