//! Storing a report, and making room for the next.

use jiff::Timestamp;
use rusqlite::{Connection, TransactionBehavior, params};
use stokehold_protocol::history::{Job, Report, Stage, Task};

use super::{HistoryResult, SCHEMA, has_schema, pragma};
use crate::store::row::{Columns, Row};

/// Rows go early if their texts are so long that they take more than this.
pub(super) const MAX_BYTES: i64 = 24 << 20;

pub(super) fn record(
    connection: &mut Connection,
    attempt: u32,
    mut report: Report,
    now: Timestamp,
) -> HistoryResult<()> {
    report.clip();
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if !has_schema(&transaction)? {
        transaction.execute_batch(SCHEMA)?;
    }
    let totals = serde_json::to_string(&report.totals)?;
    let is_news = transaction.execute(
        "INSERT INTO drivers VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE \
         SET sequence = ?2, reported = ?3, ui_url = coalesce(?4, ui_url), totals = ?5 WHERE sequence < ?2",
        params![attempt, report.sequence.cast_signed(), now.as_microsecond(), report.ui_url, totals],
    )? > 0;
    if is_news {
        put(&transaction, attempt, &report.jobs)?;
        put(&transaction, attempt, &report.stages)?;
        put(&transaction, attempt, &report.tasks)?;
        while used_bytes(&transaction)? > MAX_BYTES {
            for kind in [Job::KIND, Stage::KIND, Task::KIND] {
                evict(&transaction, kind, count(&transaction, kind)? / 8 + 1)?;
            }
        }
    }
    Ok(transaction.commit()?)
}

fn put<R: Row>(connection: &Connection, attempt: u32, rows: &[R]) -> HistoryResult<()> {
    if rows.is_empty() {
        return Ok(());
    }
    // A replaced row gets a new rowid, so rowids are in the order of the last change.
    let mut statement = connection.prepare("INSERT OR REPLACE INTO work VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for row in rows {
        let Columns { id, owner, state, started, ended, executor, tasks } = row.columns();
        let [id, owner, tasks] = [Some(id), owner, tasks].map(|number| number.map(u64::cast_signed));
        let [started, ended] = [started, ended].map(|time| time.map(|time| time.as_microsecond()));
        let (state, record) = (state.as_str(), serde_json::to_string(row)?);
        statement.execute(params![R::KIND, attempt, id, owner, state, started, ended, executor, tasks, record])?;
    }
    evict(connection, R::KIND, count(connection, R::KIND)? - R::KEPT)
}

/// Removes what tells least: the oldest successes, then the oldest failures, and unfinished work last of all.
fn evict(connection: &Connection, kind: &str, mut excess: i64) -> HistoryResult<()> {
    let sql = "DELETE FROM work WHERE rowid IN \
               (SELECT rowid FROM work WHERE kind = ? AND state = ? ORDER BY rowid LIMIT ?)";
    for state in ["succeeded", "stopped", "failed", "waiting", "running"] {
        if excess > 0 {
            // Each state keeps its newest tenth at first, or old failures would crowd out all that came later.
            let spare = if state == "running" { 0 } else { count(connection, kind)? / 10 };
            let present: i64 = connection.query_row(
                "SELECT count(*) FROM work WHERE kind = ? AND state = ?",
                [kind, state],
                |row| row.get(0),
            )?;
            excess -= connection.execute(sql, params![kind, state, excess.min(present - spare).max(0)])? as i64;
        }
    }
    Ok(())
}

fn count(connection: &Connection, kind: &str) -> HistoryResult<i64> {
    Ok(connection.query_row("SELECT count(*) FROM work WHERE kind = ?", [kind], |row| row.get(0))?)
}

fn used_bytes(connection: &Connection) -> HistoryResult<i64> {
    Ok((pragma(connection, "page_count")? - pragma(connection, "freelist_count")?) * pragma(connection, "page_size")?)
}
