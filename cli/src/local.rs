//! `stoke local`: a manager in this process, and agents that end with it.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io::IsTerminal;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;

use anyhow::Context;
use stokehold_agent::{lifeline_closed, machine_capacity};
use stokehold_manager::{Config, Manager};
use stokehold_protocol::{Cpu, FileUrl};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, ChildStdin, Command};

use crate::args::LocalArgs;
use crate::connection::token_from_environment;
use crate::daemons::start_logging;
use crate::interrupts::Interrupts;

/// Another `stoke` process, which cleans up and ends when this one lets go of it or dies.
pub struct Tethered {
    child: Child,
    lifeline: Option<ChildStdin>,
}

impl Tethered {
    pub fn spawn(subcommand: &str, configure: impl FnOnce(&mut Command)) -> anyhow::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        // Outside the terminal's process group, it ends in order through the lifeline and not at once on Ctrl-C.
        command.args([subcommand, "--lifeline"]).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        configure(&mut command);
        let mut child = command.spawn().with_context(|| format!("cannot start `stoke {subcommand}`"))?;
        Ok(Self { lifeline: child.stdin.take(), child })
    }

    /// The line that it prints when it is ready; none if it ended first.
    pub async fn ready(&mut self) -> Option<String> {
        BufReader::new(self.child.stdout.take()?).lines().next_line().await.ok()?
    }

    pub fn let_go(&mut self) {
        self.lifeline = None;
    }

    pub async fn ended(&mut self) {
        drop(self.child.wait().await);
    }
}

pub async fn local(args: LocalArgs) -> anyhow::Result<()> {
    let lifeline = args.owned.lifeline;
    start_logging(if lifeline { "error" } else { "info" })?;
    let mut interrupts = Interrupts::listen()?;
    stokehold_agent::hide_secrets();
    let temporary;
    let data = match &args.data {
        Some(data) => data.as_path(),
        None => {
            temporary = tempfile::Builder::new().prefix("stokehold-").tempdir()?;
            temporary.path()
        }
    };
    let token = token_from_environment();
    let token_file = token.is_none().then(|| data.join("token"));
    let options = stokehold_manager::Options {
        listen: args.listen.clone(),
        name: stokehold_agent::host_name()?,
        advertise: None,
        data: data.into(),
        database: None,
        token,
        metrics_token: None,
        config: Config::default(),
        tls: None,
    };
    let manager = Manager::open(options).await?;
    let url = format!("http://{}", connectable(manager.address()));
    let (token, ticket) = manager.admin().context("the manager has no admin token")?;
    // A ticket is as good as the token for some minutes, so it is kept out of log files.
    let ticket = std::io::stderr().is_terminal().then(|| format!("#ticket={ticket}"));
    let mut agents = (1..=args.nodes)
        .map(|number| start_agent(&args, &format!("node-{number}"), data, &url, token))
        .collect::<anyhow::Result<Vec<_>>>()?;

    let announce = async {
        let mut notice = String::new();
        for agent in &mut agents {
            notice = agent.ready().await.context("an agent did not start")?;
        }
        if !notice.is_empty() {
            notice!("{notice}");
        }
        if lifeline {
            let pinned = args.pin.as_deref().and_then(|program| pin(program, data));
            println!("{url} {}", pinned.unwrap_or_default());
        } else {
            to_stderr!("The cluster is ready, until Ctrl-C. Its pages are at {url}/{}", ticket.unwrap_or_default());
            to_stderr!("In another terminal:");
            println!("export STOKE_URL={url}");
            token_file.iter().for_each(|file| println!("export STOKE_TOKEN=$(cat {})", shell_quoted(file)));
        }
        std::future::pending().await
    };
    let result = tokio::select! {
        ended = manager.serve(interrupts.next()) => ended,
        failure = announce => failure,
        () = lifeline_closed(lifeline) => Ok(()),
    };
    agents.iter_mut().for_each(Tethered::let_go);
    for agent in &mut agents {
        agent.ended().await;
    }
    result
}

/// A file that runs cannot be written to, so the user's own is copied. This binary runs anyway, and needs only a link.
fn pin(program: &Path, data: &Path) -> Option<String> {
    let pinned = data.join("program").join(program.file_name()?);
    let url = format!("local://{}", pinned.to_str()?).parse::<FileUrl>().ok()?;
    std::fs::create_dir(pinned.parent()?).ok()?;
    if std::env::current_exe().ok()? != program || std::fs::hard_link(program, &pinned).is_err() {
        std::fs::copy(program, &pinned).ok()?;
        std::fs::set_permissions(&pinned, Permissions::from_mode(0o500)).ok()?;
    }
    (pinned == Path::new(url.path())).then(|| url.to_string())
}

fn start_agent(args: &LocalArgs, name: &str, data: &Path, url: &str, token: &str) -> anyhow::Result<Tethered> {
    let machine = machine_capacity();
    // Any executor that fits the machine must fit a node, and its driver must have room too.
    let cpu = args.room.cpu.unwrap_or(Cpu(machine.cpu.0 + if args.nodes == 1 { 500 } else { 0 }));
    let memory = args.room.memory.unwrap_or(machine.memory);
    Tethered::spawn("agent", |command| {
        command.args(["--name", name, "--url", url, "--cpu", &cpu.to_string(), "--memory", &memory.to_string()]);
        command.args(args.room.disk.map(|disk| format!("--disk={disk}")));
        command.args(args.room.extended.iter().map(|(name, count)| format!("--extended={name}={count}")));
        command.arg("--data").arg(data.join("nodes").join(name)).env("STOKE_TOKEN", token);
        command.arg("--manager-artifacts").arg(data.join("artifacts"));
        command.args(args.owned.workdir.iter().flat_map(|folder| [OsStr::new("--workdir"), folder.as_os_str()]));
    })
}

/// "Every interface" is no address to connect to.
fn connectable(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}

fn shell_quoted(path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"))
}
