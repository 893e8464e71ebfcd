//! The applications bundled with Stokehold. Each is one file, written against the public API alone.
//!
//! This crate is a part of `stoke`, and its Rust API may change in any release. Programs use `stokehold`.

mod kmeans;
mod pagerank;
mod pi;
mod sort;
mod tasks;
mod wordcount;

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

/// An application that the `stoke` binary can run.
pub struct Example {
    pub name: &'static str,
    pub about: &'static str,
    /// Takes the arguments after the example's name, and prints its own errors.
    pub main: fn(Vec<OsString>) -> ExitCode,
}

pub const ALL: &[Example] = &[
    Example { name: "wordcount", about: wordcount::ABOUT, main: |args| run(args, wordcount::main) },
    Example { name: "sort", about: sort::ABOUT, main: |args| run(args, sort::main) },
    Example { name: "pagerank", about: pagerank::ABOUT, main: |args| run(args, pagerank::main) },
    Example { name: "kmeans", about: kmeans::ABOUT, main: |args| run(args, kmeans::main) },
    Example { name: "pi", about: pi::ABOUT, main: |args| run(args, pi::main) },
    Example { name: "tasks", about: tasks::ABOUT, main: |args| run(args, tasks::main) },
];

type Outcome = Result<(), Box<dyn Error>>;

fn run<Args: clap::Parser>(args: Vec<OsString>, main: fn(Args) -> Outcome) -> ExitCode {
    let args = match Args::try_parse_from(args) {
        Ok(args) => args,
        Err(usage) => {
            _ = usage.print();
            return ExitCode::from(usage.exit_code() as u8);
        }
    };
    match main(args) {
        Err(error) if !reader_left(&*error) => {
            _ = writeln!(io::stderr(), "error: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// As when the output is piped into `head`.
fn reader_left(error: &(dyn Error + 'static)) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
