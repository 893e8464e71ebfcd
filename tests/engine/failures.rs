//! Tasks that panic and executors that die.

use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::{Barrier, OnceLock};
use std::time::Duration;
use std::{fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use stokehold::{Context, Error, Rdd};

use crate::{assert_fails, count_call, sorted, wait_until};

on_both_backends! {
    a_task_that_fails_three_times_still_succeeds,
    a_panic_fails_the_job_after_four_tries_with_its_message_and_line,
}

on_the_cluster! {
    an_executor_killed_while_mapping_changes_nothing,
    an_executor_killed_while_reducing_has_its_map_output_recomputed,
    random_keys_lose_and_double_no_record_when_an_executor_is_killed,
    a_task_that_kills_every_executor_fails_with_the_cause,
    a_stage_that_keeps_losing_its_input_names_what_became_of_the_executor,
    a_file_that_an_executor_cannot_see_is_named_with_the_node,
    an_abort_on_another_thread_during_the_drivers_exit_does_not_fail_the_application,
}

fn a_task_that_fails_three_times_still_succeeds(ctx: &Context, folder: &Path) {
    let flaky = ctx.parallelize(0..4, 4).with(folder.to_owned()).map(|folder, n| {
        assert!(n != 2 || count_call(folder, "try") > 3);
        n
    });
    assert_eq!(flaky.collect().unwrap(), [0, 1, 2, 3]);
}

fn a_panic_fails_the_job_after_four_tries_with_its_message_and_line(ctx: &Context, folder: &Path) {
    let numbers = ctx.parallelize(0..4, 4);
    let line = line!();
    let checked = numbers.with(folder.to_owned()).map(|folder, n| {
        assert!(n != 2, "record {n} is bad on try {}", count_call(folder, "try"));
        (n, n)
    });
    let outcome = checked.filter(|_| true).reduce_by_key(|a, _| a).count();
    assert!(matches!(outcome, Err(Error::TaskFailed { partition: 2, attempts: 4, .. })), "{outcome:?}");
    let (call, panic) = (format!("in map at {}:{}", file!(), line + 1), format!("at {}:{}:", file!(), line + 2));
    assert_fails(outcome, &["stage ", "partition 2", &call, &panic, "record 2 is bad on try 4"]);
    assert_eq!(count_call(folder, "try"), 5);
    assert_eq!(numbers.count().unwrap(), 4, "the context still works");
}

pub fn kill_this_executor() -> ! {
    Command::new("sh").args(["-c", &format!("kill -9 {}", process::id())]).status().unwrap();
    unreachable!("SIGKILL cannot be survived");
}

/// Counts the runs of map tasks in `folder`, under the name `map`.
fn numbers(ctx: &Context, folder: &Path) -> Rdd<u64> {
    ctx.parallelize(0..8u64, 8).with(folder.to_owned()).flat_map(|folder, part| {
        count_call(folder, "map");
        fs::write(folder.join(format!("mapper-{}", process::id())), "").unwrap();
        part * 1000..(part + 1) * 1000
    })
}

/// Lets some reducers finish, then kills one executor that holds map output.
fn kill_while_reducing(sums: &Rdd<(u64, u64)>, folder: &Path) -> Rdd<(u64, u64)> {
    sums.with(folder.to_owned()).filter(|folder: &PathBuf, _| {
        let holds_output = folder.join(format!("mapper-{}", process::id())).exists();
        if count_call(folder, "reduced") > 20 && holds_output && count_call(folder, "kill") == 1 {
            kill_this_executor();
        }
        true
    })
}

fn remainders() -> Vec<(u64, u64)> {
    (0..100).map(|key| (key, (key..8000).step_by(100).sum())).collect()
}

fn an_executor_killed_while_mapping_changes_nothing(ctx: &Context, folder: &Path) {
    let pairs = numbers(ctx, folder).with(folder.to_owned()).map(|folder, n| {
        if n == 5500 && count_call(folder, "kill") == 1 {
            kill_this_executor();
        }
        (n % 100, n)
    });
    assert_eq!(sorted(pairs.reduce_by_key(|a, b| a + b).collect().unwrap()), remainders());
    assert!(count_call(folder, "kill") > 2);
}

fn an_executor_killed_while_reducing_has_its_map_output_recomputed(ctx: &Context, folder: &Path) {
    let sums = numbers(ctx, folder).map(|n| (n % 100, n)).reduce_by_key(|a, b| a + b);
    assert_eq!(sorted(kill_while_reducing(&sums, folder).collect().unwrap()), remainders());
    assert!(count_call(folder, "map") > 8 + 1, "some map task ran again");
}

fn random_keys_lose_and_double_no_record_when_an_executor_is_killed(ctx: &Context, folder: &Path) {
    use std::hash::{BuildHasher, RandomState};
    let sums = numbers(ctx, folder).map(|n| (RandomState::new().hash_one(n) % 100, n)).reduce_by_key(|a, b| a + b);
    let total: u64 = kill_while_reducing(&sums, folder).collect().unwrap().iter().map(|(_, sum)| sum).sum();
    assert_eq!(total, (0..8000).sum::<u64>());
    assert!(count_call(folder, "map") > 8 + 1, "some map task ran again");
}

fn a_task_that_kills_every_executor_fails_with_the_cause(ctx: &Context, _: &Path) {
    let outcome = ctx.parallelize([()], 1).map(|()| -> u8 { process::exit(7) }).count();
    assert_fails(outcome, &["failed 4 times", "executor app-", "code 7"]);
}

/// As when a reducer runs out of memory beside the map output that another has yet to read.
fn a_stage_that_keeps_losing_its_input_names_what_became_of_the_executor(ctx: &Context, folder: &Path) {
    let mapper = ctx.parallelize([()], 1).with(folder.to_owned()).map(|folder, ()| {
        fs::write(folder.join("next"), process::id().to_string()).unwrap();
        fs::rename(folder.join("next"), folder.join("mapper")).unwrap();
    });
    let killer = ctx.parallelize([()], 1).with(folder.to_owned()).map(|folder, ()| {
        let name = fs::read_to_string(folder.join("mapper")).unwrap();
        let mapper = Pid::from_raw(name.parse().unwrap());
        if count_call(folder, &name) == 2 {
            _ = kill(mapper, Signal::SIGKILL);
        }
        wait_until("the mapper's end", || kill(mapper, None).is_err());
    });
    let reducer = killer.union(&mapper.repartition(1));
    assert_fails(reducer.union(&reducer).coalesce(2).count(), &["stage ", "executor app-", "was killed by signal 9"]);
}

fn a_file_that_an_executor_cannot_see_is_named_with_the_node(ctx: &Context, folder: &Path) {
    fs::write(folder.join("input"), "steam").unwrap();
    let lines = ctx.text_file(folder.join("input"));
    lines.num_partitions().unwrap();
    fs::remove_file(folder.join("input")).unwrap();
    assert_fails(lines.count(), &["input: No such file", "this executor's node, node-"]);
}

/// The TLS library aborts on a thread whose first handshake comes after the library's destructor.
fn an_abort_on_another_thread_during_the_drivers_exit_does_not_fail_the_application(_: &Context, _: &Path) {
    static EXITING: OnceLock<Barrier> = OnceLock::new();
    #[used]
    #[cfg_attr(target_os = "linux", unsafe(link_section = ".fini_array"))]
    static DESTRUCTOR: extern "C" fn() = exit_slowly;
    extern "C" fn exit_slowly() {
        if EXITING.get().map(Barrier::wait).is_some() {
            thread::sleep(Duration::from_millis(200));
        }
    }
    let exiting = EXITING.get_or_init(|| Barrier::new(2));
    thread::spawn(move || {
        exiting.wait();
        process::abort()
    });
}
