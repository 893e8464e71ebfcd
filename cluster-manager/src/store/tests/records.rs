use serde_json::json;
use stokehold_manager_core::{Cluster, Submission, Time};
use stokehold_protocol::{AppId, AppState, AuditAction, AuditEntry, Spec, Token};

use super::Fixture;
use crate::config::Config;
use crate::store::{Filter, Reach};

on_both_stores!(
    what_was_saved_comes_back_and_an_id_is_never_given_twice,
    a_search_takes_its_text_as_text,
    a_token_has_its_name_until_it_is_removed,
    a_given_admin_token_replaces_the_generated_one_for_good,
);

impl Fixture {
    pub fn cluster(&self) -> Cluster {
        let config: Config = serde_json::from_value(json!({"queues": {"a": {"queues": {"x": {}}}, "ab": {}}})).unwrap();
        Cluster::restore(config.rules().unwrap(), self.records.0.snapshot().unwrap(), Time(1))
    }

    pub fn step<T>(&self, event: impl FnOnce(&mut Cluster) -> T) -> T {
        let mut cluster = self.cluster();
        let outcome = event(&mut cluster);
        let changed = cluster.advance(Time(5)).changed;
        self.records.0.save(&cluster, &changed, &[]).unwrap();
        outcome
    }

    /// The name is also its idempotency key.
    pub fn submit(&self, owner: &str, queue: &str, name: &str) -> AppId {
        let spec = Spec { name: Some(name.into()), queue: Some(queue.into()), ..Spec::default() };
        let (owner, idempotency_key) = (owner.into(), Some(name.into()));
        let submission = Submission { spec, owner, idempotency_key, external: true, ..Submission::default() };
        self.step(|cluster| cluster.at(Time(2)).submit(submission).unwrap())
    }

    pub fn cancel_and_remove(&self, id: AppId) {
        self.step(|cluster| cluster.at(Time(3)).cancel(id, "bob"));
        assert_eq!(self.records.0.finished().unwrap(), [(id, Time(3))]);
        self.records.0.remove(&[id]).unwrap();
    }
}

fn what_was_saved_comes_back_and_an_id_is_never_given_twice(store: &Fixture) {
    let records = &store.records.0;
    let [first, second] = ["one", "two"].map(|name| store.submit("ann", "a.x", name));
    assert_eq!(
        Vec::from_iter(store.cluster().apps().map(|app| (app.name(), app.containers().count()))),
        [("one", 1), ("two", 1)]
    );
    assert_eq!(records.app_with_key("ann", "two").unwrap().unwrap().id, second);
    assert!(records.app_with_key("bob", "two").unwrap().is_none());

    // A program's last words are quoted in its record, whatever they are.
    let driver = records.app(first).unwrap().unwrap().containers().next().unwrap().id;
    store.cancel_and_remove(second);
    let exit = stokehold_protocol::Exit::new(stokehold_protocol::ExitCause::Exited, "a \0 and a \\u0000");
    store.step(|cluster| cluster.at(Time(4)).end_container(driver, exit, stokehold_manager_core::Death::Confirmed));
    assert_eq!(records.finished().unwrap(), [(first, Time(4))]);
    let shown = store.cluster().show_app(&records.app(first).unwrap().unwrap(), Time(9));
    assert!(shown.reason.unwrap().contains("a \0 and a \\u0000"));
    assert!(records.app(second).unwrap().is_none());
    assert_eq!(store.submit("ann", "a.x", "two"), AppId(3));
    assert_eq!(records.signing_key().unwrap(), records.signing_key().unwrap());
}

fn a_search_takes_its_text_as_text(store: &Fixture) {
    for (owner, queue, name) in [("ann", "a.x", "WÖRTER"), ("bob", "ab", "100% 'sure'?1"), ("ann", "ab", "nul\0")] {
        store.submit(owner, queue, name);
    }
    let list = |owner: Option<&str>, filter, after: Option<u64>| {
        let owner = &owner.map_or(Reach::All, |name| Reach::Own(name.into(), Vec::new()));
        let found =
            store.records.0.list(owner, &serde_json::from_value::<Filter>(filter).unwrap(), after.map(AppId), 2);
        Vec::from_iter(found.unwrap().iter().map(|id| id.0))
    };
    assert_eq!((list(None, json!({}), None), list(None, json!({}), Some(2))), (vec![3, 2], vec![1]));
    assert_eq!(list(Some("ann"), json!({"queue": "a"}), None), [1]);
    assert_eq!(list(Some("ann"), json!({"owner": "bob"}), None), [0; 0]);
    assert_eq!(list(None, json!({"state": AppState::Failed}), None), [0; 0]);
    for (search, id) in [("wör", 1), ("%", 2), ("'SURE'?1", 2), ("\0", 3), ("app-2", 2)] {
        assert_eq!(list(None, json!({"search": search}), None), [id], "{search}");
    }
}

pub fn token(name: &str) -> Token {
    serde_json::from_value(json!({"name": name, "role": "node", "queues": [], "createdAt": "2026-01-01T00:00:00Z"}))
        .unwrap()
}

pub fn entry(target: &str) -> AuditEntry {
    AuditEntry::new(Time(7).timestamp(), "admin", AuditAction::CreateToken, target)
}

fn a_token_has_its_name_until_it_is_removed(store: &Fixture) {
    let records = &store.records.0;
    let added = [("1", "ann"), ("2", "Bob"), ("3", "ann")]
        .map(|(hash, name)| records.add_token(hash, &token(name), &entry(name)).unwrap());
    assert_eq!(added, [true, true, false]);
    assert_eq!(records.tokens().unwrap(), [("2".into(), token("Bob")), ("1".into(), token("ann"))]);
    assert_eq!([(); 2].map(|()| records.remove_token("ann", &entry("ann")).unwrap()), [Some("1".into()), None]);
}

fn a_given_admin_token_replaces_the_generated_one_for_good(store: &Fixture) {
    let settle = |given: Option<&str>| store.admin.0.settle(given.map(str::to_owned)).unwrap();
    let generated = settle(None);
    assert_eq!([settle(Some(&generated)), settle(None)], [&*generated; 2]);
    assert_eq!(settle(Some("given")), "given");
    assert!(![&*generated, "given"].contains(&&*settle(None)));
}
