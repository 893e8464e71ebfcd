//! Sending short tasks ahead, and copying stragglers.

use super::wired::{Sent, Wired};
use super::*;
use crate::event_loop::Event;
use crate::messages::{ToDriver, ToExecutor};
use crate::settings::{ClusterSettings, Limits};
use crate::task::{StatusUpdate, TaskDescription};

const SHORT: Duration = Duration::from_micros(10);
const LONG: Duration = Duration::from_secs(1);

fn cluster(executors: &[ExecutorId], speculation: bool) -> Wired {
    let limits = Limits { min: 9, max: None, slots_per_executor: 1 };
    let mut wired = Wired::new(limits, ClusterSettings { speculation, ..ClusterSettings::default() });
    executors.iter().for_each(|&executor| wired.add_executor(host(executor), 1));
    wired
}

/// Ends all the launched tasks, and returns how many they were.
fn run_round(wired: &mut Wired, run_time: Duration) -> usize {
    let launches = wired.take().0;
    launches.iter().for_each(|launch| wired.succeed(launch, run_time));
    launches.len()
}

#[test]
fn only_short_tasks_are_sent_before_a_slot_is_free() {
    for (run_time, rounds) in [(SHORT, [1, 2, 4, 8]), (LONG, [1; 4])] {
        let mut wired = cluster(&[A], false);
        wired.submit(&source(100));
        assert_eq!([(); 4].map(|()| run_round(&mut wired, run_time)), rounds);
    }
}

#[test]
fn tasks_that_wait_behind_a_long_one_are_recalled_and_run_elsewhere() {
    let mut wired = cluster(&[A], false);
    wired.submit(&source(3));
    run_round(&mut wired, SHORT);
    let queued = wired.take().0.remove(1).1;
    wired.add_executor(host(B), 1);
    wired.wait(wired.event_loop.next_deadline().unwrap() - wired.now);
    assert!(matches!(wired.take().1[..], [Sent::To(A, ToExecutor::Recall)]));
    wired.tell(Event::FromExecutor(A, ToDriver::Status(vec![StatusUpdate::unstarted(queued.id)])));
    assert!(
        matches!(&wired.take().0[..], [(B, task)] if task.portion.partitions.start == queued.portion.partitions.start)
    );
    assert_eq!(wired.event_loop.next_deadline(), None);
}

#[test]
fn a_crash_with_queued_tasks_blames_none_of_them_but_ends_the_queueing() {
    let mut wired = cluster(&[A], false);
    let (_, updates) = wired.submit(&source(50));
    run_round(&mut wired, SHORT);
    let crashes = (1..).map(ExecutorId).take_while(|&executor| {
        assert_eq!(wired.take().0.len(), if executor == A { 2 } else { 1 });
        wired.tell(Event::ExecutorLost(executor, ExecutorLoss { cause: "crashed".into(), counts: true }));
        wired.add_executor(host(ExecutorId(executor.0 + 1)), 1);
        updates.try_recv().is_err()
    });
    assert_eq!(crashes.count() + 1, 5);
}

/// Three of four maps have ended, and the last has run long on `A`.
fn straggling(speculation: bool) -> (Wired, (ExecutorId, TaskDescription)) {
    let mut wired = cluster(&[A], speculation);
    wired.submit(&shuffled(&source(4), 1));
    let straggler = wired.take().0.remove(0);
    wired.add_executor(host(B), 1);
    (0..3).for_each(|_| _ = run_round(&mut wired, LONG));
    wired.add_executor(host(ExecutorId(11)), 1);
    wired.wait(LONG);
    assert!(wired.take().0.is_empty(), "it is not yet slower than the others");
    wired.wait(LONG);
    (wired, straggler)
}

#[test]
fn nothing_is_copied_unless_speculation_is_on() {
    assert!(straggling(false).0.take().0.is_empty());
}

#[test]
fn scenario_21_one_copy_runs_on_another_node_and_its_win_kills_the_original() {
    let (mut wired, (_, original)) = straggling(true);
    wired.wait(LONG);
    let [copy]: [(ExecutorId, TaskDescription); 1] = wired.take().0.try_into().unwrap();
    assert_eq!((copy.0, copy.1.portion.partitions.start), (B, original.portion.partitions.start));
    wired.succeed(&copy, LONG);
    let (reducers, rest) = wired.take();
    assert!(matches!(rest[..], [Sent::To(A, ToExecutor::Kill(task))] if task == original.id));

    wired.report(A, original.id, Err(TaskFailure::Killed), LONG);
    wired.tell(Event::ExecutorLost(reducers[0].0, ExecutorLoss { cause: "crashed".into(), counts: true }));
    let (executor, retry) = wired.take().0.remove(0);
    wired.report(executor, retry.id, Err(TaskFailure::FetchFailed { executor: B, cause: "gone".into() }), LONG);
    assert_eq!(wired.event_loop.tasks.backlog(), 4, "the winner's output is computed again with the rest");
}

#[test]
fn the_failure_of_one_twin_leaves_the_other_to_finish() {
    let (mut wired, original) = straggling(true);
    let (executor, copy) = wired.take().0.remove(0);
    wired.report(executor, copy.id, Err(TaskFailure::Error("flaky".into())), LONG);
    assert!(wired.take().0.is_empty());
    wired.succeed(&original, LONG);
    assert!(matches!(&wired.take().0[..], [(_, task)] if matches!(task.kind, TaskKind::Result(_))));
}
