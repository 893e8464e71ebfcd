//! Applications that are submitted at set times, judged by what their programs were told.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde_json::Value;

use crate::harness::Cluster;
use crate::support::{Api, App, assert_mentions, error_of, eventually, script, stdout_of};

const EACH_SECOND: &str = "* * * * * *";
/// No test lasts until it is due.
const LEAP_DAYS: &str = "0 0 29 2 *";

/// Creates a schedule whose program adds its due time to the file `name` in `folder`, and then runs `rest`.
fn create(api: &Api, folder: &Path, name: &str, options: &[&str], rest: &str) -> Command {
    let program = script(folder, &format!("HERE={folder:?}; echo $STOKE_SCHEDULED_AT >>$HERE/{name}; {rest}"));
    let mut command = api.stoke(&["schedule", "create", name, "--executors", "0", "--driver-cpu", "0.1"]);
    command.args(["--driver-memory", "64Mi"]).args(options).arg(program);
    command
}

#[track_caller]
fn steer(api: &Api, args: &[&str]) -> String {
    stdout_of(api.stoke(&["schedule"]).args(args).env("TZ", "UTC"))
}

#[track_caller]
fn shown(api: &Api, name: &str) -> Value {
    serde_json::from_str(&steer(api, &["show", name, "--json"])).unwrap()
}

/// Waits until its runs, earliest first, are as wanted.
#[track_caller]
fn runs_when(api: &Api, name: &str, wanted: impl Fn(&[Value]) -> bool) -> Vec<Value> {
    let runs = || Vec::from_iter(shown(api, name)["runs"].as_array().unwrap().iter().rev().cloned());
    eventually(&format!("the runs of {name}"), || Some(runs()).filter(|runs| wanted(runs)))
}

#[track_caller]
fn succeeded(api: &Api, name: &str, count: usize) -> Vec<Value> {
    runs_when(api, name, |runs| runs.len() == count && runs.iter().all(|run| run["state"] == "succeeded"))
}

fn second(time: &str) -> i64 {
    time.parse::<Timestamp>().unwrap().as_second()
}

fn due(run: &Value) -> i64 {
    second(run["scheduledAt"].as_str().unwrap())
}

/// The due times that programs wrote, in the order in which they did.
fn written(file: &Path) -> Vec<i64> {
    fs::read_to_string(file).unwrap_or_default().lines().map(second).collect()
}

fn wait_for_the_clock(second: i64) {
    eventually("the clock", || (Timestamp::now().as_second() >= second).then_some(()));
}

/// `kill` ends the manager that leads, calls what it is given, and starts a manager again.
pub fn assert_each_time_fires_once(api: &Api, folder: &Path, mut kill: impl FnMut(&dyn Fn())) {
    let (file, before) = (folder.join("tick"), Timestamp::now().as_second());
    stdout_of(&mut create(api, folder, "tick", &["--cron", "*/2 * * * * *"], ""));
    let first = due(&runs_when(api, "tick", |runs| !runs.is_empty())[0]);
    assert!(first > before);
    for round in 0..10 {
        // The kills are spread over the moments in which a due time is noted, submitted and launched.
        let next = second(shown(api, "tick")["nextRun"].as_str().unwrap());
        let moment = SystemTime::UNIX_EPOCH + Duration::from_millis(next as u64 * 1000 + round * round);
        std::thread::sleep(moment.duration_since(SystemTime::now()).unwrap_or_default());
        kill(&|| wait_for_the_clock(if round == 4 { next + 4 } else { 0 }));
    }
    let end = Timestamp::now().as_second();
    eventually("a time after the last kill", || written(&file).iter().any(|time| *time > end).then_some(()));
    steer(api, &["pause", "tick"]);
    let is_over = |run: &Value| run["outcome"] != "submitted" || App(run.clone()).has_ended();
    let runs = runs_when(api, "tick", |runs| runs.iter().all(is_over));
    let last = runs.iter().filter(|run| run["outcome"] == "submitted").map(due).max().unwrap();
    let mut times = written(&file);
    times.sort_unstable();
    assert_eq!(times, Vec::from_iter((first..=last).step_by(2)), "{runs:#?}");
}

#[test]
fn no_due_time_is_skipped_or_repeated_through_ten_kills() {
    let mut cluster = Cluster::start();
    let (api, folder) = (Api::clone(&cluster), cluster.path(""));
    assert_each_time_fires_once(&api, &folder, |meanwhile| {
        cluster.kill_manager();
        meanwhile();
        cluster.restart_manager();
    });
}

#[test]
fn a_schedule_is_made_steered_backfilled_and_deleted_and_a_rerun_keeps_the_due_time() {
    let cluster = Cluster::start();
    let (folder, file) = (cluster.folder.path(), cluster.path("nightly"));
    let when = ["--cron", "30 2 * * *", "--time-zone", "Europe/Berlin", "--overlap", "wait", "--paused"];
    assert_eq!(stdout_of(&mut create(&cluster, folder, "nightly", &when, "")), "next run: paused\n");

    // Days are the schedule's own, and on the second of these its clocks skip from two to three.
    steer(&cluster, &["backfill", "nightly", "--from", "2025-03-29", "--to", "2025-03-31"]);
    succeeded(&cluster, "nightly", 3);
    let nights = "2025-03-29T01:30:00Z\n2025-03-30T01:00:00Z\n2025-03-31T00:30:00Z\n";
    assert_eq!(fs::read_to_string(&file).unwrap(), nights);
    assert_eq!(stdout_of(&mut cluster.stoke(&["rerun", "app-2"])), "app-4\n");
    assert_eq!(cluster.ended("app-4", "succeeded").0["name"], "nightly");
    assert_eq!(written(&file)[3], written(&file)[1]);

    let before = Timestamp::now().as_second();
    steer(&cluster, &["run", "nightly"]);
    let run = &succeeded(&cluster, "nightly", 4)[3];
    assert!(run["trigger"] == "manual" && due(run) >= before && due(run) == written(&file)[4], "{run}");
    let row = ["nightly", "30 2 * * *", "Europe/Berlin", "wait", "paused", "succeeded", "admin"];
    assert_mentions(steer(&cluster, &["list"]).lines().nth(1).unwrap(), &row);
    let facts = ["30 2 * * * in Europe/Berlin", "2025-03-30 01:00:00", "backfill", "app-2", "manual", "app-5"];
    assert_mentions(&steer(&cluster, &["show", "nightly"]), &facts);

    // A change keeps its runs, and does not resume it.
    assert_eq!(stdout_of(&mut create(&cluster, folder, "nightly", &["--cron", LEAP_DAYS], "")), "next run: paused\n");
    assert_mentions(&steer(&cluster, &["resume", "nightly"]), &["next run: ", "-02-29 00:00:00"]);
    assert_eq!(steer(&cluster, &["pause", "nightly"]), "next run: paused\n");
    succeeded(&cluster, "nightly", 4);
    steer(&cluster, &["delete", "nightly"]);
    assert_eq!((cluster.items("schedules").len(), cluster.items("applications").len()), (0, 5));
}

#[test]
fn a_mistake_is_named_and_leaves_no_schedule() {
    let cluster = Cluster::start();
    let create = |name, options: &[&str]| create(&cluster, cluster.folder.path(), name, options, "");
    for (name, options, words) in [
        ("a", &["--cron", "61 * * * *"][..], &["cron: \"61 * * * *\" will not do: number out of bounds"][..]),
        ("a", &["--cron", "nightly"], &["cron: \"nightly\" will not do: give five fields"]),
        ("a", &["--cron", "@every 1500ms"], &["whole seconds"]),
        ("a", &["--cron", "0 0 30 2 *"], &["no day matches it"]),
        ("a", &["--cron", "@daily", "--time-zone", "Berlin"], &["timeZone: \"Berlin\"", "Europe/Berlin"]),
        ("a", &["--cron", "@daily", "--overlap", "never"], &["--overlap", "replace"]),
        ("a", &["--cron", "@daily", "--queue", "absent"], &["spec.queue", "absent"]),
        ("a b", &["--cron", "@daily"], &["name: is up to 100 letters"]),
    ] {
        assert_mentions(&error_of(&mut create(name, options)), words);
    }
    assert_eq!(cluster.items("schedules").len(), 0);

    stdout_of(&mut create("daily", &["--cron", "@daily", "--time-zone", " ", "--paused"]));
    assert_eq!(shown(&cluster, "daily")["timeZone"], "UTC");
    let waiting = cluster.submit_script(&["--driver-cpu", "100"], "true");
    for (args, words) in [
        (&["schedule", "run", "absent"][..], "there is no schedule \"absent\""),
        (&["schedule", "delete", "absent"], "there is no schedule \"absent\""),
        (&["schedule", "backfill", "daily", "--from", "March"], "--from: \"March\" is not a day or a time"),
        (&["schedule", "backfill", "daily", "--from", "2999-01-01"], "no past due time"),
        (&["schedule", "backfill", "daily", "--from", "2001-01-01"], "at most 1,000 runs"),
        (&["rerun", &waiting], "it is still queued"),
    ] {
        assert_mentions(&error_of(&mut cluster.stoke(args)), &[words]);
    }
    assert_eq!(cluster.items("applications").len(), 1);
}

#[test]
fn each_overlap_rule_treats_a_run_that_goes_on_in_its_own_way() {
    let cluster = Cluster::start();
    let times = |rule| written(&cluster.path(rule));
    let begin = |rule, cron| {
        let hold = "until test -e $HERE/go; do sleep 0.1; done";
        stdout_of(&mut create(&cluster, cluster.folder.path(), rule, &["--cron", cron, "--overlap", rule], hold));
    };
    ["skip", "wait", "allow"].into_iter().for_each(|rule| begin(rule, EACH_SECOND));
    begin("replace", "@every 2s");

    runs_when(&cluster, "allow", |runs| runs.iter().filter(|run| run["state"] == "running").count() >= 2);
    steer(&cluster, &["pause", "allow"]);
    let runs = runs_when(&cluster, "skip", |runs| runs.iter().any(|run| run["outcome"] == "skipped"));
    let skipped = runs.iter().find(|run| run["outcome"] == "skipped").unwrap();
    assert_eq!(skipped["reason"], format!("{} had not ended", runs[0]["application"].as_str().unwrap()));
    let runs =
        runs_when(&cluster, "replace", |runs| runs.iter().filter(|run| run["outcome"] == "submitted").count() > 1);
    assert_eq!(runs.iter().find(|run| run["outcome"] == "submitted").unwrap()["state"], "cancelled");
    steer(&cluster, &["pause", "replace"]);
    eventually("two runs to wait", || (shown(&cluster, "wait")["waiting"].as_u64() >= Some(2)).then_some(()));
    eventually("the first runs", || (times("skip").len() == 1 && times("wait").len() == 1).then_some(()));

    fs::write(cluster.path("go"), "").unwrap();
    eventually("later runs", || (times("skip").len() >= 2 && times("wait").len() >= 3).then_some(()));
    let first = times("wait")[0];
    assert_eq!(times("wait")[..3], [first, first + 1, first + 2]);
    assert!(!times("skip").contains(&due(skipped)));
    ["skip", "wait"].into_iter().for_each(|rule| drop(steer(&cluster, &["delete", rule])));
}

#[test]
fn times_within_the_window_are_made_up_and_older_ones_are_shown_as_missed() {
    let mut cluster = Cluster::start();
    stdout_of(&mut create(&cluster, cluster.folder.path(), "tick", &["--cron", EACH_SECOND, "--catch-up", "5s"], ""));
    cluster.kill_manager();
    wait_for_the_clock(Timestamp::now().as_second() + 9);
    let away = Timestamp::now().as_second();
    cluster.restart_manager();
    shown(&cluster, "tick");
    let back = Timestamp::now().as_second();
    let runs = runs_when(&cluster, "tick", |runs| runs.last().is_some_and(|run| due(run) >= back));
    steer(&cluster, &["pause", "tick"]);

    let missed = runs.iter().find(|run| run["outcome"] == "missed").unwrap();
    let made_up = Vec::from_iter(runs.iter().map(due).filter(|time| *time > due(missed)));
    assert!((away - 5..=back - 3).contains(&made_up[0]), "{away} {runs:#?}");
    assert!(made_up.windows(2).all(|pair| pair[1] == pair[0] + 1), "{runs:#?}");
    let reason = format!("{} due times, up to", made_up[0] - due(missed));
    assert_mentions(&steer(&cluster, &["show", "tick"]), &["missed", &reason, "while no manager ran"]);
    let times = || written(&cluster.path("tick"));
    eventually("their programs", || made_up.iter().all(|time| times().contains(time)).then_some(()));
    assert!(!times().iter().any(|time| (due(missed)..made_up[0]).contains(time)));
}

#[test]
fn a_manager_that_is_restored_from_a_backup_runs_no_time_again() {
    let mut cluster = Cluster::start();
    let (file, archive) = (cluster.path("tick"), cluster.path("backup.tar"));
    stdout_of(&mut create(&cluster, cluster.folder.path(), "tick", &["--cron", EACH_SECOND], ""));
    stdout_of(cluster.stoke(&["backup"]).arg(&archive));
    let wait_for_a_run = || {
        let now = Timestamp::now().as_second();
        eventually("a run", || written(&file).iter().any(|time| *time > now).then_some(()));
    };
    wait_for_a_run();
    cluster.kill_manager();
    fs::remove_dir_all(cluster.path("manager")).unwrap();
    fs::create_dir(cluster.path("manager")).unwrap();
    stdout_of(Command::new("tar").arg("-xf").arg(archive).current_dir(cluster.path("manager")));
    cluster.restart_manager();
    wait_for_a_run();
    steer(&cluster, &["pause", "tick"]);
    assert_mentions(&steer(&cluster, &["show", "tick"]), &["missed", "restored from a backup"]);
    let mut times = written(&file);
    times.sort_unstable();
    assert!(times.windows(2).all(|pair| pair[0] < pair[1]), "{times:?}");
}

#[test]
fn a_schedule_is_its_owners_alone_and_runs_only_while_its_owner_may() {
    let cluster = Cluster::start();
    let [ann, bob] = ["ann", "bob"].map(|name| {
        let token = stdout_of(&mut cluster.stoke(&["token", "create", name, "--queue", "default"]));
        Api { token: token.trim().into(), ..Api::clone(&cluster) }
    });
    let create = |user| create(user, cluster.folder.path(), "hers", &["--cron", LEAP_DAYS], "");
    stdout_of(&mut create(&ann));
    assert_eq!([&ann, &bob, &cluster].map(|user| user.items("schedules").len()), [1, 0, 1]);
    for action in [&["show"][..], &["pause"], &["resume"], &["run"], &["delete"], &["backfill", "--from=2020-01-01"]] {
        assert_mentions(&error_of(bob.stoke(&["schedule"]).args(action).arg("hers")), &["does not belong to bob"]);
    }
    for action in ["run", "backfill"] {
        assert_eq!(bob.call("POST", &format!("/api/v1/schedules/hers/{action}"), &[], b"{}").0, 403);
    }
    assert_mentions(&error_of(&mut create(&bob)), &["does not belong to bob"]);

    // What an admin does to it leaves it hers.
    stdout_of(&mut create(&cluster));
    steer(&cluster, &["run", "hers"]);
    succeeded(&ann, "hers", 1);
    assert_eq!(ann.app("app-1").0["owner"], "ann");
    assert_mentions(&error_of(&mut bob.stoke(&["rerun", "app-1"])), &["does not belong to bob"]);

    stdout_of(&mut cluster.stoke(&["token", "revoke", "ann"]));
    steer(&cluster, &["run", "hers"]);
    let run = &runs_when(&cluster, "hers", |runs| runs.len() == 2)[1];
    assert!(run["outcome"] == "refused" && run["reason"] == "its owner's token, ann, was revoked", "{run}");
    assert_eq!(cluster.items("applications").len(), 1);
}

#[test]
fn a_schedule_keeps_its_program_from_retention_until_it_is_deleted() {
    let cluster = Cluster::start();
    stdout_of(&mut create(&cluster, cluster.folder.path(), "rare", &["--cron", LEAP_DAYS], ""));
    cluster.ended(&cluster.submit_script(&[], "true"), "succeeded");
    let aged_artifacts = || {
        let paths = fs::read_dir(cluster.path("manager/artifacts")).unwrap().map(|entry| entry.unwrap().path());
        let files = paths.filter(|path| !path.ends_with("partial")).flat_map(File::open);
        files.map(|file| file.set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap()).count()
    };
    assert_eq!(aged_artifacts(), 2);
    fs::write(cluster.path("config.yaml"), "retention: {age: 1s}").unwrap();
    eventually("the sweep", || (aged_artifacts() < 2).then_some(()));
    steer(&cluster, &["run", "rare"]);
    succeeded(&cluster, "rare", 1);
    steer(&cluster, &["delete", "rare"]);
    eventually("its program to go", || (aged_artifacts() == 0).then_some(()));
}
