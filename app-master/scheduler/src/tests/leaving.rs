//! Executors that are given back or taken away, and the map outputs that they hand over.

use super::wired::{Sent, Wired, keeper};
use super::*;
use crate::blocks::{CacheNews, Keeper, OutputId, StorageLevel};
use crate::departures::Standing;
use crate::event_loop::{Event, Request};
use crate::messages::{HandOverNews, ToDriver, ToExecutor};
use crate::settings::{ClusterSettings, Limits};
use crate::task::TaskDescription;

const SECOND: Duration = Duration::from_secs(1);
const IDLE: Duration = Duration::from_secs(10);

/// Each of the executors has run one map of the RDD, whose only reducer is running on the first.
fn reducing(executors: &[ExecutorId]) -> (Wired, Arc<Node>, (ExecutorId, TaskDescription)) {
    let mut wired = Wired::new(Limits { min: 1, max: None, slots_per_executor: 1 }, ClusterSettings::default());
    executors.iter().for_each(|&executor| wired.add_executor(host(executor), 1));
    let rdd = shuffled(&source(executors.len()), 1);
    wired.submit(&rdd);
    wired.take().0.iter().for_each(|map| wired.succeed(map, SECOND));
    let reducer = wired.take().0.remove(0);
    (wired, rdd, reducer)
}

impl Wired {
    fn warn(&mut self, executor: ExecutorId, node: u64) {
        self.tell(Event::StandingChanged(executor, Standing { keepers: vec![keeper(NodeId(node))], has_notice: true }));
    }

    #[track_caller]
    fn asked(&mut self, executor: ExecutorId) -> (Keeper, Vec<OutputId>) {
        match self.take().1.pop() {
            Some(Sent::To(to, ToExecutor::HandOver(keeper, outputs))) if to == executor => (keeper, outputs),
            _ => panic!("executor {executor} was not asked to hand over"),
        }
    }

    fn hand_over(&mut self, executor: ExecutorId, (keeper, outputs): (Keeper, Vec<OutputId>)) {
        for news in outputs.into_iter().map(HandOverNews::Kept).chain([HandOverNews::Ended(Ok(()))]) {
            self.tell(Event::FromExecutor(executor, ToDriver::HandOver(keeper.clone(), news)));
        }
    }

    fn preempt(&mut self, executor: ExecutorId, node: u64) {
        self.warn(executor, node);
        let request = self.asked(executor);
        self.hand_over(executor, request);
        assert_eq!(self.requests(), [Request::Release(executor)]);
    }

    fn requests(&mut self) -> Vec<Request> {
        self.take()
            .1
            .into_iter()
            .filter_map(|sent| if let Sent::Request(it) = sent { Some(it) } else { None })
            .collect()
    }

    /// Returns the next task.
    fn fail_to_fetch(
        &mut self,
        (on, task): &(ExecutorId, TaskDescription),
        executor: ExecutorId,
    ) -> (ExecutorId, TaskDescription) {
        self.report(*on, task.id, Err(TaskFailure::FetchFailed { executor, cause: "refused".into() }), SECOND);
        self.take().0.remove(0)
    }

    fn outputs(&self, executor: ExecutorId) -> usize {
        self.event_loop.dag.outputs.outputs_of(executor).count()
    }
}

#[test]
fn an_idle_executor_above_the_minimum_hands_over_and_goes() {
    let (mut wired, rdd, reducer) = reducing(&[A, B]);
    wired.wait(IDLE - SECOND);
    wired.succeed(&reducer, SECOND);
    assert_eq!(wired.event_loop.next_deadline(), Some(wired.now + SECOND));
    wired.wait(SECOND);
    let request = wired.asked(B);
    wired.hand_over(B, request);
    assert_eq!((wired.requests(), wired.event_loop.next_deadline()), (vec![Request::Release(B)], None));

    wired.add_executor(host(C), 1);
    assert!(matches!(wired.take().1[..], [Sent::To(C, ToExecutor::Moved(B, _))]));
    let shuffle = rdd.dependencies[0].shuffle.as_ref().unwrap().id;
    wired.tell(Event::ShuffleDropped(shuffle));
    assert_eq!(wired.requests(), [Request::DeleteKept(keeper(host(B).node), shuffle)]);
}

#[test]
fn an_idle_executor_stays_if_its_outputs_cannot_be_kept() {
    let (mut wired, _rdd, _) = reducing(&[A, B]);
    wired.wait(IDLE);
    let (keeper, _) = wired.asked(B);
    wired.tell(Event::FromExecutor(B, ToDriver::HandOver(keeper, HandOverNews::Ended(Err("it is full".into())))));
    wired.submit(&source(1));
    assert!(matches!(wired.take(), (launches, rest) if launches[0].0 == B && rest.is_empty()));
}

#[test]
fn an_output_that_an_idle_executor_has_lost_does_not_keep_it_for_ever() {
    let (mut wired, _rdd, _) = reducing(&[A, B]);
    wired.wait(IDLE);
    let (keeper, _) = wired.asked(B);
    wired.hand_over(B, (keeper, Vec::new()));
    assert_eq!((wired.requests(), wired.outputs(B)), (vec![Request::Release(B)], 0));
}

#[test]
fn a_hand_over_that_is_tried_again_sends_only_the_rest() {
    let (mut wired, _rdd, _) = reducing(&[A, B]);
    wired.submit(&shuffled(&source(1), 1));
    for _ in 0..2 {
        let task = wired.take().0.remove(0);
        wired.succeed(&task, SECOND);
    }
    wired.wait(IDLE);
    let (keeper, outputs) = wired.asked(B);
    for news in [HandOverNews::Kept(outputs[0]), HandOverNews::Ended(Err("it is full".into()))] {
        wired.tell(Event::FromExecutor(B, ToDriver::HandOver(keeper.clone(), news)));
    }
    wired.wait(IDLE);
    assert_eq!(wired.asked(B).1, [outputs[1]]);
}

#[test]
fn an_executor_with_cached_partitions_stays_until_they_are_dropped() {
    let (mut wired, rdd, _) = reducing(&[A, B]);
    wired.tell(Event::Persisted(rdd.id, Arc::downgrade(&rdd), StorageLevel::Memory));
    let stored = CacheNews::Stored { cache: CacheId { rdd: rdd.id, version: 1 }, partition: 0, size: 1 };
    wired.event_loop.dag.handle(DagEvent::CacheChanged(BlockLocation { executor: B, address: None }, vec![stored]));
    wired.wait(IDLE);
    assert!(wired.take().1.is_empty());
    wired.tell(Event::Unpersisted(rdd.id));
    wired.wait(IDLE);
    wired.asked(B);
}

#[test]
fn a_warned_executor_finishes_its_task_takes_no_other_and_hands_over_that_output_too() {
    let (mut wired, _rdd, _) = reducing(&[A, B]);
    wired.submit(&shuffled(&source(2), 1));
    let running = wired.take().0.remove(0);
    wired.warn(B, 7);
    let request = wired.asked(B);
    wired.hand_over(B, request);
    assert_eq!(wired.requests(), []);
    wired.succeed(&running, SECOND);
    let request = wired.asked(B);
    assert_eq!((&request.0, request.1[0].task), (&keeper(NodeId(7)), running.1.id));
    wired.hand_over(B, request);
    assert_eq!((wired.requests(), wired.outputs(B)), (vec![Request::Release(B)], 2));
}

#[test]
fn a_drain_moves_a_hand_over_to_another_node_and_what_is_not_there_in_time_is_lost() {
    let (mut wired, _rdd, _) = reducing(&[A, B]);
    wired.wait(IDLE);
    let to_own_node = wired.asked(B);
    wired.warn(B, 7);
    wired.hand_over(B, to_own_node);
    assert_eq!(wired.asked(B).0, keeper(NodeId(7)));
    wired.tell(Event::ExecutorLost(B, ExecutorLoss { cause: "stopped".into(), counts: false }));
    assert_eq!(wired.outputs(B), 0);
}

#[test]
fn scenario_14_kept_outputs_outlive_their_executor_until_a_fetch_from_the_keeper_fails() {
    let (mut wired, _rdd, reducer) = reducing(&[A, B]);
    wired.preempt(B, 2);
    wired.tell(Event::ExecutorLost(B, ExecutorLoss { cause: "stopped".into(), counts: false }));
    let retry = wired.fail_to_fetch(&reducer, B);
    assert_eq!((retry.1.set, wired.outputs(B)), (reducer.1.set, 1), "it had asked the executor");
    let (_, map) = wired.fail_to_fetch(&retry, B);
    assert!(matches!(map.kind, TaskKind::ShuffleMap(_)) && wired.outputs(B) == 0);
}

#[test]
fn scenario_15_a_lost_node_takes_all_the_outputs_that_it_kept() {
    let (mut wired, _rdd, reducer) = reducing(&[A, B, C, ExecutorId(12)]);
    [(B, 2), (C, 3), (ExecutorId(12), 2)].into_iter().for_each(|(executor, node)| wired.preempt(executor, node));
    let retry = wired.fail_to_fetch(&reducer, B);
    wired.fail_to_fetch(&retry, B);
    assert_eq!([A, B, C, ExecutorId(12)].map(|executor| wired.outputs(executor)), [1, 0, 1, 0]);
}

#[test]
fn an_executor_between_two_connections_keeps_its_outputs_and_gets_no_task() {
    let (mut wired, _rdd, _) = reducing(&[A, B]);
    wired.tell(Event::ExecutorReachable(B, false));
    wired.submit(&source(1));
    assert_eq!((wired.take().0.len(), wired.outputs(B)), (0, 1));
    wired.tell(Event::ExecutorReachable(B, true));
    assert_eq!(wired.take().0[0].0, B);
}
