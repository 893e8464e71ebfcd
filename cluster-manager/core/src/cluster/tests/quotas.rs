use AppState::{Failed, Queued, Running, Starting, Succeeded};
use stokehold_protocol::Bound;

use super::*;

const TWO: &str = r#""executors": {"min": 2}"#;

pub fn quota(item: &str, hard: u64, others: u64) -> Quota {
    let measure = (item != "pods").then_some(Measure::Cpu);
    Quota { name: "team".into(), item: item.into(), hard, others, per_pod: measure.is_none().into(), measure }
}

pub fn sidecars(cpu: Cpu) -> Padding {
    let extra = Resources::new(cpu, Memory(0));
    Padding { driver: extra.clone(), executor: extra, ..Padding::default() }
}

impl World {
    pub(super) fn allow(&mut self, namespace: Namespace) {
        self.step(|cluster, now| cluster.at(now).observe_namespace(namespace));
    }

    fn limit(&mut self, quota: Quota) {
        self.allow(Namespace { quotas: vec![quota], ..Namespace::default() });
    }
}

#[test]
fn a_quota_that_holds_one_application_runs_them_in_turn_and_is_named() {
    for (quota, counted) in [
        (quota("pods", 8, 3), "counts as 3 of pods, and the ResourceQuota team has 2 of 8 left"),
        (quota("limits.cpu", 4000, 500), "counts as 3 of limits.cpu, and the ResourceQuota team has 500m of 4 left"),
    ] {
        let mut world = World::of(&[50]);
        world.limit(quota);
        let ids = [(); 3].map(|()| world.submit(TWO));
        world.assert_is(ids[1], Queued, &format!("{counted}; room is held by app-1"));
        for (at, id) in ids.into_iter().enumerate() {
            assert_eq!(world.apps().filter(|app| app.is_queued()).count(), 2 - at);
            world.start(world.driver(id));
            world.want(id, 2);
            assert_eq!(world.executors(id).len(), 2);
            world.finish(id);
            assert_eq!(world.state(id), Succeeded);
        }
    }
}

#[test]
fn what_is_larger_than_the_quota_blocks_nobody_and_starts_when_the_quota_is_raised() {
    let mut world = World::of(&[50]);
    world.limit(quota("pods", 2, 0));
    let (large, small) = (world.submit(TWO), world.submit(""));
    world.assert_is(large, Queued, "waiting for a higher quota");
    assert_eq!(world.state(small), Starting);
    world.limit(quota("pods", 5, 0));
    assert_eq!(world.state(large), Starting);
}

#[test]
fn executors_above_a_minimum_give_the_quota_back_to_a_new_application() {
    let mut world = World::of(&[50]);
    world.limit(quota("pods", 6, 0));
    let greedy = world.run("", 20);
    assert_eq!(world.executors(greedy).len(), 5);
    let next = world.submit(TWO);
    world.cooperate(10);
    assert_eq!((world.state(next), world.executors(greedy).len()), (Running, 2));
}

#[test]
fn drivers_do_not_wait_for_each_other_when_another_tenant_takes_the_quota_that_was_booked() {
    let mut world = World::of(&[50]);
    world.limit(quota("pods", 6, 0));
    let (first, second) = (world.run(TWO, 0), world.run(TWO, 0));
    world.want(second, 2);
    for executor in world.executors(second) {
        world.hold_up(executor, Outlook::OverQuota, "exceeded quota");
    }
    world.limit(quota("pods", 6, 2));
    world.want(first, 2);
    assert_eq!((world.executors(first).len(), world.executors(second).len()), (2, 0));
    world.assert_is(second, Running, "waiting for quota");
    world.finish(first);
    assert_eq!(world.executors(second).len(), 2);
}

#[test]
fn sidecars_are_booked_but_not_given_to_the_program_and_one_that_nobody_foresaw_is_learnt() {
    let mut world = World::of(&[8]);
    world.allow(Namespace { padding: sidecars(Cpu(500)), ..Namespace::default() });
    let id = world.run(TWO, 1);
    let grant = world.grant(world.driver(id)).unwrap();
    assert_eq!((world.books[id].booked().size.cpu, grant.executors[0].resources.cpu), (Cpu(4500), Cpu(1000)));
    let next = world.submit(TWO);
    world.assert_is(next, Queued, "2 executors of 1500m CPU and 1Gi memory each (with what Kubernetes adds to pods)");

    let executor = world.executors(id)[0];
    world.step(|cluster, now| cluster.at(now).observe_padding(executor, Resources::new(Cpu(2000), Memory(0))));
    world.restart();
    assert_eq!(world.books[id].booked().size.cpu, Cpu(6000));
}

#[test]
fn what_a_limit_range_forbids_fails_before_its_driver_starts() {
    let mut world = World::of(&[8]);
    let most = Bound { memory: Some(Memory::mebibytes(600)), ..Bound::default() };
    let ceilings = vec![Ceiling { limit_range: "small".into(), of_pod: false, most }];
    world.allow(Namespace { ceilings, ..Namespace::default() });
    let id = world.submit("");
    world.assert_is(
        id,
        Failed,
        "LimitRange small the maximum memory usage per Container is 600Mi; lower --executor-memory",
    );
    assert_eq!(world.books[id].containers().count(), 0);
    let alone = world.submit(r#""executors": {"max": 0}"#);
    assert_eq!(world.state(alone), Starting);
}

#[test]
fn a_missing_right_is_named_and_nothing_is_tried_without_a_vital_one() {
    let mut world = World::of(&[2]);
    let lacks = |are_vital| Some(MissingRights { message: "it may not".into(), are_vital });
    world.step(|cluster, now| cluster.at(now).observe_rights(lacks(true)));
    let (first, second) = (world.submit(""), world.submit(""));
    world.assert_is(first, Queued, "waiting for an administrator: it may not");
    world.step(|cluster, now| cluster.at(now).observe_rights(lacks(false)));
    assert_eq!(world.state(first), Starting);
    world.assert_is(second, Queued, "; also, it may not");
}

#[test]
fn a_whole_namespace_is_one_node_that_takes_any_selector_and_never_falls_silent() {
    let mut world = World::of(&[]);
    world.cluster.rules = Rules { pod_prefix: Some("r".into()), namespace_only: true, ..world.rules.clone() };
    let namespace =
        Namespace { capacity: Some(Bound { cpu: Some(Cpu::cores(3)), ..Bound::default() }), ..Namespace::default() };
    world.allow(namespace.clone());
    let id = world.run(r#""executor": {"nodeSelector": {"pool": "spot"}}"#, 9);
    let executors = world.executors(id);
    world.step(|cluster, now| cluster.at(now).bind(executors[0], &node(7)));
    world.restart();
    world.allow(namespace);
    assert_eq!((executors.len(), &world.grant(world.driver(id)).unwrap().executors[0].node), (2, &node(7)));
    let large = world.submit(r#""executors": {"min": 3}"#);
    world.assert_is(large, Queued, "and the namespace's capacity is 3 CPU");

    world.finish(id);
    world.wait_hearing(100, |_| false);
    let next = world.submit("");
    world.assert_is(next, Starting, "the driver is waiting for its pod to start");
}

#[test]
fn each_namespaces_quota_bounds_only_the_queues_whose_pods_run_there() {
    let settings = r#""queues": {"own": {}, "teams": {"queues": {"a": {}, "b": {}}}}, "teams": {"team-a": "teams.a"}"#;
    let mut world = World::with(&[64], settings);
    world.allow(Namespace { quotas: vec![quota("pods", 2, 0)], ..Namespace::default() });
    world.allow(Namespace { team: Some("team-a".into()), quotas: vec![quota("pods", 4, 0)], ..Namespace::default() });
    let admitted = ["teams.a", "own", "teams.b"].map(|queue| {
        let ids = [(); 3].map(|()| world.submit(&format!(r#""queue": "{queue}""#)));
        ids.iter().filter(|id| world.books[**id].is_active()).count()
    });
    assert_eq!(admitted, [2, 1, 1]);
}
