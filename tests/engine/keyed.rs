//! Every keyed operator against a plain model, with a budget that makes it spill.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stokehold::{Context, Data, HashPartitioner, Partitioner, RangePartitioner, Rdd};

use crate::{assert_fails, count_call, sorted};

on_both_backends! {
    from crate::tiny_budget();
    combining_and_grouping_keep_the_order_of_each_keys_values,
    joins_match_nested_loops,
    set_operators_match_sets,
    sorts_are_stable,
    sorted_ranges_are_even_for_ordered_and_for_skewed_input,
    pairs_go_where_their_partitioner_says,
    placed_keys_are_not_shuffled_again,
    a_chosen_partitioner_changes_only_the_places,
    bad_partitioners_are_named,
}

on_the_cluster! {
    repartition_loses_and_doubles_nothing_when_a_rerun_comes_in_another_order,
}

/// A key whose hash collides with two others'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Id(u32);

impl Hash for Id {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u32(self.0 / 3);
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Modulo(usize);

impl Partitioner<Id> for Modulo {
    fn num_partitions(&self) -> usize {
        self.0
    }

    fn partition_of(&self, key: &Id) -> usize {
        key.0 as usize % self.0
    }
}

fn random(seed: impl Hash) -> u32 {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    hasher.finish() as u32
}

type Pairs = Vec<(Id, String)>;

/// Low keys are the common ones. Every value is different.
fn pairs(seed: u32, len: u32, keys: u32) -> Pairs {
    let key = |n| Id((random((seed, n)) % keys).min(random((n, seed, 1)) % keys));
    (0..len).map(|n| (key(n), format!("{seed}:{n};"))).collect()
}

/// Left and right inputs, from empty to many runs, each as a model and as an RDD that may be placed already.
fn cases(ctx: &Context) -> impl Iterator<Item = [(Pairs, Rdd<(Id, String)>); 2]> {
    let sizes = [([0, 0], 1), ([1, 0], 1), ([0, 40], 9), ([60, 50], 4), ([2500, 900], 700), ([5000, 6000], 20_000)];
    (0..).zip(sizes).map(move |(case, (lens, keys))| {
        [0, 1].map(|side| {
            let model = pairs(2 * case + side, lens[side as usize], keys);
            let rdd = ctx.parallelize(model.clone(), 1 + random((case, side)) as usize % 4);
            match (case + side) % 3 {
                0 => (model, rdd.partition_by(Modulo(2))),
                _ => (model, rdd),
            }
        })
    })
}

fn groups(pairs: &Pairs) -> BTreeMap<Id, Vec<String>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    pairs.iter().for_each(|(key, value)| groups.entry(*key).or_default().push(value.clone()));
    groups
}

#[track_caller]
fn assert_holds<T: Data + Ord>(rdd: Rdd<T>, expected: impl IntoIterator<Item = T>) {
    assert!(sorted(rdd.collect().unwrap()) == sorted(Vec::from_iter(expected)), "{rdd:?} differs from its model");
}

fn combining_and_grouping_keep_the_order_of_each_keys_values(ctx: &Context, _: &Path) {
    for (model, rdd) in cases(ctx).flatten() {
        let groups = groups(&model);
        let joined = || groups.iter().map(|(key, values)| (*key, values.concat()));
        assert_holds(rdd.group_by_key(), groups.clone());
        assert_holds(rdd.group_by_key_in(1), groups.clone());
        assert_holds(rdd.reduce_by_key(|a, b| a + &b), joined());
        assert_holds(rdd.fold_by_key_in(1, String::new(), |a, b| a + &b), joined());
        let lists = rdd.aggregate_by_key_in(Modulo(3), vec![], |list, one| [list, vec![one]].concat(), concat);
        assert_holds(lists.flat_map_values(|list| list), model.clone());
        assert_holds(lists, groups.clone());
        let counts: HashMap<_, _> = groups.iter().map(|(key, values)| (*key, values.len() as u64)).collect();
        assert!(rdd.count_by_key().unwrap() == counts && rdd.keys().count_by_value().unwrap() == counts);
    }
}

fn concat(a: Vec<String>, b: Vec<String>) -> Vec<String> {
    [a, b].concat()
}

fn joins_match_nested_loops(ctx: &Context, _: &Path) {
    for [(ours, left), (theirs, right)] in cases(ctx) {
        let (ours, theirs) = (groups(&ours), groups(&theirs));
        let keys: BTreeSet<_> = ours.keys().chain(theirs.keys()).copied().collect();
        let values = |side: &BTreeMap<_, Vec<_>>, key| side.get(&key).cloned().unwrap_or_default();
        assert_holds(left.cogroup(&right), keys.iter().map(|&key| (key, (values(&ours, key), values(&theirs, key)))));

        let mut full = Vec::new();
        for key in keys {
            let padded = |side: &BTreeMap<_, Vec<String>>| {
                side.get(&key).map_or(vec![None], |values| values.iter().cloned().map(Some).collect())
            };
            for a in padded(&ours) {
                full.extend(padded(&theirs).into_iter().map(|b| (key, (a.clone(), b))));
            }
        }
        let rows = || full.iter().cloned();
        assert_holds(left.full_outer_join_in(1, &right), rows());
        assert_holds(left.join(&right), rows().filter_map(|(key, (a, b))| Some((key, (a?, b?)))));
        assert_holds(left.left_outer_join(&right), rows().filter_map(|(key, (a, b))| Some((key, (a?, b)))));
        let right_outer = left.right_outer_join_in(Modulo(3), &right);
        assert_holds(right_outer, rows().filter_map(|(key, (a, b))| Some((key, (a, b?)))));
    }
}

fn set_operators_match_sets(ctx: &Context, _: &Path) {
    for [(ours, left), (theirs, right)] in cases(ctx) {
        let [our_keys, their_keys] = [&ours, &theirs].map(|pairs| BTreeSet::from_iter(pairs.iter().map(|pair| pair.0)));
        let only_ours = || ours.iter().filter(|(key, _)| !their_keys.contains(key)).cloned();
        assert_holds(left.keys().distinct(), our_keys.clone());
        assert_holds(left.keys().intersection(&right.keys()), &our_keys & &their_keys);
        assert_holds(left.keys().subtract_in(1, &right.keys()), only_ours().map(|pair| pair.0));
        assert_holds(left.subtract_by_key(&right), only_ours());
    }
}

fn sorts_are_stable(ctx: &Context, _: &Path) {
    for [(_, rdd), _] in cases(ctx) {
        let model = rdd.collect().unwrap();
        let by = |compare: fn(&(Id, String), &(Id, String)) -> _| {
            let mut pairs = model.clone();
            pairs.sort_by(compare);
            pairs
        };
        for partitions in [1, 2, 50] {
            assert!(rdd.sort_by_key_in(partitions).collect().unwrap() == by(|a, b| a.0.cmp(&b.0)));
        }
        assert!(rdd.sort_by(|(key, _)| Reverse(key.0)).collect().unwrap() == by(|a, b| b.0.cmp(&a.0)));
        assert!(rdd.values().sort().collect().unwrap() == sorted(model.iter().map(|pair| pair.1.clone()).collect()));
        let by_length = rdd.sort_by_cmp_in(3, |a, b| a.1.len().cmp(&b.1.len()));
        assert!(by_length.collect().unwrap() == by(|a, b| a.1.len().cmp(&b.1.len())));
        let halves = rdd.repartition_and_sort_within_partitions(Modulo(2));
        assert!(halves.collect().unwrap() == by(|a, b| (a.0.0 % 2, a.0).cmp(&(b.0.0 % 2, b.0))));
    }
    let floats = [f64::NEG_INFINITY, -1.5, -0.0, 0.0, 2.0, f64::INFINITY, f64::NAN];
    let in_order = ctx.parallelize(floats.into_iter().rev(), 3).sort_by_cmp(f64::total_cmp);
    assert_eq!(in_order.map(f64::to_bits).collect().unwrap(), floats.map(f64::to_bits));
}

/// The lines of each part file.
fn saved_sizes(rdd: Rdd<u32>, folder: &Path) -> Vec<usize> {
    rdd.save_as_text_file(folder).unwrap();
    let part = |index| std::fs::read_to_string(folder.join(format!("part-{index:05}"))).unwrap().lines().count();
    (0..rdd.num_partitions().unwrap()).map(part).collect()
}

fn sorted_ranges_are_even_for_ordered_and_for_skewed_input(ctx: &Context, folder: &Path) {
    let uneven_partitions = ctx.parallelize([0..36_000, 36_000..40_000, 0..0], 3).flat_map(|range| range);
    let sizes = saved_sizes(uneven_partitions.sort_in(8), &folder.join("ordered"));
    assert!(sizes.iter().all(|size| (4500..5500).contains(size)), "{sizes:?}");

    let sizes = saved_sizes(uneven_partitions.map(|n| n * (n % 2)).sort_in(5), &folder.join("skewed"));
    assert!(sizes[0] == 20_000 && sizes[1..].iter().all(|size| (4500..5500).contains(size)), "{sizes:?}");
}

fn pairs_go_where_their_partitioner_says(ctx: &Context, folder: &Path) {
    fn check(rdd: &Rdd<(Id, String)>, mut model: Pairs, partitioner: impl Partitioner<Id>) {
        model.sort_by_key(|(key, _)| partitioner.partition_of(key));
        let placed = rdd.partition_by(partitioner.clone());
        assert_eq!(placed.num_partitions().unwrap(), partitioner.num_partitions());
        assert!(placed.collect().unwrap() == model);
    }
    let model = pairs(0, 30_000, 5000);
    let rdd = ctx.parallelize(model.clone(), 2);
    check(&rdd, model.clone(), 1);
    check(&rdd, model.clone(), HashPartitioner::new(300));
    check(&rdd, model.clone(), Modulo(3));
    check(&rdd, model.clone(), RangePartitioner::new([Id(900), Id(7), Id(7)]));
    check(&rdd, model.clone(), RangePartitioner::sample(&rdd, 4).unwrap());
    assert_holds(rdd.repartition(7), model);
    assert_eq!(saved_sizes(ctx.parallelize(0..30, 2).repartition(5), &folder.join("dealt")), [6; 5]);
}

/// A `Value` cannot be shuffled, so only an operator that leaves it in place can succeed.
fn placed_keys_are_not_shuffled_again(ctx: &Context, _: &Path) {
    let plain = ctx.parallelize((0..12).map(|n| (Id(n), n)), 3);
    let pin = |rdd: Rdd<(Id, u32)>| -> Rdd<(Id, Value)> { rdd.filter(|_| true).map_values(|n| json!(n)) };
    let (hashed, custom) = (pin(plain.reduce_by_key(|a, _| a)), pin(plain.partition_by(Modulo(4))));
    let ranged = pin(plain.sort_by_key());

    for placed in [&hashed, &custom, &ranged] {
        assert_eq!(placed.reduce_by_key(|a, _| a).group_by_key().join(placed).cogroup(placed).count().unwrap(), 12);
        assert_eq!(placed.flat_map_values(Some).subtract_by_key(placed).count().unwrap(), 0);
    }
    assert_eq!(hashed.partition_by(HashPartitioner::new(3)).join(&pin(plain.partition_by(3))).count().unwrap(), 12);
    assert_eq!(custom.group_by_key_in(Modulo(4)).count().unwrap(), 12);
    assert_eq!(plain.join(&custom).join(&plain).count().unwrap(), 12, "the other input is brought to the placed one");
    assert_eq!(plain.sort_by_key().join(&plain.sort_by_key()).join(&plain).count().unwrap(), 12);

    for moved in [hashed.partition_by(4), custom.partition_by(Modulo(5)), hashed.map(|pair| pair).partition_by(3)] {
        assert_fails(moved.count(), &["Value", "stokehold::Json"]);
    }
}

fn a_chosen_partitioner_changes_only_the_places(ctx: &Context, _: &Path) {
    fn check<T: stokehold::Data + Ord + std::fmt::Debug>(chosen: Rdd<T>, usual: Rdd<T>) {
        assert_eq!(chosen.num_partitions().unwrap(), 5);
        assert_eq!(chosen.sort().collect().unwrap(), usual.sort().collect().unwrap());
    }
    let (a, b) = (ctx.parallelize((0..40).map(|n| (n % 10, n % 4)), 3), ctx.parallelize((5..15).map(|n| (n, 1)), 2));
    check(a.join_in(5, &b), a.join(&b));
    check(a.left_outer_join_in(5, &b), a.left_outer_join(&b));
    check(a.right_outer_join_in(5, &b), a.right_outer_join(&b));
    check(a.full_outer_join_in(5, &b), a.full_outer_join(&b));
    check(a.cogroup_in(5, &b), a.cogroup(&b));
    check(a.combine_by_key_in(5, |n| n, |a, b| a + b, |a, b| a + b), a.reduce_by_key(|a, b| a + b));
    check(a.distinct_in(5), a.distinct());
    check(a.intersection_in(5, &b), a.intersection(&b));
    check(a.subtract_by_key_in(5, &b), a.subtract_by_key(&b));
}

fn bad_partitioners_are_named(ctx: &Context, _: &Path) {
    #[derive(Clone, Serialize, Deserialize)]
    struct OffByOne;
    impl Partitioner<u8> for OffByOne {
        fn num_partitions(&self) -> usize {
            2
        }

        fn partition_of(&self, key: &u8) -> usize {
            usize::from(*key)
        }
    }
    let pairs = ctx.parallelize([(1u8, ()), (2, ())], 2);
    assert_fails(pairs.partition_by(OffByOne).count(), &["OffByOne", "partition 2", "only 2"]);
    assert_fails(pairs.partition_by(0).count(), &["partition_by at", file!(), "not 0"]);
    assert_fails(pairs.sort_in(0).count(), &["sort at", file!(), "not 0"]);
    let missing = ctx.text_file("/no/such/file").key_by(|line| line.len() as u8);
    assert_fails(pairs.join(&missing).sort_by_key().count(), &["/no/such/file"]);
}

fn repartition_loses_and_doubles_nothing_when_a_rerun_comes_in_another_order(ctx: &Context, folder: &Path) {
    let any_order = ctx.parallelize(0..8u32, 8).with(folder.to_owned()).flat_map(|folder, part| {
        count_call(folder, "map");
        std::fs::write(folder.join(std::process::id().to_string()), "").unwrap();
        let (mut numbers, order) = (Vec::from_iter(part * 100..(part + 1) * 100), RandomState::new());
        numbers.sort_by_key(|n| order.hash_one(n));
        numbers
    });
    let dealt = any_order.repartition(8).with(folder.to_owned()).map(|folder, n| {
        let has_mapped = folder.join(std::process::id().to_string()).exists();
        if count_call(folder, "read") > 350 && has_mapped && count_call(folder, "exit") == 1 {
            std::process::exit(1);
        }
        n
    });
    assert_holds(dealt, 0..800);
    assert!(count_call(folder, "map") > 8 + 1, "some map task ran again");
}
