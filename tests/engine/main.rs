//! The engine as a user's program sees it, on local threads and on a real cluster.
//!
//! A cluster test submits this very binary, filtered down to itself. So its body runs in the driver, and its closures
//! in executor processes.

#![cfg(test)]

/// Makes the tests `NAME::cluster` and `NAME::local` of each function, optionally from a `ContextBuilder`.
macro_rules! on_both_backends {
    ($($name:ident),* $(,)?) => {
        on_both_backends!(from stokehold::Context::builder(); $($name),*);
    };
    (from $builder:expr; $($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn local() {
                crate::run_locally($builder, super::$name);
            }

            #[test]
            fn cluster() {
                crate::run_on_cluster(concat!(module_path!(), "::cluster"), &[], $builder, super::$name);
            }
        }
    )*};
}

/// Makes only `NAME::cluster`, optionally with more options for `stoke run`.
macro_rules! on_the_cluster {
    ($($name:ident),* $(,)?) => {
        on_the_cluster!(with []; $($name),*);
    };
    (with $options:expr; $($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn cluster() {
                let test = concat!(module_path!(), "::cluster");
                crate::run_on_cluster(test, &$options, stokehold::Context::builder(), super::$name);
            }
        }
    )*};
}

mod actions;
mod applications;
mod chains;
mod disks;
mod executors;
mod failures;
mod files;
mod keeping;
mod keyed;
mod memory;
mod operators;
mod portions;
mod tables;

use std::env;
use std::fmt::Debug;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use stokehold::{Context, ContextBuilder};
use tempfile::TempDir;

/// Set only inside a submitted test: a folder that its driver and executors share.
const FOLDER: &str = "ENGINE_TEST_FOLDER";

type Body = fn(&Context, &Path);

/// So little that a few thousand records spill. One key's group may take a third of it.
fn tiny_budget() -> ContextBuilder {
    Context::builder().memory_budget(192 << 10)
}

fn run_locally(builder: ContextBuilder, body: Body) {
    let (folder, scratch) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    body(&builder.local().threads(3).scratch_dir(scratch.path()).build().unwrap(), folder.path());
    assert_eq!(fs::read_dir(scratch).unwrap().count(), 0, "a dropped context leaves no scratch files");
}

fn run_on_cluster(test: &str, options: &[&str], builder: ContextBuilder, body: Body) {
    if let Some(folder) = env::var_os(FOLDER) {
        let (ctx, folder) = (builder.build().unwrap(), Path::new(&folder));
        wait_for_two_executors(&ctx, folder);
        return body(&ctx, &folder.join("test"));
    }
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("test")).unwrap();
    let (_crate, test) = test.split_once("::").unwrap();
    let mut run = stoke(&["run", "--executors", "2", "--executor-cpu", "500m", "--executor-memory", "512Mi"]);
    run.args(options).arg("--env").arg(format!("{FOLDER}={}", folder.path().display()));
    run.arg(env::current_exe().unwrap()).args(["--", "--exact", test, "--nocapture"]);
    let stdout = succeeded(run.output().unwrap());
    assert!(stdout.contains("1 passed"), "{stdout}");
}

/// Otherwise a quick test could end on the first executor, and never shuffle over the network.
fn wait_for_two_executors(ctx: &Context, folder: &Path) {
    let meeting = ctx.parallelize([(), ()], 2).with(folder.to_owned()).map(|folder, ()| {
        count_call(folder, "arrived");
        wait_until("a second executor", || calls(folder, "arrived") >= 2);
        std::process::id()
    });
    let processes = meeting.collect().unwrap();
    assert!(processes[0] != processes[1] && !processes.contains(&std::process::id()));
}

/// With no manager named, `stoke run` starts a cluster of its own.
fn stoke(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stoke"));
    command.args(args).env_remove("STOKE_URL").env_remove("STOKE_TOKEN");
    command
}

#[track_caller]
fn succeeded(output: Output) -> String {
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{stdout}\n{}", String::from_utf8_lossy(&output.stderr));
    stdout
}

/// How many calls with this name there have been in all processes, this one included.
fn count_call(folder: &Path, name: &str) -> u64 {
    let mut file = File::options().create(true).append(true).open(folder.join(name)).unwrap();
    file.write_all(b".").unwrap();
    file.stream_position().unwrap()
}

fn calls(folder: &Path, name: &str) -> u64 {
    fs::metadata(folder.join(name)).map_or(0, |file| file.len())
}

#[track_caller]
fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// At any depth.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

/// Numbers that do not compress.
fn scatter(n: u64) -> u64 {
    n.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(31).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

#[track_caller]
fn assert_fails<T: Debug>(outcome: stokehold::Result<T>, fragments: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    assert!(fragments.iter().all(|fragment| message.contains(fragment)), "{fragments:?} are not all in: {message}");
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}
