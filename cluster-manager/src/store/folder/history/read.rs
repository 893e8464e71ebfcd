//! Questions about one driver's history.

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};
use stokehold_protocol::Page;
use stokehold_protocol::history::{History, Stage, WorkState};

use crate::store::history::Cursor;
use crate::store::{Driver, HistoryResult, Order, Reader, Row, Scope, Selection, TaskSpan};

pub struct SqliteReader {
    connection: Connection,
    driver: Driver,
    /// Without its lists.
    summary: History,
    /// Where unfinished work ends: now, or at the last report of a driver that has ended.
    horizon: Timestamp,
}

impl SqliteReader {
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

    /// The stored states that show as `state`, as a list in SQL.
    fn stored_as(&self, state: WorkState) -> String {
        match state {
            WorkState::Stopped if self.driver.has_ended => "'stopped', 'running', 'waiting'".to_owned(),
            WorkState::Running | WorkState::Waiting if self.driver.has_ended => String::new(),
            _ => format!("'{state}'"),
        }
    }
}

impl Reader for SqliteReader {
    fn totals(&self) -> History {
        self.summary.clone()
    }

    fn stopped_at(&self) -> Option<Timestamp> {
        self.driver.has_ended.then_some(self.horizon)
    }

    fn record(&self, kind: &str, id: u64) -> HistoryResult<Option<String>> {
        let sql = "SELECT record FROM work WHERE kind = ? AND attempt = ? AND id = ?";
        let values = params![kind, self.driver.attempt, id.cast_signed()];
        Ok(self.connection.prepare_cached(sql)?.query_row(values, |row| row.get(0)).optional()?)
    }

    fn records(&self, kind: &str, selection: Selection) -> HistoryResult<Page<String>> {
        let Selection { owner, state, order, after, limit } = selection;
        // A job's last stage gets its id first.
        let age = if kind == Stage::KIND { "coalesce(started, ended, 1 << 62)" } else { "id" };
        let (rank, direction, beyond) = match order {
            Order::Newest => (age, "DESC", "<"),
            Order::Oldest => (age, "ASC", ">"),
            Order::Longest => ("coalesce(coalesce(ended, ?3) - started, 0) / max(coalesce(tasks, 1), 1)", "DESC", "<"),
        };
        let mut sql = format!("SELECT {rank}, id, record, ?3 FROM work WHERE kind = ?1 AND attempt = ?2");
        sql.extend(owner.map(|owner| format!(" AND owner = {}", owner.cast_signed())));
        sql.extend(state.map(|state| format!(" AND state IN ({})", self.stored_as(state))));
        sql.extend(after.map(|Cursor(last, id)| format!(" AND ({rank}, id) {beyond} ({last}, {id})")));
        sql += &format!(" ORDER BY 1 {direction}, 2 {direction} LIMIT {}", limit + 1);

        let mut statement = self.connection.prepare(&sql)?;
        let values = params![kind, self.driver.attempt, self.horizon.as_microsecond()];
        let rows = statement.query_map(values, |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
        let mut rows: Vec<(i64, i64, String)> = rows.collect::<Result<_, _>>()?;
        let more = rows.len() > limit as usize;
        rows.truncate(limit as usize);
        Ok(Page {
            next: rows.last().filter(|_| more).map(|(rank, id, _)| format!("{rank}_{id}")),
            items: rows.into_iter().map(|(_, _, record)| record).collect(),
        })
    }

    fn count(&self, kind: &str) -> HistoryResult<u64> {
        let sql = "SELECT count(*) FROM work WHERE kind = ? AND attempt = ?";
        Ok(self.connection.query_row(sql, params![kind, self.driver.attempt], |row| row.get::<_, u32>(0))?.into())
    }

    fn task_spans(&self, scope: Scope) -> HistoryResult<Vec<TaskSpan>> {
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
}
