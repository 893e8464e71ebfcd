//! Containers' output, and the histories beside it.

use stokehold_protocol::{AppId, ContainerId, Stream};

use super::session::Pools;
use crate::store::history::Dialect;
use crate::store::logs::{READ_SIZE, log_name};
use crate::store::sql::{Database, Lane, Session, values};
use crate::store::{Histories, Logs, StoreResult};

/// Does nothing unless the piece starts where the log ends.
const ADD_PIECE: &str = "\
    WITH grown AS (INSERT INTO logs VALUES (?1, ?2, ?3::bigint + length(?4::bytea), 1) ON CONFLICT (app, name) \
        DO UPDATE SET length = excluded.length, pieces = logs.pieces + 1 WHERE logs.length = ?3 RETURNING 1) \
    INSERT INTO log_pieces SELECT ?1, ?2, ?3, ?4 FROM grown";
/// Beside its text, a row takes about 150 bytes with its indexes.
const HISTORY_BYTES: &str = "SELECT coalesce(sum(octet_length(record) + 150), 0) FROM work WHERE app = ?1";

pub(super) fn add(to: &dyn Session, id: ContainerId, stream: Stream, length: u64, bytes: &[u8]) -> StoreResult<()> {
    let pieces = (length..).step_by(READ_SIZE).zip(bytes.chunks(READ_SIZE));
    let add = |(start, piece): (u64, &[u8])| (ADD_PIECE, values![id.app, log_name(id, stream), start, piece.to_vec()]);
    to.run(pieces.map(add).collect())
}

impl Logs for Pools {
    fn extend(&self, id: ContainerId, stream: Stream, length: u64, bytes: &[u8]) -> StoreResult<()> {
        let session = self.transaction(Lane::Requests)?;
        add(&session, id, stream, length, bytes)?;
        session.commit()
    }

    /// Each piece was durable before it was acknowledged.
    fn seal(&self, _: ContainerId) -> StoreResult<()> {
        Ok(())
    }

    fn read(&self, id: ContainerId, stream: Stream, offset: u64) -> StoreResult<Vec<u8>> {
        let Ok(first) = i64::try_from(offset) else { return Ok(Vec::new()) };
        let own = "FROM log_pieces WHERE app = ?1 AND name = ?2";
        let sql = format!(
            "SELECT start, bytes {own} AND start >= (SELECT max(start) {own} AND start <= ?3) AND start < ?4 \
             ORDER BY start"
        );
        let (mut read, end) = (Vec::new(), first.saturating_add(READ_SIZE as i64));
        let session = Database::read(self, Lane::Requests)?;
        session.each(&sql, values![id.app, log_name(id, stream), first, end], &mut |mut row| {
            let (known, piece) = (offset.saturating_sub(row.take()?) as usize, row.take::<Vec<u8>>()?);
            read.extend_from_slice(piece.get(known..).unwrap_or_default());
            Ok(())
        })?;
        Ok(read)
    }

    fn length(&self, id: ContainerId, stream: Stream) -> StoreResult<u64> {
        let sql = "SELECT length FROM logs WHERE app = ?1 AND name = ?2";
        Ok(Database::read(self, Lane::Requests)?.cell(sql, values![id.app, log_name(id, stream)])?.unwrap_or(0))
    }

    fn applications(&self) -> StoreResult<Vec<AppId>> {
        Database::read(self, Lane::Bulk)?.column("SELECT app FROM logs UNION SELECT app FROM drivers", values![])
    }

    fn size(&self, id: AppId) -> StoreResult<u64> {
        let logs = "SELECT coalesce(sum(length + 100 * pieces), 0)::bigint FROM logs WHERE app = ?1";
        let sql = format!("SELECT ({logs}) + ({HISTORY_BYTES})");
        Ok(Database::read(self, Lane::Requests)?.cell(&sql, values![id])?.unwrap_or(0))
    }

    fn remove(&self, id: AppId) -> StoreResult<()> {
        let sql = ["logs", "log_pieces", "drivers", "work"].map(|table| format!("DELETE FROM {table} WHERE app = ?1"));
        let session = self.transaction(Lane::Bulk)?;
        session.run(sql.iter().map(|sql| (sql.as_str(), values![id])).collect())?;
        session.commit()
    }
}

impl Histories for Pools {
    fn write(&self, _: AppId) -> StoreResult<Box<dyn Session + '_>> {
        Database::write(self, Lane::Requests)
    }

    fn read(&self, _: AppId) -> StoreResult<Box<dyn Session + '_>> {
        Ok(Box::new(self.moment(Lane::Requests)?))
    }

    fn dialect(&self) -> &'static Dialect {
        &Dialect {
            of_app: "app = ?1",
            put_driver: "INSERT INTO drivers VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (app, attempt) DO UPDATE \
                         SET sequence = ?3, reported = ?4, ui_url = coalesce(?5, drivers.ui_url), totals = ?6 \
                         WHERE drivers.sequence < ?3 RETURNING attempt",
            put_work: "INSERT INTO work VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11) \
                       ON CONFLICT (app, kind, attempt, id) DO UPDATE SET owner = ?5, state = ?6, started = ?7, \
                       ended = ?8, executor = ?9, tasks = ?10, record = ?11, rowid = excluded.rowid",
            used_bytes: HISTORY_BYTES,
        }
    }
}
