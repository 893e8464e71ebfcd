//! Filling an empty database from a data folder.
//!
//! The database is marked until all is there, and no manager uses a marked database, so a move that was interrupted
//! can only be done again. Opening an SQLite file may write to it, so those are read from copies.

use std::fs::{self, File};
use std::path::Path;

use stokehold_folders::read_token;
use stokehold_protocol::{AppId, Digest};

use super::lease::UNUSED;
use super::session::Pools;
use super::{Cache, admin, artifacts, logs};
use crate::store::folder::{
    self, ARTIFACTS, HISTORY, HistoryFolder, LOGS, LogFolder, RECORDS, TOKEN, entries, if_found,
};
use crate::store::logs::parse_log_name;
use crate::store::sql::{Database, Lane, Session, values};
use crate::store::{Histories, Logs, StoreError, StoreResult, Trouble, records};

const EMPTY_ALL: &str = "TRUNCATE settings, applications, sequences, submissions, containers, nodes, queues, tokens, \
                         logs, log_pieces, artifacts, artifact_pieces, drivers, work";

/// Why a database that a move has marked cannot be used.
pub fn unfinished(folder: &str) -> String {
    format!("the move from the data folder {folder} has not finished; start the manager that has that folder")
}

/// Does nothing unless the folder holds a store and the database is empty. `name` is this manager's.
pub(super) fn run(pools: &Pools, cache: &Cache, name: &str) -> StoreResult<()> {
    let session = Database::read(pools, Lane::Bulk)?;
    let begun = session.cell::<String>("SELECT moved_from FROM contents WHERE moving_in", values![])?;
    let is_unused = session.cell::<u64>(UNUSED, values![])?.is_some();
    drop(session);
    match (cache.earlier_store(), begun) {
        (None, None) => Ok(()),
        (None, Some(folder)) => Err(StoreError::new(Trouble::Away, unfinished(&folder))),
        (Some(data), None) if !is_unused => {
            tracing::warn!("the database is not empty, so the store in {} is not used", data.display());
            Ok(())
        }
        (Some(data), _) => {
            tracing::info!("filling the database from {}", data.display());
            fill(pools, cache, data, name).map_err(|error| error.during(format!("cannot move {}", data.display())))?;
            tracing::info!("the database now holds all that was in {}", data.display());
            Ok(())
        }
    }
}

fn fill(pools: &Pools, cache: &Cache, data: &Path, name: &str) -> StoreResult<()> {
    let step = |work: &dyn Fn(&dyn Session) -> StoreResult<()>| {
        let session = pools.transaction(Lane::Bulk)?;
        work(&session).and_then(|()| session.commit())
    };
    let scratch = cache.scratch()?;
    copy_sqlite(data, scratch.path(), RECORDS)?;
    let store = folder::open_records(scratch.path())?;
    let mark = "UPDATE contents SET moving_in = true, moved_from = ?1";
    step(&|to| to.run(vec![(mark, values![format!("{} on {name}", data.display())]), (EMPTY_ALL, values![])]))?;

    step(&|to| {
        records::copy((&*store.read(Lane::Bulk)?, store.sequences()), (to, pools.sequences()))?;
        let token = data.join(TOKEN).exists().then(|| read_token(&data.join(TOKEN))).transpose()?;
        token.into_iter().try_for_each(|token| records::setting_or(to, admin::SETTING, token).map(drop))
    })?;
    for app in LogFolder(data.join(LOGS)).applications()? {
        step(&|to| copy_logs(data, app, to))?;
        let (scratch, folder) = (cache.scratch()?, app.to_string());
        copy_sqlite(&data.join(LOGS).join(&folder), &scratch.path().join(&folder), HISTORY)?;
        let history = HistoryFolder(scratch.path().into());
        // A damaged history is no reason to keep everything else out.
        match history.read(app).map(drop) {
            Err(error) => tracing::warn!("the history of {app} cannot be read, and is left behind: {error}"),
            Ok(()) => step(&|to| <dyn Histories>::copy(&history, app, to, pools.dialect()))?,
        }
    }
    for entry in entries(&data.join(ARTIFACTS))? {
        if let Ok(id) = format!("sha256:{}", entry.file_name().display()).parse::<Digest>() {
            let unused_for = entry.metadata()?.modified()?.elapsed().unwrap_or_default();
            step(&|to| artifacts::add(to, id, File::open(entry.path())?, unused_for))?;
        }
    }
    step(&|to| to.run(vec![("UPDATE contents SET moving_in = false", values![])]))
}

fn copy_logs(data: &Path, app: AppId, to: &dyn Session) -> StoreResult<()> {
    let from = LogFolder(data.join(LOGS));
    let names = entries(&from.0.join(app.to_string()))?.into_iter().map(|entry| entry.file_name());
    for (id, stream) in names.filter_map(|name| parse_log_name(name.to_str()?)) {
        let mut offset = 0;
        while let piece @ [_, ..] = &from.read(id, stream, offset)?[..] {
            logs::add(to, id, stream, offset, piece)?;
            offset += piece.len() as u64;
        }
    }
    Ok(())
}

/// With the journals that a crash may have left.
fn copy_sqlite(from: &Path, to: &Path, name: &str) -> StoreResult<()> {
    fs::create_dir_all(to)?;
    for name in ["", "-wal", "-journal"].map(|suffix| format!("{name}{suffix}")) {
        if_found(fs::copy(from.join(&name), to.join(&name)))?;
    }
    Ok(())
}
