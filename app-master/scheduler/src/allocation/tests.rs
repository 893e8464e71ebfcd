use stokehold_protocol::{AppId, Exit, Notice, NoticeCause, Pin, Resources};

use super::*;

fn allocation() -> Allocation {
    Allocation::new(
        Limits { min: 1, max: Some(8), slots_per_executor: 2 },
        ExecutorGroup::default(),
        Duration::from_secs(120),
    )
}

fn container(index: u32) -> ContainerId {
    ContainerId { app: AppId(1), attempt: 1, index }
}

fn node() -> NodeName {
    "n1".parse().unwrap()
}

fn running(index: u32, notice: Option<NoticeCause>) -> Grant {
    let notice = notice.map(|cause| Notice { cause, grace: Span(Duration::from_secs(10)) });
    let keepers = vec![KeeperAddress { node: node(), host: "::1".into(), port: 7, key: Some(Pin([1; 32])) }];
    let (id, group, resources, state) =
        (container(index), String::new(), Resources::default(), ContainerState::Running);
    Grant {
        executors: vec![GrantedExecutor { id, group, node: node(), resources, state, notice, keepers }],
        ..Grant::default()
    }
}

fn exit(index: u32, cause: ExitCause, code: Option<i32>) -> Grant {
    let exit = Exit { code, ..Exit::new(cause, "ended somehow") };
    let exit = ExecutorExit { id: container(index), group: String::new(), node: node(), exit };
    Grant { exits: vec![exit], ..Grant::default() }
}

#[test]
fn the_whole_backlog_is_asked_for_at_once_up_to_the_maximum() {
    let mut allocation = allocation();
    assert_eq!(allocation.wish().groups[0].count, 1);
    for (backlog, count, sequence) in [(2, 1, 1), (9, 5, 2), (1000, 8, 3), (0, 8, 3)] {
        allocation.set_backlog(backlog);
        assert_eq!((allocation.wish().groups[0].count, allocation.wish().sequence), (count, sequence));
    }
    allocation.granted(Grant::default(), Instant::now());
    assert_eq!((allocation.wish().groups[0].count, allocation.wish().sequence), (1, 4));
}

#[test]
fn an_exit_is_reported_once_with_the_managers_cause() {
    let mut allocation = allocation();
    allocation.register(container(1), node());
    let loss = ExecutorLoss { cause: "executor app-1-1-1 on n1 ended somehow".into(), counts: true };
    assert_eq!(
        allocation.granted(exit(1, ExitCause::OutOfMemory, None), Instant::now()),
        [Verdict::Lost(ExecutorId(1), loss)]
    );
    assert_eq!(allocation.wish().acknowledge, [container(1)]);
    assert_eq!(allocation.granted(exit(1, ExitCause::OutOfMemory, None), Instant::now()), []);
    assert_eq!(allocation.next_deadline(), None);
}

#[test]
fn an_executor_that_is_given_up_on_is_released_and_cannot_come_back() {
    let mut allocation = allocation();
    allocation.register(container(1), node());
    assert!(allocation.give_up_on(container(1), "was silent").is_some());
    assert_eq!(allocation.wish().release, [container(1)]);
    assert_eq!(allocation.register(container(1), node()), None);
}

#[test]
fn an_executor_whose_exit_was_heard_first_is_not_registered() {
    let mut allocation = allocation();
    allocation.granted(exit(1, ExitCause::Exited, Some(1)), Instant::now());
    assert_eq!(allocation.register(container(1), node()), None);
}

#[test]
fn executors_that_keep_exiting_unregistered_end_the_asking() {
    let mut allocation = allocation();
    for index in 1..MAX_NO_SHOWS {
        assert_eq!(allocation.granted(exit(index, ExitCause::Exited, Some(0)), Instant::now()), []);
    }
    let verdicts = allocation.granted(exit(MAX_NO_SHOWS, ExitCause::Exited, Some(0)), Instant::now());
    assert!(matches!(verdicts[..], [Verdict::NoExecutors(_)]));
    assert_eq!(allocation.wish().groups[0].count, 0);
    allocation.set_backlog(1);
    assert_eq!(allocation.wish().groups[0].count, 1, "the next job has its own chance");
}

#[test]
fn no_shows_beside_a_healthy_executor_fail_no_job_and_are_tried_again_after_a_rest_on_other_nodes() {
    let (mut allocation, now) = (allocation(), Instant::now());
    allocation.set_backlog(16);
    allocation.register(container(0), "n0".parse().unwrap());
    for index in 1..=MAX_NO_SHOWS {
        assert_eq!(allocation.granted(exit(index, ExitCause::Exited, Some(1)), now), []);
    }
    assert_eq!(allocation.wish().groups[0].count, 1);
    assert_eq!(allocation.expire(allocation.next_deadline().unwrap()), None);
    assert_eq!((allocation.wish().groups[0].count, &allocation.wish().groups[0].avoided_nodes[..]), (8, &[node()][..]));
}

#[test]
fn a_released_executor_is_replaced_only_if_the_backlog_needs_it() {
    let mut allocation = allocation();
    allocation.set_backlog(16);
    allocation.set_backlog(4);
    allocation.register(container(1), node());
    assert!(allocation.release(container(1)));
    assert_eq!((allocation.wish().groups[0].count, &allocation.wish().release[..]), (2, &[container(1)][..]));
    assert_eq!(allocation.granted(exit(1, ExitCause::Stopped, None), Instant::now()), []);
}

#[test]
fn a_notice_is_passed_on_once_and_excuses_whatever_end_follows() {
    let (mut allocation, now) = (allocation(), Instant::now());
    allocation.granted(running(1, None), now);
    let (_, standing) = allocation.register(container(1), node()).unwrap();
    assert_eq!(
        standing,
        Standing { keepers: vec![Keeper { address: "[::1]:7".into(), key: [1; 32] }], has_notice: false }
    );
    let warned = Verdict::StandingChanged(ExecutorId(1), Standing { has_notice: true, ..standing });
    assert_eq!(allocation.granted(running(1, Some(NoticeCause::Evicted)), now), [warned]);
    assert_eq!(allocation.granted(running(1, Some(NoticeCause::Evicted)), now), []);
    let verdicts = allocation.granted(exit(1, ExitCause::Lost, None), now);
    assert!(matches!(verdicts[..], [Verdict::Lost(_, ExecutorLoss { counts: false, .. })]));
}

#[test]
fn an_executor_that_hangs_before_it_registers_is_replaced() {
    let mut allocation = allocation();
    allocation.granted(running(1, None), Instant::now());
    assert_eq!(allocation.expire(allocation.next_deadline().unwrap()), None);
    assert_eq!((allocation.wish().groups[0].count, &allocation.wish().release[..]), (1, &[container(1)][..]));
}
