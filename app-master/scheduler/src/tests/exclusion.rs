//! Executors and nodes on which tasks keep failing.

use super::*;
use crate::tasks::exclusion::NODE_MEMORY;

const BESIDE_A: ExecutorId = ExecutorId(11);

fn broken() -> TaskFailure {
    TaskFailure::Error("no space left on device".into())
}

impl Rig {
    /// Runs a job of one task, which fails on `executor` and then succeeds on `B`.
    fn blame(&mut self, executor: ExecutorId) {
        self.submit(&source(1));
        let [task] = self.launch(&[executor]);
        self.fail(&task, broken());
        self.run::<1>(&[B]);
    }
}

#[test]
fn a_retry_waits_for_another_node_or_else_another_executor_if_there_is_one() {
    let mut rig = Rig::default();
    rig.submit(&source(1));
    let [task] = rig.launch(&[A]);
    rig.fail(&task, broken());
    assert!(rig.offer(&[(A, 1), (BESIDE_A, 1), (B, 0)]).is_empty());
    assert_eq!(rig.tasks.next_deadline(), None);
    let [task] = rig.launch(&[A, BESIDE_A]);
    assert_eq!(task.executor, BESIDE_A);
    rig.fail(&task, broken());
    rig.run::<1>(&[A, BESIDE_A]);
    rig.assert_all_succeeded();
}

#[test]
fn an_executor_that_fails_quickly_does_not_use_up_a_stages_tasks() {
    let mut rig = Rig::default();
    rig.submit(&source(100));
    let mut failures = 0;
    while let [task] = &rig.offer(&[(A, 1), (B, 0)])[..] {
        rig.fail(task, broken());
        failures += 1;
    }
    assert_eq!((failures, rig.actions()), (3, vec![]));
    rig.run::<100>(&[A, B]);
    assert_eq!(rig.actions(), [TaskAction::Exclude(A)]);
}

#[test]
fn a_task_that_fails_everywhere_excludes_nobody() {
    let mut rig = Rig::default();
    for _ in 0..5 {
        let job = rig.submit(&source(1));
        while let [task] = &rig.offer(&[(A, 1), (B, 1)])[..] {
            rig.fail(task, broken());
        }
        rig.assert_failed(job, "failed 4 times");
    }
    assert_eq!(rig.actions(), []);
}

#[test]
fn a_success_clears_an_executors_record() {
    let mut rig = Rig::default();
    for _ in 0..5 {
        rig.blame(A);
        rig.blame(A);
        rig.submit(&source(1));
        rig.run::<1>(&[A]);
    }
    assert_eq!(rig.actions(), []);
}

#[test]
fn a_node_with_two_excluded_executors_is_avoided_for_a_while() {
    let (mut rig, third) = (Rig::default(), ExecutorId(21));
    [A, BESIDE_A].repeat(3).into_iter().for_each(|executor| rig.blame(executor));
    assert_eq!(
        rig.actions(),
        [TaskAction::AvoidNodes(vec![host(A).node]), TaskAction::Exclude(A), TaskAction::Exclude(BESIDE_A)]
    );
    rig.submit(&source(2));
    assert!(rig.offer(&[(third, 1), (B, 0)]).is_empty());
    assert_eq!(rig.offer(&[(third, 1)]).len(), 1, "it is better than none");
    rig.elapsed = NODE_MEMORY;
    assert_eq!(rig.actions(), [TaskAction::AvoidNodes(vec![])]);
    assert_eq!(rig.offer(&[(third, 1), (B, 0)]).len(), 1);
}
