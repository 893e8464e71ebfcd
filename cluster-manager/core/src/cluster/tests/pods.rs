use AppState::{Failed, Queued, Running, Starting, Succeeded};
use stokehold_protocol::{NoticeCause, TaintEffect};

use super::*;

fn cores(count: u64) -> Resources {
    Resources::new(Cpu::cores(count), Memory::mebibytes(count << 12))
}

fn idle() -> Tenancy {
    Tenancy { allocatable: cores(4), pod_slots: 100, ready: true, ..Tenancy::default() }
}

impl World {
    fn on_kubernetes(nodes: &[Tenancy]) -> Self {
        let mut world = Self::of(&[]);
        world.cluster.rules.pod_prefix = Some("r".into());
        for (number, tenancy) in nodes.iter().enumerate() {
            world.observe(number, tenancy.clone());
            world.report(number, 0);
        }
        world
    }

    fn observe(&mut self, number: usize, tenancy: Tenancy) {
        self.step(|cluster, now| cluster.at(now).observe_node(&node(number), tenancy));
    }

    pub(super) fn hold_up(&mut self, id: ContainerId, outlook: Outlook, message: &str) {
        self.step(|cluster, now| cluster.at(now).hinder(id, Some(Hindrance { outlook, message: message.into() })));
    }

    fn node_of(&self, id: ContainerId) -> NodeName {
        self.container(id).unwrap().node.clone()
    }
}

#[test]
fn only_executors_that_tolerate_a_taint_land_on_its_node() {
    let taints = vec![Taint { key: "spot".into(), value: "yes".into(), effect: TaintEffect::NoSchedule }];
    let spot = Tenancy { taints, labels: [("pool".into(), "spot".into())].into(), ..idle() };
    let mut world = World::on_kubernetes(&[spot, idle()]);
    let refused = world.submit(r#""executor": {"nodeSelector": {"pool": "spot"}}"#);
    world.assert_is(refused, Queued, "an executor: n0 has the taint spot=yes:NoSchedule; n1 lacks the label pool=spot");
    let id = world.run(r#""executor": {"nodeSelector": {"pool": "spot"}, "tolerations": [{"operator": "Exists"}]}"#, 9);
    let nodes: Vec<_> = world.executors(id).into_iter().map(|executor| world.node_of(executor)).collect();
    assert_eq!((world.node_of(world.driver(id)), nodes), (node(1), vec![node(0); 4]));
}

#[test]
fn a_reservation_moves_when_a_foreign_pod_or_a_cordon_takes_its_room() {
    for spoilt in [Tenancy { others: cores(4), ..idle() }, Tenancy { cordoned: true, ..idle() }] {
        let mut world = World::on_kubernetes(&[idle(), idle(), idle()]);
        let id = world.run(r#""executor": {"cpu": 4}"#, 0);
        assert_eq!(world.books[id].reserved(), [node(1)]);
        world.observe(1, spoilt);
        assert_eq!(world.books[id].reserved(), [node(2)]);
    }
}

#[test]
fn a_pod_that_its_node_will_not_have_goes_to_another_even_with_less_room() {
    let mut world = World::on_kubernetes(&[idle(), Tenancy { others: cores(2), ..idle() }]);
    let id = world.submit("");
    world.hold_up(world.driver(id), Outlook::Misplaced, "no room");
    world.wait(2);
    world.assert_is(id, Starting, "earlier, the driver could not start on n0: no room");
    assert_eq!(world.node_of(world.driver(id)), node(1));
}

#[test]
fn a_blocked_start_has_one_deadline_however_its_message_changes() {
    let mut world = World::on_kubernetes(&[idle()]);
    let id = world.submit("");
    for message in ["pull failed", "backing off"] {
        world.hold_up(world.driver(id), Outlook::Blocked, message);
        world.assert_is(id, Starting, &format!("the driver is held up: {message}"));
        world.wait(30);
    }
    world.assert_is(id, Failed, "the driver did not start within 1m: backing off");
}

#[test]
fn a_node_that_is_not_ready_is_named_and_one_that_is_removed_is_forgotten() {
    let mut world = World::on_kubernetes(&[idle(), idle()]);
    let id = world.run(r#""executor": {"cpu": 4}"#, 1);
    world.observe(1, Tenancy { ready: false, ..idle() });
    world.assert_is(id, Running, "is on n1, which is not ready");
    world.step(|cluster, now| cluster.at(now).retain_nodes(|name| *name == node(0)));
    world.assert_is(id, Running, "was lost: its node n1 was removed");
    world.restart();
    assert_eq!(world.nodes().count(), 1);
}

#[test]
fn what_fits_its_cap_and_no_node_is_shown_as_demand_until_a_node_comes() {
    let mut world = World::on_kubernetes(&[Tenancy { cordoned: true, ..idle() }]);
    let settings = rules(r#""queues": {"default": {"cap": {"cpu": 6}}}"#);
    world.cluster.reconfigure(Rules { placeholders: 10, pod_prefix: Some("r".into()), ..settings });
    let demand = |world: &World| {
        Vec::from_iter(world.demand.as_ref().unwrap().iter().map(|it| format!("{} {}", it.app, it.role)))
    };
    let [first, _] = [(); 2].map(|()| world.submit(r#""executor": {"cpu": 3}"#));
    assert_eq!(demand(&world), ["app-1 driver", "app-1 executor"]);
    world.observe(0, idle());
    assert_eq!((world.state(first), demand(&world).len()), (Starting, 0));
}

#[test]
fn after_one_refusal_kube_scheduler_chooses_and_the_booking_follows_the_pod() {
    let mut world = World::on_kubernetes(&vec![idle(); 20]);
    world.step(|cluster, now| cluster.at(now).drain(&node(5), true));
    let id = world.submit("");
    assert_eq!(world.container(world.driver(id)).unwrap().leeway, Leeway::None);
    world.hold_up(world.driver(id), Outlook::Misplaced, "volume node affinity conflict");
    world.wait(2);
    let driver = world.driver(id);
    assert_eq!(world.container(driver).unwrap().leeway, Leeway::AnyBut(vec![node(5)]));
    world.step(|cluster, now| cluster.at(now).bind(driver, &node(19)));
    assert_eq!((world.node_of(driver), world.books[&node(19)].booked.cpu), (node(19), Cpu::cores(1)));
}

#[test]
fn executors_follow_a_claim_that_can_be_on_only_one_node() {
    let mut world = World::on_kubernetes(&[idle(), idle()]);
    let id = world.submit(r#""volumes": [{"claim": "data", "mountPath": "/data"}]"#);
    let driver = world.driver(id);
    // Nobody here has it, so it is only being detached.
    world.step(|cluster, now| cluster.at(now).volume_is_elsewhere(driver, "attached".into()));
    world.wait(5);
    world.start(driver);
    world.want(id, 1);
    let executor = world.executors(id)[0];
    assert_ne!(world.node_of(executor), world.node_of(driver));
    world.step(|cluster, now| cluster.at(now).volume_is_elsewhere(executor, "attached".into()));
    world.wait(2);
    assert_eq!(world.container(world.executors(id)[0]).unwrap().leeway, Leeway::OneOf(vec![world.node_of(driver)]));
}

#[test]
fn a_drained_driver_may_finish_and_otherwise_runs_again_without_using_an_attempt() {
    let mut world = World::on_kubernetes(&[idle(), idle()]);
    let drain = |world: &mut World, id| {
        world.step(|cluster, now| cluster.at(now).evict(id, NoticeCause::Drained, "its pod was evicted"));
    };
    let finishing = world.run("", 1);
    let (driver, executor) = (world.driver(finishing), world.executors(finishing)[0]);
    [driver, executor].into_iter().for_each(|id| drain(&mut world, id));
    world.cooperate(60);
    world.assert_is(finishing, Running, "the driver is being drained");
    assert_eq!(world.container(executor).unwrap().exit.as_ref().unwrap().cause, ExitCause::Preempted);
    world.finish(finishing);
    assert_eq!(world.state(finishing), Succeeded);

    let id = world.submit(r#""maxAttempts": 2"#);
    let unstarted = world.driver(id);
    drain(&mut world, unstarted);
    for _ in 0..2 {
        let driver = world.driver(id);
        world.start(driver);
        drain(&mut world, driver);
        world.step(|cluster, now| {
            cluster.at(now).end_container(driver, Exit::new(ExitCause::Preempted, ""), Death::Confirmed)
        });
    }
    for (attempt, state) in [(3, Starting), (4, Failed)] {
        assert_eq!(world.driver(id).attempt, attempt);
        world.start(world.driver(id));
        world.end(world.driver(id), 1);
        assert_eq!(world.state(id), state);
    }
}

#[test]
fn a_driver_whose_pod_is_deleted_is_told_to_stop_at_once() {
    let mut world = World::on_kubernetes(&[idle()]);
    let id = world.run("", 0);
    let driver = world.driver(id);
    world.step(|cluster, now| cluster.at(now).evict(driver, NoticeCause::Evicted, "its pod was deleted"));
    assert!(world.container(driver).unwrap().stop.is_some());
    world.end(driver, 143);
    world.assert_is(id, Failed, "the driver was lost: its pod was deleted");
}

#[test]
fn a_driver_that_had_finished_keeps_its_result_although_its_pod_is_deleted_but_one_that_obeyed_does_not() {
    for (unprompted, state) in [(true, Succeeded), (false, Failed)] {
        let mut world = World::on_kubernetes(&[idle()]);
        let id = world.run("", 0);
        let driver = world.driver(id);
        world.step(|cluster, now| cluster.at(now).evict(driver, NoticeCause::Evicted, "its pod was deleted"));
        world.step(|cluster, now| {
            cluster.at(now).end_container(driver, Exit { unprompted, ..exited(0) }, Death::Confirmed)
        });
        assert_eq!(world.state(id), state);
    }
}

#[test]
fn a_drain_that_ends_while_the_manager_is_away_costs_no_attempt_either() {
    let mut world = World::on_kubernetes(&[idle()]);
    let id = world.run("", 0);
    let driver = world.driver(id);
    world.step(|cluster, now| cluster.at(now).evict(driver, NoticeCause::Drained, "its pod was evicted"));
    world.restart();
    world.step(|cluster, now| cluster.at(now).pod_vanished(driver));
    world.assert_is(id, Queued, "earlier, the driver was preempted because its pod was evicted");
}
