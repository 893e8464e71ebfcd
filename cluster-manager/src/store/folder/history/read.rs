//! Questions about one driver's history.

use std::str::FromStr;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};
use serde::Deserialize;
use stokehold_protocol::Page;
use stokehold_protocol::history::{History, Job, Stage, WorkState};

use super::row::Row;
use super::{Driver, HistoryResult};

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    /// The last to start first.
    #[default]
    Newest,
    Oldest,
    Longest,
}

impl Order {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Newest => "newest",
            Self::Oldest => "oldest",
            Self::Longest => "longest",
        }
    }
}

/// Whose tasks are meant.
#[derive(Debug, Clone, Copy)]
pub enum Scope {
    All,
    Job(u64),
    Stage(u64),
}

/// As much of a task's row as a timeline needs. Times are in microseconds.
#[derive(Debug, Clone, Copy)]
pub struct TaskSpan {
    pub executor: u32,
    pub stage: u64,
    pub state: WorkState,
    pub start: i64,
    pub end: i64,
    pub tasks: u64,
}

/// The last row of a page: its place in the order, and its id.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cursor(i64, i64);

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || text.split_once('_').and_then(|(rank, id)| Some(Self(rank.parse().ok()?, id.parse().ok()?)));
        parse().ok_or("must be the `next` of the page before")
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Selection {
    /// Only the stages of this job, or the tasks of this stage.
    pub owner: Option<u64>,
    pub state: Option<WorkState>,
    pub order: Order,
    pub after: Option<Cursor>,
    pub limit: u32,
}

pub struct Reader {
    connection: Connection,
    driver: Driver,
    /// Without its lists.
    summary: History,
    /// Where unfinished work ends: now, or at the last report of a driver that has ended.
    horizon: Timestamp,
}

impl Reader {
    pub(super) fn new(connection: Connection, driver: Driver) -> HistoryResult<Self> {
        let mut summary = History { attempt: driver.attempt, ..History::default() };
        let sql = "SELECT reported, ui_url, totals FROM drivers WHERE attempt = ?";
        let row = connection.query_row(sql, [driver.attempt], |row| row.try_into()).optional()?;
        if let Some((reported, ui_url, totals)) = row as Option<(i64, Option<String>, String)> {
            summary.reported_at = Timestamp::from_microsecond(reported).ok();
            summary.ui_url = ui_url.filter(|_| !driver.has_ended);
            summary.totals = serde_json::from_str(&totals)?;
        }
        if driver.has_ended {
            let totals = &mut summary.totals;
            (totals.jobs.running, totals.stages.running, totals.tasks.running) = (0, 0, 0);
        }
        let horizon = summary.reported_at.filter(|_| driver.has_ended).unwrap_or_else(Timestamp::now);
        Ok(Self { connection, driver, summary, horizon })
    }

    pub fn summary(&self) -> HistoryResult<History> {
        let oldest = |state, limit| Selection { state: Some(state), order: Order::Oldest, limit, ..Default::default() };
        Ok(History {
            first_failure: self.list::<Job>(oldest(WorkState::Failed, 1))?.items.pop(),
            running: self.list::<Stage>(oldest(WorkState::Running, 20))?.items,
            ..self.summary.clone()
        })
    }

    pub fn get<R: Row>(&self, id: u64) -> HistoryResult<Option<R>> {
        let sql = "SELECT record FROM work WHERE kind = ? AND attempt = ? AND id = ?";
        let values = params![R::KIND, self.driver.attempt, id.cast_signed()];
        let record = self.connection.prepare_cached(sql)?.query_row(values, |row| row.get::<_, String>(0));
        record.optional()?.map(|record| self.decode(&record)).transpose()
    }

    pub fn list<R: Row>(&self, selection: Selection) -> HistoryResult<Page<R>> {
        let Selection { owner, state, order, after, limit } = selection;
        let (rank, direction, beyond) = match order {
            Order::Newest => (R::AGE, "DESC", "<"),
            Order::Oldest => (R::AGE, "ASC", ">"),
            Order::Longest => ("coalesce(coalesce(ended, ?3) - started, 0) / max(coalesce(tasks, 1), 1)", "DESC", "<"),
        };
        let mut sql = format!("SELECT {rank}, id, record, ?3 FROM work WHERE kind = ?1 AND attempt = ?2");
        sql.extend(owner.map(|owner| format!(" AND owner = {}", owner.cast_signed())));
        sql.extend(state.map(|state| format!(" AND state IN ({})", self.stored_as(state))));
        sql.extend(after.map(|Cursor(last, id)| format!(" AND ({rank}, id) {beyond} ({last}, {id})")));
        sql += &format!(" ORDER BY 1 {direction}, 2 {direction} LIMIT {}", limit + 1);

        let mut statement = self.connection.prepare(&sql)?;
        let values = params![R::KIND, self.driver.attempt, self.horizon.as_microsecond()];
        let rows = statement.query_map(values, |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
        let mut rows: Vec<(i64, i64, String)> = rows.collect::<Result<_, _>>()?;
        let more = rows.len() > limit as usize;
        rows.truncate(limit as usize);
        Ok(Page {
            next: rows.last().filter(|_| more).map(|(rank, id, _)| format!("{rank}_{id}")),
            items: rows.iter().map(|(_, _, record)| self.decode(record)).collect::<HistoryResult<_>>()?,
        })
    }

    /// How many rows are kept.
    pub fn count<R: Row>(&self) -> HistoryResult<u64> {
        let sql = "SELECT count(*) FROM work WHERE kind = ? AND attempt = ?";
        Ok(self
            .connection
            .query_row(sql, params![R::KIND, self.driver.attempt], |row| row.get(0).map(i64::cast_unsigned))?)
    }

    pub fn task_spans(&self, scope: Scope) -> HistoryResult<Vec<TaskSpan>> {
        let within = match scope {
            Scope::All => String::new(),
            Scope::Job(job) => format!(
                "AND owner IN (SELECT id FROM work WHERE kind = 'stage' AND attempt = ?1 AND owner = {})",
                job.cast_signed()
            ),
            Scope::Stage(stage) => format!("AND owner = {}", stage.cast_signed()),
        };
        let mut statement = self.connection.prepare(&format!(
            "SELECT executor, owner, state, started, max(started, coalesce(ended, ?2)), tasks FROM work \
             WHERE kind = 'task' AND attempt = ?1 {within}"
        ))?;
        let spans = statement.query_map(params![self.driver.attempt, self.horizon.as_microsecond()], |row| {
            let state = row.get_ref(2)?.as_str()?.parse().ok();
            let state = state.filter(|state: &WorkState| state.is_final() || !self.driver.has_ended);
            Ok(TaskSpan {
                executor: row.get(0)?,
                stage: row.get::<_, i64>(1)?.cast_unsigned(),
                state: state.unwrap_or(WorkState::Stopped),
                start: row.get(3)?,
                end: row.get(4)?,
                tasks: row.get::<_, i64>(5)?.cast_unsigned(),
            })
        })?;
        Ok(spans.collect::<Result<_, _>>()?)
    }

    /// The stored states that show as `state`, as a list in SQL.
    fn stored_as(&self, state: WorkState) -> String {
        match state {
            WorkState::Stopped if self.driver.has_ended => "'stopped', 'running', 'waiting'".to_owned(),
            WorkState::Running | WorkState::Waiting if self.driver.has_ended => String::new(),
            _ => format!("'{state}'"),
        }
    }

    fn decode<R: Row>(&self, record: &str) -> HistoryResult<R> {
        let mut row: R = serde_json::from_str(record)?;
        if self.driver.has_ended && !row.columns().state.is_final() {
            row.stop(self.horizon);
        }
        Ok(row)
    }
}
