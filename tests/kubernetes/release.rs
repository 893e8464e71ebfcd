//! An installed release, in a namespace of its own that enforces the Pod Security level `restricted`.

use std::env;
use std::fs::{self, File};
use std::ops::Deref;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Api, App, eventually, script, stdout_of};

pub const NAME: &str = "r";
pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../charts/stokehold");

pub fn setting(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run this suite with tests/kubernetes/run"))
}

pub struct Release {
    api: Api,
    pub name: &'static str,
    pub namespace: String,
    /// The nodes that take ordinary pods.
    pub workers: Vec<String>,
    pub folder: TempDir,
    /// As whom Helm runs, if not as the cluster's admin.
    pub installer: Option<&'static str>,
    forward: Option<Child>,
}

impl Deref for Release {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Release {
    pub fn install(values: Value) -> Self {
        let mut release = Self::restricted();
        release.upgrade(values);
        release
    }

    /// Only the namespace.
    pub fn restricted() -> Self {
        let release = Self::prepare();
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        release.create(json!({"kind": "Namespace", "metadata": {"name": release.namespace, "labels": labels}}));
        release
    }

    pub fn prepare() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let namespace = format!("stokehold-test-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let (api, folder) = (Api { url: String::new(), token: String::new() }, TempDir::new().unwrap());
        let mut release =
            Self { api, name: NAME, namespace, workers: Vec::new(), folder, installer: None, forward: None };
        let workers = release.list("nodes").into_iter().filter(|node| node["spec"]["taints"].is_null());
        release.workers = workers.map(|node| node["metadata"]["name"].as_str().unwrap().to_owned()).collect();
        assert!(release.workers.len() >= 2, "the cluster needs two workers");
        release
    }

    /// Installs or upgrades, and connects to the new manager.
    pub fn upgrade(&mut self, values: Value) {
        stdout_of(&mut self.upgrade_command(values));
        self.connect();
    }

    pub fn upgrade_command(&self, values: Value) -> Command {
        self.upgrade_to(CHART, &setting("SUITE_IMAGE"), values)
    }

    pub fn upgrade_to(&self, chart: &str, image: &str, values: Value) -> Command {
        let file = self.folder.path().join("values.json");
        fs::write(&file, values.to_string()).unwrap();
        let (repository, tag) = image.rsplit_once(':').unwrap();
        let mut helm =
            self.helm(&["upgrade", "--install", NAME, chart, "--reset-values", "--values", file.to_str().unwrap()]);
        helm.args(["--set-string", &format!("image.repository={repository},image.tag={tag}")]);
        helm
    }

    /// Forwards a port to the manager, and gets its token.
    pub fn forward(&mut self) {
        self.disconnect();
        self.kubectl(&["rollout", "status", "deployment", self.name, "--timeout=3m"]);
        let log = self.folder.path().join("forward.log");
        let mut forward = self.command("kubectl", &["port-forward", &format!("service/{}", self.name), ":7337"]);
        self.forward = Some(forward.stdout(File::create(&log).unwrap()).stderr(Stdio::null()).spawn().unwrap());
        let address = || Some(fs::read_to_string(&log).ok()?.split_once(" from ")?.1.split_once(" ->")?.0.to_owned());
        self.api.url = format!("http://{}", eventually("the forwarded port", address));
        self.api.token = self.kubectl(&["get", "secret", self.name, "-o", "go-template={{base64decode .data.token}}"]);
    }

    /// Also waits until there are nodes to run on.
    pub fn connect(&mut self) {
        self.forward();
        eventually("the agents", || {
            let ready: Vec<_> = self.items("nodes").into_iter().filter(|node| node["state"] != "lost").collect();
            let is_ready = |name: &str| ready.iter().any(|node| node["name"] == name);
            (is_ready("namespace") || self.workers.iter().all(|worker| is_ready(worker))).then_some(())
        });
    }

    /// The manager's volume may be local, and then it can come back on no other node than its own.
    pub fn worker_without_the_manager(&self) -> String {
        let manager = &self.get(&["pods", "-l", "app.kubernetes.io/component=manager"])["items"][0];
        self.workers.iter().find(|worker| manager["spec"]["nodeName"] != **worker).unwrap().clone()
    }

    fn disconnect(&mut self) {
        if let Some(mut forward) = self.forward.take() {
            drop(forward.kill().and(forward.wait()));
        }
    }

    pub fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(["--kubeconfig", &setting("SUITE_KUBECONFIG"), "--namespace", &self.namespace]).args(args);
        command
    }

    pub fn helm(&self, args: &[&str]) -> Command {
        let mut helm = self.command("helm", args);
        helm.args(self.installer.map(|user| format!("--kube-as-user={user}")));
        helm
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        stdout_of(&mut self.command("kubectl", args))
    }

    #[track_caller]
    pub fn get(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.kubectl(&[&["get", "-o", "json"], args].concat())).unwrap()
    }

    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.get(&[kind])["items"].as_array().unwrap().clone()
    }

    /// Creates an object, of the core API unless it says otherwise.
    #[track_caller]
    pub fn create(&self, mut object: Value) {
        object.as_object_mut().unwrap().entry("apiVersion").or_insert("v1".into());
        let file = self.folder.path().join("object.json");
        fs::write(&file, object.to_string()).unwrap();
        self.kubectl(&["create", "-f", file.to_str().unwrap()]);
    }

    /// A container that runs `command` in the other image.
    pub fn other_container(&self, name: &str, cpu: &str, command: &str) -> Value {
        let security = json!({
            "runAsNonRoot": true, "runAsUser": 1000, "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
        });
        json!({
            "name": name, "image": setting("SUITE_OTHER_IMAGE"), "command": ["sh", "-c", command],
            "resources": {"requests": {"cpu": cpu}}, "securityContext": security,
        })
    }

    /// Creates a pod of another tenant.
    pub fn create_pod(&self, metadata: Value, node: Option<&str>, cpu: &str, command: &str) {
        let container = self.other_container("main", cpu, command);
        let spec = json!({"nodeName": node, "containers": [container], "restartPolicy": "Never", "terminationGracePeriodSeconds": 0});
        self.create(json!({"kind": "Pod", "metadata": metadata, "spec": spec}));
    }

    /// The command that submits a shell script. Its containers are small, and there are no executors unless asked for.
    pub fn submission(&self, spec: Value, body: &str) -> Command {
        self.submission_of(spec, &script(self.folder.path(), body))
    }

    pub fn submission_of(&self, mut spec: Value, program: &Path) -> Command {
        for role in ["driver", "executor"] {
            spec[role]["cpu"] = Some(spec[role]["cpu"].take()).filter(|cpu| !cpu.is_null()).unwrap_or("100m".into());
        }
        spec.as_object_mut().unwrap().entry("executors").or_insert(json!({"max": 0}));
        let file = self.folder.path().join("spec.json");
        fs::write(&file, spec.to_string()).unwrap();
        let mut submit = self.stoke(&["submit", "--spec", file.to_str().unwrap()]);
        submit.arg(program);
        submit
    }

    #[track_caller]
    pub fn submit_script(&self, spec: Value, body: &str) -> String {
        stdout_of(&mut self.submission(spec, body)).trim().to_owned()
    }

    /// Waits until the reason says all of this.
    #[track_caller]
    pub fn explained(&self, id: &str, fragments: &[&str]) -> App {
        self.app_when(id, |app| fragments.iter().all(|fragment| app.reason().contains(fragment)))
    }

    pub fn cancel(&self, id: &str) {
        stdout_of(&mut self.stoke(&["cancel", id]));
    }

    /// Lets a script that runs [`UNTIL_TOLD`] go on.
    pub fn tell(&self, container: &Value) {
        self.kubectl(&["exec", pod_of(container), "--", "touch", "/stokehold/go"]);
    }

    pub fn wait_for_no_pods(&self) {
        let pods = || self.kubectl(&["get", "pods", "-l", "stokehold/container", "-o", "name"]);
        eventually("the applications' pods to go", || pods().is_empty().then_some(()));
    }

    #[track_caller]
    pub fn assert_nothing_left(&self) {
        self.wait_for_no_pods();
        self.assert_nothing_booked();
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        let run = |mut command: Command| command.output().map(|output| output.stdout).unwrap_or_default();
        if std::thread::panicking() {
            for args in [&["get", "pods", "-o", "wide"][..], &["logs", &format!("deployment/{}", self.name)]] {
                eprintln!("{}", String::from_utf8_lossy(&run(self.command("kubectl", args))));
            }
        }
        self.disconnect();
        for worker in &self.workers {
            run(self.command("kubectl", &["uncordon", worker]));
            run(self.command("kubectl", &["taint", "node", worker, "spot-"]));
        }
        run(self.helm(&["uninstall", NAME]));
        run(self.command("kubectl", &["delete", "pods", "--all", "--force"]));
        run(self.command("kubectl", &["delete", "namespace", &self.namespace, "--wait=false"]));
    }
}

pub const UNTIL_TOLD: &str = "until test -e /stokehold/go; do sleep 0.1; done";
/// A driver that keeps executors busy until it is stopped.
pub const ENDLESS: &str = "exec stoke example tasks 1000000000 2";

pub fn pod_of(container: &Value) -> &str {
    container["pod"].as_str().unwrap()
}
