//! Seeded random chains of operators, against the same chains on vectors. `ENGINE_CHAINS` sets how many are tried.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use fastrand::Rng;
use stokehold::{Context, Rdd, StorageLevel};

use crate::sorted;

on_both_backends! {
    random_chains_match_the_model,
}

mod with_a_tiny_budget {
    on_both_backends! {
        from crate::tiny_budget();
        random_chains_match_the_model,
    }

    fn random_chains_match_the_model(ctx: &stokehold::Context, folder: &std::path::Path) {
        super::random_chains_match_the_model(ctx, folder);
    }
}

type Pair = (u32, u64);

/// Joins and products are skipped where they would make more records than this.
const MOST_RECORDS: usize = 12_000;

/// An RDD and the records that it must have.
#[derive(Clone)]
struct Twin {
    rdd: Rdd<Pair>,
    model: Vec<Pair>,
    /// Whether the engine promises the model's order.
    ordered: bool,
}

fn mix(a: u64, b: u64) -> u64 {
    a.wrapping_mul(31).wrapping_add(b)
}

fn sum(values: &[u64]) -> u64 {
    values.iter().fold(0, |sum, &value| sum.wrapping_add(value))
}

fn groups(pairs: &[Pair]) -> BTreeMap<u32, Vec<u64>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    pairs.iter().for_each(|&(key, value)| groups.entry(key).or_default().push(value));
    groups
}

type Joined = (u32, (Option<u64>, Option<u64>));

fn outer_join(left: &[Pair], right: &[Pair]) -> Vec<Joined> {
    let (left, right) = (groups(left), groups(right));
    let side = |values: Option<&Vec<u64>>| values.map_or(vec![None], |all| all.iter().copied().map(Some).collect());
    let mut rows = Vec::new();
    for key in left.keys().chain(right.keys()).collect::<BTreeSet<_>>() {
        for a in side(left.get(key)) {
            rows.extend(side(right.get(key)).into_iter().map(|b| (*key, (a, b))));
        }
    }
    rows
}

fn both((a, b): (Option<u64>, Option<u64>)) -> u64 {
    mix(a.unwrap_or(7), b.unwrap_or(11))
}

impl Twin {
    fn source(ctx: &Context, random: &mut Rng) -> Self {
        let len = random.choice([0, 1, 30, 700, 5000]).unwrap();
        let keys = random.u32(len / 20 + 1..2 * len + 2);
        let model: Vec<_> = (0..len).map(|_| (random.u32(..keys), random.u64(..50))).collect();
        Self { rdd: ctx.parallelize(model.clone(), random.usize(1..6)), model, ordered: true }
    }

    fn in_order(&self, rdd: Rdd<Pair>, model: impl IntoIterator<Item = Pair>) -> Self {
        Self { rdd, model: model.into_iter().collect(), ordered: self.ordered }
    }

    fn unordered(rdd: Rdd<Pair>, model: impl IntoIterator<Item = Pair>) -> Self {
        Self { rdd, model: model.into_iter().collect(), ordered: false }
    }

    fn narrow(&self, random: &mut Rng, folder: &Path) -> Option<(&'static str, Self)> {
        let (rdd, records, n) = (&self.rdd, self.model.iter().copied(), random.u64(2..5));
        Some(match random.u8(..13) {
            0 => {
                let f = |(key, value): Pair| (key ^ value as u32 & 7, value);
                ("map", self.in_order(rdd.map(f), records.map(f)))
            }
            1 => {
                let kept = rdd.with(n).filter(|n, pair| pair.1 % n != 0);
                ("filter", self.in_order(kept, records.filter(|pair| pair.1 % n != 0)))
            }
            2 => {
                let f = |(key, value): Pair| (0..value % 3).map(move |copy| (key + copy as u32, value));
                ("flat_map", self.in_order(rdd.flat_map(f), records.flat_map(f)))
            }
            3 => {
                let f = |(key, value): Pair| Some((key.checked_sub(1)?, value));
                let rdd = rdd.try_map(Ok::<_, String>).filter_map(f);
                ("filter_map", self.in_order(rdd, records.filter_map(f)))
            }
            4 => {
                let rdd = rdd.map_partitions(|records| records.filter(|pair| pair.0 % 5 != 0));
                ("map_partitions", self.in_order(rdd, records.filter(|pair| pair.0 % 5 != 0)))
            }
            5 => ("map_values", self.in_order(rdd.map_values(|v| mix(v, 1)), records.map(|(k, v)| (k, mix(v, 1))))),
            6 => ("coalesce", self.in_order(rdd.coalesce(n as usize - 1), records)),
            7 => {
                let level = random.choice([StorageLevel::Memory, StorageLevel::MemoryAndDisk, StorageLevel::Disk]);
                ("persist", self.in_order(rdd.persist(level?), records))
            }
            8 => ("checkpoint", self.in_order(rdd.checkpoint(folder).unwrap(), records)),
            9 => {
                let rdd = rdd.zip(&rdd.keys()).map(|((_, value), key)| (key, mix(value, key.into())));
                ("zip", self.in_order(rdd, records.map(|(key, value)| (key, mix(value, key.into())))))
            }
            10 if self.ordered => {
                let f = |((key, value), index): (Pair, u64)| (key, mix(value, index));
                ("zip_with_index", self.in_order(rdd.zip_with_index().map(f), records.zip(0..).map(f)))
            }
            11 => {
                // Which records are drawn is the engine's choice, but it must make the same one every time.
                let (sample, mut rest) = (rdd.sample(0.7, n), groups(&self.model));
                let drawn = sample.collect().unwrap();
                for (key, value) in &drawn {
                    let values = rest.get_mut(key).unwrap();
                    values.remove(values.iter().position(|other| other == value).unwrap());
                }
                ("sample", Self { rdd: sample, model: drawn, ordered: true })
            }
            _ => return None,
        })
    }

    fn shuffle(&self, random: &mut Rng) -> Option<(&'static str, Self)> {
        let (rdd, records, n) = (&self.rdd, self.model.iter().copied(), random.usize(1..5));
        let sums = groups(&self.model).into_iter().map(|(key, values)| (key, sum(&values)));
        Some(match random.u8(..8) {
            0 => ("reduce_by_key", Self::unordered(rdd.reduce_by_key(u64::wrapping_add), sums)),
            1 => ("group_by_key", Self::unordered(rdd.group_by_key_in(n).map_values(|all| sum(&all)), sums)),
            2 => {
                let rdd = rdd.aggregate_by_key(0, u64::wrapping_add, u64::wrapping_add);
                ("aggregate_by_key", Self::unordered(rdd, sums))
            }
            3 => ("distinct", Self::unordered(rdd.distinct(), BTreeSet::from_iter(records))),
            4 => ("repartition", Self::unordered(rdd.repartition(n), records)),
            5 => ("partition_by", Self::unordered(rdd.partition_by(n), records)),
            6 => ("sort", Self { rdd: rdd.sort_in(n), model: sorted(self.model.clone()), ordered: true }),
            _ => {
                let mut model = self.model.clone();
                model.sort_by_key(|pair| pair.0);
                ("sort_by_key", self.in_order(rdd.sort_by_key(), model))
            }
        })
    }

    fn combine(&self, other: &Self, random: &mut Rng) -> Option<(&'static str, Self)> {
        let (a, b, records) = (&self.rdd, &other.rdd, self.model.iter().copied());
        let (others, right) = (BTreeSet::from_iter(other.model.iter().copied()), groups(&other.model));
        let matches: usize = self.model.iter().map(|(key, _)| right.get(key).map_or(1, Vec::len)).sum();
        let joined = |keep: fn(&(Option<u64>, Option<u64>)) -> bool| {
            let rows = outer_join(&self.model, &other.model).into_iter();
            rows.filter(move |(_, row)| keep(row)).map(|(key, row)| (key, both(row)))
        };
        let few_partitions = a.num_partitions().unwrap() * b.num_partitions().unwrap() <= 40;
        Some(match random.u8(..9) {
            0 if few_partitions => ("union", Self::unordered(a.union(b), records.chain(other.model.clone()))),
            1 if few_partitions && self.model.len() * other.model.len() < MOST_RECORDS => {
                let f = |(a, b): (Pair, Pair)| (a.0.wrapping_mul(97) ^ b.0, mix(a.1, b.1));
                let model = records.flat_map(|a| other.model.iter().map(move |&b| f((a, b))));
                ("cartesian", Self::unordered(a.cartesian(b).map(f), model))
            }
            2 => {
                let model = BTreeSet::from_iter(records.filter(|pair| others.contains(pair)));
                ("intersection", Self::unordered(a.intersection(b), model))
            }
            3 => ("subtract", Self::unordered(a.subtract(b), records.filter(|pair| !others.contains(pair)))),
            4 => {
                let all = groups(&[&self.model[..], &other.model].concat());
                let rdd = a.cogroup(b).map_values(|(left, right)| sum(&[left, right].concat()));
                ("cogroup", Self::unordered(rdd, all.into_iter().map(|(key, values)| (key, sum(&values)))))
            }
            _ if matches > MOST_RECORDS => return None,
            5 => {
                let rdd = a.join(b).map_values(|(a, b)| mix(a, b));
                ("join", Self::unordered(rdd, joined(|row| row.0.and(row.1).is_some())))
            }
            6 => {
                let rdd = a.left_outer_join(b).map_values(|(a, b)| both((Some(a), b)));
                ("left_outer_join", Self::unordered(rdd, joined(|row| row.0.is_some())))
            }
            7 => {
                let rdd = a.right_outer_join(b).map_values(|(a, b)| both((a, Some(b))));
                ("right_outer_join", Self::unordered(rdd, joined(|row| row.1.is_some())))
            }
            8 => ("full_outer_join", Self::unordered(a.full_outer_join(b).map_values(both), joined(|_| true))),
            _ => return None,
        })
    }

    /// A key's values must fit in a task's share of the tiny budget.
    fn is_modest(&self) -> bool {
        self.model.len() <= MOST_RECORDS && groups(&self.model).values().all(|values| values.len() < 500)
    }

    fn check(&self, random: &mut Rng, story: &str) {
        let (records, ascending) = (self.rdd.collect().expect(story), sorted(self.model.clone()));
        assert!(if self.ordered { records == self.model } else { sorted(records.clone()) == ascending }, "{story}");
        let n = random.usize(..40).min(records.len());
        let agrees = match random.u8(..6) {
            0 => self.rdd.count().unwrap() == records.len() as u64,
            1 => self.rdd.take_ordered(n).unwrap() == ascending[..n],
            2 => self.rdd.top(n).unwrap().iter().eq(ascending.iter().rev().take(n)),
            3 => self.rdd.take(n).unwrap() == records[..n],
            4 => self.rdd.to_local_iterator().map(Result::unwrap).eq(records),
            _ => self.rdd.count_by_key().unwrap().len() == groups(&records).len(),
        };
        assert!(agrees, "a second action disagrees: {story}");
    }
}

fn random_chains_match_the_model(ctx: &Context, folder: &Path) {
    for seed in 0..std::env::var("ENGINE_CHAINS").map_or(30, |count| count.parse().unwrap()) {
        let random = &mut Rng::with_seed(seed);
        let (mut twins, mut story) =
            (vec![Twin::source(ctx, random), Twin::source(ctx, random)], format!("seed {seed}:"));
        while twins.len() < 10 {
            let (last, other) = (&twins[twins.len() - 1], random.usize(..twins.len()));
            let step = match random.u8(..3) {
                0 => last.narrow(random, folder),
                1 => last.shuffle(random),
                _ => last.combine(&twins[other], random),
            };
            if let Some((name, twin)) = step.filter(|(_, twin)| twin.is_modest()) {
                story += &format!(" {name}");
                twins.push(twin);
            }
        }
        twins[9].check(random, &story);
        twins[random.usize(2..9)].check(random, &story);
    }
}
