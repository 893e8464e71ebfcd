use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::file_system::{StagedFile, Version};
use crate::listing;

/// The local file system, whose calls of the given numbers fail.
struct Faulty {
    local: Arc<dyn FileSystem>,
    calls: AtomicUsize,
    failing: Range<usize>,
    /// Only the reply is lost.
    takes_effect: bool,
    /// Happens just before the first of those calls.
    meanwhile: Option<Box<dyn Fn() + Send + Sync>>,
    can_rename: bool,
}

impl Faulty {
    fn call<T>(&self, call: impl FnOnce(&dyn FileSystem) -> io::Result<T>) -> io::Result<T> {
        if !self.failing.contains(&self.calls.fetch_add(1, Ordering::Relaxed)) {
            return call(&*self.local);
        }
        self.meanwhile.iter().for_each(|meanwhile| meanwhile());
        if self.takes_effect {
            _ = call(&*self.local);
        }
        Err(io::Error::other("injected"))
    }
}

impl FileSystem for Faulty {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        self.call(|local| local.entry(path))
    }
    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Entry)>> {
        self.call(|local| local.list(folder))
    }
    fn read(&self, file: &Path, version: &Version, range: Range<u64>) -> io::Result<Box<dyn BufRead>> {
        self.call(|local| local.read(file, version, range))
    }
    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        self.call(|local| local.create_folder(folder))
    }
    fn touch(&self, file: &Path) -> io::Result<()> {
        self.call(|local| local.touch(file))
    }
    fn stage(&self, staged: &Path, target: &Path) -> io::Result<Box<dyn StagedFile>> {
        self.call(|local| local.stage(staged, target))
    }
    fn can_rename(&self) -> bool {
        self.can_rename
    }
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.call(|local| local.rename(from, to))
    }
    fn remove_all(&self, path: &Path) -> io::Result<()> {
        self.call(|local| local.remove_all(path))
    }
    fn remove_if_empty(&self, folder: &Path) -> io::Result<()> {
        self.call(|local| local.remove_if_empty(folder))
    }
}

const OLD: [&str; 3] = ["old 0", "old 1", "old 2"];
const NEW: [&str; 2] = ["new 0", "new 1"];

fn replacing(all: bool) -> Replaces {
    if all { Replaces::All } else { Replaces::Nothing }
}

fn begin(folder: &Path, overwrite: bool) -> io::Result<OutputCommitter> {
    let folder = Location::parse(folder)?;
    OutputCommitter::begin(folder.file_system()?, folder, "", replacing(overwrite), None)
}

/// A part whose text has a slash goes into the folder before that.
fn stage(committer: &OutputCommitter, parts: &[&str]) -> io::Result<Vec<StagedPart>> {
    let stage = |(partition, text): (usize, &&str)| {
        let folder = text.rsplit_once('/').unwrap_or_default().0.to_owned();
        let name = PartName { folder, partition, attempt: partition as u64, ..PartName::default() };
        let mut file = committer.destination.stage(&name)?;
        file.write_all(text.as_bytes())?;
        Ok(StagedPart { name, receipt: file.finish()? })
    };
    parts.iter().enumerate().map(stage).collect()
}

fn save(committer: OutputCommitter, parts: &[&str]) -> io::Result<()> {
    let winners = stage(&committer, parts)?;
    committer.commit(&winners)
}

/// The text of every file below `folder`.
fn contents(folder: &Path) -> BTreeMap<PathBuf, String> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| match fs::read_to_string(&path) {
        Ok(text) => BTreeMap::from([(path, text)]),
        Err(_) => contents(&path),
    };
    paths.flat_map(read).collect()
}

fn as_a_reader_sees(folder: &Path) -> Option<Vec<String>> {
    let files = listing::list_table(folder, &|_| Ok(true)).ok()?;
    Some(files.iter().map(|file| fs::read_to_string(file.input.location.path()).unwrap()).collect())
}

/// Saves `NEW` once for each call that a save makes, with `faults` calls failing from that one on.
fn at_every_step(over_old: bool, faults: usize, check: impl Fn(&Path, io::Result<()>, BTreeMap<PathBuf, String>)) {
    for (can_rename, takes_effect) in [(true, false), (true, true), (false, false), (false, true)] {
        for first in 0.. {
            let root = tempfile::tempdir().unwrap();
            let folder = Location::parse(&root.path().join("out")).unwrap();
            if over_old {
                save(begin(folder.path(), false).unwrap(), &OLD).unwrap();
            }
            let before = contents(folder.path());
            let (local, failing) = (folder.file_system().unwrap(), first..first + faults);
            let files = Arc::new(Faulty { local, calls: 0.into(), failing, takes_effect, meanwhile: None, can_rename });
            let committer = OutputCommitter::begin(files.clone(), folder.clone(), "", replacing(over_old), None);
            let outcome = committer.and_then(|committer| save(committer, &NEW));
            if outcome.is_ok() {
                assert_eq!(as_a_reader_sees(folder.path()).unwrap(), NEW);
                assert!(folder.path().join(SUCCESS).exists());
            }
            check(folder.path(), outcome, before);
            if files.calls.load(Ordering::Relaxed) <= first {
                break;
            }
        }
    }
}

#[test]
fn a_commit_that_fails_at_any_step_leaves_what_was_there() {
    for over_old in [false, true] {
        at_every_step(over_old, 1, |folder, outcome, before| match outcome {
            Err(error) if error.to_string().starts_with("all new parts are there") => {
                assert!(NEW.iter().all(|part| contents(folder).values().any(|text| text == part)));
            }
            Err(error) => assert_eq!(contents(folder), before, "{error}"),
            Ok(()) => {}
        });
    }
}

#[test]
fn a_driver_that_stops_at_any_step_loses_nothing_misleads_no_reader_and_can_be_rerun() {
    at_every_step(true, 1000, |folder, _, _| {
        let holds = |parts: &[&str]| parts.iter().all(|part| contents(folder).values().any(|text| text == part));
        assert!(holds(&OLD) || holds(&NEW));
        match as_a_reader_sees(folder) {
            Some(parts) => assert!(parts == OLD || parts == NEW, "{parts:?}"),
            // Other tools trust this marker alone.
            None if folder.join(SUCCESS).exists() => {
                let is_part = |path: &Path| path.parent() == Some(folder) && path.to_string_lossy().contains("/part-");
                let parts =
                    Vec::from_iter(contents(folder).into_iter().filter(|(path, _)| is_part(path)).map(|file| file.1));
                assert!(parts == OLD || parts == NEW, "{parts:?}");
            }
            None => {}
        }
        save(begin(folder, true).unwrap(), &["again"]).unwrap();
        assert_eq!(Vec::from_iter(contents(folder).into_values()), ["", "again"]);
    });
}

#[test]
fn a_second_job_is_refused_unless_it_overwrites_and_then_the_first_fails() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("out");
    let first = begin(&folder, false).unwrap();
    let winners = stage(&first, &OLD).unwrap();
    assert!(begin(&folder, false).is_err());

    let second = begin(&folder, true).unwrap();
    assert!(first.destination.stage(&PartName { attempt: 9, ..PartName::default() }).is_err());
    assert!(first.commit(&winners).unwrap_err().to_string().contains("another job"));
    save(second, &NEW).unwrap();
    assert_eq!(as_a_reader_sees(&folder).unwrap(), NEW);
}

#[test]
fn a_file_is_never_overwritten() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert!(begin(file.path(), true).is_err_and(|error| error.to_string().contains("it is a file")));
}

#[test]
fn only_a_later_attempt_of_its_own_application_takes_over_a_dead_drivers_folder() {
    let root = tempfile::tempdir().unwrap();
    let folder = Location::parse(&root.path().join("out")).unwrap();
    let begin_as = |driver: &str| {
        OutputCommitter::begin(
            folder.file_system().unwrap(),
            folder.clone(),
            "",
            Replaces::Nothing,
            driver.parse().ok(),
        )
    };
    let dead = begin_as("app-1-1-0").unwrap();
    stage(&dead, &OLD).unwrap();
    std::mem::forget(dead);
    assert!(begin_as("app-1-1-0").is_err() && begin_as("app-2-2-3").is_err());
    let heir = begin_as("app-1-2-3").unwrap();
    let parts = stage(&heir, &NEW).unwrap();
    heir.commit(&parts).unwrap();
    assert_eq!(fs::read_to_string(folder.path().join("part-00001")).unwrap(), NEW[1]);
    assert!(begin_as("app-1-3-6").is_err(), "published output is never taken");
}

#[test]
fn a_first_write_is_unreadable_until_it_is_whole_and_the_next_attempt_takes_it_over_at_any_step() {
    for (first, takes_effect) in (0..30).flat_map(|first| [(first, false), (first, true)]) {
        let root = tempfile::tempdir().unwrap();
        let folder = Location::parse(&root.path().join("out")).unwrap();
        let local = folder.file_system().unwrap();
        let dying = Faulty {
            local: local.clone(),
            calls: 0.into(),
            failing: first..1000,
            takes_effect,
            meanwhile: None,
            can_rename: true,
        };
        let begin_as = |files, driver: &str| {
            OutputCommitter::begin(files, folder.clone(), "", Replaces::Nothing, driver.parse().ok())
        };
        let Ok(committer) = begin_as(Arc::new(dying), "app-1-1-0") else { continue };
        assert_eq!(as_a_reader_sees(folder.path()), None);
        drop(save(committer, &OLD));
        assert!(as_a_reader_sees(folder.path()).is_none_or(|parts| parts == OLD), "step {first}");
        let has = |name: &str| folder.path().join(name).exists();
        assert!(!has("part-00000") || has(SUCCESS) || has(INCOMPLETE), "step {first} leaves neither marker");
        if as_a_reader_sees(folder.path()).is_none() {
            save(begin_as(local, "app-1-2-3").unwrap(), &NEW).unwrap();
            assert_eq!(as_a_reader_sees(folder.path()).unwrap(), NEW, "step {first}");
        }
    }
}

#[test]
fn a_driver_that_wakes_after_its_successor_has_committed_undoes_nothing() {
    for step in 0..30 {
        let root = tempfile::tempdir().unwrap();
        let folder = Location::parse(&root.path().join("out")).unwrap();
        let begin_as = |files, at: &Location, driver: &str| {
            OutputCommitter::begin(files, at.clone(), "", Replaces::Nothing, driver.parse().ok())
        };
        let (local, at, took_over) = (folder.file_system().unwrap(), folder.clone(), Arc::new(AtomicUsize::new(0)));
        let count = Arc::clone(&took_over);
        let successor = move || {
            let saved = begin_as(at.file_system().unwrap(), &at, "app-1-2-3").and_then(|heir| save(heir, &NEW));
            count.fetch_add(saved.is_ok().into(), Ordering::Relaxed);
        };
        let (failing, meanwhile) = (step..step + 1, Some(Box::new(successor) as _));
        let old = Faulty { local, calls: 0.into(), failing, takes_effect: false, meanwhile, can_rename: true };
        let outcome = begin_as(Arc::new(old), &folder, "app-1-1-0").and_then(|old| save(old, &OLD[..1]));
        if took_over.load(Ordering::Relaxed) > 0 {
            assert!(outcome.is_err());
            assert_eq!(as_a_reader_sees(folder.path()).unwrap(), NEW, "step {step}");
        }
    }
}

const DAYS: [&str; 4] = ["d=1/h=1/old", "d=1/h=2/old", "d=2/h=a%20b/old", "d=2/h=a%20b/older"];
const RERUN: [&str; 2] = ["d=2/h=a b/new", "d=3/h=1/new"];
const MERGED: [&str; 4] = ["d=1/h=1/old", "d=1/h=2/old", "d=2/h=a b/new", "d=3/h=1/new"];

fn by_day() -> Replaces {
    let key = |name: &str| PartitionKey { name: name.into(), normal_form: |text| Ok(Some(text.into())) };
    Replaces::Partitions(vec![key("d"), key("h")])
}

fn rerun(folder: &Path, replaces: Replaces, parts: &[&str]) -> io::Result<()> {
    let folder = Location::parse(folder)?;
    save(OutputCommitter::begin(folder.file_system()?, folder, "", replaces, None)?, parts)
}

/// Saves `RERUN` over `DAYS` once for each call that this makes, with `faults` calls failing from that one on.
fn rerun_at_every_step(replaces: &Replaces, faults: usize, check: impl Fn(&Path, io::Result<()>)) {
    for (can_rename, takes_effect) in [(true, false), (true, true), (false, false), (false, true)] {
        for first in 0.. {
            let root = tempfile::tempdir().unwrap();
            let folder = Location::parse(&root.path().join("out")).unwrap();
            rerun(folder.path(), Replaces::Nothing, &DAYS).unwrap();
            let (local, failing) = (folder.file_system().unwrap(), first..first + faults);
            let files = Arc::new(Faulty { local, calls: 0.into(), failing, takes_effect, meanwhile: None, can_rename });
            let committer = OutputCommitter::begin(files.clone(), folder.clone(), "", replaces.clone(), None);
            check(folder.path(), committer.and_then(|committer| save(committer, &RERUN)));
            if files.calls.load(Ordering::Relaxed) <= first {
                break;
            }
        }
    }
}

#[test]
fn a_partitioned_commit_replaces_what_it_should_or_nothing() {
    for (replaces, expected) in [(by_day(), &MERGED[..]), (Replaces::All, &RERUN)] {
        rerun_at_every_step(&replaces, 1, |folder, outcome| match outcome {
            Ok(()) => assert_eq!(as_a_reader_sees(folder).unwrap(), expected),
            Err(error) if error.to_string().starts_with("all new parts are there") => {
                assert!(as_a_reader_sees(folder).is_none_or(|parts| parts == expected));
            }
            Err(error) => assert_eq!(as_a_reader_sees(folder).unwrap(), DAYS, "{error}"),
        });
    }
}

#[test]
fn a_table_that_a_dead_commit_left_mixed_is_sealed_only_by_a_job_that_mends_it() {
    rerun_at_every_step(&by_day(), 1000, |folder, _| {
        match as_a_reader_sees(folder) {
            Some(parts) => assert!(parts == DAYS || parts == MERGED, "{parts:?}"),
            None => {
                assert_eq!(as_a_reader_sees(&folder.join("d=1")), None);
                let refusal = rerun(folder, by_day(), &["d=9/h=9/other"]).unwrap_err().to_string();
                assert!(refusal.contains(r#"while it replaced ["d=2/h=a b", "d=3/h=1"]"#), "{refusal}");
            }
        }
        rerun(folder, by_day(), &RERUN).unwrap();
        assert_eq!(Vec::from_iter(contents(folder).into_values()), [&[""], &MERGED[..]].concat());
    });
    rerun_at_every_step(&Replaces::All, 1000, |folder, _| {
        assert_eq!(as_a_reader_sees(folder).is_some(), rerun(folder, by_day(), &RERUN).is_ok());
    });
}

#[test]
fn partitions_are_not_replaced_in_a_table_with_other_keys() {
    for old in ["flat", "h=1/d=2/swapped", "d=2/coarser"] {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("out");
        rerun(&folder, Replaces::Nothing, &[old]).unwrap();
        assert!(rerun(&folder, by_day(), &RERUN).unwrap_err().to_string().contains("not partitioned by"));
        assert_eq!(as_a_reader_sees(&folder).unwrap(), [old]);
    }
}
