//! The command line.

mod schedule;
mod teams;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use stokehold_examples::Example;
use stokehold_protocol::{AppId, AppState, ContainerId, Cpu, ExecutorRange, Memory, NodeName, Runtime, Span, Stream};

pub use schedule::{CreateArgs, Named, ScheduleCommand};
pub use teams::{AuditArgs, LoginArgs, TokenCommand, UsageArgs};

use crate::connection::Connection;

/// Stokehold: a cluster manager and a Spark-style application master
#[derive(Parser)]
#[command(name = "stoke", version, after_help = "Try it:  stoke run --example wordcount -- README.md")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Submit a program, stream its output and exit with its code
    ///
    /// With no manager's URL, it runs on a throw-away cluster on this machine. Ctrl-C cancels it.
    Run(SubmitArgs),
    /// Submit a program and print the application's id
    Submit(SubmitArgs),
    /// Show an application, why it waits or failed, and its containers
    Status {
        #[command(flatten)]
        app: AppArgs,
        #[command(flatten)]
        format: Format,
    },
    /// Print a container's output
    Logs(LogsArgs),
    /// Wait for an application to end, and exit with its code
    Wait(AppArgs),
    /// Cancel an application, and wait until it has stopped
    Cancel(AppArgs),
    /// Submit an application that has ended again, with the same due time, and print the new id
    Rerun(AppArgs),
    /// Have programs submitted at set times
    #[command(subcommand)]
    Schedule(ScheduleCommand),
    /// List applications, newest first
    List(ListArgs),
    /// List nodes
    Nodes {
        #[command(flatten)]
        connection: Connection,
        #[command(flatten)]
        format: Format,
    },
    /// List managers: which one leads, and since when
    Managers {
        #[command(flatten)]
        connection: Connection,
        #[command(flatten)]
        format: Format,
    },
    /// List queues
    Queues {
        #[command(flatten)]
        connection: Connection,
        #[command(flatten)]
        format: Format,
    },
    /// Close a node, move its executors away, and wait until it is empty
    ///
    /// Its drivers run to their end. The node stays closed until --undo, whether or not this command waits.
    Drain(DrainArgs),
    /// Copy a running manager's store, logs and artifacts into a tar archive
    ///
    /// To restore it, unpack it into an empty folder and give that to `stoke manager --data`. With --database, name an
    /// empty one.
    Backup {
        /// The archive to write, which must not exist
        file: PathBuf,
        #[command(flatten)]
        connection: Connection,
    },
    /// Make, list and revoke named tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// Sign this terminal in, through a browser on any machine
    ///
    /// The token is saved for the manager's URL, and used whenever STOKE_TOKEN is not set.
    Login(LoginArgs),
    /// End this terminal's session, on the manager too
    Logout(Connection),
    /// List who did what, and what was refused, newest first
    Audit(AuditArgs),
    /// Sum what applications have booked and used
    Usage(UsageArgs),
    /// Run a bundled example as a plain program, on local threads
    Example {
        #[arg(value_name = "NAME", value_parser = example_parser())]
        example: &'static Example,
        /// The example's own arguments
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Run a whole cluster on this machine, until Ctrl-C
    Local(LocalArgs),
    /// Run the cluster manager
    #[command(args_override_self = true)]
    Manager(ManagerArgs),
    /// Check a settings file, as a manager would at its start
    Check {
        /// A JSON or YAML file, as for `stoke manager --config`
        file: PathBuf,
    },
    /// Run a worker node's agent
    #[command(args_override_self = true)]
    Agent(AgentArgs),
    /// Print a script that completes stoke's commands and options in a shell
    Completions { shell: clap_complete::Shell },
    /// Print the CustomResourceDefinitions that the chart installs
    #[command(hide = true)]
    Crds,
    /// Be a container's first process
    #[command(hide = true)]
    Supervise(stokehold_agent::supervisor::Options),
    /// Get one of a container's files from its URL
    #[command(hide = true)]
    Download(stokehold_agent::supervisor::download::Options),
    /// Be a Kubernetes node's agent
    #[command(hide = true, args_override_self = true)]
    PodAgent(stokehold_agent::pod_agent::Options),
    /// Copy this binary, to be the supervisor in another image
    #[command(hide = true)]
    CopySelf { to: PathBuf },
    /// Do nothing, as a placeholder does, or the manager's pod during a restore
    #[command(hide = true)]
    Idle,
}

#[derive(Args)]
pub struct DrainArgs {
    /// The node, as `stoke nodes` lists it
    pub node: NodeName,
    /// Let the node take containers again
    #[arg(long)]
    pub undo: bool,
    /// Return once the node is closed
    #[arg(long)]
    pub no_wait: bool,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args)]
pub struct SubmitArgs {
    /// A binary, a script, a jar or a PySpark file, or its s3://, hdfs://, http(s):// or local:// URL
    #[arg(required_unless_present_any = ["example", "spec"], conflicts_with = "example")]
    pub program: Option<PathBuf>,
    /// A bundled example, in place of a program
    #[arg(long, value_name = "NAME", value_parser = example_parser())]
    pub example: Option<&'static Example>,
    /// The program's arguments
    #[arg(last = true)]
    pub args: Vec<OsString>,
    /// A JSON or YAML file with any field of the spec; the other options override it
    #[arg(long, value_name = "FILE")]
    pub spec: Option<PathBuf>,
    /// The application's name [default: the program's]
    #[arg(long)]
    pub name: Option<String>,
    /// A URL that is told when the application ends; the manager must list its host
    #[arg(long, value_name = "URL")]
    pub webhook: Option<String>,
    /// The queue to wait in
    #[arg(long)]
    pub queue: Option<String>,
    /// A label, for finding it and for reports on usage
    #[arg(long, value_name = "K=V", value_parser = key_value)]
    pub label: Vec<(String, String)>,
    /// Higher goes first within the queue [default: 0]
    #[arg(long, allow_negative_numbers = true)]
    pub priority: Option<i32>,
    /// A variable for every container; a name alone passes on its value here
    #[arg(long, value_name = "K=V")]
    pub env: Vec<OsString>,
    /// A file or URL to place beside the program; jars join the class path
    #[arg(long, value_name = "PATH")]
    pub file: Vec<PathBuf>,
    /// How many executors [default: at least 1, and as many as there is work and room for]
    #[arg(long, value_name = "N|MIN..MAX", value_parser = executor_range)]
    pub executors: Option<ExecutorRange>,
    /// Each executor's CPU, with a task slot for each whole one [default: 1]
    #[arg(long, value_name = "Q")]
    pub executor_cpu: Option<Cpu>,
    /// Each executor's memory limit, or for Spark its heap [default: 1Gi]
    #[arg(long, value_name = "Q")]
    pub executor_memory: Option<Memory>,
    /// Each executor's limit on disk, for its files and its scratch folder [default: none]
    #[arg(long, value_name = "Q")]
    pub executor_disk: Option<Memory>,
    /// The driver's CPU [default: 250m]
    #[arg(long, value_name = "Q")]
    pub driver_cpu: Option<Cpu>,
    /// The driver's memory limit [default: 512Mi], or for Spark its heap [default: 1Gi]
    #[arg(long, value_name = "Q")]
    pub driver_memory: Option<Memory>,
    /// The driver's limit on disk [default: none]
    #[arg(long, value_name = "Q")]
    pub driver_disk: Option<Memory>,
    /// How to start the program: native, jar or spark [default: by its name]
    #[arg(long, value_parser = runtime)]
    pub runtime: Option<Runtime>,
    /// A jar's main class
    #[arg(long, value_name = "CLASS")]
    pub main_class: Option<String>,
    /// A setting of the stokehold library or of Spark, or a jar's system property
    #[arg(long, value_name = "K=V", value_parser = key_value)]
    pub conf: Vec<(String, String)>,
    /// The image of the application's pods, on Kubernetes
    #[arg(long)]
    pub image: Option<String>,
    /// How often a driver that fails is run [default: 1]
    #[arg(long, value_name = "N")]
    pub max_attempts: Option<u32>,
    /// Run the driver again if its node falls silent, although it may still be running there
    #[arg(long)]
    pub rerun_if_lost: bool,
    /// How long it may run once admitted, such as 90s or 2h
    #[arg(long, value_name = "TIME")]
    pub timeout: Option<Span>,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args)]
pub struct AppArgs {
    /// The application, such as app-17
    pub id: AppId,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args)]
pub struct Format {
    /// Print JSON, as the REST API has it
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct LogsArgs {
    #[command(flatten)]
    pub app: AppArgs,
    /// Whose output [default: the driver's]
    #[arg(long, value_name = "ID")]
    pub container: Option<ContainerId>,
    /// stdout or stderr
    #[arg(long, default_value_t = Stream::Stdout)]
    pub stream: Stream,
    /// Go on until the container ends
    #[arg(long, short)]
    pub follow: bool,
}

#[derive(Args)]
pub struct ListArgs {
    /// Only applications in this state
    #[arg(long)]
    pub state: Option<AppState>,
    /// Only those in this queue, or below it
    #[arg(long)]
    pub queue: Option<String>,
    /// Only those of this token or person
    #[arg(long, value_name = "NAME")]
    pub owner: Option<String>,
    /// Only those with this label
    #[arg(long, value_name = "K[=V]")]
    pub label: Option<String>,
    /// Only those with this id, or with this in their name
    #[arg(long, value_name = "TEXT")]
    pub search: Option<String>,
    /// The most to show
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: u32,
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct ManagerArgs {
    /// The address to listen on; 0.0.0.0:7337 lets other hosts join
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7337")]
    pub listen: String,
    /// Where to keep the store, artifacts and logs [default: ~/.local/share/stokehold/manager]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Keep everything in PostgreSQL, as postgres://USER:PASSWORD@HOST/DATABASE, where other managers can stand by
    ///
    /// An empty database is filled from the data folder, if that holds a store. Otherwise the folder is only a cache.
    #[arg(long, value_name = "URL", env = "STOKE_DATABASE", hide_env_values = true)]
    pub database: Option<String>,
    /// Where the database's other managers reach this one [default: where it listens]
    #[arg(long, value_name = "HOST[:PORT]")]
    pub advertise: Option<String>,
    /// A JSON or YAML file of settings, which is read again whenever it changes
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Serve HTTPS with this PEM certificate, followed by any that lead to its root; a renewal needs no restart
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
}

/// The room that a node offers.
#[derive(Args)]
pub struct NodeSize {
    /// A node's CPU [default: all of this machine; a lone local node has 500m more, for drivers]
    #[arg(long, value_name = "Q")]
    pub cpu: Option<Cpu>,
    /// A node's memory [default: all of this machine]
    #[arg(long, value_name = "Q")]
    pub memory: Option<Memory>,
    /// The disk that a node's containers may book [default: nine tenths of the one that holds its data]
    #[arg(long, value_name = "Q")]
    pub disk: Option<Memory>,
    /// A further resource of a node, such as nvidia.com/gpu=2
    #[arg(long, value_name = "NAME=N", value_parser = extended)]
    pub extended: Vec<(String, u64)>,
}

/// How `stoke` runs its own daemons for a cluster on one machine.
#[derive(Args)]
pub struct Owned {
    /// Say so on standard output when ready, and clean up when standard input closes
    #[arg(long, hide = true)]
    pub lifeline: bool,
    /// Where programs run
    #[arg(long, hide = true)]
    pub workdir: Option<PathBuf>,
}

#[derive(Args)]
pub struct AgentArgs {
    /// The node's name [default: the host's]
    #[arg(long)]
    pub name: Option<NodeName>,
    /// Where to keep artifacts and containers [default: ~/.local/share/stokehold/agent-NAME]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    #[command(flatten)]
    pub room: NodeSize,
    /// A label for node selectors to match
    #[arg(long, value_name = "K=V", value_parser = key_value)]
    pub label: Vec<(String, String)>,
    /// Where other nodes reach this one [default: the address from which it reaches the manager]
    #[arg(long, value_name = "HOST")]
    pub advertise: Option<String>,
    /// The user as whom an agent that is root runs programs [default: the agent's own]
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    #[command(flatten)]
    pub keeper: stokehold_agent::KeeperOptions,
    /// The artifact folder of a manager on this machine
    #[arg(long, hide = true)]
    pub manager_artifacts: Option<PathBuf>,
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten)]
    pub owned: Owned,
}

#[derive(Args)]
pub struct LocalArgs {
    /// The manager's address
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7337")]
    pub listen: String,
    /// Where to keep everything [default: a temporary folder, removed at the end]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// How many agents
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u64).range(1..=256))]
    pub nodes: u64,
    /// Keep this binary as it is for as long as the cluster lasts, and print its URL after the manager's
    #[arg(long, hide = true)]
    pub pin: Option<PathBuf>,
    #[command(flatten)]
    pub room: NodeSize,
    #[command(flatten)]
    pub owned: Owned,
}

fn example_parser() -> impl TypedValueParser<Value = &'static Example> {
    let all = stokehold_examples::ALL;
    PossibleValuesParser::new(all.iter().map(|example| PossibleValue::new(example.name).help(example.about)))
        .try_map(move |name| all.iter().find(|example| example.name == name).ok_or("there is no such example"))
}

fn executor_range(text: &str) -> Result<ExecutorRange, &'static str> {
    let bound = |text: &str| (!text.is_empty()).then(|| text.parse()).transpose();
    let (min, max) = text.split_once("..").unwrap_or((text, text));
    match (bound(min), bound(max)) {
        (Ok(min), Ok(max)) if min.or(max).is_some() => Ok(ExecutorRange { min, max }),
        _ => Err("expected a count such as 4, or a range such as 2..8 or 2.."),
    }
}

fn runtime(text: &str) -> Result<Runtime, serde_json::Error> {
    serde_json::from_value(text.to_ascii_lowercase().into())
}

fn extended(text: &str) -> Result<(String, u64), &'static str> {
    let parsed = text.split_once('=').and_then(|(name, count)| Some((name.to_owned(), count.parse().ok()?)));
    parsed.ok_or("expected a name and a count, such as nvidia.com/gpu=2")
}

fn key_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn executors_are_a_count_or_a_range() {
        for (text, min, max) in [("4", Some(4), Some(4)), ("2..8", Some(2), Some(8)), ("2..", Some(2), None)] {
            assert_eq!(executor_range(text), Ok(ExecutorRange { min, max }));
        }
        for text in ["", "..", "many", "-1", "1..x"] {
            assert!(executor_range(text).is_err(), "{text}");
        }
    }
}
