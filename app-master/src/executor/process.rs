//! The life of an executor container: register with the driver, obey it, and exit when it has gone.

use std::convert::Infallible;
use std::io::{self, BufWriter, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{process, thread};

use parking_lot::Mutex;
use serde::Serialize;
use stokehold_protocol::ContainerEnv;

use super::Executor;
use crate::backend::{DRIVER_ADDRESS, executor_id};
use crate::block::{self, BlockClient, BlockLocation, BlockStore, KeeperClient};
use crate::memory::MemoryBudget;
use crate::net::{self, Connection, Credentials, Register, Service, ToDriver};
use crate::settings::ClusterSettings;

/// A new container's network may take a moment to reach the driver.
const CONNECT_PATIENCE: Duration = Duration::from_secs(20);
/// Small blocks may take one part in this many of the container's memory.
const BLOCK_MEMORY_SHARE: u64 = 8;

pub(crate) fn run(env: &ContainerEnv, settings: ClusterSettings, memory_budget: Option<usize>) -> ! {
    let Err(error) = serve(env, settings, memory_budget);
    exit(&error)
}

/// An executor whose driver has closed the connection has done its job.
fn exit(error: &io::Error) -> ! {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    if matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe) {
        process::exit(0);
    }
    _ = writeln!(io::stderr(), "error: the executor cannot go on: {error}");
    process::exit(1)
}

fn serve(env: &ContainerEnv, settings: ClusterSettings, memory_budget: Option<usize>) -> io::Result<Infallible> {
    let credentials = Arc::new(Credentials::of_this_process(&env.secret)?);
    let store = Arc::new(BlockStore::new(env.scratch.clone(), (env.resources.memory.0 / BLOCK_MEMORY_SHARE) as usize));
    let listener = TcpListener::bind((env.bind_ip(), 0))?;
    let address = Some(net::advertised(&env.host, &listener)?.into());
    let location = BlockLocation { executor: executor_id(env.id), address };
    block::serve(listener, Arc::clone(&credentials), Arc::clone(&store))?;

    let Connection { mut reader, writer } = connect(&credentials)?;
    let uplink = Arc::new(Uplink(Mutex::new(writer)));
    let slots = env.resources.cpu.slots() as usize;
    let mut blocks = BlockClient::new(Some((location.executor, Arc::clone(&store))), Some(credentials));
    blocks.keepers = Some(KeeperClient::new(env.id, &env.token));
    let budget = MemoryBudget::of_container(env.resources.memory.0 as usize, memory_budget, slots, env.scratch.clone());
    let reports = Arc::clone(&uplink);
    let executor =
        Executor::start(location, slots, store, blocks.into(), budget, move |message| reports.send(&message))?;

    uplink.send(&Register { container: env.id.to_string(), node: env.node.to_string(), slots });
    thread::Builder::new().name("stokehold-heartbeat".into()).spawn(move || {
        loop {
            thread::sleep(settings.heartbeat_interval());
            uplink.send(&ToDriver::Heartbeat);
        }
    })?;
    loop {
        executor.handle(net::read_frame(&mut reader)?);
    }
}

fn connect(credentials: &Credentials) -> io::Result<Connection> {
    let address =
        std::env::var(DRIVER_ADDRESS).map_err(|error| io::Error::other(format!("{DRIVER_ADDRESS}: {error}")))?;
    let deadline = Instant::now() + CONNECT_PATIENCE;
    loop {
        match net::connect(&address, credentials, Service::Driver) {
            Ok(connection) => return Ok(connection),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied || Instant::now() > deadline => {
                return Err(io::Error::other(format!("cannot join the driver at {address}: {error}")));
            }
            Err(_) => thread::sleep(Duration::from_millis(250)),
        }
    }
}

struct Uplink(Mutex<BufWriter<TcpStream>>);

impl Uplink {
    /// A message that cannot be sent ends the process, so the driver never waits for a report that was dropped.
    fn send(&self, message: &impl Serialize) {
        let mut writer = self.0.lock();
        if let Err(error) = net::write_frame(&mut *writer, message).and_then(|()| writer.flush()) {
            exit(&error);
        }
    }
}
