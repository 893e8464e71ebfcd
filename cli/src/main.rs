//! `stoke`: every daemon, every client command and the bundled examples.

#![deny(clippy::print_stderr)]

/// Unlike `eprintln!` it survives a reader that has left, as after Ctrl-C on a pipeline, when there is cleaning up to do.
macro_rules! to_stderr {
    ($($text:tt)*) => {{
        let line = format!("{}\n", format_args!($($text)*));
        let _writing = $crate::progress::Writing::begin(line.as_bytes());
        drop(std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()))
    }};
}

macro_rules! notice {
    ($($text:tt)*) => {
        to_stderr!("stoke: {}", format_args!($($text)*))
    };
}

mod admin;
mod args;
mod connection;
mod daemons;
mod document;
mod follow;
mod help;
mod inspect;
mod interrupts;
mod local;
mod login;
mod progress;
mod reports;
mod run;
mod saved_tokens;
mod schedule;
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
mod self_contained;
mod submit;
mod throwaway;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use args::Command;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What a shell shows for a program that wrote to a closed pipe.
const BROKEN_PIPE: u8 = 141;

fn main() -> ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    self_contained::use_built_in_name_services();
    stokehold_protocol::guard_exit_code();
    dispatch(help::parse().command).unwrap_or_else(|error| {
        if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::from(BROKEN_PIPE);
        }
        to_stderr!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    let done = |()| ExitCode::SUCCESS;
    match command {
        Command::Run(args) => block_on(run::run(args)),
        Command::Submit(args) => block_on(submit::submit(args)).map(done),
        Command::Status { app, format } => block_on(inspect::status(app, format)).map(done),
        Command::Logs(args) => block_on(follow::logs(args)).map(done),
        Command::Wait(app) => block_on(follow::wait(app)),
        Command::Cancel(app) => block_on(follow::cancel(app)).map(done),
        Command::Rerun(app) => block_on(schedule::rerun(app)).map(done),
        Command::Schedule(command) => block_on(schedule::schedule(command)).map(done),
        Command::List(args) => block_on(inspect::list(args)).map(done),
        Command::Nodes { connection, format } => block_on(inspect::nodes(connection, format)).map(done),
        Command::Managers { connection, format } => block_on(inspect::managers(connection, format)).map(done),
        Command::Queues { connection, format } => block_on(inspect::queues(connection, format)).map(done),
        Command::Drain(args) => block_on(admin::drain(args)).map(done),
        Command::Backup { file, connection } => block_on(admin::backup(&file, connection)).map(done),
        Command::Token(command) => block_on(admin::token(command)).map(done),
        Command::Login(args) => block_on(login::login(args)).map(done),
        Command::Logout(connection) => block_on(login::logout(connection)).map(done),
        Command::Audit(args) => block_on(reports::audit(args)).map(done),
        Command::Usage(args) => block_on(reports::usage(args)).map(done),
        Command::Example { example, args } => Ok((example.main)(args)),
        Command::Local(args) => block_on(local::local(args)).map(done),
        Command::Manager(args) => block_on(daemons::manager(args)).map(done),
        Command::Check { file } => admin::check(&file).map(done),
        Command::Agent(args) => block_on(daemons::agent(args)).map(done),
        Command::Completions { shell } => help::completions(shell).map(done),
        Command::Crds => Ok(write!(std::io::stdout(), "{}", stokehold_manager::definitions()).map(done)?),
        Command::Supervise(options) => stokehold_agent::supervisor::run(&options).map(done),
        Command::Download(options) => block_on(stokehold_agent::supervisor::download::run(options)).map(done),
        Command::PodAgent(options) => block_on(daemons::pod_agent(options)).map(done),
        Command::Idle => {
            block_on(async { Ok(interrupts::Interrupts::listen()?.next().await) }).map(|_| ExitCode::SUCCESS)
        }
        Command::CopySelf { to } => Ok(std::fs::copy(std::env::current_exe()?, to).map(|_| ExitCode::SUCCESS)?),
    }
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}
