//! The node daemon: it reports what it has, and makes that match what the manager wants.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use stokehold_folders::{DataFolder, DiskSpace};
use stokehold_protocol::server::{self, Encryption};
use stokehold_protocol::{
    Backoff, Client, ClientError, ContainerId, Exit, ExitCause, Memory, NodeName, NodeOrders, NodeReport, Platform,
    Resources, SupervisorEnd,
};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::account::Account;
use crate::cgroup::Cgroup;
use crate::container::{Container, Machine, Supervisor};
use crate::keeper::{self, Keeper};
use crate::machine::Route;
use crate::systemd::ContainersUnit;
use crate::{cache, process_tree};

/// With this much available, or a twentieth of a small disk, a node takes containers.
const ENOUGH_DISK: Memory = Memory(1 << 30);

pub struct Options {
    pub manager: Client,
    pub name: NodeName,
    pub data: PathBuf,
    /// With no disk stated, it offers nine tenths of the one that holds `data`.
    pub capacity: Resources,
    pub labels: BTreeMap<String, String>,
    /// Where other nodes reach this one; by default, the address from which it reaches the manager.
    pub advertise: Option<String>,
    /// As whom programs run, if not as the agent's own user.
    pub user: Option<String>,
    pub keeper: keeper::Options,
    /// Where programs run; by default, each in its container's folder.
    pub workdir: Option<PathBuf>,
    /// Where a manager on this machine keeps its artifacts, which then need no download.
    pub manager_artifacts: Option<PathBuf>,
    /// Whether standard input is a lifeline, which supervisors then share.
    pub lifeline: bool,
}

impl Options {
    /// Loopback in a cluster that `stoke` has started on this machine alone, and otherwise every interface.
    fn keeper_ip(&self) -> IpAddr {
        let manager = self.manager.authorities().next().and_then(|authority| authority.parse::<SocketAddr>().ok());
        match self.advertise.as_ref().map_or(manager.map(|manager| manager.ip()), |host| host.parse().ok()) {
            Some(ip) if ip.is_loopback() && self.lifeline => ip,
            Some(IpAddr::V6(_)) => Ipv6Addr::UNSPECIFIED.into(),
            _ => Ipv4Addr::UNSPECIFIED.into(),
        }
    }
}

struct Tracked {
    unwanted: CancellationToken,
    end: Option<Exit>,
}

pub struct Agent {
    options: Options,
    identity: String,
    url: String,
    keeper: Keeper,
    keeper_port: u16,
    machine: Arc<Machine>,
    unenforced: Option<String>,
    route: Option<Route>,
    leaving: bool,
    containers: BTreeMap<ContainerId, Tracked>,
    watchers: TaskTracker,
    ends: (mpsc::UnboundedSender<SupervisorEnd>, mpsc::UnboundedReceiver<SupervisorEnd>),
    _data: DataFolder,
}

impl Agent {
    /// Takes the data folder, starts the artifact cache and the shuffle keeper, and adopts the containers of an earlier
    /// run.
    pub async fn open(mut options: Options) -> anyhow::Result<Self> {
        process_tree::hide_secrets();
        let data = DataFolder::lock(&options.data)?;
        if options.capacity.disk.is_zero() {
            options.capacity.disk = Memory::mebibytes((DiskSpace::at(data.path())?.total.0 / 10 * 9) >> 20);
        }
        let identity = data.token("identity")?;
        // The containers of an agent with a lifeline are meant to end with it.
        let unit =
            (!options.lifeline).then(|| ContainersUnit::for_agent(&format!("stokehold-containers-{identity:.12}")));
        let unit = unit.flatten().and_then(|unit| {
            unit.inspect_err(|error| tracing::warn!("containers will end with this agent's own unit: {error}")).ok()
        });
        let cgroup = match &unit {
            Some(unit) => Ok(unit.cgroup()),
            None => Cgroup::for_agent(&format!("stokehold-{identity:.12}")),
        };
        let machine = Machine {
            stoke: std::env::current_exe().context("cannot find the stoke binary")?,
            manager_url: options.manager.urls().join(","),
            containers: data.path().join("containers"),
            cache: cache::folder(&data),
            cgroup: cgroup.as_ref().ok().cloned(),
            unit,
            user: options.user.clone(),
            workdir: options.workdir.clone(),
            lifeline: options.lifeline,
        };
        std::fs::create_dir_all(&machine.containers)?;
        if let Some(account) = options.user.as_deref().map(Account::find).transpose()? {
            [data.path(), &machine.containers].into_iter().try_for_each(Account::let_through)?;
            account.check_reach(data.path())?;
        } else if nix::unistd::Uid::effective().is_root() {
            tracing::warn!("programs will run as root; give --user to run them as somebody else");
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot start the artifact cache")?;
        let url = format!("http://{}", listener.local_addr()?);
        let cache = cache::router(&options.manager, &data, options.manager_artifacts.clone())?;
        tokio::spawn(server::serve(listener, cache, Encryption::None));
        let keeper = Keeper::open(&options.manager, &data, &options.keeper)?;
        let keeper_port = keeper.listen(options.keeper_ip(), &data).await.context("cannot start the shuffle keeper")?;

        let mut agent = Self {
            options,
            identity,
            url,
            keeper,
            keeper_port,
            machine: machine.into(),
            unenforced: cgroup.err().map(|error| error.to_string()),
            route: None,
            leaving: false,
            containers: BTreeMap::new(),
            watchers: TaskTracker::new(),
            ends: mpsc::unbounded_channel(),
            _data: data,
        };
        for entry in std::fs::read_dir(&agent.machine.containers)? {
            if let Some(id) = entry?.file_name().to_str().and_then(|name| name.parse().ok()) {
                agent.track(id, Ok(Supervisor::Adopted));
            }
        }
        Ok(agent)
    }

    pub fn capacity(&self) -> &Resources {
        &self.options.capacity
    }

    /// Why memory limits and CPU shares do not take effect here, if they do not.
    pub fn unenforced(&self) -> Option<&str> {
        self.unenforced.as_deref()
    }

    /// Registers, waiting for a manager that is not there yet. A refusal is final.
    pub async fn join(&mut self) -> anyhow::Result<()> {
        self.exchange(false).await.with_context(|| format!("{} refused this agent", self.machine.manager_url))
    }

    /// Keeps the node as the manager wants it, for ever.
    pub async fn serve(&mut self) {
        let (mut backoff, mut told) = (Backoff::default(), None);
        loop {
            let refusal = self.exchange(true).await.err().map(|refusal| refusal.to_string());
            if let Some(refusal) = &refusal {
                if told.as_ref() != Some(refusal) {
                    tracing::error!("the manager refuses this agent: {refusal}");
                }
                backoff.pause().await;
            }
            told = refusal;
        }
    }

    /// Tells a manager that it has joined to send nothing new, if that can be done at once.
    pub async fn leave(&mut self) {
        self.leaving = true;
        if self.route.is_some() {
            drop(tokio::time::timeout(Duration::from_secs(1), self.report(false)).await);
        }
    }

    /// Ends every container and removes what it left.
    pub async fn clear(&mut self) {
        self.obey(NodeOrders::default());
        self.watchers.close();
        self.watchers.wait().await;
    }

    /// One report and its answer, repeated until the manager is reached.
    async fn exchange(&mut self, wait: bool) -> Result<(), ClientError> {
        let (mut backoff, mut failed) = (Backoff::default(), false);
        loop {
            match self.report(wait && !failed).await {
                Ok(Some(orders)) => {
                    if failed {
                        tracing::info!("reached the manager");
                    }
                    self.obey(orders);
                    return Ok(());
                }
                Ok(None) => {}
                Err(error) if error.is_transient() => {
                    if !std::mem::replace(&mut failed, true) {
                        tracing::warn!("{error}; still trying");
                    }
                    backoff.pause().await;
                }
                Err(refusal) => return Err(refusal),
            }
        }
    }

    /// `None` means that a supervisor ended first, so there is more to report.
    async fn report(&mut self, wait: bool) -> Result<Option<NodeOrders>, ClientError> {
        let route = self.route().await?;
        let ends = self.containers.iter().filter_map(|(id, c)| Some(SupervisorEnd { id: *id, exit: c.end.clone()? }));
        let report = NodeReport {
            identity: self.identity.clone(),
            host: self.options.advertise.clone().unwrap_or_else(|| route.own.to_string()),
            manager_host: Some(route.manager.to_string()),
            agent_url: self.url.clone(),
            keeper_port: Some(self.keeper_port),
            keeper_key: Some(self.keeper.pin()),
            kept: self.keeper.applications(),
            platform: Platform::current(),
            capacity: self.options.capacity.clone(),
            labels: self.options.labels.clone(),
            limits_enforced: self.unenforced.is_none(),
            short_of_disk: DiskSpace::at(&self.machine.containers).is_ok_and(|disk| disk.is_short_of(ENOUGH_DISK)),
            containers: self.containers.keys().copied().collect(),
            ended: ends.collect(),
            leaving: self.leaving,
            wait,
        };
        let mut call = std::pin::pin!(self.options.manager.report_node(&self.options.name, &report));
        loop {
            tokio::select! {
                orders = &mut call => return orders.map(Some),
                Some(end) = self.ends.1.recv() => if let Some(container) = self.containers.get_mut(&end.id) {
                    container.end = Some(end.exit);
                    return Ok(None);
                },
            }
        }
    }

    async fn route(&mut self) -> Result<Route, ClientError> {
        if let Some(route) = self.route {
            return Ok(route);
        }
        let found = Route::to_any(self.options.manager.authorities()).await;
        let url = self.machine.manager_url.clone();
        Ok(*self.route.insert(found.map_err(|error| ClientError::Unreachable { url, cause: error.to_string() })?))
    }

    fn obey(&mut self, orders: NodeOrders) {
        self.keeper.forget(&orders.forget);
        let wanted: BTreeMap<_, _> = orders.containers.into_iter().map(|order| (order.id, order)).collect();
        for (_, container) in self.containers.extract_if(.., |id, _| !wanted.contains_key(id)) {
            container.unwanted.cancel();
        }
        for (id, order) in wanted {
            if !self.containers.contains_key(&id) {
                tracing::info!(container = %id, size = %order.resources, "starting");
                self.track(id, Container::at(&self.machine, id).start(&self.machine, &order));
            }
        }
    }

    fn track(&mut self, id: ContainerId, started: std::io::Result<Supervisor>) {
        let (container, unwanted, ends) =
            (Container::at(&self.machine, id), CancellationToken::new(), self.ends.0.clone());
        self.containers.insert(id, Tracked { unwanted: unwanted.clone(), end: None });
        let node = self.options.name.clone();
        self.watchers.spawn(async move {
            let exit = match started {
                Ok(supervisor) => container.watch(supervisor, &unwanted).await,
                Err(error) => Exit::new(ExitCause::NodeFailed, format!("could not start on {node}: {error}")),
            };
            drop(ends.send(SupervisorEnd { id, exit }));
            // The folder stays until the manager knows, so that an agent restarted before then reports the end again.
            unwanted.cancelled().await;
            container.remove().await;
        });
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        match &self.machine.unit {
            Some(unit) => unit.stop_if_empty(),
            None => self.machine.cgroup.iter().for_each(Cgroup::remove_if_empty),
        }
    }
}
