//! The `Source` and `Sink` traits, when things go wrong.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stokehold::Context;
use stokehold::storage::{Attempt, BoxError, Sink, Source};

use crate::{assert_fails, count_call};

on_both_backends! {
    a_source_is_retried_and_its_errors_are_reported,
    a_sink_commits_one_whole_attempt_per_partition_or_aborts,
}

/// Three splits of a thousand numbers, of which the very last fails as often as a file says.
#[derive(Clone, Serialize, Deserialize)]
struct Flaky(PathBuf);

impl Source for Flaky {
    type Split = (u64, u64);
    type Record = u64;

    fn splits(&self) -> Result<Vec<(u64, u64)>, BoxError> {
        let failures = fs::read_to_string(self.0.join("failures"))?.parse()?;
        Ok(vec![(0, failures), (1000, failures), (2000, failures)])
    }

    fn read(&self, (start, failures): (u64, u64)) -> Result<impl Iterator<Item = Result<u64, BoxError>>, BoxError> {
        let fails = move |n| n == 2999 && count_call(&self.0, "reads") <= failures;
        Ok((start..start + 1000).map(move |n| if fails(n) { Err("the line dropped".into()) } else { Ok(n) }))
    }
}

fn a_source_is_retried_and_its_errors_are_reported(ctx: &Context, folder: &Path) {
    let read = || ctx.read(Flaky(folder.to_owned())).collect();
    assert_fails(read(), &["read at", "connectors.rs", "No such file"]);
    fs::write(folder.join("failures"), "2").unwrap();
    assert!(read().unwrap().into_iter().eq(0..3000));
    fs::write(folder.join("failures"), "99").unwrap();
    assert_fails(read(), &["partition 2 failed 4 times", "the line dropped"]);
}

/// Notes what the driver does with each partition's count.
#[derive(Clone, Serialize, Deserialize)]
struct Ledger {
    file: PathBuf,
    takes: usize,
    begun: bool,
}

impl Sink<u64> for Ledger {
    type Staged = (usize, usize);

    fn begin(&mut self) -> Result<(), BoxError> {
        self.begun = true;
        Ok(())
    }

    fn stage(&self, attempt: Attempt, records: impl Iterator<Item = u64>) -> Result<(usize, usize), BoxError> {
        assert!(self.begun);
        Ok((attempt.partition, records.take(self.takes).count()))
    }

    fn commit(&self, staged: Vec<(usize, usize)>) -> Result<(), BoxError> {
        if staged.len() == 1 { Err("too few".into()) } else { Ok(fs::write(&self.file, format!("{staged:?}"))?) }
    }

    fn abort(&self) -> Result<(), BoxError> {
        Ok(fs::write(&self.file, "aborted")?)
    }
}

fn a_sink_commits_one_whole_attempt_per_partition_or_aborts(ctx: &Context, folder: &Path) {
    let file = folder.join("ledger");
    let ledger = |takes| Ledger { file: file.clone(), takes, begun: false };
    let noted = || fs::read_to_string(&file).and_then(|text| fs::remove_file(&file).map(|()| text)).unwrap();

    fs::write(folder.join("failures"), "1").unwrap();
    let numbers = ctx.read(Flaky(folder.to_owned()));
    numbers.save(ledger(1000)).unwrap();
    assert_eq!(noted(), "[(0, 1000), (1, 1000), (2, 1000)]");

    assert_fails(numbers.save(ledger(999)), &["before it had taken every record"]);
    assert_eq!(noted(), "aborted");
    assert_fails(ctx.parallelize([1], 1).save(ledger(1)), &["save at", "too few"]);
    assert_eq!(noted(), "aborted");
}
