//! Files by URL, Spark's launch and Livy's routes, with a script in the place of Spark. `tests/spark` has the real one.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::harness::Cluster;
use crate::support::{assert_mentions, error_of, script, stdout_of};

/// Installs an adapter, and a `spark-submit` that runs `body`. Returns its `SPARK_HOME`.
fn install_spark(cluster: &Cluster, body: &str) -> String {
    fs::write(cluster.path("adapter.jar"), "the adapter").unwrap();
    fs::create_dir_all(cluster.path("spark/bin")).unwrap();
    fs::rename(script(cluster.folder.path(), body), cluster.path("spark/bin/spark-submit")).unwrap();
    cluster.path("spark").display().to_string()
}

fn livy(cluster: &Cluster, method: &str, path: &str, body: Value) -> (u16, Value) {
    let (status, body) = cluster.call(method, &format!("/batches{path}"), &[], body.to_string().as_bytes());
    (status, serde_json::from_str(&body).unwrap())
}

#[test]
fn a_container_gets_files_by_url_and_tries_again_only_if_that_can_help() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/job.sh?signature=hidden", server.local_addr().unwrap());
    let answers = std::thread::spawn(move || {
        for (status, body) in [(503, ""), (200, "#!/bin/sh\ncat data"), (404, "")] {
            let (mut socket, _) = server.accept().unwrap();
            BufReader::new(&socket).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(socket, "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
                .unwrap();
        }
    });
    let cluster = Cluster::start();
    fs::write(cluster.path("data"), "coal").unwrap();
    let data = format!("local://{}", cluster.path("data").display());
    assert_eq!(stdout_of(&mut cluster.stoke(&["run", "--executors", "0", "--file", &data, &url])), "coal");

    let error = error_of(&mut cluster.stoke(&["run", &url]));
    assert!(error.contains("/job.sh: ") && error.contains("404") && !error.contains("hidden"), "{error}");
    answers.join().unwrap();
    assert_mentions(&error_of(&mut cluster.stoke(&["run", &format!("{data}.gone")])), &["data.gone", "No such file"]);
    assert_mentions(&error_of(&mut cluster.stoke(&["run", "ftp://host/job"])), &["s3://", "local://"]);
}

#[test]
fn a_missing_adapter_and_a_missing_spark_are_each_one_clear_error() {
    let cluster = Cluster::start();
    let job = cluster.path("job.py").display().to_string();
    fs::write(&job, "print(1)").unwrap();
    let run = |home: &str| error_of(&mut cluster.stoke(&["run", "--env", &format!("SPARK_HOME={home}"), &job]));
    assert_mentions(&run(""), &["adapter.jar", "mvn -f spark-adapter package", "STOKE_SPARK_ADAPTER"]);
    assert!(cluster.items("applications").is_empty());
    install_spark(&cluster, "");
    assert_mentions(&run(""), &["Spark is not installed on", "SPARK_HOME"]);
    assert_mentions(&run("/nowhere"), &["/nowhere", "no bin/spark-submit"]);
}

#[test]
fn sparks_driver_gets_the_adapter_and_its_secrets_are_on_no_command_line() {
    let cluster = Cluster::start();
    let home = install_spark(&cluster, r#"echo "$@"; cat stokehold-spark.jar; grep -c secret=. "$7""#);
    let job = cluster.path("my job.py").display().to_string();
    fs::write(&job, "print(1)").unwrap();
    let options = ["run", "--env", &format!("SPARK_HOME={home}"), "--conf", "spark.db.secret=hidden", &job, "--", "-x"];
    let printed = stdout_of(&mut cluster.stoke(&options));
    assert_mentions(&printed, &[&cluster.url.replace("http", "spark-stoke"), "/my%20job.py -x\nthe adapter2\n"]);
    assert!(!printed.contains("hidden"), "{printed}");
}

#[test]
fn a_livy_batch_is_an_application_and_never_names_a_path_on_the_manager() {
    let home = tempfile::tempdir().unwrap();
    let cluster =
        Cluster::with_config(&json!({"defaults": {"env": {"SPARK_HOME": home.path().join("spark")}}}).to_string());
    let spark = install_spark(&cluster, "cat renamed; echo; echo err >&2; exit 3");
    std::os::unix::fs::symlink(spark, home.path().join("spark")).unwrap();
    let artifact: Value = serde_json::from_str(&cluster.call("POST", "/api/v1/artifacts", &[], b"out").1).unwrap();
    let artifact = artifact["id"].as_str().unwrap();

    for (request, field) in [
        (json!({"file": cluster.path("adapter.jar")}), "file"),
        (json!({"file": artifact, "jars": [format!("file://{}", cluster.path("adapter.jar").display())]}), "jars[0]"),
        (json!({"file": format!("sha256:{}", "0".repeat(64))}), "file"),
        (json!({"file": format!("{artifact}/../job.py")}), "fileName"),
        (json!({"file": artifact, "executorMemory": "lots"}), "conf.spark.executor.memory"),
        (json!({"file": artifact, "clasName": "Main"}), "clasName"),
    ] {
        let (status, error) = livy(&cluster, "POST", "", request);
        assert_eq!((status, &error["field"]), (400, &json!(field)), "{error}");
    }

    let files = [format!("{artifact}/data#renamed")];
    let request = json!({"file": artifact, "files": files, "driverMemory": "1GB", "driverCores": "1", "name": null});
    let (status, batch) = livy(&cluster, "POST", "", request);
    assert_eq!((status, &batch["id"], &batch["appId"]), (201, &json!(1), &json!("app-1")));
    let app = cluster.ended("app-1", "failed");
    assert_eq!(app.containers("driver")[0]["resources"]["memory"], "1408Mi");
    let get = |path: &str| livy(&cluster, "GET", path, Value::Null);
    assert_eq!(get("/1/state").1, json!({"id": 1, "state": "dead"}));
    let first_lines = ["stdout: ", "out", "stderr: ", "err", "diagnostics: "];
    assert_eq!(get("/1/log?from=0&size=5").1, json!({"id": 1, "from": 0, "total": 7, "log": first_lines}));
    assert_eq!(get("/1/log?from=100").1["log"], json!([]));
    assert_eq!(get("").1["sessions"][0], get("/1").1);
    assert_eq!((get("/2").0, livy(&cluster, "DELETE", "/2", Value::Null).0), (404, 404));
}
