//! The real event loop, allocation and links against a simulated cluster, where messages are late, lost or repeated and
//! anything may fail.
//!
//! A seed fixes a whole run. `SEEDS=7..8 cargo test -p stokehold-scheduler simulation` replays one, and a wider range
//! tries more.

mod executor;
mod faults;
mod manager;
mod network;
mod workload;
mod world;

use std::panic;

use world::World;

use super::*;

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("SEEDS") else { return 0..1000 };
    let (first, end) = range.split_once("..").expect("SEEDS is a range such as 0..1000");
    first.parse().unwrap()..end.parse().unwrap()
}

/// The complaint of the first seed that has one.
fn first_failure(seeds: Range<u64>, sabotage: fn(&mut World)) -> Option<String> {
    seeds.into_iter().find_map(|seed| {
        let run = || {
            let mut world = World::new(seed);
            sabotage(&mut world);
            world.run()
        };
        let complaint = panic::catch_unwind(run).err()?;
        let text = complaint.downcast_ref::<String>().map(String::as_str).or(complaint.downcast_ref().copied());
        Some(format!("seed {seed}: {}", text.unwrap_or_default()))
    })
}

#[test]
fn every_job_ends_exact_or_for_a_reason_and_the_books_balance() {
    assert_eq!(first_failure(seeds(), |_| {}), None);
}

#[test]
fn a_seed_replays() {
    for seed in 0..20 {
        assert_eq!(World::new(seed).run(), World::new(seed).run());
    }
}

#[test]
fn a_broken_epoch_check_is_caught() {
    let failure = first_failure(0..1000, |world| world.driver.event_loop.dag.outputs.ignores_epochs = true).unwrap();
    assert!(failure.contains("old news"), "{failure}");
}

#[test]
fn a_digest_that_misses_changes_is_caught() {
    let failure = first_failure(0..1000, |world| world.blind_digests = true).unwrap();
    assert!(failure.contains("wrong records"), "{failure}");
}
