//! Executors that the manager starts as containers, and that connect back to the driver.

use std::io::{self, Write};
use std::net::TcpListener;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use stokehold_protocol::{
    AppId, Backoff, Client, ClientError, ContainerEnv, ContainerId, ExecutorGroup, Grant, Span, Wish,
};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{mpsc, watch};
use tokio::time::MissedTickBehavior;

use super::allocation::{Allocation, Limits, Verdict, executor_id};
use super::{ExecutorLink, Request, SchedulerBackend};
use crate::block::{BlockClient, KeeperClient};
use crate::net::{self, Connection, Credentials, Register, Service, ToDriver, ToExecutor};
use crate::scheduler::{Event, Events};
use crate::settings::{ClusterSettings, MISSED_HEARTBEATS};

/// The variable that tells an executor where its driver listens.
pub(crate) const DRIVER_ADDRESS: &str = "STOKE_DRIVER_ADDRESS";
/// Messages that have queued up are written together, up to about this many bytes.
const WRITE_SIZE: usize = 256 << 10;

enum Notice {
    Registered(Register, std::net::TcpStream),
    Disconnected(ContainerId),
    Silent(ContainerId),
    Requested(Request),
}

pub(crate) fn start(events: &Events, env: &ContainerEnv, settings: ClusterSettings) -> io::Result<SchedulerBackend> {
    let credentials = Arc::new(Credentials::of_this_process(&env.secret)?);
    let (notices, inbox) = mpsc::unbounded_channel();
    let slots_per_executor = env.executor_resources.cpu.slots() as usize;
    let limits = Limits { min: env.min_executors, max: env.max_executors, slots_per_executor };
    let (blocks, requests) = (BlockClient::new(None, Some(Arc::clone(&credentials))), notices.clone());
    let backend =
        SchedulerBackend::new(blocks.into(), limits, settings, move |it| _ = requests.send(Notice::Requested(it)));
    if env.max_executors == Some(0) {
        let cause = "this application may have no executors (`executors.max` is 0), so it cannot run a job; \
                     raise --executors, or use `Context::local`";
        events.send(Event::NoExecutors(cause.into()));
        return Ok(backend);
    }

    let listener = TcpListener::bind((env.bind_ip(), 0))?;
    let address = net::advertised(&env.host, &listener)?;
    let registrations = notices.clone();
    net::serve(listener, credentials, Service::Driver, move |Connection { reader, .. }| {
        // Read past the buffer, which would swallow the start of the next frame.
        let mut stream = reader.into_inner();
        _ = registrations.send(Notice::Registered(net::read_frame(&mut stream)?, stream));
        Ok(())
    })?;

    let variables = [(DRIVER_ADDRESS.to_owned(), address.as_str().into())].into();
    let group = ExecutorGroup { name: "executors".into(), env: variables, ..ExecutorGroup::default() };
    let allocator = Allocator {
        allocation: Allocation::new(limits, group, settings.start_timeout()),
        driver: env.id,
        settings,
        keepers: KeeperClient::new(env.id, &env.token).into(),
        events: events.clone(),
        notices,
    };
    let client = Client::new(&env.url, &env.token).map_err(io::Error::other)?;
    tokio::spawn(allocator.run(client, backend.backlog.subscribe(), inbox));
    Ok(backend)
}

/// The I/O around [`Allocation`].
struct Allocator {
    allocation: Allocation,
    driver: ContainerId,
    settings: ClusterSettings,
    keepers: Arc<KeeperClient>,
    events: Events,
    notices: mpsc::UnboundedSender<Notice>,
}

/// About ten seconds of them.
const FAILURES_WORTH_TELLING: u64 = 15;

async fn ask(client: &Client, app: AppId, wish: Wish) -> Result<Grant, ClientError> {
    let mut failures = 0;
    let goes_on = |error: &ClientError| {
        failures += 1;
        if failures == FAILURES_WORTH_TELLING {
            drop(writeln!(io::stderr(), "stoke: cannot ask for executors, and still trying: {error}"));
        }
        true
    };
    Backoff::as_long_as(|| client.wish(app, &wish), goes_on).await
}

impl Allocator {
    async fn run(
        mut self,
        client: Client,
        mut backlog: watch::Receiver<usize>,
        mut inbox: mpsc::UnboundedReceiver<Notice>,
    ) {
        loop {
            let sequence = self.allocation.wish().sequence;
            let mut answer = pin!(ask(&client, self.driver.app, self.allocation.wish().clone()));
            while self.allocation.wish().sequence == sequence {
                let deadline = self.allocation.next_deadline();
                tokio::select! {
                    answer = &mut answer => {
                        let verdicts = match answer {
                            Ok(grant) => self.allocation.granted(grant, Instant::now()),
                            Err(error) => {
                                let cause = format!("the manager refused the request for executors: {error}");
                                return self.events.send(Event::NoExecutors(cause));
                            }
                        };
                        self.announce(verdicts);
                        break;
                    }
                    Ok(()) = backlog.changed() => self.allocation.set_backlog(*backlog.borrow_and_update()),
                    Some(notice) = inbox.recv() => {
                        // A release must not be sent with the count of an older backlog.
                        self.allocation.set_backlog(*backlog.borrow_and_update());
                        self.notice(notice);
                    }
                    () = sleep_until(deadline) => {
                        let verdicts = self.allocation.expire(Instant::now());
                        self.announce(verdicts);
                    }
                }
            }
        }
    }

    fn notice(&mut self, notice: Notice) {
        match notice {
            Notice::Registered(register, stream) => {
                if let Err(error) = self.connect(register, stream) {
                    tracing::warn!(%error, "cannot register an executor");
                }
            }
            Notice::Disconnected(container) => {
                self.events.send(Event::ExecutorDisconnected(executor_id(container)));
                self.allocation.disconnected(container, Instant::now());
            }
            Notice::Silent(container) => {
                let why = format!("sent no heartbeat for {}", Span(self.settings.timeout));
                let verdict = self.allocation.give_up_on(container, &why);
                self.announce(verdict);
            }
            Notice::Requested(Request::Release(executor)) => {
                self.allocation.release(ContainerId { index: executor.0 as u32, ..self.driver });
            }
            Notice::Requested(Request::AvoidNodes(nodes)) => self.allocation.avoid(&nodes),
            Notice::Requested(Request::DeleteKept(keeper, shuffle)) => {
                let keepers = Arc::clone(&self.keepers);
                // What cannot be deleted now goes when the application ends.
                tokio::task::spawn_blocking(move || keepers.delete(&keeper, shuffle));
            }
        }
    }

    fn connect(
        &mut self,
        Register { container, node, slots }: Register,
        stream: std::net::TcpStream,
    ) -> io::Result<()> {
        let container: ContainerId = container.parse().map_err(io::Error::other)?;
        stream.set_nonblocking(true)?;
        let (reader, writer) = TcpStream::from_std(stream)?.into_split();
        if let Some((node, standing)) = self.allocation.register(container, node.parse().map_err(io::Error::other)?) {
            let (outbox, outgoing) = mpsc::unbounded_channel();
            let link = ExecutorLink { slots, node, send: Box::new(move |message| _ = outbox.send(message)) };
            self.events.send(Event::ExecutorAdded(executor_id(container), link));
            self.events.send(Event::StandingChanged(executor_id(container), standing));
            let (events, notices, interval) =
                (self.events.clone(), self.notices.clone(), self.settings.heartbeat_interval());
            tokio::spawn(async move {
                // Either half ends the other, and so closes the connection.
                let notice = tokio::select! {
                    notice = listen(reader, container, interval, &events) => notice,
                    _ = talk(writer, outgoing) => Notice::Disconnected(container),
                };
                _ = notices.send(notice);
            });
        }
        Ok(())
    }

    fn announce(&self, verdicts: impl IntoIterator<Item = Verdict>) {
        for verdict in verdicts {
            self.events.send(match verdict {
                Verdict::Lost(executor, loss) => Event::ExecutorLost(executor, loss),
                Verdict::StandingChanged(executor, standing) => Event::StandingChanged(executor, standing),
                Verdict::NoExecutors(cause) => Event::NoExecutors(cause),
            });
        }
    }
}

async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => std::future::pending().await,
    }
}

async fn talk(mut writer: OwnedWriteHalf, mut outgoing: mpsc::UnboundedReceiver<ToExecutor>) -> io::Result<()> {
    while let Some(first) = outgoing.recv().await {
        let mut frames = Vec::new();
        net::write_frame(&mut frames, &first)?;
        while frames.len() < WRITE_SIZE
            && let Ok(next) = outgoing.try_recv()
        {
            net::write_frame(&mut frames, &next)?;
        }
        writer.write_all(&frames).await?;
    }
    Ok(())
}

async fn listen(reader: OwnedReadHalf, container: ContainerId, interval: Duration, events: &Events) -> Notice {
    let mut reader = BufReader::new(reader);
    let mut ticks = tokio::time::interval(interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let mut frame = pin!(net::read_frame_async(&mut reader));
        let mut missed = 0;
        let message = loop {
            tokio::select! {
                biased;
                message = &mut frame => break message,
                _ = ticks.tick() => missed += 1,
            }
            if missed > MISSED_HEARTBEATS {
                return Notice::Silent(container);
            }
        };
        match message {
            Ok(ToDriver::Heartbeat) => {}
            Ok(message) => events.send(Event::FromExecutor(executor_id(container), message)),
            Err(_) => return Notice::Disconnected(container),
        }
    }
}
