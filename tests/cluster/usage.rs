//! Usage, against the applications that it is the sum of.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::harness::Cluster;
use crate::support::{Api, assert_mentions, error_of, eventually, script, stdout_of};

#[test]
fn usage_is_the_sum_over_applications_through_a_restart_and_outlives_them() {
    let mut cluster = Cluster::start();
    let (api, folder) = (Api::clone(&cluster), cluster.path(""));
    assert_usage_adds_up(&api, &folder, || {
        cluster.kill_manager();
        cluster.restart_manager();
    });
    let report = || stdout_of(&mut api.stoke(&["usage", "--by", "day,queue,owner,label:team", "--json"]));
    let before = report();
    fs::write(cluster.path("config.yaml"), "retention: {age: 1s}").unwrap();
    eventually("retention", || api.items("applications").is_empty().then_some(()));
    assert_eq!(report(), before);
    let trail = stdout_of(&mut api.stoke(&["audit"]));
    assert_mentions(&trail, &["cancel", "app-1", "added retention"]);
}

/// Runs applications that end in each way, and has `disturb` kill the manager while some of them run.
pub fn assert_usage_adds_up(api: &Api, folder: &Path, disturb: impl FnOnce()) {
    let submit = |options: &[&str], body: &str| {
        let (program, here) = (script(folder, body), format!("HERE={}", folder.display()));
        api.submit(&[&["--executors", "0", "--env", &here, program.to_str().unwrap()], options].concat())
    };
    let cancelled = submit(&["--label", "team=ads"], "exec sleep 1000");
    let busy = submit(
        &["--label", "team=ads"],
        r#"i=0; while [ $i -lt 300000 ]; do i=$((i + 1)); done; until [ -e "$HERE/go" ]; do sleep 0.1; done"#,
    );
    api.ended(&submit(&["--label", "team=ml"], "exit 3"), "failed");
    [&cancelled, &busy].iter().for_each(|id| drop(api.app_when(id, |app| app.state() == "running")));
    disturb();
    fs::write(folder.join("go"), "").unwrap();
    stdout_of(&mut api.stoke(&["cancel", &cancelled]));
    stdout_of(&mut api.stoke(&["wait", &busy]));
    stdout_of(&mut api.stoke(&["run", "--example", "tasks", "--", "2", "10"]));
    assert!(api.app(&busy).0["used"]["coreSeconds"].as_f64().unwrap() > 0.05);
    assert_eq!(api.app(&cancelled).0["cancelledBy"], "admin");

    let by_team = |items: Vec<Value>, booked: &str| {
        let mut sums = BTreeMap::<_, [f64; 5]>::new();
        for item in items {
            let figure = |kind: &str, unit: &str| item[kind][unit].as_f64().unwrap();
            let figures = ["coreSeconds", "memoryGibSeconds"].map(|unit| [figure(booked, unit), figure("used", unit)]);
            let count = item["applications"].as_f64().unwrap_or(1.0);
            let sum = sums.entry(item["labels"]["team"].to_string()).or_default();
            sum.iter_mut().zip([count].iter().chain(figures.as_flattened())).for_each(|(sum, more)| *sum += more);
        }
        sums
    };
    let (own, reported) =
        (by_team(api.items("applications"), "usage"), by_team(api.items("usage?by=label:team,day"), "booked"));
    assert_eq!(Vec::from_iter(own.values().map(|sum| sum[0])), [2.0, 1.0, 1.0]);
    // Each figure is cut to three decimals.
    let mut pairs = own.values().flatten().zip(reported.values().flatten());
    assert!(own.keys().eq(reported.keys()) && pairs.all(|(a, b)| (a - b).abs() < 0.005), "{own:?} {reported:?}");
}

#[test]
fn a_label_stays_text_in_a_spreadsheet_and_a_wrong_question_is_named() {
    let cluster = Cluster::start();
    for value in ["=1+1", "007", "@sum", "a;-2", "grün, \"so\""] {
        cluster.ended(&cluster.submit_script(&["--label", &format!("k={value}")], "true"), "succeeded");
    }
    let csv = stdout_of(&mut cluster.stoke(&["usage", "--by", "label:k", "--csv"]));
    let first_cells = Vec::from_iter(csv.lines().map(|line| line.rsplitn(6, ',').last().unwrap()));
    assert_eq!(first_cells, ["\u{feff}label:k", "'007", "'=1+1", "'@sum", "a;'-2", "\"grün, \"\"so\"\"\""]);
    assert_eq!(cluster.items("applications?label=k%3D007").len(), 1);
    for (options, problem) in [
        (&["--by", "colour"][..], "by: \"colour\" is not day, queue, owner or label:NAME"),
        (&["--from", "2026-02-30"], "from: must be a day"),
        (&["--from", "2026-03-02", "--to", "2026-03-01"], "from: is after the last day"),
    ] {
        assert_mentions(&error_of(cluster.stoke(&["usage"]).args(options)), &[problem]);
    }
    let error = error_of(&mut cluster.stoke(&["submit", "--example", "tasks", "--label", "a b=c"]));
    assert_mentions(&error, &["labels: \"a b\" is not a name"]);
}
