//! Running a manager for years: retention, limits, backups, TLS and versions.

use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use crate::harness::{Cluster, Process, TOKEN, listening_on, read_line};
use crate::support::{Api, assert_mentions, error_of, eventually, script, stdout_of, stoke};

#[test]
fn a_long_log_is_cut_with_a_mark_and_what_is_past_its_age_goes() {
    let cluster = Cluster::with_config("maxLogSize: 1Ki");
    let finished = cluster.submit_script(&[], "seq 100000; echo last words >&2; exit 1");
    assert_mentions(cluster.ended(&finished, "failed").reason(), &["last words"]);
    let log = cluster.output(&finished);
    assert!(log.starts_with("1\n2\n") && log.len() < 1200 && log.ends_with("longer than maxLogSize]\n"), "{log}");

    let running = cluster.submit_script(&[], "echo here; exec sleep 1000");
    eventually("its output", || (cluster.output(&running) == "here\n").then_some(()));
    let files = |folder: &str| {
        let paths = fs::read_dir(cluster.path("manager").join(folder)).unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| !path.ends_with("partial")).collect::<Vec<_>>()
    };
    for artifact in files("artifacts") {
        File::open(artifact).unwrap().set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
    }
    fs::write(cluster.path("config.yaml"), "retention: {age: 1s}").unwrap();
    eventually("the sweep", || (files("logs").len() == 1 && files("artifacts").len() == 1).then_some(()));
    assert_eq!((cluster.items("applications").len(), cluster.output(&running).as_str()), (1, "here\n"));
}

#[test]
fn a_backup_of_a_live_manager_restores_and_runs_nothing_a_second_time() {
    let mut cluster = Cluster::start();
    let user = stdout_of(&mut cluster.stoke(&["token", "create", "ann", "--queue", "default"]));
    let finished = cluster.submit_script(&[], "echo kept");
    cluster.ended(&finished, "succeeded");
    let waiting = cluster.submit_script(&["--driver-cpu", "100"], "true");
    let archive = cluster.path("backup.tar");
    stdout_of(cluster.stoke(&["backup"]).arg(&archive));
    assert_mentions(&error_of(cluster.stoke(&["backup"]).arg(&archive)), &["backup.tar", "it exists"]);
    let second = ["manager", "--listen", "127.0.0.1:0", "--data"];
    assert_mentions(&error_of(stoke(&second).arg(cluster.path("manager"))), &["another stoke process is using it"]);

    cluster.kill_manager();
    fs::remove_dir_all(cluster.path("manager")).unwrap();
    fs::create_dir(cluster.path("manager")).unwrap();
    stdout_of(Command::new("tar").arg("-xf").arg(archive).current_dir(cluster.path("manager")));
    cluster.restart_manager();
    assert_eq!((cluster.app(&finished).state(), cluster.output(&finished).as_str()), ("succeeded", "kept\n"));
    assert_mentions(cluster.ended(&waiting, "failed").reason(), &["when the backup was made"]);
    stdout_of(cluster.stoke(&["list"]).env("STOKE_TOKEN", user.trim()));
    cluster.ended(&cluster.submit_script(&[], "true"), "succeeded");
}

#[test]
fn a_job_runs_over_tls_for_those_who_trust_the_certificate() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::write(path("cert.pem"), made.cert.pem().replace('\n', "\r\n")).unwrap();
    fs::write(path("key.pem"), made.signing_key.serialize_pem()).unwrap();
    let manager = |key: &str| {
        let mut manager = stoke(&["manager", "--listen", "127.0.0.1:0", "--data", "manager", "--tls-cert", "cert.pem"]);
        manager.args(["--tls-key", key]).current_dir(&folder).env("STOKE_TOKEN", TOKEN);
        manager
    };
    assert_mentions(&error_of(&mut manager("cert.pem")), &["cannot read the key cert.pem"]);
    let _manager = Process::spawn(manager("key.pem").stderr(File::create(path("log")).unwrap()));
    let url = eventually("the manager", || listening_on(&path("log")));
    let client = |args: &[&str]| {
        let mut command = stoke(args);
        command.env("STOKE_URL", &url).env("STOKE_TOKEN", TOKEN).env("SSL_CERT_FILE", path("cert.pem"));
        command
    };
    let _silent = std::net::TcpStream::connect(url.trim_start_matches("https://")).unwrap();
    let _agent = Process::spawn(client(&["agent", "--cpu", "2", "--data"]).arg(path("agent")).stderr(Stdio::null()));
    let job = script(folder.path(), &format!("exec {} example tasks 1 2", crate::support::STOKE));
    assert_eq!(stdout_of(client(&["run"]).arg(job)), "tasks=2\n");
    let other = rcgen::generate_simple_self_signed(["other".to_owned()]).unwrap();
    fs::write(path("other.pem"), other.cert.pem()).unwrap();
    assert_mentions(&error_of(client(&["list"]).env("SSL_CERT_FILE", path("other.pem"))), &["certificate"]);

    // Half a renewal leaves the old certificate in use.
    let renewed = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let logged = |words| eventually(words, || fs::read_to_string(path("log")).unwrap().contains(words).then_some(()));
    fs::write(path("key.pem"), renewed.signing_key.serialize_pem()).unwrap();
    logged("refused the renewed certificate");
    stdout_of(&mut client(&["list"]));
    fs::write(path("cert.pem"), renewed.cert.pem()).unwrap();
    logged("took the renewed certificate");
    stdout_of(&mut client(&["list"]));
}

#[test]
fn a_given_admin_token_ends_the_generated_one_for_good_and_a_metrics_token_reads_only_metrics() {
    let folder = tempfile::tempdir().unwrap();
    let start = |variables: &[(&str, &str)]| {
        let (log, mut manager) =
            (folder.path().join("log"), stoke(&["manager", "--listen", "127.0.0.1:0", "--data", "."]));
        manager.current_dir(&folder).envs(variables.iter().copied()).stderr(File::create(&log).unwrap());
        let manager = Process::spawn(&mut manager);
        (manager, eventually("the manager", || listening_on(&log)))
    };
    let status =
        |url: &str, token: &str, route| Api { url: url.into(), token: token.into() }.call("GET", route, &[], b"").0;
    let generated = || fs::read_to_string(folder.path().join("token")).unwrap().trim().to_owned();
    drop(start(&[]));
    let first = generated();

    let (manager, url) = start(&[("STOKE_TOKEN", "second"), ("STOKE_METRICS_TOKEN", "watcher")]);
    let routes = ["/metrics", "/api/v1/nodes", "/api/v1/applications", "/api/v1/session", "/api/v1/backup"];
    assert_eq!(routes.map(|route| status(&url, "watcher", route)), [200, 403, 403, 403, 403]);
    drop(manager);
    let (_manager, url) = start(&[]);
    assert_eq!(
        [&first, "second", "watcher", &generated()].map(|token| status(&url, token, "/metrics")),
        [401, 401, 401, 200]
    );
}

#[test]
fn check_says_whether_a_manager_would_take_a_settings_file() {
    let folder = tempfile::tempdir().unwrap();
    let check = |text: &str| {
        fs::write(folder.path().join("settings.yaml"), text).unwrap();
        let output = stoke(&["check", "settings.yaml"]).current_dir(&folder).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    for good in ["\u{feff}queues:\r\n  a: {cap: {cpu: 4}}\r\n\r\n", "# Nothing is set yet.\n"] {
        assert_eq!(check(good), (0, "settings.yaml is valid\n".to_owned()));
    }
    for (bad, cause) in [
        (
            "queues: {a: {cap: {cpu: 4}, guarantee: {cpu: 8}}}",
            "settings.yaml: queue a: guarantee: 8 CPU is above its cap",
        ),
        ("retention: {agee: 1d}", "settings.yaml: retention.agee: unknown field"),
    ] {
        let (code, said) = check(bad);
        assert!(code == 1 && said.contains(cause), "{code} {said}");
    }
}

#[test]
fn a_local_cluster_has_room_for_an_executor_as_large_as_the_machine() {
    let cores = std::thread::available_parallelism().unwrap().to_string();
    for nodes in ["1", "2"] {
        let folder = tempfile::tempdir().unwrap();
        let (out, mut local) =
            (folder.path().join("out"), stoke(&["local", "--listen", "127.0.0.1:0", "--nodes", nodes]));
        let _local =
            Process::spawn(local.env("STOKE_TOKEN", TOKEN).stdout(File::create(&out).unwrap()).stderr(Stdio::null()));
        let api = Api { url: read_line(out).replace("export STOKE_URL=", ""), token: TOKEN.into() };
        api.ended(&api.submit(&["--executor-cpu", &cores, "--example", "tasks", "--", "1", "2"]), "succeeded");
    }
}

#[test]
fn a_caller_that_is_newer_than_the_manager_is_told_both_versions() {
    let (cluster, newer) = (Cluster::start(), ("User-Agent", "stokehold/99.0.0"));
    let both = ["Stokehold 99.0.0", concat!("the manager is ", env!("CARGO_PKG_VERSION"))];
    assert_mentions(&cluster.call("GET", "/api/v1/nodes", &[newer, ("Stokehold-Protocol", "99")], b"").1, &both);
    assert_mentions(&cluster.call("POST", "/api/v1/applications", &[newer], br#"{"novelty": 1}"#).1, &both);
    assert_eq!(cluster.call("GET", "/api/v1/nodes", &[newer], b"").0, 200);
}

#[test]
#[cfg(target_os = "linux")]
fn a_connection_costs_the_manager_little_memory() {
    use std::io::{Read, Write};

    let cluster = Cluster::start();
    let kibibytes = || {
        let status = fs::read_to_string(format!("/proc/{}/status", cluster.manager.0.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with("RssAnon")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    };
    let before = kibibytes();
    let open = |_| {
        let mut connection = std::net::TcpStream::connect(cluster.url.trim_start_matches("http://")).unwrap();
        connection.write_all(b"GET /healthz HTTP/1.1\r\nHost: manager\r\n\r\n").unwrap();
        connection.read_exact(&mut [0]).unwrap();
        connection
    };
    let connections = Vec::from_iter((0..400).map(open));
    let each = kibibytes().saturating_sub(before) / connections.len() as u64;
    assert!(each < 80, "{each} KiB");
}
