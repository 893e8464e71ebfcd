//! Random histories. `World` checks the books after each event; here, the end must come.

use fastrand::Rng;

use super::*;

#[test]
fn every_application_ends_and_frees_its_room_whatever_happened_before() {
    for seed in 0..100 {
        eprintln!("seed {seed}");
        let (mut rng, mut world) = (Rng::with_seed(seed), World::of(&[4, 3, 2]));
        for _ in 0..100 {
            disturb(&mut world, &mut rng);
        }
        for _ in 0..200 {
            let live: Vec<_> = world.apps().flat_map(App::live).map(|container| container.id).collect();
            live.into_iter().for_each(|id| world.end(id, 0));
            if world.apps().all(|app| app.state().is_final()) {
                break;
            }
            world.wait(1);
        }
        assert!(world.apps().all(|app| app.state().is_final()));
    }
}

fn disturb(world: &mut World, rng: &mut Rng) {
    let live: Vec<_> = world.apps().flat_map(App::live).map(|container| container.id).collect();
    match (rng.u8(..20), rng.choice(live)) {
        (0..3, _) | (_, None) => {
            let (cpu, min, attempts) = (rng.u8(1..3), rng.u8(..4), rng.u8(1..3));
            world.submit(&format!(
                r#""executor": {{"cpu": {cpu}}}, "executors": {{"min": {min}}}, "maxAttempts": {attempts}"#
            ));
        }
        (3..9, Some(id)) => world.start(id),
        (9..13, Some(id)) if world.apps[&id.app].driver().is_some_and(|d| d.is_claimed() && d.exit.is_none()) => {
            let release = world.executors(id.app).into_iter().filter(|_| rng.u8(..4) == 0).collect();
            let groups = vec![ExecutorGroup { count: rng.u32(..5), ..ExecutorGroup::default() }];
            world.send(id.app, Wish { groups, release, ..Wish::default() });
        }
        (13..16, Some(id)) => world.end(id, rng.i32(0..2)),
        (16, Some(id)) => world.step(|cluster, now| cluster.cancel(id.app, now)),
        (17, _) => world.restart(),
        (18, _) => {
            let silent = node(rng.usize(..3));
            world.wait_hearing(31, |node| *node != silent);
        }
        _ => world.wait(1),
    }
}
