use AppState::{Queued, Running, Starting, Succeeded};

use super::*;

#[test]
fn a_driver_is_admitted_only_with_its_minimum_executors() {
    let mut world = World::of(&[4]);
    let [first, second] = [(); 2].map(|()| world.submit(r#""executor": {"cpu": 2}"#));
    world.assert_is(second, Queued, "waiting for room: it needs a driver of 1 CPU");
    assert_eq!((world.books[first].booked().size.cpu, world.executors(first).len()), (Cpu::cores(3), 0));
    world.start(world.driver(first));
    world.finish(first);
    assert_eq!((world.state(first), world.state(second)), (Succeeded, Starting));
}

#[test]
fn the_driver_goes_where_it_leaves_room_for_its_executors() {
    let mut world = World::of(&[4, 1]);
    let id = world.run(r#""executor": {"cpu": 4}"#, 1);
    assert_eq!((&world.container(world.driver(id)).unwrap().node, world.executors(id).len()), (&node(1), 1));
}

#[test]
fn a_small_application_does_not_pass_a_large_one_but_a_higher_priority_does() {
    let mut world = World::of(&[4]);
    world.run("", 1);
    let large = world.submit(r#""executors": {"min": 3}"#);
    let small = world.submit("");
    world.assert_is(small, Queued, "number 2 in queue default");
    world.assert_is(small, Queued, &format!("waiting behind {large}"));
    let urgent = world.submit(r#""priority": 1"#);
    assert_eq!(world.state(urgent), Starting);
}

#[test]
fn one_that_fits_no_node_blocks_nobody_and_starts_when_a_larger_node_joins() {
    let mut world = World::of(&[4]);
    let [huge, small] = [r#""executor": {"cpu": 8}"#, ""].map(|fields| world.submit(fields));
    world.assert_is(huge, Queued, "an executor needs 8 CPU and 1Gi memory, and the largest node has 4 CPU");
    assert_eq!(world.state(small), Starting);
    world.report(1, 8);
    assert_eq!(world.state(huge), Starting);
}

#[test]
fn a_dead_executors_room_is_refilled_before_anyone_is_admitted() {
    let mut world = World::of(&[3]);
    let id = world.run(r#""executor": {"cpu": 2}"#, 1);
    let waiting = world.submit(r#""executors": {"max": 0}"#);
    let dead = world.executors(id)[0];
    world.end(dead, 1);
    assert!(world.state(waiting) == Queued && world.executors(id) != [dead] && world.executors(id).len() == 1);
}

#[test]
fn a_wish_is_granted_up_to_the_maximum_and_a_lower_count_stops_nothing() {
    let mut world = World::of(&[10]);
    let id = world.run(r#""executors": {"max": 3}"#, 100);
    world.want(id, 0);
    assert_eq!(world.books[id].live_executors().filter(|executor| executor.stop.is_none()).count(), 3);
}

#[test]
fn a_late_wish_changes_nothing() {
    let mut world = World::of(&[10]);
    let id = world.run("", 1);
    let (driver, groups) = (world.driver(id), vec![ExecutorGroup { count: 5, ..ExecutorGroup::default() }]);
    let late = Wish { sequence: 0, groups, release: world.executors(id), ..Wish::default() };
    let before = world.grant(driver);
    world.step(|cluster, now| cluster.at(now).wish(driver, late)).unwrap();
    assert_eq!(world.grant(driver), before);
}

#[test]
fn an_exit_is_repeated_in_every_grant_until_it_is_acknowledged() {
    let mut world = World::of(&[2]);
    let id = world.run("", 1);
    let executor = world.executors(id)[0];
    world.end(executor, 9);
    world.restart();
    assert_eq!(world.grant(world.driver(id)).unwrap().exits[0].exit, exited(9));
    world.send(id, Wish { acknowledge: vec![executor], ..Wish::default() });
    assert_eq!(world.grant(world.driver(id)).unwrap().exits, []);
}

#[test]
fn the_end_shows_only_when_the_last_container_is_gone() {
    let mut world = World::of(&[2]);
    let id = world.run("", 1);
    world.end(world.driver(id), 0);
    world.step(|cluster, now| cluster.at(now).cancel(id, "ann"));
    assert_eq!(world.state(id), Running);
    world.end(world.executors(id)[0], 143);
    assert_eq!(world.state(id), Succeeded);
}
