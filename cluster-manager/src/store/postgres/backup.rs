//! A database as the tar archive of a data folder. Each file is made in the cache, written and removed in turn.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use stokehold_protocol::AppId;

use super::artifacts::SharedArtifacts;
use super::session::Pools;
use super::{Cache, admin};
use crate::store::folder::{self, ARTIFACTS, Archive, HistoryFolder, LOGS, LogFolder, RECORDS, TOKEN};
use crate::store::logs::parse_log_name;
use crate::store::sql::{Database, Lane, values};
use crate::store::{Backups, Histories, Logs, StoreResult, records};

pub(super) struct Export {
    pub pools: Arc<Pools>,
    pub artifacts: Arc<SharedArtifacts>,
    pub cache: Cache,
}

impl Backups for Export {
    fn write(&self, out: &mut dyn Write) -> StoreResult<()> {
        let (mut archive, scratch) = (Archive::new(out), self.cache.scratch()?);
        self.copy_records(scratch.path())?;
        [RECORDS, TOKEN].into_iter().try_for_each(|name| archive.add(scratch.path(), Path::new(name)))?;
        for app in self.pools.applications()? {
            self.add_logs(app, &mut archive, scratch.path())?;
        }
        for id in self.artifacts.ids()? {
            if let Some(received) = self.artifacts.fetch(id)? {
                archive.add_file(&Path::new(ARTIFACTS).join(id.hex()), File::open(&received.path)?)?;
            }
        }
        Ok(archive.finish()?)
    }
}

impl Export {
    fn copy_records(&self, data: &Path) -> StoreResult<()> {
        let copy = folder::open_records(data)?;
        let (from, to) = (self.pools.moment(Lane::Bulk)?, copy.write(Lane::Bulk)?);
        records::copy((&from, self.pools.sequences()), (&*to, copy.sequences()))?;
        drop(from);
        if let Some(token) = records::setting(&*to, admin::SETTING)? {
            fs::write(data.join(TOKEN), token + "\n")?;
        }
        to.run(vec![records::remove_setting(admin::SETTING)])?;
        records::mark_as_backup(&*to)?;
        to.commit()?;
        to.run(vec![("PRAGMA wal_checkpoint(TRUNCATE)", values![])])
    }

    fn add_logs(&self, app: AppId, archive: &mut Archive, data: &Path) -> StoreResult<()> {
        let (logs, histories) = (LogFolder(data.join(LOGS)), HistoryFolder(data.join(LOGS)));
        let mut pass_on = || archive.add(data, Path::new(LOGS)).map_err(Into::into).and_then(|()| logs.remove(app));
        let (session, sql) =
            (Database::read(&*self.pools, Lane::Requests)?, "SELECT name, length FROM logs WHERE app = ?1");
        let names = session.rows(sql, values![app], |row| Ok((row.take::<String>()?, row.take::<u64>()?)))?;
        let has_history =
            !session.column::<u32>("SELECT attempt FROM drivers WHERE app = ?1", values![app])?.is_empty();
        drop(session);
        for ((id, stream), length) in names.iter().filter_map(|(name, length)| Some((parse_log_name(name)?, *length))) {
            logs.extend(id, stream, 0, &[])?;
            let mut offset = 0;
            while offset < length
                && let piece @ [_, ..] = &Logs::read(&*self.pools, id, stream, offset)?[..]
            {
                logs.extend(id, stream, offset, piece)?;
                offset += piece.len() as u64;
            }
            pass_on()?;
        }
        if has_history {
            let copy = histories.write(app)?;
            <dyn Histories>::copy(&*self.pools, app, &*copy, histories.dialect())?;
            copy.commit()?;
            pass_on()?;
        }
        Ok(())
    }
}
