//! Usage by the day. The store checks, in every test, that an application's entries add up to its own figures.

use super::*;

const HOUR: u64 = 3_600_000;

impl World {
    /// A lone driver of one core and 512Mi, which starts at 22:00 on the first day.
    fn with_late_driver() -> (Self, ContainerId) {
        let mut world = Self::of(&[]);
        world.now = Time(22 * HOUR);
        world.report(0, 1);
        let id = world.submit(r#""executors": {"max": 0}"#);
        let driver = world.books[id].driver().unwrap().id;
        world.step(|cluster, now| cluster.at(now).claim(driver, "nonce".into())).unwrap();
        (world, driver)
    }

    /// The manager is away for some hours.
    fn resume_after(&mut self, hours: u64) {
        self.now = Time(self.now.0 + hours * HOUR);
        self.restart();
    }

    /// For each day, the core-hours booked and used, and how many applications ended.
    fn days(&self) -> Vec<(u64, [f64; 2], u32)> {
        let mut days = BTreeMap::<_, (Amount, Amount, u32)>::new();
        for entry in &self.store.usage {
            let day = days.entry(entry.day).or_default();
            *day = (day.0 + entry.booked, day.1 + entry.used, day.2 + u32::from(entry.has_ended));
        }
        let hours = |amount: Amount| (amount.core_milliseconds as f64 / HOUR as f64 * 1000.0).round() / 1000.0;
        days.into_iter().map(|(day, (booked, used, ended))| (day, [booked, used].map(hours), ended)).collect()
    }
}

#[test]
fn a_run_over_midnight_is_shared_among_its_days_even_if_the_manager_was_away() {
    let (mut world, driver) = World::with_late_driver();
    world.resume_after(1);
    world.step(|cluster, now| {
        cluster.at(now).note_use(driver, Some(Memory::mebibytes(128)), Some(HOUR));
        cluster.enter_usage(now);
    });
    assert_eq!(world.days(), [(0, [1.0, 1.0], 0)]);
    // What the heartbeat said was not stored with the container, and is not entered a second time.
    world.resume_after(28);
    let exit = Exit { peak_memory: Some(Memory::mebibytes(128)), cpu_milliseconds: Some(15 * HOUR), ..exited(0) };
    world.step(|cluster, now| cluster.at(now).end_container(driver, exit, Death::Confirmed));
    assert_eq!(world.days(), [(0, [2.0, 1.5], 0), (1, [24.0, 12.0], 0), (2, [3.0, 1.5], 1)]);
    assert_eq!(world.books[driver.app].used().mebibyte_milliseconds, 128 * 29 * HOUR);
}

#[test]
fn a_program_cannot_report_more_than_is_possible() {
    let (mut world, driver) = World::with_late_driver();
    world.resume_after(1);
    let exit = Exit { peak_memory: Some(Memory(u64::MAX)), cpu_milliseconds: Some(u64::MAX), ..exited(0) };
    world.step(|cluster, now| cluster.at(now).end_container(driver, exit, Death::Confirmed));
    let most = Amount { core_milliseconds: 1024 * (HOUR + 1), mebibyte_milliseconds: 16 * 512 * HOUR };
    assert_eq!(world.books[driver.app].used(), most);
}
