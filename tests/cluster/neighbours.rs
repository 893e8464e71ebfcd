//! What one tenant, or a stranger, cannot do to another.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use crate::harness::{Cluster, Process, TOKEN, listening_on};
use crate::support::{Api, STOKE, assert_mentions, crowd, eventually, stdout_of};

#[test]
fn silent_connections_stop_neither_a_manager_nor_an_agent() {
    let folder = tempfile::TempDir::new().unwrap();
    let with_few_descriptors = |args: &[&str], log: &str| {
        let mut daemon = Command::new("sh");
        daemon.args(["-c", r#"ulimit -n 1024 && exec "$@""#, "sh", STOKE]).args(args).env("STOKE_TOKEN", TOKEN);
        Process::spawn(daemon.current_dir(&folder).stderr(File::create(folder.path().join(log)).unwrap()))
    };
    let _manager = with_few_descriptors(&["manager", "--listen", "127.0.0.1:0", "--data", "manager"], "manager.log");
    let url = eventually("the manager", || listening_on(&folder.path().join("manager.log")));
    let _agent = with_few_descriptors(&["agent", "--url", &url, "--data", "agent"], "agent.log");
    let api = Api { url, token: TOKEN.into() };
    eventually("the agent", || api.items("nodes").pop());

    let keeper = format!("127.0.0.1:{}", fs::read_to_string(folder.path().join("agent/keeper-port")).unwrap());
    let _crowds = [api.url.trim_start_matches("http://"), &keeper].map(|port| crowd(port.parse().unwrap(), 1200));
    let stammerers = crowd(api.url.trim_start_matches("http://").parse().unwrap(), 600);
    stammerers.iter().for_each(|mut socket| _ = socket.write(b"G"));
    let job = crate::support::script(folder.path(), "echo served");
    let id = api.submit(&["--executors", "0", job.to_str().unwrap()]);
    api.ended(&id, "succeeded");
    assert_eq!(api.output(&id), "served\n");
}

#[test]
fn a_program_over_its_disk_limit_is_killed_and_told_so() {
    let cluster = Cluster::start();
    let write = "head -c 9000000 /dev/zero";
    let mut ways = vec![format!("{write} > $STOKE_SCRATCH/large"), format!("mkdir -p a/b; {write} > a/b/large")];
    ways.extend(cfg!(target_os = "linux").then(|| format!("exec 3> large; rm large; {write} >&3")));
    for way in ways {
        let id = cluster.submit_script(&["--driver-disk", "8Mi"], &format!("{way}; sleep 600"));
        let app = cluster.ended(&id, "failed");
        assert_eq!(app.reason(), "the driver was killed for disk (limit 8Mi); raise --driver-disk");
        assert_eq!(app.containers("driver")[0]["resources"]["disk"], "8Mi");
        cluster.assert_gone(&app);
    }
    let too_large = cluster.submit_script(&["--driver-disk", "900Ti"], "true");
    assert_mentions(cluster.app(&too_large).reason(), &["waiting for a larger node", "900Ti disk"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_program_that_alters_its_own_file_changes_no_later_run() {
    let cluster = Cluster::start();
    let (shell, original) = (cluster.path("sh"), fs::read("/bin/sh").unwrap());
    stdout_of(Command::new("cp").arg("/bin/sh").arg(&shell));
    // It must no longer be running, or Linux would refuse the write.
    let body = r#"wc -c < sh; exec /bin/sh -c 'chmod u+w sh; echo more >> sh'"#;
    for _ in 0..3 {
        let id = cluster.submit(&["--executors", "0", shell.to_str().unwrap(), "--", "-c", body]);
        cluster.ended(&id, "succeeded");
        assert_eq!(cluster.output(&id).trim(), original.len().to_string());
    }
}
