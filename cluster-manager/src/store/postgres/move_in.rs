//! Filling an empty database from a data folder.
//!
//! The database is marked until all is there, and no manager uses a marked database, so a move that was interrupted
//! can only be done again.

use std::fs::File;
use std::path::Path;

use stokehold_folders::read_token;
use stokehold_protocol::{AppId, Digest};

use super::lease::UNUSED;
use super::session::Pools;
use super::{Cache, EarlierStore, admin, artifacts, logs};
use crate::store::folder::{self, ARTIFACTS, HISTORY, HistoryFolder, LOGS, LogFolder, RECORDS, TOKEN, entries};
use crate::store::logs::parse_log_name;
use crate::store::sql::{Database, Lane, Session, values};
use crate::store::{Histories, Logs, StoreError, StoreResult, Trouble, records};

const EMPTY_ALL: &str = "TRUNCATE settings, applications, sequences, submissions, containers, nodes, queues, tokens, \
                         schedules, deliveries, sessions, labels, audit, usage, logs, log_pieces, artifacts, \
                         artifact_pieces, drivers, work";

/// Why a database that a move has marked cannot be used.
pub fn unfinished(folder: &str) -> String {
    format!("the move from the data folder {folder} has not finished; start the manager that has that folder")
}

/// Does nothing unless the folder holds a store and the database is empty. `name` is this manager's.
pub(super) fn run(pools: &Pools, cache: &Cache, name: &str) -> StoreResult<()> {
    let session = Database::read(pools, Lane::Bulk)?;
    let sql = "SELECT moved_from, moved_store FROM contents WHERE moving_in";
    let begun = session.rows(sql, values![], |row| Ok((row.take::<String>()?, row.take::<String>()?)))?.pop();
    let is_unused = session.cell::<u64>(UNUSED, values![])?.is_some();
    drop(session);
    let may_fill = |own: &&EarlierStore| is_unused || begun.as_ref().is_some_and(|(_, store)| *store == own.identity);
    let Some(own) = cache.earlier_store.as_ref().filter(may_fill) else {
        return begun.map_or(Ok(()), |(folder, _)| Err(StoreError::new(Trouble::Away, unfinished(&folder))));
    };
    let data = cache.data.display();
    tracing::info!("filling the database from {data}");
    fill(pools, cache, own, name).map_err(|error| error.during(format!("cannot move {data}")))?;
    tracing::info!("the database now holds all that was in {data}");
    Ok(())
}

fn fill(pools: &Pools, cache: &Cache, own: &EarlierStore, name: &str) -> StoreResult<()> {
    let step = |work: &dyn Fn(&dyn Session) -> StoreResult<()>| {
        let session = pools.transaction(Lane::Bulk)?;
        work(&session).and_then(|()| session.commit())
    };
    let (data, scratch) = (&cache.data, cache.copy_sqlite(&cache.data, RECORDS, "")?);
    let store = folder::open_records(scratch.path())?;
    let (mark, place) = (
        "UPDATE contents SET moving_in = true, moved_from = ?1, moved_store = ?2",
        format!("{} on {name}", data.display()),
    );
    step(&|to| to.run(vec![(mark, values![place.as_str(), own.identity.as_str()]), (EMPTY_ALL, values![])]))?;

    step(&|to| {
        records::copy((&*store.read(Lane::Bulk)?, store.sequences()), (to, pools.sequences()))?;
        let token = data.join(TOKEN).exists().then(|| read_token(&data.join(TOKEN))).transpose()?;
        token.into_iter().try_for_each(|token| records::setting_or(to, admin::SETTING, token).map(drop))
    })?;
    for app in LogFolder(data.join(LOGS)).applications()? {
        step(&|to| copy_logs(data, app, to))?;
        let scratch = cache.copy_sqlite(&data.join(LOGS).join(app.to_string()), HISTORY, &app.to_string())?;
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
