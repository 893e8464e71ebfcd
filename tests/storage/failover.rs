//! A name service whose active name node dies.

use std::process::{Child, Command};
use std::sync::{LazyLock, Mutex};

use crate::{context, setting};

const LINES: i32 = 6_000;

/// Kills the active name node, and only begins to activate the other, so that for a while neither serves.
fn fail_over() -> Mutex<Child> {
    let kill = format!("kill -KILL {}", setting("STORAGE_TEST_ACTIVE_PID"));
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    Mutex::new(Command::new("bash").args(["-c", &setting("STORAGE_TEST_ACTIVATE_STANDBY")]).spawn().unwrap())
}

#[test]
#[ignore = "kills a name node, so tests/storage/run runs it apart"]
fn a_job_outlives_the_active_name_node() {
    static FAILOVER: LazyLock<Mutex<Child>> = LazyLock::new(fail_over);
    let (ctx, root) = (context(), setting("STORAGE_TEST_HDFS"));
    let (before, after) = (format!("{root}/before"), format!("{root}/after"));
    ctx.parallelize(0..LINES, 1).map(|n| format!("{n:1000}")).save_as_text_file(&before).unwrap();

    // Halfway, the one task has blocks behind it and ahead of it, both in its input and in its output.
    let copy = ctx.text_file_in(before, 1).map(|line| {
        if line.trim().parse() == Ok(LINES / 2) {
            LazyLock::force(&FAILOVER);
        }
        line
    });
    copy.save_as_text_file(&after).unwrap();

    assert!(LazyLock::get(&FAILOVER).unwrap().lock().unwrap().wait().unwrap().success());
    let numbers = ctx.text_file(after).map(|line| line.trim().parse::<i32>().unwrap());
    assert!(numbers.collect().unwrap().into_iter().eq(0..LINES));
}
