//! What jobs, stages and tasks have in common, so that one table holds them.

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use stokehold_protocol::history::{Job, Stage, Task, WorkState};

pub struct Columns {
    pub id: u64,
    pub owner: Option<u64>,
    pub state: WorkState,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub executor: Option<u32>,
    pub tasks: Option<u64>,
}

pub trait Row: Serialize + DeserializeOwned + Send + 'static {
    const KIND: &str;
    /// How many an application keeps.
    const KEPT: i64;

    fn columns(&self) -> Columns;

    /// Ends a row that its driver left unfinished.
    fn stop(&mut self, at: Timestamp);
}

impl Row for Job {
    const KIND: &str = "job";
    const KEPT: i64 = 2000;

    fn columns(&self) -> Columns {
        let Self { id, state, started_at, ended_at: ended, .. } = *self;
        Columns { id, owner: None, state, started: Some(started_at), ended, executor: None, tasks: None }
    }

    fn stop(&mut self, at: Timestamp) {
        (self.state, self.ended_at, self.stages.running, self.tasks.running) = (WorkState::Stopped, Some(at), 0, 0);
    }
}

impl Row for Stage {
    const KIND: &str = "stage";
    const KEPT: i64 = 5000;

    fn columns(&self) -> Columns {
        let Self { id, job, state, started_at: started, ended_at: ended, .. } = *self;
        Columns { id, owner: Some(job), state, started, ended, executor: None, tasks: None }
    }

    fn stop(&mut self, at: Timestamp) {
        (self.state, self.ended_at, self.tasks.running) = (WorkState::Stopped, Some(at), 0);
    }
}

impl Row for Task {
    const KIND: &str = "task";
    const KEPT: i64 = 25_000;

    fn columns(&self) -> Columns {
        let Self { id, stage, state, started_at, ended_at: ended, executor, followers, .. } = *self;
        let (executor, tasks) = (Some(executor.index), Some(followers.saturating_add(1)));
        Columns { id, owner: Some(stage), state, started: Some(started_at), ended, executor, tasks }
    }

    fn stop(&mut self, at: Timestamp) {
        (self.state, self.ended_at) = (WorkState::Stopped, Some(at));
    }
}
