//! Due times, while the lead passes back and forth.

use nix::sys::signal::Signal::SIGKILL;

use super::Standbys;
use crate::schedules::assert_each_time_fires_once;

#[test]
#[ignore = "needs PostgreSQL"]
fn no_due_time_is_skipped_or_repeated_through_ten_kills() {
    let mut cluster = Standbys::start("{}");
    let (api, folder, mut leader) = (cluster.all.clone(), cluster.path(""), cluster.leader());
    assert_each_time_fires_once(&api, &folder, |meanwhile| {
        cluster.signal(leader, SIGKILL);
        meanwhile();
        cluster.start_manager(leader);
        leader = cluster.leader();
    });
}
