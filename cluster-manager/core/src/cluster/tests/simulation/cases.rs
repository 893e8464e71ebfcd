//! Which seeds are run, and the proof that the simulation notices when a check of the epoch is missing.

use std::ops::Range;

use super::*;

fn seeds(default: u64) -> Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else { return 0..default };
    let (from, to) = text.split_once("..").unwrap_or(("0", &text));
    from.parse().unwrap()..to.parse().unwrap()
}

fn for_each_seed(run: impl Fn(u64)) {
    struct NameOnFailure(u64);
    impl Drop for NameOnFailure {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("replay this with SEEDS={}..{}", self.0, self.0 + 1);
            }
        }
    }
    for seed in seeds(100) {
        let _named = NameOnFailure(seed);
        run(seed);
    }
}

#[test]
fn whatever_is_lost_no_program_runs_twice_and_every_application_ends_with_its_true_result() {
    for_each_seed(|seed| Simulation::mischievous(seed).run());
}

#[test]
fn a_guarantee_does_not_take_back_what_was_given_up_to_end_a_stall() {
    [49_084, 61_976, 75_362, 98_105].into_iter().for_each(|seed| Simulation::new(seed).run());
}

#[test]
fn a_deposed_manager_does_no_harm() {
    for_each_seed(|seed| TwoManagers::new(seed, Checks::ALL).run());
}

#[test]
fn drivers_that_keep_each_other_from_any_executor_do_not_wait_for_ever() {
    TwoManagers::new(1285, Checks::ALL).run();
}

/// Demands that each of the `harms` fails one of the first seeds, which passes with all the checks.
///
/// The test harness captures what the panics print. `--nocapture` shows it, and the first seed for each harm.
fn assert_comes_to(checks: Checks, harms: &[&str]) {
    let mut missing = harms.to_vec();
    for seed in 0..500 {
        let Err(panic) = std::panic::catch_unwind(|| TwoManagers::new(seed, checks).run()) else { continue };
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        let message = message.unwrap_or_default();
        let Some(at) = missing.iter().position(|harm| message.contains(harm)) else { continue };
        TwoManagers::new(seed, Checks::ALL).run();
        println!("with {checks:?}, seed {seed} fails: {message}");
        missing.remove(at);
        if missing.is_empty() {
            return;
        }
    }
    panic!("with {checks:?}, no seed fails with {missing:?}");
}

#[test]
fn without_the_check_on_writes_a_deposed_manager_spoils_the_store() {
    assert_comes_to(Checks { writes: false, ..Checks::ALL }, &["does not have that submission", "is overbooked"]);
}

#[test]
fn without_the_check_on_replies_a_deposed_manager_ends_live_containers() {
    assert_comes_to(Checks { replies: false, ..Checks::ALL }, &["a reply ended", "a node's orders ended"]);
}

#[test]
fn without_the_check_on_deletions_a_deposed_manager_deletes_live_pods() {
    assert_comes_to(Checks { deletions: false, ..Checks::ALL }, &["a deletion ended"]);
}

#[test]
fn without_any_check_an_id_is_given_twice_and_a_program_runs_twice() {
    let none = Checks { writes: false, replies: false, deletions: false };
    assert_comes_to(none, &["acknowledged for two submissions", "runs twice"]);
}
