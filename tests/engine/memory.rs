//! Jobs that are larger than their memory.

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::{Deserialize, Serialize};
use stokehold::{Context, Rdd};
use tempfile::TempDir;

use crate::{FOLDER, assert_fails, count_call, stoke, succeeded, tiny_budget};

on_both_backends! {
    from crate::tiny_budget();
    a_group_that_cannot_fit_fails_at_once_with_the_limits_name,
    a_join_streams_the_side_on_which_a_key_is_common,
    records_larger_than_the_budget_are_sorted_and_joined,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Several times the tiny budget.
fn many(ctx: &Context, keys: u64) -> Rdd<(u64, u64)> {
    ctx.parallelize([0..20_000, 20_000..40_000], 2).flat_map(|range| range).with(keys).map(|keys, n| (n % keys, n))
}

/// Each operator that holds records, with its output made into one type.
fn spilling_operators(ctx: &Context) -> [Rdd<(u64, u64)>; 6] {
    let pairs = many(ctx, 15_000);
    [
        pairs.partition_by(3),
        pairs.reduce_by_key(|a, b| a + b),
        pairs.group_by_key().map_values(hash),
        pairs.cogroup(&pairs).map_values(hash),
        pairs.join(&pairs).map_values(hash),
        pairs.sort_by_key(),
    ]
}

/// `zip` and `zip_with_index` compute an RDD twice, and rely on this.
#[test]
fn records_come_in_the_same_order_with_any_amount_of_memory() {
    let [least, ample] = [16 << 10, 1 << 30].map(|bytes| {
        let ctx = Context::builder().local().memory_budget(bytes).build().unwrap();
        spilling_operators(&ctx).map(|rdd| hash(rdd.collect().unwrap()))
    });
    assert_eq!(least, ample);
}

#[test]
fn operators_touch_the_disk_only_beyond_the_budget_and_name_a_folder_that_fails() {
    let [tiny, ample] = [tiny_budget(), Context::builder()]
        .map(|builder| builder.local().threads(2).scratch_dir("/no/such/folder").build().unwrap());
    for (spilled, held) in spilling_operators(&tiny).iter().zip(spilling_operators(&ample)) {
        assert_fails(spilled.count(), &["cannot write a spill file in /no/such/folder"]);
        assert!(held.count().unwrap() >= 15_000);
    }
}

fn a_group_that_cannot_fit_fails_at_once_with_the_limits_name(ctx: &Context, _: &Path) {
    let one_key = many(ctx, 1);
    let extend = |mut list: Vec<u64>, more: Vec<u64>| {
        list.extend(more);
        list
    };
    let outcomes = [
        ("group_by_key", one_key.group_by_key().count()),
        ("cogroup", one_key.cogroup(&one_key).count()),
        ("join", one_key.join(&one_key).count()),
        ("reduce_by_key", one_key.map_values(|n| vec![n]).reduce_by_key(extend).count()),
    ];
    for (operator, outcome) in outcomes {
        let site = format!("failed in {operator} at {}", file!());
        assert_fails(
            outcome,
            &[
                &site,
                "values of one key, 0, take ",
                "Ki, and do not fit",
                "memory budget (",
                "Ki)",
                "--executor-memory",
            ],
        );
    }
}

/// Counts how many of its kind are alive in this process.
#[derive(Serialize, Deserialize)]
struct Counted(Vec<u8>);

static ALIVE: AtomicUsize = AtomicUsize::new(0);
static MOST_ALIVE: AtomicUsize = AtomicUsize::new(0);

impl Counted {
    /// Only the later ones are large.
    fn new(number: u32) -> Self {
        let is_large = number >= 1000;
        MOST_ALIVE.fetch_max(ALIVE.fetch_add(is_large.into(), Ordering::Relaxed), Ordering::Relaxed);
        Self(vec![0; usize::from(is_large) << 18])
    }
}

impl Clone for Counted {
    fn clone(&self) -> Self {
        Self::new(self.0.len() as u32)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        ALIVE.fetch_sub(usize::from(!self.0.is_empty()), Ordering::Relaxed);
    }
}

#[test]
fn few_large_records_are_held_at_once_also_when_they_come_late() {
    let numbers = Context::builder().local().threads(1).build().unwrap().parallelize(0..1100, 1);
    let ways = [
        numbers.map(Counted::new),
        numbers.try_map(|n| Ok::<_, String>(Counted::new(n))),
        numbers.flat_map(|n| [Counted::new(n)]),
        numbers.map_partitions(|numbers| numbers.map(Counted::new)),
        numbers.map(|n| (n, n)).map_values(Counted::new).values(),
    ];
    for (way, records) in ways.iter().enumerate() {
        assert_eq!(records.count().unwrap(), 1100);
        assert!(MOST_ALIVE.swap(0, Ordering::Relaxed) < 4, "way {way}");
    }
}

fn a_join_streams_the_side_on_which_a_key_is_common(ctx: &Context, _: &Path) {
    let (common, rare) = (many(ctx, 1), ctx.parallelize([(0, 1u64), (0, 2)], 1));
    assert_eq!(common.join(&rare).count().unwrap(), 80_000);
    assert_eq!(rare.join(&common).count().unwrap(), 80_000);
    assert_eq!(common.subtract_by_key(&common).count().unwrap(), 0);
}

fn records_larger_than_the_budget_are_sorted_and_joined(ctx: &Context, _: &Path) {
    let pages = ctx.parallelize([3u8, 1, 4, 0, 2], 2).map(|n| (n, n.to_string().repeat(300_000)));
    assert_eq!(pages.values().sort().map(|page| page[..1].to_owned()).collect().unwrap().concat(), "01234");
    assert_eq!(pages.join(&pages).filter(|(_, (a, b))| a == b).count().unwrap(), 5);
}

#[test]
fn the_budget_can_be_set_by_conf_and_a_bad_one_is_refused() {
    if env::var_os(FOLDER).is_some() {
        return assert_fails(many(&Context::new().unwrap(), 1).group_by_key().count(), &["memory budget (100Ki)"]);
    }
    let test = "memory::the_budget_can_be_set_by_conf_and_a_bad_one_is_refused";
    submit(test, &["--executor-cpu", "1", "--conf", "stokehold.memory.budget=100Ki"]);

    let mut run = stoke(&["run", "--conf", "stokehold.memory.budget=lots", "--example", "tasks", "--", "1", "1"]);
    let stderr = String::from_utf8(run.output().unwrap().stderr).unwrap();
    assert!(stderr.contains("stokehold.memory.budget: ") && stderr.contains("lots"), "{stderr}");
    assert_fails(Context::builder().local().memory_budget(512).build(), &["at least 16Ki", "512 bytes"]);
}

/// Runs one test of this binary as an application, with a folder that its processes share.
fn submit(test: &str, options: &[&str]) {
    let folder = TempDir::new().unwrap();
    let mut run = stoke(&["run"]);
    run.args(options).arg("--env").arg(format!("{FOLDER}={}", folder.path().display()));
    run.arg(env::current_exe().unwrap()).args(["--", "--exact", test, "--include-ignored", "--nocapture"]);
    let stdout = succeeded(run.output().unwrap());
    assert!(stdout.contains("1 passed"), "{stdout}");
}

fn in_two_small_executors(test: &str, body: fn(&Context, &Path)) {
    match env::var_os(FOLDER) {
        Some(folder) => body(&Context::new().unwrap(), folder.as_ref()),
        None => submit(test, &["--executors", "2", "--executor-cpu", "1", "--executor-memory", "128Mi"]),
    }
}

#[test]
#[ignore = "writes 4 GB, and needs a release build"]
fn two_executors_of_128_mebibytes_sort_a_gigabyte() {
    in_two_small_executors("memory::two_executors_of_128_mebibytes_sort_a_gigabyte", |ctx, folder| {
        const LINES: u64 = 10_000_000;
        let line = |n: u64| (0..6).map(|word| format!("{:016x}", hash((n, word)))).collect::<String>() + "end";
        let (input, output) = (folder.join("input"), folder.join("output"));
        let mut file = BufWriter::new(File::create(&input).unwrap());
        let digest = (0..LINES).map(line).inspect(|line| writeln!(file, "{line}").unwrap()).fold(0, add_to_digest);
        file.into_inner().unwrap();

        let watched = (folder.to_owned(), (0..LINES).step_by(LINES as usize / 8).map(line).collect::<Vec<_>>());
        let lines = ctx.text_file(input).with(watched).map(|(folder, watched), line| {
            if watched.contains(&line) {
                count_call(folder, "read");
            }
            line
        });
        lines.sort().save_as_text_file(&output).unwrap();
        assert_eq!(count_call(folder, "read"), 2 * 8 + 1, "no executor was lost, so nothing was read again");

        let parts = crate::sorted(fs::read_dir(output).unwrap().map(|entry| entry.unwrap().path()).collect());
        let lines = parts.iter().flat_map(|part| BufReader::new(File::open(part).unwrap()).lines().map(Result::unwrap));
        let mut previous = String::new();
        let ascending = lines.inspect(|line| assert!(std::mem::replace(&mut previous, line.clone()) <= *line));
        assert_eq!(ascending.fold(0, add_to_digest), digest);
    });
}

/// Depends on the records, but not on their order.
fn add_to_digest(digest: u64, record: impl Hash) -> u64 {
    digest.wrapping_add(hash(record))
}

#[test]
#[ignore = "writes 2 GB, and needs a release build"]
fn two_executors_of_128_mebibytes_reduce_fifty_million_keys() {
    in_two_small_executors("memory::two_executors_of_128_mebibytes_reduce_fifty_million_keys", |ctx, folder| {
        const KEYS: u64 = 50_000_000;
        let twice_each = ctx.parallelize([1, 2], 2).with(folder.to_owned()).flat_map(|folder, factor| {
            count_call(folder, "map");
            (0..KEYS).map(move |key| (key, factor * key))
        });
        let digests = twice_each.reduce_by_key(|a, b| a + b).map(|pair| ((), hash(pair)));
        let expected = (0..KEYS).map(|key| (key, 3 * key)).fold(0, add_to_digest);
        assert_eq!(digests.reduce_by_key(u64::wrapping_add).collect().unwrap(), [((), expected)]);
        assert_eq!(count_call(folder, "map"), 2 + 1, "no executor was lost, so nothing ran again");
    });
}
