//! Cutting, ordering, sharing and cancelling stages.

use super::*;

#[test]
fn scenario_01_a_job_with_no_partitions_succeeds_at_once() {
    let mut rig = Rig::default();
    rig.submit(&Node::new(
        CallSite::caller("empty"),
        Ok(code()),
        Vec::new(),
        Partitions::Splits(Box::new(|| Ok(vec![]))),
    ));
    rig.assert_all_succeeded();
}

#[test]
fn independent_parents_run_side_by_side_and_their_child_waits_for_both() {
    let mut rig = Rig::default();
    rig.submit(&zipped(&[&shuffled(&source(1), 3), &shuffled(&source(1), 3)]));
    let [left, right] = rig.launch(&[A]);
    rig.succeed(&left);
    let [] = rig.launch(&[A]);
    rig.succeed(&right);
    assert_eq!(rig.run(&[A]), [0, 1, 2]);
    rig.assert_all_succeeded();
}

#[test]
fn scenario_02_a_shuffle_reached_by_two_paths_and_two_jobs_has_one_map_stage() {
    let (mut rig, shared) = (Rig::default(), shuffled(&source(2), 1));
    rig.submit(&zipped(&[&zipped(&[&shared]), &shared]));
    rig.submit(&shared);
    assert_eq!(rig.run(&[A]), [0, 1]);
    assert_eq!(rig.run(&[A]), [0, 0]);
    rig.assert_all_succeeded();
}

#[test]
fn scenario_03_a_stage_whose_output_exists_is_skipped() {
    let (mut rig, rdd) = (Rig::default(), shuffled(&source(2), 1));
    rig.submit(&rdd);
    rig.run::<2>(&[A]);
    rig.run::<1>(&[A]);
    rig.submit(&rdd);
    rig.run::<1>(&[A]);
    rig.assert_all_succeeded();
}

#[test]
fn scenario_22_cancelling_kills_only_stages_that_no_other_job_needs() {
    let (mut rig, shared) = (Rig::default(), shuffled(&source(1), 1));
    let survivor = rig.submit(&shared);
    let cancelled = rig.submit(&zipped(&[&shared, &shuffled(&source(1), 1)]));
    let [shared_map, own_map] = rig.launch(&[A]);
    rig.cancel(cancelled);
    assert_eq!(rig.killed, [own_map.task.id]);
    rig.succeed(&own_map);
    rig.succeed(&shared_map);
    rig.run::<1>(&[A]);
    rig.assert_failed(cancelled, "cancelled");
    assert!(rig.ended[&survivor].is_ok());
    rig.assert_idle();
}

#[test]
fn scenario_23_a_shared_stage_outlives_the_job_that_started_it() {
    let (mut rig, shared) = (Rig::default(), shuffled(&source(1), 1));
    let (first, second) = (rig.submit(&shared), rig.submit(&shared));
    let [map] = rig.launch(&[A]);
    rig.cancel(first);
    rig.fail(&map, TaskFailure::Error("once".into()));
    rig.run::<1>(&[A]);
    rig.run::<1>(&[A]);
    assert!(rig.ended[&second].is_ok());
}

#[test]
fn an_operator_that_could_not_be_encoded_fails_its_job_without_a_task() {
    let mut rig = Rig::default();
    let broken =
        Node::new(CallSite::caller("map"), Err(Error::Encoding("no".into())), Vec::new(), Partitions::Fixed(1));
    let job = rig.submit(&shuffled(&broken, 1));
    rig.assert_failed(job, "no");
    rig.assert_idle();
}

#[test]
fn a_very_deep_lineage_is_scheduled_and_dropped_without_recursion() {
    const DEPTH: usize = 20_000;
    let mut rig = Rig::default();
    rig.submit(&(0..DEPTH).fold(source(1), |rdd, _| shuffled(&rdd, 1)));
    for _ in 0..=DEPTH {
        rig.run::<1>(&[A]);
    }
    rig.assert_all_succeeded();
}

/// Runs one task at a time until none is left, and gives the stage of each.
fn stages_as_run(rig: &mut Rig, executor: ExecutorId) -> Vec<u64> {
    let next = || {
        let launch = rig.offer(&[(executor, 1)]).pop()?;
        rig.succeed(&launch);
        Some(launch.task.set.stage.0)
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn rounds_that_all_read_one_input_are_numbered_as_they_run() {
    let (mut rig, links) = (Rig::default(), shuffled(&source(1), 1));
    rig.submit(&(0..10).fold(Arc::clone(&links), |ranks, _| shuffled(&zipped(&[&links, &ranks]), 1)));
    assert_eq!(stages_as_run(&mut rig, A), Vec::from_iter(0..12));
    rig.assert_all_succeeded();
}

#[test]
fn branches_are_numbered_as_they_run_side_by_side_and_a_skipped_stage_takes_no_number() {
    let chain = |length| (0..length).fold(source(1), |rdd, _| shuffled(&rdd, 1));
    let (mut rig, long, short) = (Rig::default(), chain(3), chain(2));
    rig.submit(&zipped(&[&long, &short]));
    for expected in [&[0, 1][..], &[2, 3], &[4], &[5]] {
        let launches = rig.offer(&[(A, 9)]);
        assert_eq!(Vec::from_iter(launches.iter().map(|launch| launch.task.set.stage.0)), expected);
        launches.iter().for_each(|launch| rig.succeed(launch));
    }
    rig.submit(&shuffled(&long, 1));
    assert_eq!(stages_as_run(&mut rig, A), [6, 7]);
    rig.assert_all_succeeded();
}

#[test]
fn stages_that_redo_lost_output_take_new_numbers_with_parents_first() {
    let mut rig = Rig::default();
    rig.submit(&(0..3).fold(source(1), |rdd, _| shuffled(&rdd, 1)));
    for _ in 0..3 {
        rig.run::<1>(&[A]);
    }
    let [last] = rig.launch(&[B]);
    rig.fail_to_fetch(&last, A);
    assert_eq!(stages_as_run(&mut rig, B), [4, 5, 6, 3]);
    rig.assert_all_succeeded();
}
