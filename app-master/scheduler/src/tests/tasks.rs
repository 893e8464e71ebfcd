//! Placing and retrying tasks.

use super::*;

#[test]
fn tasks_are_spread_over_the_offered_slots_and_no_further() {
    let mut rig = Rig::default();
    rig.submit(&source(9));
    let executors: Vec<_> = rig.offer(&[(A, 3), (B, 1)]).iter().map(|launch| launch.executor).collect();
    assert_eq!(executors, [A, B, A, A]);
    assert_eq!(rig.tasks.backlog(), 9);
}

#[test]
fn a_reducer_goes_where_its_input_is_but_does_not_wait_for_it() {
    let mut rig = Rig::default();
    rig.submit(&shuffled(&source(1), 3));
    rig.run::<1>(&[B]);
    let placed: Vec<_> = rig.offer(&[(A, 3), (B, 2)]).iter().map(|launch| launch.executor).collect();
    assert_eq!(placed, [B, B, A]);
}

#[test]
fn a_task_may_fail_three_times() {
    let mut rig = Rig::default();
    rig.submit(&source(1));
    for _ in 0..3 {
        let [task] = rig.launch(&[A]);
        rig.fail(&task, TaskFailure::Error("flaky".into()));
    }
    rig.run::<1>(&[A]);
    rig.assert_all_succeeded();
}

#[test]
fn scenario_05_a_fourth_failure_fails_every_job_that_needs_the_stage_with_the_last_error() {
    let (mut rig, shared) = (Rig::default(), shuffled(&source(2), 1));
    let jobs = [rig.submit(&shared), rig.submit(&shuffled(&shared, 1))];
    let [bystander, mut task] = rig.launch(&[A]);
    for attempt in 1..4 {
        rig.fail(&task, TaskFailure::Error(format!("error {attempt}")));
        [task] = rig.launch(&[A]);
    }
    rig.fail(&task, TaskFailure::Error("error 4".into()));
    for job in jobs {
        rig.assert_failed(job, "partition 1 failed 4 times");
        rig.assert_failed(job, "error 4");
    }
    assert_eq!(rig.killed, [bystander.task.id]);
    rig.assert_idle();
}

#[test]
fn scenario_07_a_failure_that_must_recur_is_not_retried() {
    let mut rig = Rig::default();
    let job = rig.submit(&source(1));
    let [task] = rig.launch(&[A]);
    rig.fail(&task, TaskFailure::Fatal("cannot encode".into()));
    rig.assert_failed(job, "partition 0 failed in action at");
}

#[test]
fn scenario_06_an_executors_crash_counts_against_its_tasks_but_its_being_stopped_does_not() {
    let mut rig = Rig::default();
    let job = rig.submit(&source(1));
    for (executor, counts) in (0..).zip([false, false, true, false, true, true, true]) {
        rig.launch::<1>(&[ExecutorId(executor)]);
        rig.lose(ExecutorId(executor), counts);
    }
    rig.assert_failed(job, "killed for memory");
}

#[test]
fn scenario_16_a_result_from_an_executor_that_was_given_up_on_is_ignored() {
    let mut rig = Rig::default();
    let job = rig.submit(&source(1));
    let [late] = rig.launch(&[A]);
    rig.lose(A, true);
    let [retry] = rig.launch(&[B]);
    rig.succeed(&late);
    rig.succeed(&retry);
    assert_eq!(rig.results[&(job, 0)], retry.task.id);
}

#[test]
fn scenario_27_an_attempt_that_failed_or_outlived_its_stage_is_never_committed() {
    let mut rig = Rig::default();
    let (job, cancelled) = (rig.submit(&source(1)), rig.submit(&source(1)));
    let [failed, outliving] = rig.launch(&[A]);
    rig.fail(&failed, TaskFailure::Error("its result could not be fetched".into()));
    rig.cancel(cancelled);
    let [retry] = rig.launch(&[A]);
    [&failed, &outliving, &retry].into_iter().for_each(|task| rig.succeed(task));
    assert_eq!(rig.results, [((job, 0), retry.task.id)].into());
}
