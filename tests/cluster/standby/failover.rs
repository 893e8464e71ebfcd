//! One fault at a time, and what clients and programs see of it.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};

use super::{Standbys, until_told};
use crate::harness::{Process, TOKEN, read_line};
use crate::support::{Api, STOKE, assert_mentions, error_of, eventually, script, stdout_of};

/// Sends a request, and returns what reads its whole reply.
fn send(api: &Api, line: &str, token: &str, body: &str) -> impl FnOnce() -> String + use<> {
    let mut socket = TcpStream::connect(api.url.trim_start_matches("http://")).unwrap();
    let headers =
        format!("Host: x\r\nConnection: close\r\nContent-Type: application/json\r\nAuthorization: Bearer {token}");
    write!(socket, "{line} HTTP/1.1\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    move || {
        let mut reply = String::new();
        socket.read_to_string(&mut reply).unwrap();
        reply
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_standby_answers_as_the_leader_does_and_all_say_who_leads() {
    let cluster = Standbys::start("maxArtifactSize: 1Mi");
    let (leader, standby) = (&*cluster, &cluster.hosts[1 - cluster.leader()].api);
    let program = script(cluster.folder.path(), "seq 100000");
    let output = stdout_of(standby.stoke(&["run", "--executors", "0"]).arg(program));
    assert_eq!(
        (output.lines().count(), standby.text("applications/app-1")),
        (100_000, leader.text("applications/app-1"))
    );
    assert_eq!(Api { token: "wrong".into(), ..standby.clone() }.call("GET", "/api/v1/nodes", &[], b"").0, 401);
    assert_mentions(&error_of(&mut standby.stoke(&["submit", STOKE])), &["larger than maxArtifactSize"]);

    for _ in 0..5 {
        let mut curl = Command::new("curl");
        curl.args(["-s", "-H", "Authorization: Bearer wrong", "--data-binary", &format!("@{STOKE}")]);
        assert_mentions(&stdout_of(curl.arg(format!("{}/api/v1/artifacts", standby.url))), &["the token is not one"]);
    }

    let managers = standby.items("managers");
    let since = managers[0]["leadingSince"].as_str().unwrap();
    assert!(
        managers[0]["url"] == *leader.url
            && managers[1]["url"] == *standby.url
            && managers[1]["leadingSince"].is_null()
    );
    let table = stdout_of(standby.stoke(&["managers"]).env("TZ", "UTC"));
    let [_, first, second] = Vec::from_iter(table.lines())[..] else { panic!("{table}") };
    assert_mentions(first, &["leader", &since[11..19], &leader.url]);
    assert_mentions(second, &["standby", &standby.url]);
    assert_mentions(&standby.call("GET", "/nodes", &[], b"").1, &[">leader<", since, &standby.url]);
    let metrics = ["stokehold_leader_epoch 1", r#"stokehold_managers{state="standby"} 1"#, &leader.url];
    assert_mentions(&standby.call("GET", "/metrics", &[], b"").1, &metrics);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_word_count_keeps_its_executors_and_its_reader_through_two_failovers() {
    let mut cluster = Standbys::start("{}");
    let here = cluster.folder.path().display().to_string();
    fs::write(cluster.path("words"), "to be or not to be\n".repeat(200_000)).unwrap();
    let job = format!("exec {STOKE} example wordcount {here}/words --partitions 200");
    let program = script(cluster.folder.path(), &job);
    let mut run = cluster.all.stoke(&["run", "--executors", "2", program.to_str().unwrap()]);
    let mut run = Process::spawn(run.stdout(File::create(cluster.path("counts")).unwrap()));
    eventually("the application", || cluster.items("applications").pop());
    let before = cluster.app_when("app-1", |app| app.running("executor").len() == 2);
    let executors = Vec::from_iter(before.running("executor").into_iter().map(crate::harness::pid_of));
    let signal_executors = |signal| executors.iter().for_each(|pid| crate::harness::signal(*pid, signal));

    // So that the job cannot end before the faults have.
    signal_executors(SIGSTOP);
    let first = cluster.leader();
    cluster.signal(first, SIGKILL);
    cluster.ended(&cluster.submit_script("true"), "succeeded");
    cluster.start_manager(first);
    cluster.settle();
    cluster.signal(1 - first, SIGSTOP);
    cluster.submit_script("true");
    assert_eq!(cluster.app("app-1").running("executor").len(), 2);
    signal_executors(SIGCONT);

    assert_eq!(run.exit_code(), Some(0));
    assert_eq!(fs::read_to_string(cluster.path("counts")).unwrap().lines().next(), Some("distinct=4 total=1200000"));
    let app = cluster.app("app-1");
    assert_eq!(Vec::from_iter(app.containers("executor").into_iter().map(crate::harness::pid_of)), executors);
    assert_eq!(cluster.items("applications/app-1/jobs")[0]["state"], "succeeded");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_leader_that_comes_back_deposed_acknowledges_nothing_and_harms_nothing() {
    let cluster = Standbys::start("{}");
    let old = cluster.leader();
    let ask =
        r#"curl -fsS -H "Authorization: Bearer $STOKE_TOKEN" $STOKE_URL/api/v1/session >/dev/null && echo reached"#;
    let earlier = cluster.submit_script(&format!("echo $STOKE_URL >$HERE/url; {}; {ask}", until_told("go")));
    assert!(!read_line(cluster.path("url")).contains(','));
    // It wakes up with a full inbox, and its connections to the database show nothing wrong.
    cluster.hosts[old].link.cut(true);
    cluster.signal(old, SIGSTOP);
    let later = cluster.submit_script(&format!("echo $STOKE_TOKEN >$HERE/token; {}", until_told("go")));
    let (token, stale) = (read_line(cluster.path("token")), &cluster.hosts[old].api);
    let user = stdout_of(&mut cluster.stoke(&["token", "create", "ann", "--queue", "default"]));
    let replies = [
        send(stale, &format!("POST /api/v1/containers/{later}-1-0/heartbeat"), &token, "{}"),
        send(stale, &format!("GET /api/v1/applications/{later}"), TOKEN, ""),
        send(stale, "GET /api/v1/queues", user.trim(), ""),
        send(stale, "POST /api/v1/drivers", TOKEN, "{}"),
    ];
    cluster.signal(old, SIGCONT);
    for reply in replies.map(|read| read()) {
        assert_mentions(&reply, &["HTTP/1.1 503", "retry-after: 1"]);
    }
    // Still cut off from the database, it finds the new leader among the managers that it knew.
    cluster.settle();
    assert_eq!(stale.items("applications").len(), 2);
    cluster.hosts[old].link.cut(false);

    cluster.tell("go");
    for id in [&earlier, &later] {
        assert_eq!(cluster.ended(id, "succeeded").0["containers"].as_array().unwrap().len(), 1);
    }
    assert_eq!(cluster.output(&earlier), "reached\n");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn while_the_database_is_away_programs_go_on_clients_get_503_and_nobody_is_lost() {
    let mut cluster = Standbys::start("heartbeatTimeout: 4s");
    // It counts for longer than anybody may be silent.
    let body = format!("{}; for n in $(seq 60); do echo $n; sleep 0.1; done; echo >$HERE/counted", until_told("go"));
    let id = cluster.submit_script(&format!("{body}; {}", until_told("end")));
    cluster.app_when(&id, |app| app.state() == "running");
    cluster.database.stop("immediate");
    cluster.tell("go");
    cluster.start_manager(0);
    read_line(cluster.path("counted"));
    for host in &cluster.hosts {
        let reply = send(&host.api, "GET /api/v1/nodes", TOKEN, "")();
        assert_mentions(&reply, &["HTTP/1.1 503", "retry-after: 1", "cannot use its database"]);
        assert_eq!(["/healthz", "/readyz"].map(|path| host.api.call("GET", path, &[], b"").0), [200, 503]);
    }
    cluster.database.resume();
    assert!(cluster.items("nodes").iter().all(|node| node["state"] == "ready"));
    cluster.tell("end");
    cluster.ended(&id, "succeeded");
    assert_eq!(cluster.output(&id), (1..=60).map(|n| format!("{n}\n")).collect::<String>());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_older_manager_stands_by_for_a_later_format_and_never_leads_it() {
    let mut cluster = Standbys::start("{}");
    let (new, old) = (cluster.leader(), 1 - cluster.leader());
    cluster.database.sql("UPDATE contents SET format = 99");
    cluster.start_manager(old);
    cluster.settle();
    cluster.signal(new, SIGTERM);
    let says = || cluster.hosts[old].api.call("GET", "/api/v1/nodes", &[], b"").1;
    eventually("the reason", || says().contains("it has format 99, but this stoke knows formats up to").then_some(()));
    assert_eq!(cluster.database.sql("SELECT epoch FROM lease"), "1");
    assert_mentions(&error_of(&mut cluster.manager_command(new)), &["format 99", "run a later version"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn managers_share_a_generated_token_and_retention_empties_the_database() {
    let mut cluster = Standbys::prepare("retention: {age: 3s}");
    for at in 0..2 {
        cluster.start_manager_with(at, cluster.manager_command(at).env_remove("STOKE_TOKEN"));
    }
    let tokens = [0, 1].map(|at| read_line(cluster.path(&format!("manager-{at}/token"))));
    assert_eq!(tokens[0], tokens[1]);
    cluster
        .hosts
        .iter_mut()
        .map(|host| &mut host.api)
        .chain([&mut cluster.all])
        .for_each(|api| api.token = tokens[0].clone());
    cluster.start_agents();
    cluster.signal(cluster.leader(), SIGTERM);

    let program = script(cluster.folder.path(), &format!("exec {STOKE} example tasks 1 2"));
    stdout_of(cluster.all.stoke(&["run", "--executors", "1"]).arg(program));
    let tables = ["applications", "submissions", "containers", "logs", "log_pieces", "drivers", "work"];
    let rows = format!("SELECT {}", tables.map(|table| format!("(SELECT count(*) FROM {table})")).join(" + "));
    eventually("retention", || (cluster.database.sql(&rows) == "0").then_some(()));
    assert_eq!(cluster.items("applications").len(), 0);
}
