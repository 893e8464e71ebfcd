//! What only root can show: limits, another user, and hosts that share nothing but a network.

use std::env;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Cluster, Process, TOKEN};
use crate::support::{STOKE, assert_mentions, eventually, script, stdout_of};

#[test]
#[ignore = "needs root and cgroups"]
fn a_program_over_its_memory_limit_is_killed_and_told_so() {
    let cluster = Cluster::start();
    let id = cluster.submit_script(&["--driver-memory", "16Mi"], "text=x; while :; do text=$text$text; done");
    let app = cluster.ended(&id, "failed");
    assert_eq!(app.reason(), "the driver was killed for memory (limit 16Mi); raise --driver-memory");
    cluster.assert_gone(&app);
}

#[test]
#[ignore = "needs root"]
fn an_ordinary_user_runs_jobs_and_is_told_once_that_limits_are_not_enforced() {
    const NOBODY: u32 = 65534;
    let folder = TempDir::new().unwrap();
    let copy = folder.path().join("stoke");
    // Through `cp`, so that no other test's child inherits the file while it is open for writing.
    stdout_of(Command::new("cp").arg(STOKE).arg(&copy));
    std::os::unix::fs::chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
    let mut run = Command::new(copy);
    run.args(["run", "--example", "tasks", "--", "2", "3"]).env_clear().current_dir(&folder).uid(NOBODY).gid(NOBODY);
    let output = run.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!((&output.stdout[..], stderr.matches("not enforced").count()), (&b"tasks=6\n"[..], 1), "{stderr}");
}

#[test]
#[ignore = "needs root and unshare"]
fn retention_works_where_only_the_data_folder_can_be_written() {
    let mut cluster = Cluster::start();
    let size = ["--executors", "80", "--executor-cpu", "10m", "--executor-memory", "64Mi"];
    let job = script(
        cluster.folder.path(),
        &format!("test $STOKE_ROLE = executor && exec sleep 1000\nexec {STOKE} example tasks 1 80"),
    );
    let id = cluster.submit(&[&size[..], &[job.to_str().unwrap()]].concat());
    cluster.app_when(&id, |app| app.running("executor").len() == 80);
    stdout_of(&mut cluster.stoke(&["cancel", &id]));
    cluster.kill_manager();

    // SQLite tries these for its temporary files, and then the working folder.
    fs::write(cluster.path("config.yaml"), "retention: {age: 1s}").unwrap();
    let shut = r#"mount --bind "$PWD" "$PWD" && data=$PWD && cd /proc &&
        for folder in /tmp /var/tmp; do mount --rbind $folder $folder && mount -o remount,bind,ro $folder; done &&
        exec "$0" manager --listen "$1" --data "$data/manager" --config "$data/config.yaml""#;
    let mut manager = Command::new("unshare");
    manager.args(["--mount", "sh", "-c", shut, STOKE, cluster.url.trim_start_matches("http://")]);
    cluster.manager =
        Process::spawn(manager.current_dir(&cluster.folder).env_remove("TMPDIR").env("STOKE_TOKEN", TOKEN));
    eventually("the sweep", || cluster.items("applications").is_empty().then_some(()));
}

/// Network namespaces on one bridge, with no route to anywhere else. Host N is 10.99.0.N.
struct Network(Vec<String>);

impl Network {
    fn of(hosts: usize) -> Self {
        let network = Self((1..=hosts).map(|host| format!("stokehold-{}-{host}", std::process::id())).collect());
        let ip = |command: String| stdout_of(Command::new("ip").args(command.split(' ')));
        let hub = &network.0[0];
        for (at, name) in network.0.iter().enumerate() {
            ip(format!("netns add {name}"));
            if at == 0 {
                ip(format!("-n {hub} link add lan type bridge"));
            } else {
                ip(format!("-n {hub} link add port{at} up master lan type veth peer name lan netns {name}"));
            }
            ip(format!("-n {name} address add 10.99.0.{}/24 dev lan", at + 1));
            ip(format!("-n {name} link set lan up"));
            ip(format!("-n {name} link set lo up"));
        }
        network
    }

    fn on(&self, host: usize, args: &[&str]) -> Command {
        let mut command = Command::new("ip");
        command.args(["netns", "exec", &self.0[host - 1]]).args(args);
        command.env("STOKE_URL", "http://10.99.0.1:7337").env("STOKE_TOKEN", TOKEN);
        command
    }

    /// A daemon whose data folder is a mount that only it and its children can see.
    fn daemon(&self, host: usize, folder: &TempDir, args: &[&str]) -> Process {
        let private = r#"mount -t tmpfs tmpfs data && exec "$@" --data data"#;
        let mut daemon = self.on(host, &["sh", "-c", private, "sh", STOKE]);
        let log = File::options().create(true).append(true).open(folder.path().join("daemons.log")).unwrap();
        Process::spawn(daemon.args(args).current_dir(folder).stderr(log))
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.0.iter().for_each(|name| drop(Command::new("ip").args(["netns", "delete", name]).status()));
    }
}

/// Set only where this binary runs as the submitted program.
const MEETING: &str = "CLUSTER_TEST_MEETING";

#[test]
#[ignore = "needs root, ip and curl"]
fn hosts_that_share_no_loopback_and_no_data_folder_join_with_a_url_and_shuffle() {
    if let Some(meeting) = env::var_os(MEETING) {
        return shuffle_between_three_hosts(meeting.into());
    }
    let (network, folder) = (Network::of(3), TempDir::new().unwrap());
    fs::create_dir(folder.path().join("data")).unwrap();
    let agent = |host: usize, more: &[&str]| {
        let args = ["agent", "--name", &format!("host{host}"), "--cpu", "1250m", "--memory", "2Gi"];
        network.daemon(host, &folder, &[&args, more].concat())
    };
    let _manager = network.daemon(1, &folder, &["manager", "--listen", "0.0.0.0:7337"]);
    let _agents = [agent(1, &["--url", "http://127.0.0.1:7337"]), agent(2, &[]), agent(3, &[])];
    eventually("three nodes", || {
        let nodes = network.on(2, &[STOKE, "nodes", "--json"]).output().unwrap().stdout;
        (serde_json::from_slice::<Value>(&nodes).ok()?["items"].as_array()?.len() == 3).then_some(())
    });

    let name = "privileged::hosts_that_share_no_loopback_and_no_data_folder_join_with_a_url_and_shuffle";
    let args = ["--exact", name, "--ignored", "--nocapture"];
    let spec = json!({"executors": {"min": 3}, "args": args, "env": {MEETING: folder.path()}});
    let mut curl = network.on(3, &["curl", "-sS", "--noproxy", "*", "http://10.99.0.1:7337/api/v1/applications"]);
    curl.args(["-H", &format!("Authorization: Bearer {TOKEN}"), "-F", &format!("spec={spec}")]);
    curl.args(["-F", &format!("file=@{}", env::current_exe().unwrap().display())]);
    assert_mentions(&stdout_of(&mut curl), &["\"app-1\""]);
    assert_eq!(stdout_of(&mut network.on(2, &[STOKE, "wait", "app-1"])), "succeeded\n");
    assert_mentions(&stdout_of(&mut network.on(2, &[STOKE, "logs", "app-1"])), &["1 passed"]);
}

/// The three map tasks wait for each other, so each runs on another host, and every reducer reads from all three.
fn shuffle_between_three_hosts(meeting: PathBuf) {
    let ctx = stokehold::Context::new().unwrap();
    let hosts = ctx.parallelize([(); 3], 3).with(meeting).flat_map(|meeting, ()| {
        let host = env::var("STOKE_NODE").unwrap();
        fs::write(meeting.join(&host), "").unwrap();
        eventually("the others", || (1..=3).all(|n| meeting.join(format!("host{n}")).exists()).then_some(()));
        (0..100).map(move |key| (key, host.clone()))
    });
    let merged = hosts.reduce_by_key(|one, other| one + &other).collect().unwrap();
    assert_eq!(merged.len(), 100);
    merged.iter().for_each(|(_, hosts)| assert_mentions(hosts, &["host1", "host2", "host3"]));
}

#[test]
#[ignore = "needs root and cgroups"]
fn a_root_agent_runs_programs_as_the_user_that_it_is_given() {
    let mut cluster = Cluster::start();
    cluster.agents.clear();
    fs::set_permissions(cluster.folder.path(), std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
    let shut_out = cluster.stoke(&["agent", "--user", "nobody", "--data"]).arg(cluster.path("three")).output();
    assert_mentions(&String::from_utf8_lossy(&shut_out.unwrap().stderr), &["nobody cannot enter", "--data"]);
    fs::set_permissions(cluster.folder.path(), std::os::unix::fs::PermissionsExt::from_mode(0o711)).unwrap();
    let mut agent = cluster.stoke(&["agent", "--name", "three", "--user", "nobody", "--data"]);
    cluster.agents.push(Process::spawn(agent.arg(cluster.path("three")).stderr(std::process::Stdio::null())));
    let body = "id -un; id -G | wc -w; touch x $STOKE_SCRATCH/x; grep -c stokehold /proc/self/cgroup >/dev/null && echo limited
        cat $HERE/three/identity $HERE/manager/store.sqlite /proc/$PPID/environ 2>&1 | grep -c denied";
    let id = cluster.submit_script(&[], &format!("set -e; {body}"));
    cluster.ended(&id, "succeeded");
    assert_eq!(cluster.output(&id), "nobody\n1\nlimited\n3\n");
}

#[test]
#[ignore = "needs root and cgroups"]
fn a_task_over_the_memory_limit_is_named_with_the_limit_and_its_stage() {
    if env::var_os(MEETING).is_some() {
        let sizes = stokehold::Context::new().unwrap().parallelize([0, 256 << 20], 2);
        let error = sizes.map(|size| std::hint::black_box(vec![1u8; size]).len()).count().unwrap_err().to_string();
        assert_mentions(
            &error,
            &["stage 0, partition 1 failed 4 times", "memory (limit 64Mi); raise --executor-memory"],
        );
        return assert_eq!(sizes.count().unwrap(), 2, "later jobs run");
    }
    let (cluster, program, variable) = (Cluster::start(), env::current_exe().unwrap(), format!("{MEETING}=."));
    let options = ["--executors", "1", "--executor-memory", "64Mi", "--env", &variable, program.to_str().unwrap()];
    let name = "privileged::a_task_over_the_memory_limit_is_named_with_the_limit_and_its_stage";
    let id = cluster.submit(&[&options[..], &["--", "--exact", name, "--ignored", "--nocapture"]].concat());
    cluster.ended(&id, "succeeded");
    assert_mentions(&cluster.output(&id), &["1 passed"]);
}
