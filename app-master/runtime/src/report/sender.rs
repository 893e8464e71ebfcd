//! The thread that takes reports to the manager, one at a time.

use std::io;
use std::sync::{Arc, Condvar, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use stokehold_protocol::quoting::Secrets;
use stokehold_protocol::{AppId, Backoff, Client, ContainerEnv};
use tokio::sync::Notify;

use super::Reporter;

const INTERVAL: Duration = Duration::from_millis(250);
/// A large report is followed by a longer pause, which bounds the share of CPU that reports take on either side.
const PAUSE_PER_ROW: Duration = Duration::from_micros(500);
/// How long the end of the process waits for a manager that is away. The application could not end sooner anyway.
const LAST_REPORT: Duration = Duration::from_secs(15 * 60);

static EXITING: Notify = Notify::const_new();
static ALL_SENT: (Mutex<bool>, Condvar) = (Mutex::new(false), Condvar::new());
/// The manager never sees the values that a container gets from Secrets, so only the driver can mask them in errors.
static SECRETS: LazyLock<Secrets> = LazyLock::new(|| {
    let mut secrets = Secrets::default();
    secrets.look_at_environment(&ContainerEnv::secret_variables());
    secrets
});

/// A process has one driver on a cluster, and so calls this once.
pub(super) fn start(reporter: Arc<Reporter>, env: &ContainerEnv) -> io::Result<()> {
    let (client, app) = (Client::new(&env.url, &env.token).map_err(io::Error::other)?, env.id.app);
    std::thread::Builder::new().name("stokehold-reports".into()).spawn(move || {
        match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(send_until_exit(&reporter, &client, app)),
            Err(error) => tracing::warn!(%error, "cannot report to the manager"),
        }
        *ALL_SENT.0.lock().unwrap_or_else(PoisonError::into_inner) = true;
        ALL_SENT.1.notify_all();
    })?;
    // The driver is never dropped, and a program may leave by `process::exit`.
    // SAFETY: the handler does not unwind, and uses only statics that have no destructor.
    unsafe { libc::atexit(wait_for_last_report) };
    Ok(())
}

extern "C" fn wait_for_last_report() {
    EXITING.notify_one();
    let all_sent = ALL_SENT.0.lock().unwrap_or_else(PoisonError::into_inner);
    drop(ALL_SENT.1.wait_timeout_while(all_sent, LAST_REPORT, |all_sent| !*all_sent));
}

async fn send_until_exit(reporter: &Reporter, client: &Client, app: AppId) {
    let mut rows = 0;
    while tokio::time::timeout(INTERVAL + PAUSE_PER_ROW * rows, EXITING.notified()).await.is_err() {
        rows = send(reporter, client, app).await;
    }
    // Rows that did not fit in one report go in the next; but other threads may still be running jobs.
    for _ in 0..8 {
        if send(reporter, client, app).await == 0 {
            return;
        }
    }
}

/// Returns how many rows there were to send.
async fn send(reporter: &Reporter, client: &Client, app: AppId) -> u32 {
    let Some(mut report) = reporter.ledger().take_report() else { return 0 };
    // Before the cut, which could leave half of a secret.
    report.errors().for_each(|error| *error = SECRETS.mask(error));
    report.clip();
    if let Err(error) = Backoff::until_answered(|| client.report_history(app, &report)).await {
        tracing::warn!(%error, "the manager refused a report of jobs");
    }
    (report.jobs.len() + report.stages.len() + report.tasks.len()) as u32
}
