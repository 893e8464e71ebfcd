//! Applications and schedules that are declared as objects.

use std::collections::HashSet;
use std::fs;

use serde_json::{Value, json};

use crate::release::{CHART, NAME, Release, UNTIL_TOLD};
use crate::support::{assert_mentions, error_of, eventually, stdout_of, stoke};

/// The spec of a small shell script.
pub fn script(body: &str) -> Value {
    let size = json!({"cpu": "50m", "memory": "64Mi"});
    json!({"url": "local:///bin/sh", "args": ["-c", body], "driver": size, "executors": {"max": 0}})
}

pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "stokehold.dev/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

impl Release {
    /// Waits until the status of an object, such as `stokeapp/one`, is as wanted.
    #[track_caller]
    pub fn status_when(&self, object: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(object, || Some(self.get(&[object])["status"].take()).filter(&wanted))
    }

    #[track_caller]
    pub fn status_in(&self, object: &str, state: &str) -> Value {
        self.status_when(object, |status| status["state"] == state)
    }

    pub fn edit(&self, object: &str, spec: Value) {
        self.kubectl(&["patch", object, "--type=merge", "--patch", &json!({"spec": spec}).to_string()]);
    }

    /// The reasons and messages of an object's events.
    pub fn events_of(&self, name: &str) -> String {
        let selector = format!("--field-selector=involvedObject.name={name}");
        self.kubectl(&["get", "events", &selector, "-o=jsonpath={range .items[*]}{.reason}: {.message}; {end}"])
    }

    fn count_in(&self, state: &str) -> usize {
        self.kubectl(&["get", "stokeapp", "-o=jsonpath={.items[*].status.state}"]).matches(state).count()
    }

    /// A container's first process cannot be killed from within, so the manager must not be that.
    fn expose_manager(&self) {
        let patch = json!({"spec": {"template": {"spec": {"shareProcessNamespace": true}}}}).to_string();
        self.kubectl(&["patch", "deployment", NAME, "--patch", &patch]);
        self.kubectl(&["rollout", "status", "deployment", NAME, "--timeout=3m"]);
    }

    /// Returns once the kubelet has started it again.
    fn kill_manager(&self) {
        let managers = "--selector=app.kubernetes.io/component=manager";
        let restarts = || self.kubectl(&["get", "pods", managers, "-o=jsonpath={.items[*]..restartCount}"]);
        let (before, manager) = (restarts(), format!("deployment/{NAME}"));
        // The command may end with the container.
        self.command("kubectl", &["exec", &manager, "--", "sh", "-c", "kill -9 $(pidof stoke)"]).output().unwrap();
        eventually("the manager to start again", || (restarts() != before).then_some(()));
    }
}

pub fn id_in(status: &Value) -> &str {
    status["application"].as_str().unwrap()
}

#[test]
fn the_charts_definitions_are_those_of_the_types() {
    let shipped = fs::read_to_string(format!("{CHART}/files/crds.yaml")).unwrap();
    assert!(shipped == stdout_of(&mut stoke(&["crds"])), "run: stoke crds > charts/stokehold/files/crds.yaml");
}

#[test]
fn an_object_runs_reports_and_is_cancelled_and_a_bad_one_names_its_field() {
    let mut release = Release::install(json!({"controller": {"enabled": true}}));
    release.create(object("Application", "hello", script("echo hello")));
    release.kubectl(&["wait", "--for=condition=Complete", "stokeapp/hello", "--timeout=2m"]);
    let hello = release.get(&["stokeapp/hello"]);
    assert_eq!((&hello["spec"], &hello["metadata"]["generation"]), (&script("echo hello"), &json!(1)));
    assert_eq!(release.output(id_in(&hello["status"])), "hello\n");
    assert_mentions(
        &release.kubectl(&["get", "stokeapp"]),
        &["STATE", "succeeded", id_in(&hello["status"]), "default"],
    );
    eventually("its event", || release.events_of("hello").contains("Succeeded").then_some(()));

    for (name, fault, field) in [
        ("misspelt", json!({"executers": {}}), "executers"),
        ("size", json!({"driver": {"memory": "lots"}}), "spec.driver.memory"),
        ("token", json!({"secretEnv": [{"name": "T", "secret": NAME, "key": "token"}]}), "spec.secretEnv[0].secret"),
    ] {
        let mut spec = script("true");
        spec.as_object_mut().unwrap().extend(fault.as_object().unwrap().clone());
        release.create(object("Application", name, spec));
        assert_mentions(release.status_in(&format!("stokeapp/{name}"), "failed")["reason"].as_str().unwrap(), &[field]);
    }
    release.edit("stokeapp/size", json!({"driver": {"memory": "64Mi"}}));
    let mended = release.status_in("stokeapp/size", "succeeded");
    release.edit("stokeapp/size", json!({"queue": "nowhere"}));
    let reason = release.status_in("stokeapp/size", "failed")["reason"].to_string();
    assert_mentions(&reason, &["spec.queue", id_in(&mended), "succeeded"]);

    release.create(object("Application", "long", script(UNTIL_TOLD)));
    let first = release.status_in("stokeapp/long", "running");
    release.edit("stokeapp/long", json!({"queue": "nowhere"}));
    let refused = release.status_when("stokeapp/long", |status| status["conditions"][0]["status"] == "False");
    assert_eq!((&refused["state"], id_in(&refused)), (&json!("running"), id_in(&first)));
    release.edit("stokeapp/long", json!({"queue": null, "env": {"NEW": "yes"}}));
    release.ended(id_in(&first), "cancelled");
    let second = release.status_when("stokeapp/long", |it| it["state"] == "running" && id_in(it) != id_in(&first));
    release.kubectl(&["delete", "stokeapp/long"]);
    release.ended(id_in(&second), "cancelled");

    let often = json!({"cron": "*/2 * * * * *", "overlap": "skip", "spec": script("echo $STOKE_SCHEDULED_AT")});
    release.create(object("Schedule", "often", often));
    let ran = release.status_when("stokeschedule/often", |status| status["lastApplication"].is_string());
    let id = ran["lastApplication"].as_str().unwrap();
    release.ended(id, "succeeded");
    assert_eq!(release.output(id).trim(), ran["lastRun"]);
    let name = ran["schedule"].as_str().unwrap();
    assert_mentions(&error_of(&mut release.stoke(&["schedule", "pause", name])), &["Kubernetes"]);
    release.edit("stokeschedule/often", json!({"paused": true}));
    release.status_in("stokeschedule/often", "paused");
    release.edit("stokeschedule/often", json!({"timeZone": "Mars/Olympus"}));
    release
        .status_when("stokeschedule/often", |it| it["reason"].as_str().is_some_and(|it| it.contains("spec.timeZone")));
    release.kubectl(&["delete", "stokeschedule/often"]);
    eventually("the schedule to go", || release.items("schedules").is_empty().then_some(()));

    release.create(object("Application", "orphan", script(UNTIL_TOLD)));
    let orphan = release.status_in("stokeapp/orphan", "running");
    release.kubectl(&["scale", "deployment", NAME, "--replicas=0"]);
    release.kubectl(&["wait", "--for=delete", "pod", "-l", "app.kubernetes.io/component=manager", "--timeout=2m"]);
    release.kubectl(&["delete", "stokeapp/orphan"]);
    release.kubectl(&["scale", "deployment", NAME, "--replicas=1"]);
    release.connect();
    release.ended(id_in(&orphan), "cancelled");
    release.assert_nothing_left();
    assert_eq!(release.get(&["stokeapp/hello"])["status"], hello["status"]);
}

#[test]
fn a_crowd_of_objects_runs_once_each_although_the_manager_is_killed_twice() {
    let count = std::env::var("SUITE_OBJECTS").map_or(30, |count| count.parse().unwrap());
    let mut release = Release::install(json!({"controller": {"enabled": true}}));
    release.expose_manager();
    let items = (0..count).map(|at| object("Application", &format!("o{at}"), script(&format!("echo {at}"))));
    let list = json!({"kind": "List", "items": Vec::from_iter(items)});
    std::thread::scope(|scope| {
        scope.spawn(|| release.create(list));
        eventually("the first to be seen", || (release.count_in("") > 1).then_some(()));
        release.kill_manager();
    });
    for part in 1..=10 {
        eventually("more to succeed", || (release.count_in("succeeded") >= count * part / 10).then_some(()));
        if part == 3 {
            release.kill_manager();
        }
    }
    release.connect();
    let objects = release.list("stokeapp");
    for object in &objects {
        let (name, id) = (object["metadata"]["name"].as_str().unwrap(), id_in(&object["status"]));
        assert_eq!(
            (format!("o{}", release.output(id).trim()), release.app(id).containers("driver").len()),
            (name.into(), 1)
        );
    }
    let ids: HashSet<_> = objects.iter().map(|object| id_in(&object["status"])).collect();
    assert_eq!((ids.len(), release.items("applications?limit=1000").len()), (count, count));
    release.assert_nothing_left();
}

#[test]
fn two_teams_cannot_use_each_others_secrets_or_queues() {
    let (mut release, red, blue) = (Release::restricted(), Release::restricted(), Release::restricted());
    for (team, name) in [(&red, "red"), (&blue, "blue")] {
        for secret in ["key", name] {
            team.kubectl(&["create", "secret", "generic", secret, &format!("--from-literal=value=of {name}")]);
        }
    }
    let namespaces = json!({&red.namespace: "red", &blue.namespace: "blue"});
    release
        .upgrade(json!({"controller": {"enabled": true, "namespaces": namespaces}, "queues": {"red": {}, "blue": {}}}));
    let reading = |secret: &str| {
        let mut spec = script("echo $KEY");
        spec["secretEnv"] = json!([{"name": "KEY", "secret": secret, "key": "value"}]);
        spec
    };
    for (team, name, other) in [(&red, "red", "blue"), (&blue, "blue", "red")] {
        team.create(object("Application", "own", reading("key")));
        let own = team.status_in("stokeapp/own", "succeeded");
        assert_eq!((release.output(id_in(&own)), &own["queue"]), (format!("of {name}\n"), &json!(name)));

        let mut spec = script("true");
        spec["queue"] = other.into();
        team.create(object("Application", "queue", spec));
        assert_mentions(team.status_in("stokeapp/queue", "failed")["reason"].as_str().unwrap(), &["spec.queue", name]);

        for (name, secret) in [("theirs", other), ("managers", NAME)] {
            team.create(object("Application", name, reading(secret)));
            let missing = format!("secret \"{secret}\" not found");
            team.status_when(&format!("stokeapp/{name}"), |it| {
                it["reason"].as_str().is_some_and(|it| it.contains(&missing))
            });
            team.kubectl(&["delete", &format!("stokeapp/{name}")]);
        }
        team.wait_for_no_pods();
    }

    red.set_quota(json!({"pods": "1"}));
    red.create(object("Application", "first", script(UNTIL_TOLD)));
    red.status_in("stokeapp/first", "running");
    red.create(object("Application", "second", script("true")));
    red.status_when("stokeapp/second", |status| status["reason"].as_str().is_some_and(|it| it.contains("quota")));
    blue.create(object("Application", "unhindered", script("true")));
    blue.status_in("stokeapp/unhindered", "succeeded");
    red.kubectl(&["delete", "stokeapp/first"]);
    red.status_in("stokeapp/second", "succeeded");

    let manager = format!("--as=system:serviceaccount:{}:{NAME}-manager", release.namespace);
    let may = |place: &Release, verb: &str, what: &str| {
        place.command("kubectl", &["auth", "can-i", verb, what, &manager]).output().unwrap().status.success()
    };
    let stranger = Release::restricted();
    assert!(
        may(&red, "create", "pods")
            && !may(&red, "get", "secrets")
            && !may(&red, "update", "applications.stokehold.dev")
    );
    assert!(!may(&stranger, "create", "pods") && !may(&stranger, "list", "applications.stokehold.dev"));
    red.create(object("Schedule", "yearly", json!({"cron": "@yearly", "spec": reading("key")})));
    let yearly = red.status_in("stokeschedule/yearly", "active");
    stdout_of(&mut release.stoke(&["schedule", "run", yearly["schedule"].as_str().unwrap()]));
    let ran = red.status_when("stokeschedule/yearly", |status| status["lastApplication"].is_string());
    let id = release.ended(ran["lastApplication"].as_str().unwrap(), "succeeded").0["id"].take();
    let again = stdout_of(&mut release.stoke(&["rerun", id.as_str().unwrap()]));
    release.ended(again.trim(), "succeeded");
    assert_eq!(release.output(again.trim()), "of red\n");

    let without_red = format!("--set=controller.namespaces.{}=", red.namespace);
    stdout_of(&mut release.helm(&["upgrade", NAME, CHART, "--reuse-values", &without_red]));
    release.connect();
    eventually("its schedule to go", || release.items("schedules").is_empty().then_some(()));
    assert!(!may(&red, "create", "pods") && may(&blue, "create", "pods"));
    release.upgrade(json!({}));
    assert!(!may(&blue, "create", "pods") && !may(&release, "list", "applications.stokehold.dev"));
}
