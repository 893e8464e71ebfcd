use AppState::{Queued, Running};
use fastrand::Rng;
use stokehold_protocol::NoticeCause;

use super::*;

#[test]
fn a_newcomer_is_let_in_after_a_warning_and_the_stop_is_no_failure() {
    let mut world = World::of(&[4]);
    let elastic = world.run("", 100);
    let newcomer = world.submit("");
    world.wait(4);
    assert_eq!(world.preempted(), 0);
    world.wait(1);
    let grant = world.grant(world.driver(elastic)).unwrap();
    let notices: Vec<_> = grant.executors.iter().map(|executor| executor.notice.as_ref().map(|n| n.cause)).collect();
    assert_eq!(notices, [None, Some(NoticeCause::Preempted), Some(NoticeCause::Preempted)]);
    world.assert_is(newcomer, Queued, "waiting for preempted executors to leave");

    let victims = [grant.executors[1].id, grant.executors[2].id];
    world.restart();
    world.wait(9);
    assert_eq!(world.container(victims[0]).unwrap().stop, None);
    world.wait(1);
    assert!(world.container(victims[0]).unwrap().stop.is_some());
    world.cooperate(30);
    let exit = world.container(victims[0]).unwrap().exit.clone().unwrap();
    assert_eq!(exit.message, "was preempted because its room was needed for app-2 of queue default");
    assert_eq!((exit.cause, &world.books[elastic].record.setback), (ExitCause::Preempted, &None));
    assert_eq!((world.state(newcomer), world.preempted()), (Running, 2));
}

#[test]
fn room_that_is_freed_bit_by_bit_is_not_taken_back_by_its_giver() {
    let mut world = World::of(&[6]);
    let elastic = world.run("", 100);
    let newcomer = world.submit(r#""executor": {"cpu": 3}"#);
    world.wait(8);
    let leaving: Vec<_> = world.books[elastic].live().filter(|c| c.is_leaving()).map(|c| c.id).collect();
    for id in leaving {
        assert_eq!(world.state(newcomer), Queued);
        world.end(id, 0);
        world.wait(1);
    }
    assert_eq!((world.cores(newcomer), world.cores(elastic), world.preempted()), (4, 2, 4));
}

#[test]
fn nobody_is_preempted_if_that_would_not_be_enough() {
    let mut world = World::of(&[6]);
    let elastic = world.run(r#""executors": {"min": 3}"#, 4);
    let large = world.submit(r#""executor": {"cpu": 3}"#);
    let small = world.submit(r#""executors": {"max": 0}"#);
    world.want(elastic, 100);
    world.cooperate(30);
    // The room that it waits for is lent to executors meanwhile, and never to one behind it.
    assert_eq!(
        (world.preempted(), world.cores(elastic), world.state(large), world.state(small)),
        (0, 6, Queued, Queued)
    );
}

#[test]
fn a_guarantee_is_returned_from_executors_above_the_minimum_first_and_never_from_a_driver() {
    let mut world = World::with(&[10], r#""queues": {"default": {}, "paid": {"guarantee": {"cpu": 7}}}"#);
    let [rigid, elastic] =
        [(r#""executors": {"min": 3}"#, 3), ("", 100)].map(|(fields, count)| world.run(fields, count));
    let paid = world.submit(r#""queue": "paid", "executors": {"min": 3}"#);
    world.cooperate(7);
    assert_eq!([rigid, elastic, paid].map(|id| world.cores(id)), [4, 2, 4]);
    world.want(paid, 100);
    world.cooperate(7);
    assert_eq!((world.cores(paid), world.state(rigid), world.state(elastic)), (7, Running, Running));
    let preempted = world.preempted();
    world.cooperate(60);
    assert_eq!((world.cores(paid), world.preempted()), (7, preempted));
}

#[test]
fn idle_reservations_give_way_to_a_guarantee() {
    let mut world = World::with(&[6], r#""queues": {"default": {}, "paid": {"guarantee": {"cpu": 4}}}"#);
    world.run(r#""executors": {"min": 5}"#, 0);
    let paid = world.submit(r#""queue": "paid", "executors": {"min": 3}"#);
    world.cooperate(6);
    assert_eq!(world.state(paid), Running);
}

#[test]
fn a_newcomer_is_let_in_under_a_cap_that_an_elastic_application_fills() {
    let mut world = World::with(&[20], r#""queues": {"default": {"cap": {"cpu": 6}}}"#);
    let elastic = world.run("", 100);
    let newcomer = world.submit("");
    world.cooperate(7);
    world.want(newcomer, 100);
    world.cooperate(30);
    assert_eq!([elastic, newcomer].map(|id| world.cores(id)), [3, 3]);
}

#[test]
fn a_higher_priority_takes_what_is_above_the_minimum_and_a_lower_one_waits() {
    let mut world = World::of(&[8]);
    let ordinary = world.run("", 100);
    let [urgent, humble] = [1, -1].map(|priority| world.submit(&format!(r#""priority": {priority}"#)));
    world.cooperate(7);
    world.want(urgent, 100);
    world.cooperate(30);
    assert_eq!([ordinary, urgent, humble].map(|id| world.cores(id)), [2, 6, 0]);
}

#[test]
fn a_drained_node_gets_nothing_new_and_its_executors_are_shown_another_nodes_keeper() {
    let mut world = World::of(&[4, 4]);
    let id = world.run(r#""executors": {"min": 2}"#, 2);
    world.step(|cluster, now| cluster.at(now).drain(&node(1), true));
    let grant = world.grant(world.driver(id)).unwrap();
    let leaving = grant.executors.iter().find(|executor| executor.notice.is_some()).unwrap();
    assert_eq!((&leaving.node, &leaving.keepers[0].node), (&node(1), &node(0)));
    world.restart();
    world.cooperate(1);
    assert_eq!((world.node(&node(1)).unwrap().residents.len(), world.executors(id).len()), (0, 2));
}

#[test]
fn shares_converge_and_then_nothing_more_is_preempted() {
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let shares: Vec<_> = (0..rng.usize(2..5)).map(|_| (rng.u64(1..4), rng.u64(0..2) * rng.u64(2..7))).collect();
        let queue = |(at, (weight, guarantee)): (usize, &(u64, u64))| {
            format!(r#""q{at}": {{"weight": {weight}, "guarantee": {{"cpu": {guarantee}}}}}"#)
        };
        let queues = shares.iter().enumerate().map(queue).collect::<Vec<_>>().join(",");
        let mut world = World::with(&[8, 8, 8, 8], &format!(r#""queues": {{{queues}}}"#));
        let mut ids = Vec::new();
        for at in (0..shares.len()).chain([rng.usize(..shares.len())]) {
            ids.push(world.submit(&format!(r#""queue": "q{at}""#)));
            world.cooperate(7);
            world.want(ids[ids.len() - 1], 100);
            world.cooperate(rng.u64(..10));
        }
        world.cooperate(30);
        let preempted = world.preempted();
        world.cooperate(15);
        assert_eq!(world.preempted(), preempted, "seed {seed} thrashes");
        let cores: Vec<_> = world.show_queues(world.now).iter().map(|queue| queue.booked.cpu.0 / 1000).collect();
        assert_eq!(cores.iter().sum::<u64>(), 32, "seed {seed}");
        for (rich, poor) in (0..cores.len()).flat_map(|rich| (0..cores.len()).map(move |poor| (rich, poor))) {
            let could_give = cores[rich] > shares[rich].1.max(4);
            let would_be_fairer = (cores[rich] - 1) * shares[poor].0 >= (cores[poor] + 1) * shares[rich].0;
            assert!(
                cores[poor] >= shares[poor].1 && !(could_give && would_be_fairer),
                "seed {seed}: {cores:?} {shares:?}"
            );
        }
    }
}

#[test]
fn one_that_is_too_large_for_a_guarantee_does_not_keep_the_next_from_it() {
    let mut world = World::with(&[8], r#""queues": {"default": {}, "paid": {"guarantee": {"cpu": 4}}}"#);
    world.run(r#""executors": {"min": 7}"#, 7);
    let ids = [6, 1].map(|min| world.submit(&format!(r#""queue": "paid", "executors": {{"min": {min}}}"#)));
    world.cooperate(8);
    assert_eq!(ids.map(|id| world.state(id)), [Queued, Running]);
}

#[test]
fn a_guarantee_neither_shelters_nor_wins_an_extended_resource_that_it_omits() {
    let gpus = r#"{"guarantee": {"cpu": 8, "extended": {"a.io/gpu": 2}}}"#;
    for (settings, holders) in [(gpus, ["a", "ml"]), ("{}", ["ml", "a"])] {
        let mut world =
            World::with(&[], &format!(r#""queues": {{"a": {{"guarantee": {{"cpu": 8}}}}, "ml": {settings}}}"#));
        let mut report = report_of(&node(0), 16);
        report.capacity.extended.insert("a.io/gpu".into(), 2);
        world.step(|cluster, now| cluster.at(now).report_node(&node(0), report)).unwrap();
        let sizes = r#""executor": {"extended": {"a.io/gpu": 1}}, "executors": {"min": 2}"#;
        let ids = holders.map(|queue| world.submit(&format!(r#""queue": "{queue}", {sizes}"#)));
        world.cooperate(8);
        assert_eq!(world.state(ids[1]), if settings == gpus { Running } else { Queued });
    }
}

#[test]
fn a_trial_that_is_undone_leaves_its_victims_wait_as_it_was() {
    let settings =
        r#""queues": {"a": {}, "b": {"guarantee": {"cpu": 8}}}, "preemption": {"enabled": true, "after": 5}"#;
    let mut world = World::with(&[4], settings);
    let victim = world.run(r#""queue": "a", "executor": {"cpu": 2}"#, 3);
    world.submit(r#""queue": "b", "driver": {"cpu": 2}, "executor": {"cpu": 2}"#);
    world.wait(20);
    assert_eq!((world.preempted(), world.books[victim].waited(world.now)), (0, Duration::from_secs(20)));
}
