//! Storing a report, and making room for the next.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use stokehold_protocol::ContainerId;
use stokehold_protocol::history::{Job, Report, Skew, Stage, Task};

use super::row::{Columns, Row};
use super::{Dialect, Sums};
use crate::store::StoreResult;
use crate::store::sql::{Cells, Session, values};

/// Rows go early if their texts are so long that they take more than this.
pub const MAX_BYTES: i64 = 24 << 20;

pub(super) struct Writer<'a> {
    pub session: &'a dyn Session,
    pub dialect: &'a Dialect,
    pub driver: ContainerId,
}

impl Writer<'_> {
    pub fn record(&self, mut report: Report, now: Timestamp) -> StoreResult<()> {
        report.clip();
        let sums = Sums { totals: report.totals, skew: Some(self.skew_with(&report.stages)?) };
        let (ContainerId { app, attempt, .. }, totals) = (self.driver, serde_json::to_string(&sums)?);
        let driver = values![app, attempt, report.sequence, now.as_microsecond(), report.ui_url, totals];
        if self.session.cell::<u32>(self.dialect.put_driver, driver)?.is_none() {
            return Ok(());
        }
        self.put(&report.jobs)?;
        self.put(&report.stages)?;
        self.put(&report.tasks)?;
        while self.session.cell(self.dialect.used_bytes, values![app])? > Some(MAX_BYTES) {
            for kind in [Job::KIND, Stage::KIND, Task::KIND] {
                self.evict(kind, |count| count / 8 + 1)?;
            }
        }
        Ok(())
    }

    /// The skew of all ended stages, once these rows have replaced the stored ones with their ids.
    fn skew_with(&self, stages: &[Stage]) -> StoreResult<Skew> {
        let ContainerId { app, attempt, .. } = self.driver;
        let own = format!("{} AND attempt = ?2", self.dialect.of_app);
        let sums = format!("SELECT totals FROM drivers WHERE {own}");
        let stored = self.session.rows(&sums, values![app, attempt], |row| row.json::<Sums>())?.pop();
        let ended = format!("FROM work WHERE {own} AND kind = 'stage' AND state NOT IN ('waiting', 'running')");
        let mut skew = Skew::default();
        match stored.unwrap_or_default().skew {
            Some(stored) => skew = stored,
            None => self.session.each(&format!("SELECT record {ended}"), values![app, attempt], &mut |mut row| {
                row.json().map(|stage| skew.add(&stage))
            })?,
        }

        let stages = BTreeMap::from_iter(stages.iter().map(|stage| (stage.id.cast_signed(), stage)));
        let (Some(&first), Some(&last)) = (stages.keys().next(), stages.keys().next_back()) else { return Ok(skew) };
        let ids = format!("SELECT id {ended} AND id BETWEEN ?3 AND ?4");
        let record = format!("SELECT record {ended} AND id = ?3");
        let ids = self.session.column::<i64>(&ids, values![app, attempt, first, last])?;
        for id in ids.into_iter().filter(|id| stages.contains_key(id)) {
            let replaced = &mut |mut row: Cells| row.json().map(|stage| skew.remove(&stage));
            self.session.each(&record, values![app, attempt, id], replaced)?;
        }
        stages.values().filter(|stage| stage.state.is_final()).for_each(|stage| skew.add(stage));
        Ok(skew)
    }

    fn put<R: Row>(&self, rows: &[R]) -> StoreResult<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let ContainerId { app, attempt, .. } = self.driver;
        let put = |row: &R| {
            let Columns { id, owner, state, started, ended, executor, tasks } = row.columns();
            let [started, ended] = [started, ended].map(|time| time.map(|time| time.as_microsecond()));
            let (state, record) = (state.as_str(), serde_json::to_string(row)?);
            let row = values![app, R::KIND, attempt, id, owner, state, started, ended, executor, tasks, record];
            Ok((self.dialect.put_work, row))
        };
        self.session.run(rows.iter().map(put).collect::<StoreResult<_>>()?)?;
        self.evict(R::KIND, |count| count - R::KEPT)
    }

    /// Removes what tells least: the oldest successes, then the oldest failures, and unfinished work last of all.
    /// `excess` says how many of all the rows of that kind must go.
    fn evict(&self, kind: &str, excess: impl Fn(i64) -> i64) -> StoreResult<()> {
        let (app, rows) = (self.driver.app, format!("FROM work WHERE {} AND kind = ?2", self.dialect.of_app));
        let sql = format!("SELECT state, count(*) {rows} GROUP BY state");
        let counts = self.session.rows(&sql, values![app, kind], |row| Ok((row.take()?, row.take()?)))?;
        let counts: HashMap<String, i64> = counts.into_iter().collect();
        let mut count: i64 = counts.values().sum();
        let kept = count - excess(count);
        let last = format!("SELECT rowid {rows} AND state = ?3 ORDER BY rowid LIMIT 1 OFFSET ?4");
        let remove = format!("DELETE {rows} AND state = ?3 AND rowid <= ({last})");
        for state in ["succeeded", "stopped", "failed", "waiting", "running"] {
            // Each state keeps its newest tenth at first, or old failures would crowd out all that came later.
            let spare = if state == "running" { 0 } else { count / 10 };
            let going = (count - kept).min(counts.get(state).unwrap_or(&0) - spare);
            if going > 0 {
                self.session.run(vec![(&remove, values![app, kind, state, going - 1])])?;
                count -= going;
            }
        }
        Ok(())
    }
}
