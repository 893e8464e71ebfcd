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
fn scenario_08_a_fetch_failure_reruns_the_missing_maps_and_then_the_unfinished_reducers() {
    let (mut rig, _, [finished, failed]) = reducing();
    rig.succeed(&finished);
    rig.fail_to_fetch(&failed, A);
    assert_eq!(rig.run(&[B]), [0]);
    assert_eq!(rig.run(&[B]), [1]);
    rig.assert_all_succeeded();
}

#[test]
fn scenario_09_many_fetch_failures_in_one_attempt_are_one_strike_and_one_resubmission() {
    let (mut rig, _, reducers) = reducing::<5>();
    reducers.iter().for_each(|reducer| rig.fail_to_fetch(reducer, A));
    rig.run::<1>(&[B]);
    rig.run::<5>(&[B]);
    rig.assert_all_succeeded();
}

#[test]
fn scenario_11_a_late_fetch_failure_spares_newer_output_on_the_same_executor() {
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
fn scenario_12_four_attempts_that_lose_their_input_fail_the_job() {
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
fn scenario_18_a_zombies_success_counts_and_the_live_attempt_skips_that_partition() {
    let (mut rig, job, [failed, zombie]) = reducing();
    rig.fail_to_fetch(&failed, A);
    rig.run::<1>(&[B]);
    rig.succeed(&zombie);
    assert_eq!(rig.run(&[B]), [0]);
    assert_eq!(rig.results[&(job, 1)], zombie.task.id);
    rig.assert_all_succeeded();
}

#[test]
fn scenario_26_of_two_successes_for_a_partition_only_the_first_is_delivered_and_so_committed() {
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
fn scenario_17_output_lost_while_its_stage_runs_is_recomputed_before_any_child_starts() {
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
fn scenario_16_a_map_success_planned_before_its_executors_loss_is_not_registered() {
    let (mut rig, _, [reducer]) = reducing();
    rig.submit(&shuffled(&source(1), 1));
    let [suspect] = rig.launch(&[A]);
    rig.fail_to_fetch(&reducer, A);
    rig.succeed(&suspect);
    let maps = rig.launch::<2>(&[B]);
    assert!(maps.iter().all(|launch| matches!(launch.task.kind, TaskKind::ShuffleMap(_))));
}

#[test]
fn scenario_04_a_skipped_stages_lost_output_reruns_back_through_its_parents() {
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
fn scenario_24_a_rerun_that_differs_reruns_finished_reducers_and_ignores_old_ones() {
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
fn scenario_24_a_rerun_that_differs_voids_every_later_shuffle() {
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

#[test]
fn scenario_06_fetch_failures_and_kills_are_not_among_a_tasks_four_tries() {
    let (mut rig, _, [mut reducer]) = reducing();
    for _ in 0..3 {
        rig.fail_to_fetch(&reducer, A);
        rig.run::<1>(&[A]);
        [reducer] = rig.launch(&[B]);
    }
    for failure in [TaskFailure::Killed, TaskFailure::Error("flaky".into())].iter().cycle().take(7) {
        rig.fail(&reducer, failure.clone());
        [reducer] = rig.launch(&[B]);
    }
    rig.succeed(&reducer);
    rig.assert_all_succeeded();
}

#[test]
fn scenario_10_a_fetch_failure_from_an_older_attempt_leaves_the_live_one_alone() {
    let (mut rig, _, [first, old @ ..]) = reducing::<5>();
    rig.fail_to_fetch(&first, A);
    rig.run::<1>(&[B]);
    let live = rig.launch::<5>(&[B]);
    old.iter().for_each(|zombie| rig.fail_to_fetch(zombie, A));
    let [] = rig.launch(&[B]);
    live.iter().for_each(|task| rig.succeed(task));
    rig.assert_all_succeeded();
}

#[test]
fn scenario_12_strikes_are_counted_per_stage_and_forgotten_with_its_success() {
    let (mut rig, rdd) = (Rig::default(), shuffled(&source(1), 1));
    for job in 0..2 {
        rig.submit(&rdd);
        if job == 0 {
            rig.run::<1>(&[A]);
        }
        for _ in 0..3 {
            let [reducer] = rig.launch(&[B]);
            rig.fail_to_fetch(&reducer, A);
            rig.run::<1>(&[A]);
        }
        rig.run::<1>(&[B]);
    }
    rig.assert_all_succeeded();
}

#[test]
fn scenario_13_a_lost_executors_finished_maps_run_again_with_its_running_ones() {
    let mut rig = Rig::default();
    rig.submit(&shuffled(&source(3), 1));
    let [finished, elsewhere, _running] = rig.launch(&[A, B]);
    rig.succeed(&finished);
    rig.succeed(&elsewhere);
    rig.lose(A, true);
    assert_eq!([rig.run(&[B]), rig.run(&[B])], [[2], [0]]);
    rig.run::<1>(&[B]);
    rig.assert_all_succeeded();
}

#[test]
fn scenario_19_only_the_newest_attempt_launches_tasks() {
    let mut rig = Rig::default();
    rig.submit(&shuffled(&source(1), 3));
    for attempt in 0..3 {
        rig.run::<1>(&[A]);
        let launched = rig.offer(&[(B, 1)]);
        assert_eq!((launched[0].task.set.attempt, rig.tasks.backlog()), (attempt, 3));
        rig.fail_to_fetch(&launched[0], A);
    }
    rig.run::<1>(&[A]);
    assert!(rig.launch::<3>(&[B]).iter().all(|launch| launch.task.set.attempt == 3));
}

#[test]
fn scenario_20_a_second_success_for_a_result_partition_is_dropped() {
    let (mut rig, job, [failed, zombie]) = reducing();
    rig.fail_to_fetch(&failed, A);
    rig.run::<1>(&[B]);
    let [retry, twin] = rig.launch(&[B]);
    [&zombie, &twin, &retry].into_iter().for_each(|task| rig.succeed(task));
    assert_eq!(rig.results[&(job, 1)], zombie.task.id);
    rig.assert_all_succeeded();
}

#[test]
fn output_lost_with_a_preempted_executor_costs_no_strike() {
    let mut rig = Rig::default();
    rig.submit(&shuffled(&source(1), 1));
    for holder in (10..20).map(ExecutorId) {
        rig.run::<1>(&[holder]);
        let [reducer] = rig.launch(&[B]);
        rig.lose(holder, false);
        rig.fail_to_fetch(&reducer, holder);
    }
    rig.run::<1>(&[B]);
    rig.run::<1>(&[B]);
    rig.assert_all_succeeded();
}

#[test]
fn a_stage_that_gets_further_each_time_may_lose_its_input_any_number_of_times() {
    let mut rig = Rig::default();
    rig.submit(&shuffled(&source(1), 10));
    for _ in 0..9 {
        rig.run::<1>(&[A]);
        let reducers = rig.offer(&[(B, 2)]);
        rig.succeed(&reducers[0]);
        rig.fail_to_fetch(&reducers[1], A);
    }
    rig.run::<1>(&[A]);
    rig.run::<1>(&[B]);
    rig.assert_all_succeeded();
}
