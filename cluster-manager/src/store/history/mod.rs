//! The jobs, stages and tasks that drivers report.
//!
//! Nothing is held in memory, so a running application reads like one that ended last week.

mod read;
mod row;
mod write;

use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use stokehold_protocol::history::{Report, Skew, Totals, WorkState};
use stokehold_protocol::{AppId, ContainerId};

pub use read::Reader;
pub use row::Row;
#[cfg(test)]
pub(super) use write::MAX_BYTES;

use super::StoreResult;
use super::sql::{Session, values};

/// Where the tables `drivers` and `work` are.
pub trait Histories: Send + Sync {
    /// A transaction.
    fn write(&self, app: AppId) -> StoreResult<Box<dyn Session + '_>>;
    /// A session that sees one moment.
    fn read(&self, app: AppId) -> StoreResult<Box<dyn Session + '_>>;
    fn dialect(&self) -> &'static Dialect;
}

/// What depends on whether each application has tables of its own. In each, `?1` is the application.
pub struct Dialect {
    /// The condition that a row is the application's.
    pub of_app: &'static str,
    /// Takes a row of `drivers`, and returns one if that is later than the stored one.
    pub put_driver: &'static str,
    /// Takes a row of `work`, and gives it the highest `rowid`.
    pub put_work: &'static str,
    pub used_bytes: &'static str,
}

impl dyn Histories {
    pub fn record(&self, driver: ContainerId, report: Report) -> StoreResult<()> {
        let session = self.write(driver.app)?;
        write::Writer { session: &*session, dialect: self.dialect(), driver }.record(report, Timestamp::now())?;
        session.commit()
    }

    /// One moment of a driver's history, which is empty if it never reported.
    pub fn open(&self, driver: Driver) -> StoreResult<Reader<'_>> {
        Reader::new(self.read(driver.app)?, self.dialect(), driver)
    }

    /// Copies an application's history into a transaction of another store.
    pub(super) fn copy(&self, app: AppId, to: &dyn Session, into: &Dialect) -> StoreResult<()> {
        let (from, of_app) = (self.read(app)?, self.dialect().of_app);
        let select = |rest: &str| format!("SELECT CAST(?1 AS BIGINT), {rest}");
        let drivers = select(&format!("attempt, sequence, reported, ui_url, totals FROM drivers WHERE {of_app}"));
        to.copy(into.put_driver, &*from, (&drivers, values![app]))?;
        let columns = "kind, attempt, id, owner, state, started, ended, executor, tasks, record";
        let work = select(&format!("{columns} FROM work WHERE {of_app} ORDER BY rowid"));
        to.copy(into.put_work, &*from, (&work, values![app]))
    }
}

/// What the column `totals` holds: the driver's own totals, and what the manager adds up from its rows.
#[derive(Default, Serialize, Deserialize)]
struct Sums {
    #[serde(flatten)]
    totals: Totals,
    skew: Option<Skew>,
}

/// One attempt's driver.
#[derive(Debug, Clone, Copy)]
pub struct Driver {
    pub app: AppId,
    pub attempt: u32,
    /// What it left unfinished then shows as stopped.
    pub has_ended: bool,
}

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
    /// How many of those compute lost output again.
    pub redone: u64,
}

/// The last row of a page: its place in the order, and its id.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cursor(pub i64, pub i64);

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
