use std::collections::HashSet;
use std::io::Read;
use std::time::Duration;

use serde_json::json;
use stokehold_protocol::history::Job;
use stokehold_protocol::{AppId, ContainerId, Digest, LOG_CUT, Memory, Stream};
use tempfile::TempDir;

use super::Fixture;
use super::records::{entry, token};
use super::server::Postgres;
use crate::store::{Driver, Reach};

on_both_stores!(
    repeated_overlapping_and_early_pieces_leave_the_exact_log,
    a_long_log_reads_the_same_from_any_offset_and_goes_with_its_application,
    an_artifact_is_kept_once_and_a_fresh_one_outlasts_retention,
    a_backup_unpacks_to_a_data_folder_that_holds_everything,
);

const DRIVER: ContainerId = ContainerId { app: AppId(1), attempt: 1, index: 0 };

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(0).fill(&mut bytes);
    bytes
}

impl Fixture {
    fn log_from(&self, offset: usize) -> Vec<u8> {
        let mut log = Vec::new();
        while let piece @ [_, ..] = &self.logs.0.read(DRIVER, Stream::Stdout, (offset + log.len()) as u64).unwrap()[..]
        {
            log.extend(piece);
        }
        log
    }

    fn keep(&self, bytes: &[u8]) -> Digest {
        let mut incoming = self.artifacts.0.receive().unwrap();
        self.runtime.block_on(incoming.write(bytes)).unwrap();
        self.artifacts.0.keep(self.runtime.block_on(incoming.finish()).unwrap()).unwrap().id
    }

    fn artifact(&self, id: Digest) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.artifacts.0.open(id).unwrap()?.read_to_end(&mut bytes).map(|_| bytes).ok()
    }

    /// Stores one of everything, and returns what checks that another store has it all, as a backup.
    fn fill(&self) -> impl Fn(&Self) + use<> {
        let ids = ["kept", "removed"].map(|name| self.submit("ann", "ab", name));
        self.cancel_and_remove(ids[1]);
        self.records.0.add_token("hash", &token("ann"), &entry("ann")).unwrap();
        self.logs.0.append(DRIVER, Stream::Stdout, 0, &noise(700_000), Memory(1 << 30)).unwrap();
        let job = json!({"id": 7, "name": "count", "state": "running", "startedAt": "2026-01-01T00:00:00Z"});
        self.histories
            .0
            .record(DRIVER, serde_json::from_value(json!({"sequence": 1, "jobs": [job]})).unwrap())
            .unwrap();
        let (artifact, empty) = (self.keep(&noise(2_500_000)), self.keep(b""));
        let (admin, key) = (self.admin.0.settle(None).unwrap(), self.records.0.signing_key().unwrap());
        move |copy| {
            let _inside = copy.runtime.enter();
            let (records, snapshot) = (&copy.records.0, copy.records.0.snapshot().unwrap());
            assert_eq!(
                (snapshot.last_app, Vec::from_iter(snapshot.apps.iter().map(|app| app.name()))),
                (2, vec!["kept"])
            );
            assert!(records.is_backup().unwrap() && records.signing_key().unwrap() != key);
            assert_eq!((records.tokens().unwrap().len(), copy.admin.0.settle(None).unwrap()), (1, admin.clone()));
            assert_eq!((copy.trail().len(), copy.usage(&Reach::All).len()), (4, 1));
            assert!(copy.log_from(0) == noise(700_000) && copy.artifact(artifact) == Some(noise(2_500_000)));
            assert_eq!(copy.artifact(empty), Some(Vec::new()));
            let history = copy.histories.0.open(Driver { app: DRIVER.app, attempt: 1, has_ended: false }).unwrap();
            assert_eq!(history.get::<Job>(7).unwrap().unwrap().name, "count");
        }
    }

    fn unpacked_backup(&self) -> TempDir {
        let (mut archive, data) = (Vec::new(), TempDir::new().unwrap());
        self.backups.0.write(&mut archive).unwrap();
        tar::Archive::new(&*archive).unpack(data.path()).unwrap();
        data
    }
}

fn repeated_overlapping_and_early_pieces_leave_the_exact_log(store: &Fixture) {
    let logs = &store.logs.0;
    for (offset, piece, length) in [(0, "abc", 3), (0, "abc", 3), (2, "cde", 5), (9, "xyz", 5), (1, "b", 5)] {
        assert_eq!(logs.append(DRIVER, Stream::Stdout, offset, piece.as_bytes(), Memory(5)).unwrap(), length);
    }
    // As from a call that was overtaken by its own repetition.
    logs.extend(DRIVER, Stream::Stdout, 0, b"abc").unwrap();
    assert_eq!(store.log_from(1), b"bcde");
    assert_eq!(logs.read(DRIVER, Stream::Stdout, u64::MAX).unwrap(), b"");
    assert_eq!(logs.read(DRIVER, Stream::Stderr, 0).unwrap(), b"");
    for (offset, piece, length) in [(4, "efg", 7), (4, "efg", 7), (7, "h", 8)] {
        assert_eq!(logs.append(DRIVER, Stream::Stdout, offset, piece.as_bytes(), Memory(6)).unwrap(), length);
    }
    assert_eq!(store.log_from(0), [b"abcdef", LOG_CUT].concat());
}

fn a_long_log_reads_the_same_from_any_offset_and_goes_with_its_application(store: &Fixture) {
    let (logs, whole, mut offset) = (&store.logs.0, noise(2_000_000), 0);
    for length in [1, 1 << 20, 17, 951_406] {
        offset =
            logs.append(DRIVER, Stream::Stdout, offset, &whole[offset as usize..][..length], Memory(1 << 30)).unwrap();
    }
    for offset in [0, 1, 2, 262_144, 262_145, 1_048_580, 1_999_999, 2_000_000] {
        assert!(store.log_from(offset) == whole[offset..], "{offset}");
    }
    assert_eq!((logs.applications().unwrap(), logs.size(DRIVER.app).unwrap() / 10_000), (vec![DRIVER.app], 200));
    logs.remove(DRIVER.app).unwrap();
    assert_eq!((logs.applications().unwrap(), logs.length(DRIVER, Stream::Stdout).unwrap()), (vec![], 0));
}

fn an_artifact_is_kept_once_and_a_fresh_one_outlasts_retention(store: &Fixture) {
    let (id, unknown) = (store.keep(&noise(3 << 20)), format!("sha256:{:064}", 0).parse().unwrap());
    assert_eq!(store.keep(&noise(3 << 20)), id);
    store.artifacts.0.trim(Duration::ZERO, Memory(0), &HashSet::new()).unwrap();
    assert_eq!([id, unknown].map(|id| store.artifacts.0.touch(id).unwrap()), [true, false]);
    assert!(store.artifact(id) == Some(noise(3 << 20)) && store.artifact(unknown).is_none());
}

fn a_backup_unpacks_to_a_data_folder_that_holds_everything(store: &Fixture) {
    store.fill()(&Fixture::in_folder(store.unpacked_backup()));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_backup_fills_an_empty_database() {
    let (original, server) = (Fixture::postgres(), Postgres::start());
    let inside = original.runtime.enter();
    let (check, data) = (original.fill(), original.unpacked_backup());
    drop(inside);
    check(&Fixture::on(&server.url(), data));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_loses_its_longest_unused_artifacts_and_none_that_is_in_use() {
    let server = Postgres::start();
    let store = Fixture::on(&server.url(), TempDir::new().unwrap());
    let _inside = store.runtime.enter();
    let ids = [1, 2, 3, 4].map(|hours| {
        let id = store.keep(&[hours; 1000]);
        server.sql(&format!("UPDATE artifacts SET used = now() - interval '{hours}h' WHERE id = '{id}'"));
        id
    });
    let trim = |minutes, size| {
        store.artifacts.0.trim(Duration::from_mins(minutes), Memory(size), &HashSet::from([ids[3]])).unwrap();
        ids.map(|id| store.artifact(id).is_some())
    };
    assert_eq!(trim(150, 9000), [true, true, false, true]);
    assert_eq!(trim(150, 2000), [true, false, false, true]);
    assert_eq!(server.sql("SELECT count(*) FROM artifact_pieces"), "2");
}
