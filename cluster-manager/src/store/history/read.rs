//! Questions about one driver's history.

use jiff::Timestamp;
use stokehold_protocol::Page;
use stokehold_protocol::history::{History, Job, Stage, Task, WorkState};

use super::{Cursor, Dialect, Driver, Order, Row, Scope, Selection, Sums, TaskSpan};
use crate::store::sql::{Parameters, Session, values};
use crate::store::{Place, StoreResult};

pub struct Reader<'a> {
    session: Box<dyn Session + 'a>,
    /// The condition that a row is this driver's.
    own: String,
    driver: Driver,
    /// Without its lists.
    summary: History,
    /// Where unfinished work ends: now, or at the last report of a driver that has ended.
    horizon: Timestamp,
}

impl<'a> Reader<'a> {
    pub(super) fn new(session: Box<dyn Session + 'a>, dialect: &Dialect, driver: Driver) -> StoreResult<Self> {
        let own = format!("{} AND attempt = ?2", dialect.of_app);
        let mut summary = History { attempt: driver.attempt, ..History::default() };
        let sql = format!("SELECT reported, ui_url, totals FROM drivers WHERE {own}");
        session.each(&sql, values![driver.app, driver.attempt], &mut |mut row| {
            summary.reported_at = Timestamp::from_microsecond(row.take()?).ok();
            summary.ui_url = row.take::<Option<String>>()?.filter(|_| !driver.has_ended);
            Sums { totals: summary.totals, skew: summary.skew } = row.json()?;
            Ok(())
        })?;
        if driver.has_ended {
            let totals = &mut summary.totals;
            (totals.jobs.running, totals.stages.running, totals.tasks.running) = (0, 0, 0);
        }
        let horizon = summary.reported_at.filter(|_| driver.has_ended).unwrap_or_else(Timestamp::now);
        Ok(Self { session, own, driver, summary, horizon })
    }

    pub fn summary(&self) -> StoreResult<History> {
        let oldest = |state, limit| Selection { state: Some(state), order: Order::Oldest, limit, ..Default::default() };
        Ok(History {
            first_failure: self.list::<Job>(oldest(WorkState::Failed, 1))?.items.pop(),
            running: self.list::<Stage>(oldest(WorkState::Running, 20))?.items,
            ..self.summary.clone()
        })
    }

    pub fn get<R: Row>(&self, id: u64) -> StoreResult<Option<R>> {
        let (rows, mut with) = self.rows_of::<R>();
        let sql = format!("SELECT record {rows} AND id = {}", with.bind(id));
        Ok(self.session.rows(&sql, with.0, |row| Ok(self.as_shown(row.json()?)))?.pop())
    }

    /// The expression by which a selection is ordered, and the `FROM` and `WHERE` of all its pages.
    fn selected<R: Row>(&self, &Selection { owner, state, order, .. }: &Selection) -> (String, String, Parameters) {
        let (mut rows, mut with) = self.rows_of::<R>();
        let rank = match order {
            Order::Longest => format!(
                "coalesce(coalesce(ended, {}) - started, 0) / CASE WHEN tasks > 1 THEN tasks ELSE 1 END",
                with.bind(self.horizon.as_microsecond())
            ),
            // A stage may wait for others that redo lost output, and got their ids later.
            _ if R::KIND == Stage::KIND => format!("coalesce(started, ended, {})", 1_i64 << 62),
            _ => "id".to_owned(),
        };
        rows.extend(owner.map(|owner| format!(" AND owner = {}", with.bind(owner))));
        rows.extend(state.map(|state| format!(" AND state IN ({})", self.stored_as(state))));
        (rank, rows, with)
    }

    /// Where a selection's page lies.
    pub fn place<R: Row>(&self, selection: &Selection) -> StoreResult<Place> {
        let (rank, rows, with) = self.selected::<R>(selection);
        let sql = format!("SELECT {rank}, id {rows}");
        let mut all: Vec<(i64, i64)> = self.session.rows(&sql, with.0, |row| Ok((row.take()?, row.take()?)))?;
        let (total, is_rising) = (all.len() as u64, selection.order == Order::Oldest);
        all.retain(|row| {
            selection.after.is_some_and(|Cursor(rank, id)| *row == (rank, id) || (*row < (rank, id)) == is_rising)
        });
        all.sort_unstable_by(|one, other| if is_rising { other.cmp(one) } else { one.cmp(other) });
        let previous = all.get(selection.limit as usize).map(|(rank, id)| format!("{rank}_{id}"));
        Ok(Place { before: all.len() as u64, total, previous })
    }

    pub fn list<R: Row>(&self, selection: Selection) -> StoreResult<Page<R>> {
        let ((rank, rows, mut with), Selection { order, after, limit, .. }) =
            (self.selected::<R>(&selection), selection);
        let (direction, beyond) = if order == Order::Oldest { ("ASC", ">") } else { ("DESC", "<") };
        let mut sql = format!("SELECT {rank}, id, record {rows}");
        if let Some(Cursor(last, id)) = after {
            sql += &format!(" AND ({rank}, id) {beyond} ({}, {})", with.bind(last), with.bind(id));
        }
        sql += &format!(" ORDER BY 1 {direction}, 2 {direction} LIMIT {}", with.bind(limit + 1));

        let mut rows: Vec<(i64, i64, R)> =
            self.session.rows(&sql, with.0, |row| Ok((row.take()?, row.take()?, row.json()?)))?;
        let more = rows.len() > limit as usize;
        rows.truncate(limit as usize);
        Ok(Page {
            next: rows.last().filter(|_| more).map(|(rank, id, _)| format!("{rank}_{id}")),
            items: rows.into_iter().map(|(.., row)| self.as_shown(row)).collect(),
        })
    }

    /// Whether the summary has `skew`.
    pub fn knows_skew(&self) -> bool {
        self.summary.skew.is_some()
    }

    /// A job's stages in order of id. If it has more than `limit`, those around the one that began last.
    pub fn stages_in_hand(&self, job: u64, limit: usize) -> StoreResult<Vec<Stage>> {
        let (rows, mut with) = self.rows_of::<Stage>();
        let rows = format!("{rows} AND owner = {}", with.bind(job));
        let sql = format!("SELECT id, started {rows} ORDER BY id");
        let all: Vec<(i64, Option<i64>)> =
            self.session.rows(&sql, with.0.clone(), |row| Ok((row.take()?, row.take()?)))?;
        let latest = (0..all.len()).filter(|&at| all[at].1.is_some()).max_by_key(|&at| all[at].1).unwrap_or(0);
        let first = latest.saturating_sub(limit / 2).min(all.len().saturating_sub(limit));
        let Some(&(first, _)) = all.get(first) else { return Ok(Vec::new()) };
        let (first, limit) = (with.bind(first), with.bind(limit as u64));
        let sql = format!("SELECT record {rows} AND id >= {first} ORDER BY id LIMIT {limit}");
        self.session.rows(&sql, with.0, |row| Ok(self.as_shown(row.json()?)))
    }

    /// How many rows are kept.
    pub fn count<R: Row>(&self) -> StoreResult<u64> {
        let (rows, with) = self.rows_of::<R>();
        Ok(self.session.cell(&format!("SELECT count(*) {rows}"), with.0)?.unwrap_or(0))
    }

    pub fn task_spans(&self, scope: Scope) -> StoreResult<Vec<TaskSpan>> {
        let (rows, mut with) = self.rows_of::<Task>();
        let within = match scope {
            Scope::All => String::new(),
            Scope::Job(job) => {
                format!("AND owner IN (SELECT id {} AND owner = {})", self.rows_of::<Stage>().0, with.bind(job))
            }
            Scope::Stage(stage) => format!("AND owner = {}", with.bind(stage)),
        };
        // A text within a record has its quotes escaped, so only the field itself can match.
        let redone = match self.summary.totals.redone {
            Some(_) => r#"CASE WHEN record LIKE '%"redone":true%' THEN tasks END"#,
            None => "CAST(NULL AS BIGINT)",
        };
        let sql = format!("SELECT executor, owner, state, started, ended, tasks, {redone} {rows} {within}");
        self.session.rows(&sql, with.0, |row| {
            let (executor, stage, state, start) = (row.take()?, row.take()?, row.take::<String>()?, row.take()?);
            let state = state.parse().ok().filter(|state: &WorkState| state.is_final() || !self.driver.has_ended);
            let end = row.take::<Option<i64>>()?.unwrap_or(self.horizon.as_microsecond()).max(start);
            let (tasks, redone) = (row.take()?, row.take::<Option<u64>>()?.unwrap_or(0));
            Ok(TaskSpan { executor, stage, state: state.unwrap_or(WorkState::Stopped), start, end, tasks, redone })
        })
    }

    /// The `FROM` and `WHERE` that give all of this driver's rows of one kind.
    fn rows_of<R: Row>(&self) -> (String, Parameters) {
        let sql = format!("FROM work WHERE {} AND kind = '{}'", self.own, R::KIND);
        (sql, Parameters(values![self.driver.app, self.driver.attempt]))
    }

    /// The stored states that show as `state`, as a list in SQL.
    fn stored_as(&self, state: WorkState) -> String {
        match state {
            WorkState::Stopped if self.driver.has_ended => "'stopped', 'running', 'waiting'".to_owned(),
            WorkState::Running | WorkState::Waiting if self.driver.has_ended => "NULL".to_owned(),
            _ => format!("'{state}'"),
        }
    }

    fn as_shown<R: Row>(&self, mut row: R) -> R {
        if self.driver.has_ended && !row.columns().state.is_final() {
            row.stop(self.horizon);
        }
        row
    }
}
