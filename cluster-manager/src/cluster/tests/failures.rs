use AppState::{Cancelled, Failed, Running, Starting};

use super::*;

#[test]
fn only_the_first_supervisor_may_claim_a_container_even_across_a_restart() {
    let mut world = World::of(&[2]);
    let id = world.run("", 0);
    let driver = world.driver(id);
    world.restart();
    let mut claim = |nonce: &str| world.step(|cluster, now| cluster.claim(driver, nonce.into(), now));
    assert!(matches!(claim("another"), Err(Refusal::Conflict(_))));
    assert_eq!(claim("nonce"), Ok(()));
}

#[test]
fn a_claim_that_comes_after_a_cancel_is_refused() {
    let mut world = World::of(&[2]);
    let id = world.submit("");
    let driver = world.driver(id);
    world.step(|cluster, now| cluster.cancel(id, now));
    assert_eq!(world.step(|cluster, now| cluster.claim(driver, "late".into(), now)), Err(Refusal::Ended(driver)));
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
    assert!(world.step(|cluster, now| cluster.report_node(&node(0), impostor(), now)).is_err());
    world.wait_hearing(30, |_| false);
    assert_eq!(world.step(|cluster, now| cluster.report_node(&node(0), impostor(), now)), Ok(()));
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
    world.step(|cluster, now| cluster.give_notice(executor, stokehold_protocol::NoticeCause::Evicted, "evicted", now));
    world.end(executor, 0);
    world.assert_is(id, AppState::Running, "was lost: evicted");
}
