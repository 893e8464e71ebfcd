//! How long a pod's program goes on after the kubelet's SIGTERM.
//!
//! The signal does not say why the pod is being removed. The manager knows, but a drain may have taken it away too.

use std::time::Duration;

use stokehold_protocol::Role;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

/// How long an executor goes on if the manager says nothing. Pods have 30 s by default.
const EXECUTOR_PATIENCE: Duration = Duration::from_secs(20);
/// How long a manager that answers may take to learn of an eviction, as just after its own start.
const DOUBT: Duration = Duration::from_secs(5);

/// Returns when the program should be stopped, unless the manager has ordered that sooner.
///
/// An executor's driver gets notice, and has it hand its files over. A driver may use `drain_timeout` to finish.
/// `evicted` changes with each of the manager's answers.
pub async fn patience(role: Role, drain_timeout: Duration, mut evicted: watch::Receiver<bool>) {
    if role == Role::Executor {
        return sleep(EXECUTOR_PATIENCE).await;
    }
    let is_no_drain = async {
        let mut first_answer = None;
        evicted.mark_unchanged();
        while evicted.changed().await.is_ok() && !*evicted.borrow_and_update() {
            if first_answer.get_or_insert_with(Instant::now).elapsed() >= DOUBT {
                return;
            }
        }
        std::future::pending().await
    };
    drop(tokio::time::timeout(drain_timeout, is_no_drain).await);
}
