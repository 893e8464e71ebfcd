//! A container's first process: it claims the container, runs its program, and reports what became of it.
//!
//! It needs only the manager, and waits for one that is away. Its agent matters only until the files are fetched.

mod consumption;
mod disk;
pub mod download;
mod eviction;
mod fetch;
mod output;
mod program;
mod relay;
mod runtime;

use std::cell::Cell;
use std::io::Write;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Context;
use stokehold_protocol::{
    BOOTSTRAP_TOKEN, Backoff, Claim, Client, ClientError, ContainerId, Exit, ExitCause, Heartbeat, LaunchSpec,
    NodeName, Span, random_token,
};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use consumption::Consumption;
use program::Program;
pub(crate) use program::describe;
use runtime::Setup;

use crate::{lifeline_closed, process_tree};

/// How long a pod that is being removed waits for a manager that is away, once its program has been stopped.
const PARTING: Duration = Duration::from_secs(20);
const EXIT_FILE: &str = "exit.json";

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The container to claim
    id: ContainerId,
    /// The manager, or several with commas between
    #[arg(long)]
    url: String,
    /// A folder of the container's own
    #[arg(long)]
    folder: PathBuf,
    /// The agent's artifacts, if the program runs as the agent's user
    #[arg(long, conflicts_with = "user")]
    cache: Option<PathBuf>,
    /// A cgroup for the program to join
    #[arg(long)]
    cgroup: Vec<PathBuf>,
    /// As whom the program runs
    #[arg(long)]
    user: Option<String>,
    /// Where the program runs, if not beside its files
    #[arg(long)]
    workdir: Option<PathBuf>,
    /// End everything when standard input closes
    #[arg(long)]
    lifeline: bool,
    /// The address of the pod that this is the first process of
    #[arg(long)]
    pod_ip: Option<IpAddr>,
    /// That pod's node
    #[arg(long)]
    pod_node: Option<NodeName>,
    /// How long a driver may go on once a drain has evicted that pod
    #[arg(long, default_value = "0")]
    drain_timeout: Span,
    /// Fail unless the program succeeds, for those who read its outcome off that pod
    #[arg(long)]
    mirror_outcome: bool,
}

impl Options {
    fn files(&self) -> PathBuf {
        self.folder.join("files")
    }

    /// The cgroups whose memory kills are the program's. A pod has its own at the root of each hierarchy.
    fn limited_by(&self) -> Vec<PathBuf> {
        match self.pod_ip {
            Some(_) => vec!["/sys/fs/cgroup".into(), "/sys/fs/cgroup/memory".into()],
            None => self.cgroup.clone(),
        }
    }
}

pub(crate) fn scratch_folder(container: &Path) -> PathBuf {
    container.join("scratch")
}

/// How the program ended, if it did so by itself. This outlasts a supervisor that dies while the manager is away.
pub(crate) fn noted_exit(container: &Path) -> Option<Exit> {
    serde_json::from_slice(&std::fs::read(container.join(EXIT_FILE)).ok()?).ok()
}

/// The file appears whole or not at all, since the supervisor may be killed at any moment.
fn note_exit(container: &Path, exit: &Exit) -> std::io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(container)?;
    file.write_all(&serde_json::to_vec(exit)?)?;
    Ok(file.persist_noclobber(container.join(EXIT_FILE)).map(drop)?)
}

/// Supervises one container. However this returns, no process of the container is left.
pub fn run(options: &Options) -> anyhow::Result<()> {
    process_tree::adopt_orphans();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        tokio::select! {
            result = supervise(options) => result,
            () = lifeline_closed(options.lifeline) => Ok(()),
        }
    });
    process_tree::end_children();
    runtime.shutdown_background();
    result
}

/// The right to run a container, which can be shown again for a fresh launch spec.
struct Claimant {
    bootstrap: Client,
    id: ContainerId,
    claim: Claim,
}

impl Claimant {
    async fn launch_spec(&self) -> Result<LaunchSpec, ClientError> {
        Backoff::until_answered(|| self.bootstrap.claim(self.id, &self.claim)).await
    }
}

async fn supervise(options: &Options) -> anyhow::Result<()> {
    let id = options.id;
    let token = std::env::var(BOOTSTRAP_TOKEN).context(BOOTSTRAP_TOKEN)?;
    let claim = Claim { nonce: random_token(), node: options.pod_node.clone() };
    let claimant = Claimant { bootstrap: Client::new(&options.url, &token)?, id, claim };
    // The first process of a pod gets only the signals that it handles.
    let mut terminate = signal(SignalKind::terminate())?;
    let spec = tokio::select! {
        spec = claimant.launch_spec() => spec?,
        _ = terminate.recv() => anyhow::bail!("got SIGTERM before it had reached the manager"),
    };
    let supervisor = Supervisor {
        options,
        url: relay::url_for_program(&claimant.bootstrap).await.context("cannot listen on loopback")?,
        manager: claimant.bootstrap.with_token(&spec.token),
        spec,
        pid: OnceLock::new(),
        consumption: Consumption::default(),
        stop: CancellationToken::new(),
        has_finished: Cell::new(false),
        evicted: watch::Sender::new(false),
    };

    let has_succeeded = Cell::new(false);
    let work = async {
        let mut execution = std::pin::pin!(supervisor.execute(&claimant));
        let exit = tokio::select! {
            exit = &mut execution => exit?,
            _ = terminate.recv() => match tokio::select! {
                exit = execution => Some(exit?),
                () = supervisor.terminate() => None,
            } {
                Some(exit) if supervisor.has_finished.get() => exit,
                Some(exit) if options.pod_ip.is_none() => {
                    let message = "was terminated from outside: its supervisor got SIGTERM".to_owned();
                    Exit { cause: ExitCause::Lost, message, ..exit }
                }
                // Only Kubernetes knows why, and the manager hears that when the pod has ended.
                _ => return Ok(()),
            }
        };
        has_succeeded.set(exit.is_success() && exit.unprompted);
        Backoff::until_answered(|| supervisor.manager.report_exit(id, &exit)).await
    };
    let result = tokio::select! {
        result = work => result,
        refusal = supervisor.heartbeat() => Err(refusal),
    };
    match result {
        // The manager has the container down as ended, on our word or because it gave up on us.
        Err(refusal) if refusal.status() == Some(410) => {}
        result => result?,
    }
    anyhow::ensure!(has_succeeded.get() || !options.mirror_outcome, "the program did not succeed");
    Ok(())
}

struct Supervisor<'a> {
    options: &'a Options,
    /// Where the program reaches the manager.
    url: String,
    manager: Client,
    spec: LaunchSpec,
    pid: OnceLock<u32>,
    consumption: Consumption,
    stop: CancellationToken,
    /// Whether the program has ended by itself.
    has_finished: Cell<bool>,
    evicted: watch::Sender<bool>,
}

impl Supervisor<'_> {
    /// What follows SIGTERM: stops the program in due time, unless it has ended by then. It returns only in a pod that
    /// has waited long enough for the manager.
    async fn terminate(&self) {
        let in_pod = self.options.pod_ip.is_some();
        if in_pod {
            let patience = eviction::patience(self.spec.role, self.options.drain_timeout.0, self.evicted.subscribe());
            self.stop.run_until_cancelled(patience).await;
        }
        if !self.has_finished.get() {
            self.stop.cancel();
        }
        if in_pod && self.stop.is_cancelled() {
            return tokio::time::sleep(self.spec.grace.0 + PARTING).await;
        }
        std::future::pending().await
    }

    /// Beats until the manager refuses, and passes on its order to stop.
    async fn heartbeat(&self) -> ClientError {
        loop {
            if let Err(refusal) = self.beat(true).await {
                return refusal;
            }
        }
    }

    async fn beat(&self, wait: bool) -> Result<(), ClientError> {
        let (peak_memory, cpu_milliseconds) = self.consumption.measure();
        let heartbeat = Heartbeat {
            pid: self.pid.get().copied(),
            stopping: self.stop.is_cancelled(),
            wait,
            peak_memory,
            cpu_milliseconds,
        };
        let told = Backoff::until_answered(|| self.manager.heartbeat(self.options.id, &heartbeat)).await?;
        self.evicted.send_replace(told.evicted);
        if told.stop {
            self.stop.cancel();
        }
        Ok(())
    }

    /// Returns when the program's whole tree is gone and the manager has all of its output.
    async fn execute(&self, claimant: &Claimant) -> Result<Exit, ClientError> {
        let env = program::container_env(self.options, &self.url, &self.spec);
        let setup = Setup { spec: &self.spec, env, in_pod: self.options.pod_ip.is_some() };
        let (program, pipes) = match self.stop.run_until_cancelled(self.start(claimant, &setup)).await {
            Some(Ok(started)) => started,
            Some(Err(exit)) => return Ok(exit),
            None => return Ok(Exit::new(ExitCause::Stopped, "was stopped before it started")),
        };
        self.pid.get_or_init(|| program.pid());
        let gone = CancellationToken::new();
        let end = async {
            let exit = program.wait(&self.stop).await;
            self.has_finished.set(!self.stop.is_cancelled());
            if self.has_finished.get() && self.options.pod_ip.is_none() {
                // For the agent. With a full disk, the report to the manager has to do.
                drop(note_exit(&self.options.folder, &exit));
            }
            gone.cancel();
            Ok(exit)
        };
        let shipped = output::ship(&self.manager, self.options, pipes, &gone, &self.stop);
        let (exit, tails, ()) = tokio::try_join!(end, shipped, self.beat(false))?;
        let (peak_memory, cpu_milliseconds) = self.consumption.measure();
        let exit = Exit { peak_memory, cpu_milliseconds, unprompted: self.has_finished.get(), ..exit };
        Ok(if exit.is_success() { exit } else { setup.explain(exit, &tails) })
    }

    async fn start(&self, claimant: &Claimant, setup: &Setup<'_>) -> Result<(Program, output::Pipes), Exit> {
        fetch::files(claimant, &self.spec, self.options.cache.as_deref(), &setup.env.files).await.map_err(|error| {
            Exit::new(ExitCause::NodeFailed, format!("could not start on {}: {error:#}", self.spec.node))
        })?;
        let start = async {
            std::fs::create_dir_all(&setup.env.scratch).with_context(|| setup.env.scratch.display().to_string())?;
            download::files(&self.spec, self.options.user.as_deref(), &setup.env.files).await?;
            Program::start(self.options, setup, setup.invocation()?)
        };
        start.await.map_err(|error| Exit::new(ExitCause::StartFailed, format!("could not start: {error:#}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_noted_exit_is_whole_from_the_moment_when_it_exists() {
        for _ in 0..200 {
            let folder = tempfile::tempdir().unwrap();
            std::thread::scope(|scope| {
                scope.spawn(|| note_exit(folder.path(), &Exit::new(ExitCause::Exited, "exited")).unwrap());
                while !folder.path().join(EXIT_FILE).exists() {
                    std::thread::yield_now();
                }
                assert!(noted_exit(folder.path()).is_some());
            });
        }
    }
}
