use AppState::{Cancelled, Failed, Running, Starting};

use super::*;

#[test]
fn only_the_first_supervisor_may_claim_a_container_even_across_a_restart() {
    let mut world = World::of(&[2]);
    let id = world.run("", 0);
    let driver = world.driver(id);
    world.restart();
    let mut claim = |nonce: &str| world.step(|cluster, now| cluster.at(now).claim(driver, nonce.into()));
    assert!(matches!(claim("another"), Err(Refusal::Conflict(_))));
    assert_eq!(claim("nonce"), Ok(()));
}

#[test]
fn a_claim_that_comes_after_a_cancel_is_refused() {
    let mut world = World::of(&[2]);
    let id = world.submit("");
    let driver = world.driver(id);
    world.step(|cluster, now| cluster.at(now).cancel(id, "ann"));
    assert_eq!(world.step(|cluster, now| cluster.at(now).claim(driver, "late".into())), Err(Refusal::Ended(driver)));
    assert_eq!(world.state(id), Cancelled);
}

#[test]
fn a_driver_that_never_started_on_a_lost_node_moves_without_using_an_attempt() {
    let mut world = World::of(&[2, 2]);
    let id = world.submit("");
    let lost = world.container(world.driver(id)).unwrap().node.clone();
    world.wait_hearing(30, |node| *node != lost);
    let driver = world.container(world.driver(id)).unwrap();
    assert!(driver.node != lost && driver.id.attempt == 1 && world.state(id) == Starting);
}

#[test]
fn a_driver_is_rerun_when_it_is_known_dead_and_never_when_it_is_only_silent() {
    let mut world = World::of(&[2]);
    let id = world.run(r#""maxAttempts": 3"#, 0);
    world.end(world.driver(id), 1);
    assert_eq!(world.driver(id).attempt, 2);
    world.start(world.driver(id));
    world.wait_hearing(30, |_| false);
    world.assert_is(id, Failed, "the driver was lost: no heartbeat from n0 for 30s");
}

#[test]
fn a_restart_grants_everyone_a_full_expiry_period() {
    let mut world = World::of(&[2]);
    let id = world.run("", 1);
    world.now = world.now + Duration::from_secs(3600);
    world.restart();
    world.wait_hearing(29, |_| false);
    assert_eq!((world.state(id), world.executors(id).len()), (Running, 1));
}

#[test]
fn executors_that_keep_failing_are_paused_and_then_given_up() {
    let mut world = World::of(&[2]);
    let id = world.run("", 1);
    for round in 1..8 {
        world.end(world.executors(id)[0], 7);
        if round > 1 {
            world.assert_is(id, Running, "pausing before the next try; earlier, executor");
        }
        world.wait(8);
        world.start(world.executors(id)[0]);
    }
    world.end(world.executors(id)[0], 7);
    world.end(world.driver(id), 143);
    world.assert_is(id, Failed, "its executors failed 8 times in a row; last, executor app-1-1-8 exited with code 7");
}

#[test]
fn a_second_agent_cannot_take_a_living_nodes_name() {
    let mut world = World::of(&[2]);
    let impostor = || NodeReport { identity: "another".into(), ..report_of(&node(0), 2) };
    assert!(world.step(|cluster, now| cluster.at(now).report_node(&node(0), impostor())).is_err());
    world.wait_hearing(30, |_| false);
    assert_eq!(world.step(|cluster, now| cluster.at(now).report_node(&node(0), impostor())), Ok(()));
}

#[test]
fn a_timeout_that_passed_while_the_manager_was_away_waits_for_the_true_result() {
    let mut world = World::of(&[4]);
    let [quick, slow] = [(); 2].map(|()| world.run(r#""timeout": 10, "executors": {"max": 0}"#, 0));
    world.now = world.now + Duration::from_secs(60);
    world.restart();
    world.finish(quick);
    world.cooperate(31);
    world.assert_is(quick, AppState::Succeeded, "");
    world.assert_is(slow, AppState::Failed, "past its timeout");
}

#[test]
fn an_eviction_is_named_although_the_executor_leaves_by_itself() {
    let mut world = World::of(&[4]);
    let id = world.run("", 1);
    let executor = world.executors(id)[0];
    world.step(|cluster, now| {
        cluster.at(now).give_notice(executor, stokehold_protocol::NoticeCause::Evicted, "evicted")
    });
    world.end(executor, 0);
    world.assert_is(id, AppState::Running, "was lost: evicted");
}

#[test]
fn a_silent_driver_is_rerun_on_request_and_the_old_attempt_is_refused() {
    let mut world = World::of(&[2, 2]);
    let id = world.run(r#""rerunIfLost": true, "executors": {"max": 0}"#, 0);
    let old = world.container(world.driver(id)).unwrap().clone();
    world.wait_hearing(30, |node| *node != old.node);
    world.start(world.driver(id));
    assert_eq!((world.state(id), world.driver(id).attempt), (Running, 2));
    assert_eq!(world.step(|cluster, now| cluster.at(now).heartbeat(old.id, None)), Err(Refusal::Ended(old.id)));
    world.end(old.id, 0);
    assert_eq!(world.state(id), Running);
    world.end(world.driver(id), 1);
    world.assert_is(id, Failed, "exited with code 1");
}

#[test]
fn start_failures_with_healthy_executors_between_them_are_not_in_a_row() {
    let mut world = World::of(&[2]);
    let id = world.run("", 1);
    for _ in 0..20 {
        world.end(world.executors(id)[0], 7);
        world.cooperate(1);
        let groups = world.books[id].groups().to_vec();
        world.send(id, Wish { groups, release: world.executors(id), ..Wish::default() });
        world.cooperate(2);
    }
    assert_eq!(world.state(id), Running);
}

#[test]
fn executors_that_each_give_up_after_a_while_end_their_application_unless_it_makes_progress() {
    for (makes_progress, state) in [(false, Failed), (true, Running)] {
        let mut world = World::of(&[3]);
        let id = world.run("", 2);
        for _ in 0..20 {
            world.cooperate(20);
            world.executors(id).into_iter().take(1).for_each(|oldest| world.end(oldest, 1));
            if makes_progress {
                world.step(|cluster, now| cluster.at(now).note_progress(id));
            }
        }
        world.assert_is(id, state, "exited with code 1");
    }
}

#[test]
fn brief_pauses_of_the_manager_do_not_keep_a_dead_driver_alive() {
    let mut world = World::of(&[2]);
    let id = world.run("", 0);
    for _ in 0..7 {
        world.now = world.now + Duration::from_secs(5);
        world.step(|cluster, now| cluster.at(now).allow_for_pause(Duration::from_secs(5)));
        assert_eq!(world.state(id) == Running, world.now < Time(65_000));
        world.wait_hearing(5, |_| false);
    }
    world.assert_is(id, Failed, "no heartbeat");
}

#[test]
fn an_application_that_no_node_can_give_an_executor_ends_at_the_stall_timeout() {
    let mut world = World::with(&[1, 4], r#""placement": "pack""#);
    let id = world.run(r#""executor": {"cpu": 4}"#, 1);
    world.wait_hearing(30 + 119, |name| *name == node(0));
    assert_eq!(world.container(world.driver(id)).unwrap().stop, None);
    world.wait_hearing(3, |name| *name == node(0));
    world.end(world.driver(id), 143);
    world.assert_is(
        id,
        Failed,
        "no executor for 2m (stallTimeout), waiting for a larger node: an executor needs 4 CPU",
    );
}

#[test]
fn of_two_drivers_that_keep_each_other_from_any_executor_the_last_ends_at_the_stall_timeout() {
    let mut world = World::with(&[5, 12], r#""placement": "spread""#);
    let [first, last] = [(); 2].map(|()| world.run(r#""executor": {"cpu": 3}, "executors": {"min": 2}"#, 2));
    // Both drivers are on this node. It now has room for one executor beside one of them.
    world.report(0, 4);
    world.wait_hearing(30 + 119, |name| *name == node(0));
    assert_eq!(world.container(world.driver(last)).unwrap().stop, None);
    world.wait_hearing(3, |name| *name == node(0));
    world.end(world.driver(last), 143);
    world.assert_is(last, Failed, "each held what the other needed");
    assert_eq!(world.executors(first).len(), 1);
}

#[test]
fn a_node_that_is_drained_or_that_an_autoscaler_may_bring_is_waited_for_until_a_later_deadline() {
    let start = || {
        let mut world = World::with(&[1, 4], r#""placement": "pack""#);
        (world.run(r#""executor": {"cpu": 4}"#, 1), world)
    };
    let (id, mut world) = start();
    world.step(|cluster, now| cluster.at(now).drain(&node(1), true));
    world.cooperate(1000);
    world.assert_is(id, Running, &format!("{} would do, but is draining", node(1)));
    assert_eq!((world.executors(id).len(), world.books[id].driver().unwrap().stop.clone()), (0, None));
    // It is switched off, as for a reboot, and never comes back.
    world.wait_hearing(700, |name| *name == node(0));
    assert_eq!(world.container(world.driver(id)).unwrap().stop, None);
    world.wait_hearing(120, |name| *name == node(0));
    world.end(world.driver(id), 143);
    world.assert_is(id, Failed, "no executor for 30m");

    let (id, mut world) = start();
    world.cluster.reconfigure(Rules { placeholders: 10, ..world.cluster.rules.clone() });
    world.wait_hearing(30 + 899, |name| *name == node(0));
    assert_eq!(world.container(world.driver(id)).unwrap().stop, None);
    world.wait_hearing(3, |name| *name == node(0));
    world.end(world.driver(id), 143);
    world.assert_is(id, Failed, "no executor for 15m");
}

#[test]
fn a_long_lived_applications_record_stays_bounded_and_keeps_its_failures() {
    let mut world = World::of(&[101]);
    let id = world.run("", 100);
    let (failed, released) = (world.executors(id)[0], world.executors(id)[1]);
    world.end(failed, 7);
    for _ in 0..9 {
        let (groups, release) = (world.books[id].groups().to_vec(), world.executors(id));
        let acknowledge = world.books[id].unacknowledged().map(|ended| ended.id).collect();
        world.send(id, Wish { groups, release, acknowledge, ..Wish::default() });
        world.cooperate(1);
    }
    world.restart();
    let shown = world.show_app(&world.books[id], world.now);
    let ended = shown.containers.iter().filter(|container| container.ended_at.is_some()).count();
    assert_eq!((ended, shown.unlisted_containers), (crate::books::ENDED_LISTED, 401));
    assert!(world.container(failed).is_some() && world.container(released).is_none());
    world.send(id, Wish { release: vec![released], ..Wish::default() });
    assert_eq!(world.books[id].next_container_id().index, 1002);
}

#[test]
fn disk_is_booked_and_a_node_that_is_short_of_it_takes_nothing() {
    let mut world = World::of(&[]);
    let report = |world: &mut World, short_of_disk| {
        let report = NodeReport { short_of_disk, ..report_of(&node(0), 8) };
        let capacity = Resources { disk: Memory(10 << 30), ..report.capacity.clone() };
        world.step(|cluster, now| cluster.at(now).report_node(&node(0), NodeReport { capacity, ..report })).unwrap();
    };
    report(&mut world, true);
    let id = world.submit(r#""executor": {"disk": "4Gi"}"#);
    world.assert_is(id, AppState::Queued, "n0 is short of disk");
    report(&mut world, false);
    world.start(world.driver(id));
    world.want(id, 5);
    assert_eq!(world.executors(id).len(), 2);
    world.assert_is(id, Running, "and 2Gi disk free");
}
