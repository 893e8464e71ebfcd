//! `stoke manager` and `stoke agent`.

use std::convert::Infallible;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::Context;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use stokehold_agent::{Agent, lifeline_closed, machine_capacity};
use stokehold_manager::{Config, Manager, Reloader, Tls, WatchedFiles};
use stokehold_protocol::{Resources, Spec};
use tracing_subscriber::EnvFilter;

use crate::args::{AgentArgs, ManagerArgs};
use crate::connection::{token_from_environment, token_in};
use crate::document;
use crate::interrupts::Interrupts;

pub async fn manager(args: ManagerArgs) -> anyhow::Result<()> {
    start_logging("info")?;
    let mut interrupts = Interrupts::listen()?;
    stokehold_agent::hide_secrets();
    // Every agent and container holds a connection, and the usual soft limit is 1,024.
    let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
    // Most of a connection's buffers is never touched, and huge pages would make all of it resident.
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_thp_disable(true);
    let watched = WatchedFiles::new(&args.config);
    let config = args.config.as_deref().map(read_settings).transpose()?.unwrap_or_default();
    let (data, token) = (args.data.map_or_else(|| default_data("manager"), Ok)?, token_from_environment());
    let token_source = if token.is_some() { "STOKE_TOKEN".into() } else { data.join("token") };
    let tls = args.tls_cert.zip(args.tls_key).map(|(certificate, key)| Tls { certificate, key });
    let scheme = if tls.is_some() { "https" } else { "http" };
    let (listen, metrics_token) = (args.listen, token_in("STOKE_METRICS_TOKEN"));
    let (name, advertise) = (stokehold_agent::host_name()?, args.advertise);
    let database = args.database.filter(|url| !url.is_empty());
    let options =
        stokehold_manager::Options { listen, name, advertise, data, database, token, metrics_token, config, tls };
    let manager = Manager::open(options).await?;
    tracing::info!("listening on {scheme}://{}; the admin token is in {}", manager.address(), token_source.display());
    let reloader = manager.reloader();
    let reloads = async { Some(reload(&args.config?, watched, reloader).await) };
    tokio::select! {
        ended = manager.serve(interrupts.next()) => ended,
        Some(never) = reloads => match never {},
    }
}

fn read_settings(path: &Path) -> anyhow::Result<Config> {
    Ok(document::read::<Config>(path)?.read_from(&document::read(path)?))
}

/// Offers the settings file whenever it has changed.
async fn reload(path: &Path, mut watched: WatchedFiles, reloader: Reloader) -> Infallible {
    loop {
        watched.changed().await;
        reloader.offer(read_settings(path));
    }
}

pub async fn agent(args: AgentArgs) -> anyhow::Result<()> {
    let lifeline = args.owned.lifeline;
    start_logging(if lifeline { "error" } else { "info" })?;
    let mut interrupts = Interrupts::listen()?;
    let name = match args.name {
        Some(name) => name,
        None => stokehold_agent::host_name()?.parse().context("the host's name will not do; give --name")?,
    };
    let machine = machine_capacity();
    let (cpu, memory) = (args.room.cpu.unwrap_or(machine.cpu), args.room.memory.unwrap_or(machine.memory));
    let capacity = Resources {
        cpu,
        memory,
        disk: args.room.disk.unwrap_or_default(),
        extended: args.room.extended.into_iter().collect(),
    };
    Spec::validate_resources("node", &capacity)?;
    let options = stokehold_agent::Options {
        manager: args.connection.client()?,
        data: args.data.map_or_else(|| default_data(&format!("agent-{name}")), Ok)?,
        name: name.clone(),
        capacity,
        labels: args.label.into_iter().collect(),
        advertise: args.advertise,
        user: args.user,
        keeper: args.keeper,
        workdir: args.owned.workdir,
        manager_artifacts: args.manager_artifacts,
        lifeline,
    };
    let mut agent = Agent::open(options).await?;
    let notice = agent.unenforced().map(|why| format!("memory limits and CPU shares are not enforced: {why}"));
    notice.iter().for_each(|notice| tracing::warn!("{notice}"));

    let work = async {
        agent.join().await?;
        tracing::info!("joined as {name}, with {}", agent.capacity());
        if lifeline {
            // The owner has several agents, and passes the notice on once.
            println!("{}", notice.unwrap_or_default());
        }
        agent.serve().await;
        anyhow::Ok(())
    };
    let result = tokio::select! {
        result = work => result,
        _ = interrupts.next() => Ok(()),
        () = lifeline_closed(lifeline) => Ok(()),
    };
    // Without a lifeline the containers go on, and the next run of this agent adopts them.
    if lifeline {
        agent.clear().await;
    } else {
        agent.leave().await;
    }
    result
}

pub async fn pod_agent(options: stokehold_agent::pod_agent::Options) -> anyhow::Result<()> {
    start_logging("info")?;
    let mut interrupts = Interrupts::listen()?;
    tokio::select! {
        failure = stokehold_agent::pod_agent::run(options) => failure,
        _ = interrupts.next() => Ok(()),
    }
}

/// Logs to standard error, at `level` unless `STOKE_LOG` says otherwise, in the format of `STOKE_LOG_FORMAT`.
pub fn start_logging(level: &str) -> anyhow::Result<()> {
    let filter = EnvFilter::try_from_env("STOKE_LOG")
        .unwrap_or_else(|_| EnvFilter::new(format!("{level},tokio_postgres=error")));
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
    let logger = logger.log_internal_errors(false);
    match std::env::var("STOKE_LOG_FORMAT").unwrap_or_default().to_lowercase().as_str() {
        "" | "text" => logger.with_ansi(std::io::stderr().is_terminal()).init(),
        "json" => logger.json().flatten_event(true).init(),
        other => anyhow::bail!("STOKE_LOG_FORMAT must be text or json, not {other:?}"),
    }
    Ok(())
}

fn default_data(name: &str) -> anyhow::Result<PathBuf> {
    let configured = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let base = configured.or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    Ok(base.context("there is no home folder; give --data")?.join("stokehold").join(name))
}
