//! Managers that share a PostgreSQL server, which runs beside this suite and on none of the nodes.

use std::fs::File;
use std::net::UdpSocket;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use serde_json::{Value, json};

use crate::outages::{Outage, control};
use crate::postgres::Postgres;
use crate::release::{CHART, NAME, Release, UNTIL_TOLD};
use crate::support::{assert_mentions, error_of, eventually, stdout_of};

impl Release {
    /// Starts a server where the nodes reach this machine, and puts its URL in the Secret `database`.
    fn start_database(&self) -> Postgres {
        let route = UdpSocket::bind("0.0.0.0:0").unwrap();
        route
            .connect((self.get(&["node", &self.workers[0]])["status"]["addresses"][0]["address"].as_str().unwrap(), 1))
            .unwrap();
        let server = Postgres::listening_on(&route.local_addr().unwrap().ip().to_string());
        self.create(json!({"kind": "Secret", "metadata": {"name": "database"}, "stringData": {"url": server.url()}}));
        server
    }

    /// The pods of a component that are not being deleted.
    fn pods_of(&self, component: &str) -> Vec<Value> {
        let pods = self.get(&["pods", "-l", &format!("app.kubernetes.io/component={component}")]);
        Vec::from_iter(
            pods["items"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
                .cloned(),
        )
    }

    /// Shell in the agent's pod on a node, from where `stoke` goes through the Service as any client does.
    fn shell_on(&self, node: &str, line: &str) -> Command {
        let agent = self.pods_of("agent").into_iter().find(|pod| pod["spec"]["nodeName"] == node).unwrap();
        let line = format!("export STOKE_URL=http://r.{}.svc:7337 STOKE_TOKEN={}; {line}", self.namespace, self.token);
        self.command("kubectl", &["exec", agent["metadata"]["name"].as_str().unwrap(), "--", "sh", "-ec", &line])
    }

    #[track_caller]
    fn assert_spread(&self) {
        let [one, other] = &self.pods_of("manager")[..] else { panic!("there are not two managers") };
        assert_ne!(one["spec"]["nodeName"], other["spec"]["nodeName"]);
    }
}

fn two_managers() -> Value {
    json!({"manager": {"replicas": 2}, "database": {"existingSecret": "database"}})
}

const SMALL: &str = "--executors 0 --driver-cpu 100m /bin/true";

#[test]
fn a_release_moves_into_a_database_fails_no_command_in_a_rolling_upgrade_and_is_restored() {
    let mut release = Release::install(json!({}));
    let database = release.start_database();
    let refusal = error_of(&mut release.helm(&["template", NAME, CHART, "--set", "manager.replicas=2"]));
    assert_mentions(&refusal, &["needs database.existingSecret"]);
    let running = release.submit_script(json!({}), &format!("echo before; {UNTIL_TOLD}; echo after"));
    let driver = release.app_when(&running, |app| app.state() == "running").containers("driver")[0].clone();
    assert_mentions(&error_of(&mut release.upgrade_command(two_managers())), &["set database.moveIn=true"]);
    let token = release.token.clone();
    release.upgrade(json!({"database": {"existingSecret": "database", "moveIn": true}}));
    release.upgrade(two_managers());
    assert!(release.token == token && release.get(&["poddisruptionbudget", NAME])["spec"]["maxUnavailable"] == 1);
    assert_mentions(&error_of(&mut release.upgrade_command(json!({}))), &["keep database.existingSecret"]);
    release.kubectl(&["delete", "pvc", NAME]);

    // Shells in two pods can have the same process id.
    let commands = format!(
        "t=$HOSTNAME-$$; stoke token create $t --role node; stoke list; stoke logs {running}; stoke token revoke $t; \
         stoke run {SMALL}"
    );
    let (is_over, mut values) = (AtomicBool::new(false), two_managers());
    std::thread::scope(|scope| {
        let loads = Vec::from_iter(release.workers.iter().map(|node| {
            let (mut load, is_over) = (release.shell_on(node, &commands), &is_over);
            scope.spawn(move || {
                (0..).take_while(|_| !is_over.load(Ordering::Relaxed)).map(|_| stdout_of(&mut load)).count()
            })
        }));
        values["manager"]["podAnnotations"] = json!({"again": "yes"});
        let upgraded = release.upgrade_command(values).arg("--wait").output().unwrap();
        let pods = || release.kubectl(&["get", "pods", "-l", "app.kubernetes.io/component=manager", "-o", "name"]);
        if upgraded.status.success() {
            eventually("the old managers to go", || (pods().lines().count() == 2).then_some(()));
        }
        is_over.store(true, Ordering::Relaxed);
        assert!(upgraded.status.success(), "{}", String::from_utf8_lossy(&upgraded.stderr));
        assert!(loads.into_iter().all(|load| load.join().unwrap() > 1));
    });

    release.connect();
    release.assert_spread();
    release.tell(&driver);
    assert_eq!(release.ended(&running, "succeeded").containers("driver").len(), 1);
    assert_eq!((release.output(&running).as_str(), release.items("managers").len()), ("before\nafter\n", 2));
    release.assert_nothing_left();

    // A backup is restored into a new database, as the guide says.
    let archive = release.folder.path().join("stokehold.tar");
    stdout_of(release.stoke(&["backup"]).arg(&archive));
    let later = release.submit_script(json!({}), "true");
    release.kubectl(&[
        "patch",
        "secret",
        "database",
        "-p",
        &json!({"stringData": {"url": database.create("new")}}).to_string(),
    ]);
    let set =
        |values| stdout_of(&mut release.helm(&["upgrade", NAME, CHART, "--reuse-values", "--set", values, "--wait"]));
    set("database.moveIn=true,manager.replicas=1,manager.maintenance=true");
    let unpack = "cd /var/lib/stokehold && rm -rf store.* logs artifacts && tar -x";
    let mut restore = release.command("kubectl", &["exec", "-i", "deployment/r", "--", "sh", "-c", unpack]);
    stdout_of(restore.stdin(File::open(archive).unwrap()));
    set("manager.maintenance=false");
    set("database.moveIn=false,manager.replicas=2");
    release.connect();
    assert_eq!(release.output(&running), "before\nafter\n");
    assert_eq!(release.call("GET", &format!("/api/v1/applications/{later}"), &[], b"").0, 404);
}

#[test]
fn a_standby_takes_over_from_a_leader_whose_node_has_stopped() {
    lose_the_leaders_node("stop", "start");
}

/// Unlike a stop, this closes no connection.
#[test]
fn a_standby_takes_over_from_a_leader_whose_node_is_unplugged() {
    lose_the_leaders_node("cut", "heal");
}

fn lose_the_leaders_node(fault: &str, remedy: &str) {
    let mut release = Release::restricted();
    let _database = release.start_database();
    release.upgrade(two_managers());
    release.assert_spread();
    assert_eq!(release.list("pvc").len(), 0);
    let leader = release.items("managers")[0]["name"].clone();
    let (leaders, others): (Vec<_>, _) =
        release.pods_of("manager").into_iter().partition(|pod| pod["metadata"]["name"] == leader);
    let [doomed, safe] = [&leaders, &others].map(|pods| pods[0]["spec"]["nodeName"].as_str().unwrap());
    let there = json!({"driver": {"nodeSelector": {"kubernetes.io/hostname": safe}}});
    let running = release.submit_script(there, &format!("echo before; {UNTIL_TOLD}; echo after"));
    let driver = release.app_when(&running, |app| app.state() == "running").containers("driver")[0].clone();

    let (mut submit, start) = (release.shell_on(safe, &format!("stoke submit {SMALL}")), Instant::now());
    control(fault, doomed);
    let outage = Outage(remedy, doomed);
    let id = stdout_of(&mut submit).trim().to_owned();
    println!("a submission was accepted {:.1?} after the {fault} of the leader's node", start.elapsed());
    let is_gone = || release.pods_of("manager").iter().all(|pod| pod["metadata"]["name"] != leader);
    eventually("the dead leader to leave the Service", || is_gone().then_some(()));
    let logs = release.kubectl(&["logs", others[0]["metadata"]["name"].as_str().unwrap()]);
    assert_mentions(&logs, &["because its manager has fallen silent"]);
    release.tell(&driver);
    let output = stdout_of(&mut release.shell_on(safe, &format!("stoke wait {running}; stoke logs {running}")));
    assert_eq!(output, "succeeded\nbefore\nafter\n");

    drop(outage);
    release.connect();
    release.ended(&id, "succeeded");
    release.assert_nothing_left();
}
