//! Drivers outside the cluster.

use super::*;

impl World {
    fn attach(&mut self) -> AppId {
        let mut spec = Spec::from_json(br#"{"url": "s3://bucket/worker"}"#).unwrap();
        (spec.driver.cpu, spec.driver.memory) = (Some(Cpu(0)), Some(Memory(0)));
        let submission = Submission { spec, external: true, ..Submission::default() };
        let id = self.step(|cluster, now| cluster.at(now).submit(submission)).unwrap();
        self.beat(id);
        id
    }

    fn beat(&mut self, id: AppId) {
        let driver = self.driver(id);
        self.step(|cluster, now| cluster.at(now).heartbeat(driver, Some(1))).unwrap();
    }
}

#[test]
fn it_books_only_its_executors_and_no_launcher_hears_of_it() {
    let mut world = World::of(&[2]);
    let id = world.attach();
    world.want(id, 5);
    world.restart();
    assert_eq!((world.state(id), world.cores(id)), (AppState::Running, 2));
    world.finish(id);
    assert_eq!(world.state(id), AppState::Succeeded);
    let driver = world.driver(id);
    assert!(
        !world.actions.iter().any(|act| matches!(act, Action::Launch(id) | Action::Remove(id, _) if *id == driver))
    );
}

#[test]
fn its_silence_ends_it_whether_it_runs_or_waits() {
    let mut world = World::of(&[1]);
    let (running, waiting) = (world.attach(), world.attach());
    world.want(running, 1);
    world.assert_is(waiting, AppState::Queued, "it needs an executor of 1 CPU");
    world.wait_hearing(31, |name| *name == node(0));
    for id in [running, waiting] {
        world.assert_is(id, AppState::Failed, "no heartbeat from outside");
        assert_eq!(world.cores(id), 0);
    }
}

#[test]
fn cancelling_it_does_not_wait_for_the_driver_and_lets_the_next_one_in() {
    let mut world = World::of(&[1]);
    let (first, second) = (world.attach(), world.attach());
    world.step(|cluster, now| cluster.at(now).cancel(first, "ann"));
    assert_eq!((world.state(first), world.state(second)), (AppState::Cancelled, AppState::Running));
}
