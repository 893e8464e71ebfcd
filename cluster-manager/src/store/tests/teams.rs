use std::collections::BTreeMap;

use serde_json::json;
use stokehold_manager_core::{Submission, Time};
use stokehold_protocol::{AppId, AuditAction, AuditEntry, Spec};

use super::Fixture;
use super::records::{entry, token};
use crate::store::{AuditFilter, Filter, Place, Reach, SignIn, UsageFilter};

on_both_stores!(
    the_trail_and_the_usage_outlive_an_application,
    a_reader_of_a_queue_reaches_it_and_those_below_it,
    a_page_knows_its_place,
    the_largest_labels_are_stored_and_found,
    a_session_ends_with_its_token,
    only_a_change_of_the_settings_is_noted,
);

impl Fixture {
    /// Oldest first.
    pub fn trail(&self) -> Vec<String> {
        let entries = self.records.0.audit(&Reach::All, &AuditFilter::default(), None, 100).unwrap();
        let line = |it: &AuditEntry| format!("{} {} {}", it.actor.as_deref().unwrap(), it.action, it.target);
        entries.iter().rev().map(line).collect()
    }

    /// Each row's queue, owner and count.
    pub fn usage(&self, reach: &Reach) -> Vec<(String, String, u64)> {
        let (filter, mut rows) = (UsageFilter { days: 0..=0, queue: None, owner: None }, Vec::new());
        self.records.0.usage(reach, &filter, |row| rows.push((row.queue, row.owner, row.applications))).unwrap();
        rows.sort();
        rows
    }
}

fn the_trail_and_the_usage_outlive_an_application(store: &Fixture) {
    for name in ["one", "two"] {
        store.cancel_and_remove(store.submit("ann", "ab", name));
    }
    assert_eq!(store.trail(), ["ann submit app-1", "bob cancel app-1", "ann submit app-2", "bob cancel app-2"]);
    assert_eq!(store.usage(&Reach::All), [("ab".into(), "ann".into(), 2)]);
    store.records.0.trim_audit(Time(3)).unwrap();
    store.records.0.trim_usage(1).unwrap();
    assert_eq!(
        (store.trail(), store.usage(&Reach::All)),
        (vec!["bob cancel app-1".into(), "bob cancel app-2".into()], vec![])
    );
}

fn a_reader_of_a_queue_reaches_it_and_those_below_it(store: &Fixture) {
    let ids = [("ann", "a.x"), ("ann", "ab"), ("cy", "ab")].map(|(owner, queue)| store.submit(owner, queue, queue));
    let (records, reach) = (&store.records.0, Reach::Own("cy".into(), vec!["a".into()]));
    assert_eq!(records.list(&reach, &Filter::default(), None, 9).unwrap(), [ids[2], ids[0]]);
    assert_eq!(records.audit(&reach, &AuditFilter::default(), None, 9).unwrap().len(), 2);
    ids.iter().for_each(|id| store.step(|cluster| cluster.at(Time(3)).cancel(*id, "admin")));
    assert_eq!(store.usage(&reach), [("a.x".into(), "ann".into(), 1), ("ab".into(), "cy".into(), 1)]);
    assert_eq!(
        [&reach, &Reach::All].map(|it| records.earlier_runs(it, ids[2], "AB", 9).unwrap()),
        [vec![], vec![ids[1]]]
    );
}

fn a_page_knows_its_place(store: &Fixture) {
    (1..=7).for_each(|number| _ = store.submit(if number == 4 { "bob" } else { "ann" }, "ab", &number.to_string()));
    let filter = Filter { owner: Some("ann".into()), ..Filter::default() };
    let place = |after: Option<u64>| store.records.0.place(&Reach::All, &filter, after.map(AppId), 2).unwrap();
    let at = |before, previous: Option<&str>| Place { before, total: 6, previous: previous.map(str::to_owned) };
    assert_eq!([None, Some(6), Some(3)].map(place), [at(0, None), at(2, None), at(4, Some("app-6"))]);
}

fn the_largest_labels_are_stored_and_found(store: &Fixture) {
    // Random, so that PostgreSQL cannot compress them to fit an index.
    let mut random = fastrand::Rng::with_seed(1);
    let labels = json!({"team": "a=b", "noise": String::from_iter((0..998).map(|_| random.alphanumeric()))});
    let spec = Spec::from_json(json!({"queue": "ab", "labels": labels}).to_string().as_bytes()).unwrap();
    spec.validate().unwrap();
    let submission = Submission { spec, owner: "é".repeat(100), external: true, ..Submission::default() };
    let id = store.step(|cluster| cluster.at(Time(2)).submit(submission).unwrap());
    let finds = |label: &str| {
        let filter = Filter { label: Some(label.into()), ..Filter::default() };
        store.records.0.list(&Reach::All, &filter, None, 9).unwrap() == [id]
    };
    assert_eq!(["team=a=b", "team", "team=a", "team=", "other"].map(finds), [true, true, false, false, false]);
    store.cancel_and_remove(id);
    assert_eq!(store.usage(&Reach::All).len(), 1);
}

fn a_session_ends_with_its_token(store: &Fixture) {
    let records = &store.records.0;
    let session =
        |hash: &str, end| SignIn { hash: hash.into(), token: "t".into(), signed_in_at: Time(1), expires_at: Time(end) };
    records.add_session(&session("stale", 5), Some(&token("ann")), Time(0), &entry("ann")).unwrap();
    records.add_session(&session("kept", 9), Some(&token("ann")), Time(6), &entry("ann")).unwrap();
    assert_eq!((records.sessions().unwrap(), records.tokens().unwrap().len()), (vec![session("kept", 9)], 1));
    records.remove_token("ann", &entry("ann")).unwrap();
    assert_eq!((records.sessions().unwrap(), store.trail().len()), (vec![], 3));
}

fn only_a_change_of_the_settings_is_noted(store: &Fixture) {
    for sections in [&[][..], &[("a", "1"), ("b", "1")], &[("a", "1"), ("b", "1")], &[("a", "2")]] {
        let sections = BTreeMap::from_iter(sections.iter().map(|(name, hash)| (name.to_string(), hash.to_string())));
        store
            .records
            .0
            .note_settings(&sections, AuditEntry { action: AuditAction::ChangeSettings, ..entry("") })
            .unwrap();
    }
    let entries = store.records.0.audit(&Reach::All, &AuditFilter::default(), None, 9).unwrap();
    let details = Vec::from_iter(entries.into_iter().filter_map(|entry| entry.detail));
    assert_eq!(details, ["changed a, removed b", "added a, added b"]);
}
