//! Usage, through a failover.

use nix::sys::signal::Signal::SIGKILL;

use super::Standbys;
use crate::usage::assert_usage_adds_up;

#[test]
#[ignore = "needs PostgreSQL"]
fn usage_is_the_sum_over_applications_through_a_failover() {
    let mut cluster = Standbys::start("{}");
    let (folder, leader) = (cluster.path(""), cluster.leader());
    let api = cluster.hosts[1 - leader].api.clone();
    assert_usage_adds_up(&api, &folder, || {
        cluster.signal(leader, SIGKILL);
        cluster.start_manager(leader);
        cluster.settle();
    });
}
