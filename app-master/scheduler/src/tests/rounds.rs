//! Jobs that compute their partitions in several rounds, and the limit on results.

use super::*;

#[test]
fn a_round_runs_only_its_partitions_and_leaves_the_job_open() {
    let mut rig = Rig::default();
    let job = rig.open(&shuffled(&source(2), 9));
    rig.round(job, 0..1);
    rig.run::<2>(&[A]);
    assert_eq!(rig.run(&[A]), [0]);
    rig.round(job, 1..3);
    assert_eq!(rig.run(&[A]), [1, 2]);
    assert_eq!((rig.rounds_ended, rig.ended.len()), (2, 0));
    rig.cancel(job);
    rig.assert_idle();
}

/// A job whose first round has returned, and whose only map output has been lost since.
fn after_one_round() -> (Rig, JobId, Arc<Node>) {
    let (mut rig, rdd) = (Rig::default(), shuffled(&source(1), 2));
    let job = rig.open(&rdd);
    rig.round(job, 0..1);
    rig.run::<1>(&[A]);
    rig.run::<1>(&[A]);
    rig.lose(A, true);
    (rig, job, rdd)
}

#[test]
fn a_rerun_that_is_the_same_lets_the_next_round_go_on() {
    let (mut rig, job, _) = after_one_round();
    rig.round(job, 1..2);
    rig.run::<1>(&[B]);
    assert_eq!(rig.run(&[B]), [1]);
    assert_eq!(rig.rounds_ended, 2);
}

#[test]
fn scenario_25_a_rerun_that_differs_fails_a_job_that_has_returned_results() {
    let (mut rig, job, _) = after_one_round();
    rig.round(job, 1..2);
    let [rerun] = rig.launch(&[B]);
    rig.succeed_with_digest(&rerun, 7);
    rig.assert_failed(job, "recomputed and differs");
    rig.assert_idle();
}

#[test]
fn another_jobs_rerun_fails_it_between_rounds_too() {
    let (mut rig, job, rdd) = after_one_round();
    let other = rig.submit(&rdd);
    let [rerun] = rig.launch(&[B]);
    rig.succeed_with_digest(&rerun, 7);
    rig.assert_failed(job, "recomputed and differs");
    rig.run::<2>(&[B]);
    assert!(rig.ended[&other].is_ok());
    rig.assert_idle();
}

#[test]
fn scenario_07_results_are_summed_once_per_partition_and_refused_past_the_limit() {
    let mut rig = Rig::default();
    let job = rig.submit(&source(3));
    let launches = rig.launch::<3>(&[A]);
    let set = launches[0].task.set;
    for (partition, size) in [(0, 600), (0, 600), (1, 400)] {
        rig.tell(DagEvent::ResultAnnounced { set, portion: partition, size });
    }
    assert!(rig.ended.is_empty());
    rig.tell(DagEvent::ResultAnnounced { set, portion: 2, size: 1 });
    rig.assert_failed(job, "max_result_size");
    assert_eq!(rig.killed.len(), 3);
    rig.assert_idle();
}
