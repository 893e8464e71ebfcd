//! Executors that the manager starts as containers, and that connect back to the driver.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::TcpListener;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use stokehold_protocol::{
    AppId, Backoff, Client, ClientError, ContainerEnv, ContainerId, ExecutorGroup, Grant, NodeName, Wish,
};
use stokehold_scheduler::{
    Allocation, ClusterSettings, Event, ExecutorLink, Limits, Register, Request, Verdict, executor_id,
};
use tokio::sync::{mpsc, watch};

use super::Backend;
use super::line::Line;
use crate::block::{BlockClient, KeeperClient};
use crate::events::Events;
use crate::net::{self, Accepted, Credentials, DRIVER_ADDRESS, Link, Service};

enum AllocatorEvent {
    Dialled {
        container: ContainerId,
        node: NodeName,
        slots: usize,
        stream: Box<Accepted>,
    },
    /// Nothing more will pass between the driver and that executor. If that was not the driver's wish, it says why.
    LineEnded(ContainerId, Option<String>),
    Requested(Request),
}

pub fn start(events: &Events, env: &ContainerEnv, settings: ClusterSettings) -> io::Result<Backend> {
    let credentials = Arc::new(Credentials::of_this_process(&env.secret)?);
    let (sender, inbox) = mpsc::unbounded_channel();
    let slots_per_executor = env.executor_resources.cpu.slots() as usize;
    let limits = Limits { min: env.min_executors, max: env.max_executors, slots_per_executor };
    let blocks = BlockClient::new(None).on_a_cluster(Arc::clone(&credentials), settings.timeout).into();
    let requests = sender.clone();
    let request = Box::new(move |request| _ = requests.send(AllocatorEvent::Requested(request)));
    let backend = Backend { blocks, limits, settings, backlog: watch::Sender::new(0), request };
    if env.max_executors == Some(0) {
        let cause = "this application may have no executors (`executors.max` is 0), so it cannot run a job; \
                     raise --executors, or use `Context::local`";
        events.send(Event::NoExecutors { cause: cause.into(), for_good: true });
        return Ok(backend);
    }

    let listener = TcpListener::bind((env.bind_ip(), 0))?;
    let address = net::advertised(&env.host, &listener)?;
    let registrations = sender.clone();
    net::serve(listener, &credentials, Service::Driver, async move |mut stream| {
        let Register { container, node, slots } = net::read_frame_async(&mut stream).await?;
        let (container, node) = (container.parse().map_err(io::Error::other)?, node.parse().map_err(io::Error::other)?);
        _ = registrations.send(AllocatorEvent::Dialled { container, node, slots, stream: stream.into() });
        Ok(())
    })?;

    let variables = [(DRIVER_ADDRESS.to_owned(), address.as_str().into())].into();
    let group = ExecutorGroup { name: "executors".into(), env: variables, ..ExecutorGroup::default() };
    let allocator = Allocator {
        allocation: Allocation::new(limits, group, settings.start_timeout()),
        driver: env.id,
        settings,
        keepers: KeeperClient::new(env.id, &env.token).into(),
        lines: HashMap::new(),
        events: events.clone(),
        sender,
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
    /// Where each registered executor's later connections go.
    lines: HashMap<ContainerId, mpsc::UnboundedSender<Accepted>>,
    events: Events,
    sender: mpsc::UnboundedSender<AllocatorEvent>,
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
        mut inbox: mpsc::UnboundedReceiver<AllocatorEvent>,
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
                                return self.events.send(Event::NoExecutors { cause, for_good: true });
                            }
                        };
                        self.announce(verdicts);
                        break;
                    }
                    Ok(()) = backlog.changed() => self.allocation.set_backlog(*backlog.borrow_and_update()),
                    Some(event) = inbox.recv() => {
                        // A release must not be sent with the count of an older backlog.
                        self.allocation.set_backlog(*backlog.borrow_and_update());
                        self.handle(event);
                    }
                    () = sleep_until(deadline) => {
                        let verdicts = self.allocation.expire(Instant::now());
                        self.announce(verdicts);
                    }
                }
            }
        }
    }

    fn handle(&mut self, event: AllocatorEvent) {
        match event {
            AllocatorEvent::Dialled { container, node, slots, stream } => self.connect(container, node, slots, *stream),
            AllocatorEvent::LineEnded(container, why) => {
                self.lines.remove(&container);
                let verdict = why.and_then(|why| self.allocation.give_up_on(container, &why));
                self.announce(verdict);
            }
            AllocatorEvent::Requested(Request::Release(executor)) => {
                self.allocation.release(ContainerId { index: executor.0 as u32, ..self.driver });
            }
            AllocatorEvent::Requested(Request::AvoidNodes(nodes)) => self.allocation.avoid(&nodes),
            AllocatorEvent::Requested(Request::DeleteKept(keeper, shuffle)) => {
                let keepers = Arc::clone(&self.keepers);
                // What cannot be deleted now goes when the application ends.
                tokio::task::spawn_blocking(move || keepers.delete(&keeper, shuffle));
            }
        }
    }

    fn connect(&mut self, container: ContainerId, node: NodeName, slots: usize, stream: Accepted) {
        if let Some(line) = self.lines.get(&container) {
            return drop(line.send(stream));
        }
        let (executor, (outbox, link)) = (executor_id(container), Link::new(self.settings.heartbeat_interval()));
        // One that is refused gets a line too, on which it hears only the farewell.
        if let Some((node, standing)) = self.allocation.register(container, node) {
            let link = ExecutorLink { slots, node, send: Box::new(move |message| _ = outbox.send(message)) };
            self.events.send(Event::ExecutorAdded(executor, link));
            self.events.send(Event::StandingChanged(executor, standing));
        }
        let ((later, streams), sender) = (mpsc::unbounded_channel(), self.sender.clone());
        self.lines.insert(container, later);
        let line = Line { executor, link, streams, settings: self.settings, events: self.events.clone() };
        tokio::spawn(async move { _ = sender.send(AllocatorEvent::LineEnded(container, line.hold(stream).await)) });
    }

    fn announce(&self, verdicts: impl IntoIterator<Item = Verdict>) {
        verdicts.into_iter().for_each(|verdict| self.events.send(verdict.into()));
    }
}

async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => std::future::pending().await,
    }
}
