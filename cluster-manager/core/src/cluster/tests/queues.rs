use AppState::{Failed, Queued, Running, Starting, Succeeded};

use super::*;

#[test]
fn twenty_applications_that_each_need_three_of_four_cores_all_finish() {
    let mut world = World::of(&[4]);
    let ids: Vec<_> = (0..20).map(|_| world.submit(r#""executor": {"cpu": 2}"#)).collect();
    for id in ids {
        world.start(world.driver(id));
        world.want(id, 1);
        assert_eq!(world.executors(id).len(), 1);
        world.finish(id);
        assert_eq!(world.state(id), Succeeded);
    }
}

#[test]
fn room_that_comes_free_goes_to_queues_by_weight_at_every_level() {
    let queues = r#""queues": {"a": {"weight": 3, "queues": {"x": {}, "y": {"weight": 2}}}, "b": {}}"#;
    let mut world = World::with(&[6], queues);
    let ids = ["a.x", "a.y", "b"].map(|queue| world.submit(&format!(r#""queue": "{queue}""#)));
    ids.iter().for_each(|id| world.start(world.driver(*id)));
    ids.iter().for_each(|id| world.want(*id, 100));
    world.report(1, 34);
    assert_eq!(ids.map(|id| world.cores(id)), [10, 20, 10]);
}

#[test]
fn fairness_goes_by_each_queues_dominant_resource() {
    let mut world = World::with(&[4], r#""queues": {"a": {}, "b": {}}"#);
    let memory_hungry = world.run(r#""queue": "a", "executor": {"memory": "64Gi"}"#, 1);
    let cpu_hungry = world.run(r#""queue": "b""#, 1);
    [memory_hungry, cpu_hungry].iter().for_each(|id| world.want(*id, 100));
    world.report(0, 32);
    // One has nearly two thirds of the memory, and the other of the cores.
    assert_eq!([memory_hungry, cpu_hungry].map(|id| world.executors(id).len()), [10, 20]);
}

#[test]
fn a_queue_grows_its_applications_evenly_or_oldest_first() {
    for (order, cores) in [("fair", [6, 6]), ("fifo", [10, 2])] {
        let mut world = World::with(&[4], &format!(r#""queues": {{"default": {{"order": "{order}"}}}}"#));
        let ids = [(); 2].map(|()| world.run("", 1));
        ids.iter().for_each(|id| world.want(*id, 100));
        world.report(1, 8);
        assert_eq!(ids.map(|id| world.cores(id)), cores);
    }
}

#[test]
fn a_cap_stops_growth_refuses_what_can_never_fit_and_names_who_holds_the_room() {
    let mut world = World::with(&[16], r#""queues": {"a": {"cap": {"cpu": 5}, "queues": {"x": {}}}, "b": {}}"#);
    let first = world.run(r#""queue": "a.x""#, 100);
    assert_eq!(world.cores(first), 5);
    let refusal = world.try_submit(r#""queue": "a.x", "executors": {"min": 5}"#).unwrap_err().to_string();
    assert!(refusal.contains("which is 6 CPU and 5632Mi memory, and the cap of queue a is 5 CPU"), "{refusal}");
    let second = world.submit(r#""queue": "a.x""#);
    world.assert_is(
        second,
        Queued,
        "waiting for room in queue a, which holds 5 CPU and 4608Mi memory of its cap of 5 CPU",
    );
    world.assert_is(second, Queued, "room is held by app-1 of queue a.x (5 CPU");
    let other = world.run(r#""queue": "b""#, 100);
    assert_eq!(world.cores(other), 11);
    assert!(world.try_submit(r#""queue": "a""#).unwrap_err().to_string().ends_with("choose one of: a.x, b"));
}

#[test]
fn a_limit_on_running_applications_delays_and_one_on_queued_ones_refuses() {
    let mut world = World::with(&[16], r#""maxQueued": 1, "queues": {"default": {"maxRunning": 1}}"#);
    let (first, second) = (world.run("", 0), world.submit(""));
    world.assert_is(second, Queued, "queue default may run 1 at a time; room is held by app-1");
    assert_eq!(world.try_submit(""), Err(Refusal::Full(1)));
    world.finish(first);
    assert_eq!(world.state(second), Starting);
}

#[test]
fn one_that_waits_for_a_gpu_does_not_hold_up_those_that_need_none() {
    let mut world = World::of(&[8]);
    let mut report = report_of(&node(1), 4);
    report.capacity.extended.insert("nvidia.com/gpu".into(), 1);
    world.step(|cluster, now| cluster.at(now).report_node(&node(1), report)).unwrap();
    let gpu = r#""executor": {"extended": {"nvidia.com/gpu": 1}}"#;
    let first = world.run(gpu, 5);
    let [second, plain] = [gpu, ""].map(|fields| world.submit(fields));
    world.assert_is(second, Queued, "and no nvidia.com/gpu; room is held by app-1");
    assert_eq!((world.executors(first).len(), world.state(plain)), (1, Starting));
    world.finish(first);
    assert_eq!(world.books[second].reserved(), [node(1)]);
}

#[test]
fn placement_spreads_or_packs() {
    for (placement, nodes) in [("spread", 3), ("pack", 1)] {
        let mut world = World::with(&[4, 4, 4], &format!(r#""placement": "{placement}""#));
        world.run(r#""executors": {"min": 2}"#, 3);
        assert_eq!(world.nodes().filter(|(_, node)| !node.booked.is_zero()).count(), nodes, "{placement}");
    }
}

#[test]
fn a_large_application_is_not_starved_by_a_stream_of_small_ones_nor_by_one_that_never_ends() {
    for queue in ["a", "b"] {
        let mut world = World::with(&[8, 8, 8], r#""queues": {"a": {}, "b": {}}"#);
        let small = r#""queue": "a", "executors": {"max": 0}"#;
        let mut running: std::collections::VecDeque<_> = (0..24).map(|_| world.run(small, 0)).skip(1).collect();
        let large = world.submit(&format!(r#""queue": "{queue}", "executor": {{"cpu": 8}}"#));
        for _ in 0..100 {
            running.push_back(world.submit(small));
            let at = running.iter().position(|id| world.state(*id) != Queued);
            at.and_then(|at| running.remove(at)).into_iter().for_each(|id| world.finish(id));
            world.cooperate(1);
        }
        assert_eq!(world.state(large), Running, "{queue}");
    }
}

#[test]
fn a_queue_that_leaves_the_settings_keeps_its_applications_and_its_usage_over_a_restart() {
    let mut world = World::with(&[4], r#""queues": {"old": {}}"#);
    let id = world.run(r#""queue": "old""#, 1);
    world.wait(10);
    world.step(|cluster, _| cluster.reconfigure(rules("")));
    assert!(world.try_submit(r#""queue": "old""#).is_err());
    world.restart();
    world.wait(10);
    let shown = world.show_queues(world.now).pop().unwrap();
    assert_eq!((shown.name.as_str(), shown.open, shown.usage.core_seconds), ("old", false, 40.0));
    world.finish(id);
    world.wait(10);
    let usage = world.show_app(&world.books[id], world.now).usage;
    assert_eq!((usage.core_seconds, usage.memory_gib_seconds, world.show_queues(world.now).len()), (40.0, 30.0, 1));
}

#[test]
fn applications_that_a_lost_node_leaves_waiting_for_each_other_give_way_from_the_last() {
    let fields = r#""driver": {"nodeSelector": {"stays": "yes"}}, "executor": {"cpu": 2}, "executors": {"min": 2}"#;
    // With six cores left the second need only give up its executor; with five, its driver must go too.
    for (cores, second_ends_as) in [(6, Running), (5, Failed)] {
        let mut world = World::of(&[]);
        let report = NodeReport { labels: [("stays".into(), "yes".into())].into(), ..report_of(&node(0), cores) };
        world.step(|cluster, now| cluster.at(now).report_node(&node(0), report)).unwrap();
        world.report(1, 6);
        let [first, second] = [(); 2].map(|()| world.run(fields, 2));
        for _ in 0..30 + 125 {
            world.wait_hearing(1, |name| *name == node(0));
            let stopped = world.apps().flat_map(App::live).filter(|container| container.stop.is_some());
            stopped.map(|container| container.id).collect::<Vec<_>>().into_iter().for_each(|id| world.end(id, 143));
        }
        assert_eq!((world.books[first].shortfall(), world.state(second)), (0, second_ends_as), "{cores}");
        world.assert_is(second, second_ends_as, if cores == 5 { "it and app-1 each held" } else { "minimum" });
    }
}

#[test]
fn one_that_waits_for_something_endless_does_not_shut_others_out_for_ever() {
    let mut world = World::of(&[8]);
    world.run("", 1);
    let [large, small] = [r#""executors": {"min": 7}"#, ""].map(|fields| world.submit(fields));
    world.wait(119);
    world.assert_is(small, Queued, &format!("waiting behind {large}"));
    world.wait(2);
    assert_eq!(world.state(small), Starting);
}

#[test]
fn drivers_outside_need_no_node_and_can_wait_for_each_other_like_any() {
    let mut world = World::with(&[2, 2], r#""queues": {"default": {"cap": {"cpu": 4}}}"#);
    let submit = |world: &mut World, range: &str| world.submit(&format!(r#""executors": {range}, {OUTSIDE}"#));
    let [first, second, waiting] = [(); 3].map(|()| submit(&mut world, r#"{"min": 2}"#));
    let idle = submit(&mut world, r#"{"max": 0}"#);
    assert_eq!([waiting, idle].map(|id| world.state(id) == Queued), [true, false]);
    world.step(|cluster, now| cluster.at(now).drain(&node(1), true));
    world.wait(65);
    assert_eq!([first, second].map(|id| world.books[id].shortfall()), [0, 2]);
}
