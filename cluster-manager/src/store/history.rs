//! The jobs, stages and tasks that drivers report.
//!
//! Nothing is held in memory, so a running application reads like one that ended last week.

use std::str::FromStr;

use jiff::Timestamp;
use serde::Deserialize;
use stokehold_protocol::history::{History, Job, Report, Stage, WorkState};
use stokehold_protocol::{AppId, ContainerId, Page};

use super::Row;

pub type HistoryResult<T> = anyhow::Result<T>;

pub trait Histories: Send + Sync {
    fn record(&self, driver: ContainerId, report: Report) -> HistoryResult<()>;
    /// One moment of a driver's history, which is empty if it never reported.
    fn open(&self, driver: Driver) -> HistoryResult<Box<dyn Reader>>;
}

/// A `kind` is a [`Row::KIND`], and a record is such a row as JSON.
pub trait Reader {
    /// The summary without its lists.
    fn totals(&self) -> History;
    /// Where the work ends that the driver left unfinished, if it has ended.
    fn stopped_at(&self) -> Option<Timestamp>;
    fn record(&self, kind: &str, id: u64) -> HistoryResult<Option<String>>;
    fn records(&self, kind: &str, selection: Selection) -> HistoryResult<Page<String>>;
    /// How many rows are kept.
    fn count(&self, kind: &str) -> HistoryResult<u64>;
    fn task_spans(&self, scope: Scope) -> HistoryResult<Vec<TaskSpan>>;
}

impl dyn Reader + '_ {
    pub fn summary(&self) -> HistoryResult<History> {
        let oldest = |state, limit| Selection { state: Some(state), order: Order::Oldest, limit, ..Default::default() };
        Ok(History {
            first_failure: self.list::<Job>(oldest(WorkState::Failed, 1))?.items.pop(),
            running: self.list::<Stage>(oldest(WorkState::Running, 20))?.items,
            ..self.totals()
        })
    }

    pub fn get<R: Row>(&self, id: u64) -> HistoryResult<Option<R>> {
        self.record(R::KIND, id)?.map(|record| self.decode(&record)).transpose()
    }

    pub fn list<R: Row>(&self, selection: Selection) -> HistoryResult<Page<R>> {
        let Page { items, next } = self.records(R::KIND, selection)?;
        Ok(Page { items: items.iter().map(|record| self.decode(record)).collect::<HistoryResult<_>>()?, next })
    }

    fn decode<R: Row>(&self, record: &str) -> HistoryResult<R> {
        let mut row: R = serde_json::from_str(record)?;
        if let Some(end) = self.stopped_at().filter(|_| !row.columns().state.is_final()) {
            row.stop(end);
        }
        Ok(row)
    }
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
