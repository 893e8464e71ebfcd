//! The life of an executor container: register with the driver, obey it, and exit when it has gone.

use std::io::{self, ErrorKind, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{process, thread};

use stokehold_protocol::{Backoff, ContainerEnv, guard_exit_code};
use stokehold_scheduler::{
    BlockLocation, ClusterSettings, MISSED_HEARTBEATS, Register, TaskFailure, ToDriver, executor_id,
};
use tokio::io::AsyncWriteExt;

use super::Executor;
use crate::block::{BlockClient, BlockStore, KeeperClient};
use crate::memory::MemoryBudget;
use crate::net::{Break, Credentials, DRIVER_ADDRESS, Dialled, Link, Service};
use crate::task::{Engine, Services};
use crate::{block, net};

/// A new container's network may take a moment to reach the driver.
const CONNECT_PATIENCE: Duration = Duration::from_secs(20);
/// Small blocks may take one part in this many of the container's memory.
const BLOCK_MEMORY_SHARE: u64 = 8;

pub fn run(engine: Engine, env: &ContainerEnv, settings: ClusterSettings, memory_budget: Option<usize>) -> ! {
    guard_exit_code();
    let work = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        // It exits from inside, because dropping the runtime would wait for its blocking threads.
        runtime.block_on(async { exit(serve(engine, env, settings, memory_budget).await) })
    };
    // On a thread of its own, because the caller may be inside a runtime.
    exit(thread::scope(|scope| {
        let thread = thread::Builder::new().name("stokehold-executor".into()).spawn_scoped(scope, work)?;
        thread.join().unwrap_or_else(|_| Err(io::Error::other("its main thread panicked")))
    }))
}

fn exit(outcome: io::Result<()>) -> ! {
    let Err(error) = outcome else { process::exit(0) };
    _ = writeln!(io::stderr(), "error: the executor cannot go on: {error}");
    process::exit(1)
}

/// Returns once the driver has gone, or has no more use for it.
async fn serve(
    engine: Engine,
    env: &ContainerEnv,
    settings: ClusterSettings,
    memory_budget: Option<usize>,
) -> io::Result<()> {
    let credentials = Arc::new(Credentials::of_this_process(&env.secret)?);
    let store = Arc::new(BlockStore::new(env.scratch.clone(), (env.resources.memory.0 / BLOCK_MEMORY_SHARE) as usize));
    let listener = TcpListener::bind((env.bind_ip(), 0))?;
    let address = Some(net::advertised(&env.host, &listener)?.into());
    let location = BlockLocation { executor: executor_id(env.id), address };
    block::serve(listener, &credentials, Arc::clone(&store))?;

    let slots = env.resources.cpu.slots() as usize;
    let blocks = BlockClient::new(Some((location.executor, Arc::clone(&store))));
    let mut blocks = blocks.on_a_cluster(Arc::clone(&credentials), settings.timeout);
    blocks.keepers = Some(KeeperClient::new(env.id, &env.token));
    let budget = MemoryBudget::of_container(env.resources.memory.0 as usize, memory_budget, slots, env.scratch.clone());
    let (reports, mut link) = Link::new(settings.heartbeat_interval());
    let services = Services { location, store, blocks: blocks.into(), budget, broadcasts: Arc::default() };
    let executor = Executor::start(engine, slots, services, move |it| _ = reports.send(logged(it)))?;
    // Its files go with its container, and deleting them here would only delay the exit.
    let executor = std::mem::ManuallyDrop::new(executor);

    let address =
        std::env::var(DRIVER_ADDRESS).map_err(|error| io::Error::other(format!("{DRIVER_ADDRESS}: {error}")))?;
    let register = Register { container: env.id.to_string(), node: env.node.to_string(), slots };
    let driver = Dialler { address, credentials, register, settings };
    let mut stream = driver.join().await?;
    loop {
        // Early enough to be back before the driver gives up.
        match link.carry(stream, MISSED_HEARTBEATS / 3, |message| executor.handle(message)).await {
            Break::Farewell => return Ok(()),
            Break::Unsendable(error) => return Err(error),
            Break::Dropped(error) => tracing::debug!(%error, "dialling the driver again"),
            Break::Silence => tracing::debug!("dialling the silent driver again"),
        }
        let Some(next) = driver.rejoin().await else { return Ok(()) };
        stream = next;
    }
}

struct Dialler {
    address: String,
    credentials: Arc<Credentials>,
    register: Register,
    settings: ClusterSettings,
}

impl Dialler {
    async fn dial(&self) -> io::Result<Dialled> {
        let patience = self.settings.timeout / 3;
        let (mut stream, mut frame) =
            (net::dial(&self.address, &self.credentials, Service::Driver, patience).await?, Vec::new());
        net::write_frame(&mut frame, &self.register)?;
        stream.write_all(&frame).await.map(|()| stream)
    }

    async fn join(&self) -> io::Result<Dialled> {
        let (start, mut backoff) = (Instant::now(), Backoff::default());
        let patience = CONNECT_PATIENCE.min(self.settings.timeout);
        loop {
            match self.dial().await {
                Err(error) if error.kind() != ErrorKind::PermissionDenied && start.elapsed() < patience => {}
                Err(error) => {
                    return Err(io::Error::other(format!("cannot join the driver at {}: {error}", self.address)));
                }
                joined => return joined,
            }
            backoff.pause().await;
        }
    }

    /// `None` once the driver's port stays closed, as it does only when its process has ended. A driver that does not
    /// answer may be paused, and it is for the manager to say whether it is lost.
    async fn rejoin(&self) -> Option<Dialled> {
        let (mut closed_since, mut backoff) = (None, Backoff::default());
        while closed_since.is_none_or(|since: Instant| since.elapsed() < self.settings.heartbeat_interval()) {
            backoff.pause().await;
            match self.dial().await.map_err(|error| error.kind()) {
                Ok(stream) => return Some(stream),
                Err(ErrorKind::ConnectionRefused | ErrorKind::PermissionDenied) => {
                    closed_since.get_or_insert_with(Instant::now);
                }
                Err(_) => closed_since = None,
            }
        }
        None
    }
}

/// Whoever follows a failed task to its executor's log must find the failure there.
fn logged(message: ToDriver) -> ToDriver {
    let ToDriver::Status(updates) = &message else { return message };
    for update in updates {
        if let Some(failure) = update.outcome.as_ref().err().filter(|failure| !matches!(failure, TaskFailure::Killed)) {
            drop(writeln!(io::stderr(), "task {} failed: {failure}", update.task.0));
        }
    }
    message
}
