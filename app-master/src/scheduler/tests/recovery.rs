//! Lost map output: fetch failures, epochs, zombie attempts and reruns that differ.

use super::*;

/// Map 0 has run on `A` and map 1 on `B`, and `N` reducers are running on `B`.
fn reducing<const N: usize>() -> (Rig, JobId, [Launch; N]) {
    let mut rig = Rig::default();
    let job = rig.submit(&shuffled(&source(2), N));
    rig.run::<2>(&[A, B]);
    let reducers = rig.launch(&[B]);
    (rig, job, reducers)
}

#[test]
fn a_fetch_failure_reruns_the_missing_maps_and_then_the_unfinished_reducers() {
    let (mut rig, _, [finished, failed]) = reducing();
    rig.succeed(&finished);
    rig.fail_to_fetch(&failed, A);
    assert_eq!(rig.run(&[B]), [0]);
    assert_eq!(rig.run(&[B]), [1]);
    rig.assert_all_succeeded();
}

#[test]
fn many_fetch_failures_in_one_attempt_are_one_strike_and_one_resubmission() {
    let (mut rig, _, reducers) = reducing::<5>();
    reducers.iter().for_each(|reducer| rig.fail_to_fetch(reducer, A));
    rig.run::<1>(&[B]);
    rig.run::<5>(&[B]);
    rig.assert_all_succeeded();
}

#[test]
fn a_late_fetch_failure_spares_newer_output_on_the_same_executor() {
    let (mut rig, _, [first, late]) = reducing();
    rig.fail_to_fetch(&first, A);
    rig.run::<1>(&[A]);
    rig.fail_to_fetch(&late, A);
    let [retry, other] = rig.launch(&[B]);
    rig.fail_to_fetch(&retry, B);
    assert_eq!(rig.run(&[A]), [1], "only the map on B is missing");
    rig.succeed(&other);
    rig.run::<1>(&[A]);
    rig.assert_all_succeeded();
}

#[test]
fn four_attempts_that_lose_their_input_fail_the_job() {
    let (mut rig, job, [mut reducer]) = reducing();
    for _ in 0..3 {
        rig.fail_to_fetch(&reducer, A);
        rig.run::<1>(&[A]);
        [reducer] = rig.launch(&[B]);
    }
    rig.fail_to_fetch(&reducer, A);
    rig.assert_failed(job, "lost its input 4 times");
    rig.assert_idle();
}

#[test]
fn a_zombies_success_counts_and_the_live_attempt_skips_that_partition() {
    let (mut rig, job, [failed, zombie]) = reducing();
    rig.fail_to_fetch(&failed, A);
    rig.run::<1>(&[B]);
    rig.succeed(&zombie);
    assert_eq!(rig.run(&[B]), [0]);
    assert_eq!(rig.results[&(job, 1)], zombie.task.id);
    rig.assert_all_succeeded();
}

#[test]
fn of_two_successes_for_a_partition_only_the_first_is_delivered_and_so_committed() {
    let (mut rig, job, [failed, zombie]) = reducing();
    rig.fail_to_fetch(&failed, A);
    rig.run::<1>(&[B]);
    let [retry, twin] = rig.launch(&[B]);
    rig.succeed(&twin);
    rig.succeed(&zombie);
    rig.succeed(&retry);
    assert_eq!(rig.results[&(job, 1)], twin.task.id);
    rig.assert_all_succeeded();
}

#[test]
fn output_lost_while_its_stage_runs_is_recomputed_before_any_child_starts() {
    let mut rig = Rig::default();
    rig.submit(&shuffled(&source(2), 3));
    let [on_a, on_b] = rig.launch(&[A, B]);
    rig.succeed(&on_a);
    rig.lose(A, true);
    rig.succeed(&on_b);
    assert_eq!(rig.run(&[B]), [0]);
    rig.run::<3>(&[B]);
    rig.assert_all_succeeded();
}

#[test]
fn a_map_success_planned_before_its_executors_loss_is_not_registered() {
    let (mut rig, _, [reducer]) = reducing();
    rig.submit(&shuffled(&source(1), 1));
    let [suspect] = rig.launch(&[A]);
    rig.fail_to_fetch(&reducer, A);
    rig.succeed(&suspect);
    let maps = rig.launch::<2>(&[B]);
    assert!(maps.iter().all(|launch| matches!(launch.task.kind, TaskKind::ShuffleMap(_))));
}

#[test]
fn a_skipped_stages_lost_output_reruns_back_through_its_parents() {
    let (mut rig, rdd) = (Rig::default(), shuffled(&shuffled(&source(2), 1), 1));
    rig.submit(&rdd);
    rig.run::<2>(&[B, A]);
    rig.run::<1>(&[A]);
    rig.run::<1>(&[A]);
    rig.lose(A, true);
    rig.submit(&rdd);
    assert_eq!(rig.run(&[B]), [1]);
    rig.run::<1>(&[B]);
    rig.run::<1>(&[B]);
    rig.assert_all_succeeded();
}

#[test]
fn a_rerun_that_differs_reruns_finished_reducers_and_ignores_old_ones() {
    let (mut rig, job, [finished, failed, zombie]) = reducing();
    rig.succeed(&finished);
    rig.fail_to_fetch(&failed, A);
    let [rerun] = rig.launch(&[B]);
    rig.succeed_with_digest(&rerun, 7);
    assert_eq!(rig.killed, [zombie.task.id]);
    rig.succeed(&zombie);
    assert_eq!(rig.run(&[B]), [0, 1, 2]);
    assert!((0..3).all(|partition| rig.results[&(job, partition)] > rerun.task.id));
    rig.assert_all_succeeded();
}

#[test]
fn a_rerun_that_differs_voids_every_later_shuffle() {
    let (mut rig, first) = (Rig::default(), shuffled(&source(1), 2));
    let last = shuffled(&shuffled(&first, 3), 1);
    rig.submit(&last);
    rig.run::<1>(&[A]);
    rig.run::<2>(&[B]);
    rig.run::<3>(&[B]);
    rig.run::<1>(&[B]);
    rig.lose(A, true);
    rig.submit(&first);
    let [rerun] = rig.launch(&[B]);
    rig.succeed_with_digest(&rerun, 7);
    rig.run::<2>(&[B]);

    rig.submit(&last);
    rig.run::<2>(&[B]);
    rig.run::<3>(&[B]);
    rig.run::<1>(&[B]);
    rig.assert_all_succeeded();
}
