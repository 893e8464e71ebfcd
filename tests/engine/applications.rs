//! Whole programs: the bundled examples, and applications whose executors cannot work.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Output, Stdio};

use tempfile::TempDir;

use crate::{sorted, stoke, succeeded};

const STOKE: &str = env!("CARGO_BIN_EXE_stoke");

#[track_caller]
fn assert_refused(output: Output, message: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && output.stdout.is_empty() && stderr.contains(message), "{stderr}");
}

fn run_script(script: &str) -> Output {
    run_script_with(&["--executors", "1"], script)
}

/// `$HERE` is a folder that its containers share.
fn run_script_with(options: &[&str], script: &str) -> Output {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("start.sh");
    fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    stoke(&["run", "--env", &format!("HERE={}", folder.path().display())]).args(options).arg(path).output().unwrap()
}

#[test]
fn wordcount_prints_and_saves_the_same_counts_locally_and_on_a_cluster() {
    for launch in [&["example", "wordcount"][..], &["run", "--example", "wordcount", "--"]] {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("in.txt"), b"to be\tor not\r\nto be \xff\n").unwrap();
        let mut command = stoke(launch);
        command.args(["in.txt", "--partitions", "7", "--output", "out"]).current_dir(&folder);
        let stdout = succeeded(command.output().unwrap());
        assert_eq!(stdout, "distinct=5 total=7\nbe\t2\nto\t2\nnot\t1\nor\t1\n\u{fffd}\t1\n");

        let part = |index| fs::read_to_string(folder.path().join(format!("out/part-{index:05}"))).unwrap();
        let saved: String = (0..7).map(part).collect();
        assert_eq!(sorted(saved.lines().collect()), sorted(stdout.lines().skip(1).collect()));
    }
}

#[test]
fn sort_writes_lines_in_byte_order_across_its_parts() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("in"), "é\r\nb\n\nZ\nb\na").unwrap();
    assert_eq!(succeeded(stoke(&["example", "sort", "in", "out"]).current_dir(&folder).output().unwrap()), "sorted\n");
    let files = sorted(fs::read_dir(folder.path().join("out")).unwrap().map(|file| file.unwrap().path()).collect());
    assert_eq!(files.iter().map(|file| fs::read_to_string(file).unwrap()).collect::<String>(), "\nZ\na\nb\nb\né\n");
}

#[test]
fn pagerank_passes_ranks_on_and_names_a_bad_line() {
    let folder = TempDir::new().unwrap();
    let pagerank = |links: &str| {
        fs::write(folder.path().join("links"), links).unwrap();
        stoke(&["example", "pagerank", "links", "2"]).current_dir(&folder).output().unwrap()
    };
    // Page 3 passes nothing on. The ranks go from 1 and 1, through 1, 0.575 and 0.575, to 0.639, 0.575 and 0.575.
    assert_eq!(succeeded(pagerank("\u{feff}# from to\r\n1 2\r\n\n1\t3\n2 1")), "rank_sum=1.8\n");
    assert_eq!(succeeded(pagerank("")), "rank_sum=0.0\n");
    assert_refused(pagerank("1 2\n1 2 3\n"), "`1 2 3` is not two page numbers");
}

#[test]
fn kmeans_finds_the_centres_and_names_a_bad_line() {
    let folder = TempDir::new().unwrap();
    let kmeans = |points: &str| {
        fs::write(folder.path().join("points"), points).unwrap();
        stoke(&["run", "--example", "kmeans", "--", "points", "2", "10"]).current_dir(&folder).output().unwrap()
    };
    assert_eq!(succeeded(kmeans("\u{feff}0 0\r\n0,2\n\n10\t10\n12 10")), "cost=4.000\n0.000 1.000\n11.000 10.000\n");
    assert_refused(kmeans("0 0\n1 x\n"), "`1 x` is not a list of numbers");
}

#[test]
fn pi_is_close() {
    let stdout = succeeded(stoke(&["example", "pi", "2"]).output().unwrap());
    let estimate: f64 = stdout.trim().strip_prefix("pi=").unwrap().parse().unwrap();
    assert!((estimate - std::f64::consts::PI).abs() < 0.01, "{estimate}");
}

#[test]
fn an_example_explains_bad_arguments_and_bad_input() {
    assert_refused(stoke(&["example", "tasks", "1"]).output().unwrap(), "<TASKS_PER_JOB>");
    assert_refused(stoke(&["example", "wordcount", "x", "--partitions", "0"]).output().unwrap(), "--partitions");
    assert_refused(stoke(&["example", "wordcount", "/no/such/file"]).output().unwrap(), "cannot read /no/such/file");
}

#[test]
fn an_example_whose_reader_has_left_ends_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = stoke(&["example", "tasks", "1", "1"]).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &[][..]));
}

#[test]
fn a_script_may_start_the_program() {
    assert_eq!(succeeded(run_script(&format!("'{STOKE}' example tasks 3 50"))), "tasks=150\n");
}

#[test]
fn a_job_in_an_application_with_no_executors_is_an_error() {
    let output = stoke(&["run", "--executors", "0", "--example", "tasks", "--", "1", "1"]).output().unwrap();
    assert_refused(output, "`executors.max` is 0");
}

#[test]
fn executors_that_never_reach_the_context_fail_the_job() {
    let output = run_script(&format!("[ $STOKE_ROLE = executor ] || exec '{STOKE}' example tasks 1 1"));
    assert_refused(output, "exited without registering");
}

#[test]
fn a_healthy_executor_keeps_its_application_alive_beside_ones_that_hang() {
    if let Some(folder) = std::env::var_os(crate::FOLDER).map(std::path::PathBuf::from) {
        let numbers = stokehold::Context::new().unwrap().parallelize(0..10, 5);
        crate::wait_until("the hung executors to be stopped", || crate::calls(&folder, "stopped") >= 4);
        return assert_eq!(numbers.count().unwrap(), 10);
    }
    let options = ["--executors", "5", "--executor-cpu", "100m", "--conf", "stokehold.executor.timeout=3s"];
    let (test, program) = (std::thread::current().name().unwrap().to_owned(), std::env::current_exe().unwrap());
    let script = format!(
        "[ $STOKE_ROLE = driver ] || mkdir $HERE/healthy && {}=$HERE exec {program:?} --exact {test}
         trap 'echo >> $HERE/stopped; exit' TERM; sleep 600 & wait",
        crate::FOLDER,
    );
    assert!(succeeded(run_script_with(&options, &script)).contains("1 passed"));
}

#[test]
fn executors_that_cannot_reach_their_driver_fail_the_job_with_that_cause() {
    // Its port is bound, so that nobody else gets it, and never answers.
    let nobody = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!("STOKE_DRIVER_ADDRESS={} exec '{STOKE}' example tasks 1 1", nobody.local_addr().unwrap());
    let options = ["--executors", "4", "--executor-cpu", "100m", "--conf", "stokehold.executor.timeout=3s"];
    assert_refused(run_script_with(&options, &script), "cannot join the driver at 127.0.0.1");
}

#[test]
fn an_executor_that_runs_another_binary_is_refused() {
    let this = std::env::current_exe().unwrap();
    let test = "operators::long_lineages_run::cluster";
    let output = run_script(&format!(
        "[ $STOKE_ROLE = driver ] && exec '{STOKE}' example tasks 1 1\n{}=. exec '{}' --exact {test} --nocapture",
        crate::FOLDER,
        this.display(),
    ));
    assert_refused(output, "different executable");
}
