//! The calls that are owed to applications' webhooks. Each is stored in the same transaction as its application's end.

use serde::{Deserialize, Serialize};
use stokehold_manager_core::Time;
use stokehold_protocol::AppId;

use super::sql::{Lane, values};
use super::{Records, StoreResult};

/// How the tries have gone so far.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Delivery {
    pub tries: u32,
    pub tried_at: Time,
    /// What was wrong with the last.
    pub failure: Option<String>,
    pub is_given_up: bool,
}

impl Records {
    /// The applications whose webhook is still to be told, each with when to try, earliest first.
    pub fn owed_deliveries(&self) -> StoreResult<Vec<(AppId, Time)>> {
        let sql = "SELECT app, due FROM deliveries WHERE due IS NOT NULL ORDER BY due, app";
        self.database.read(Lane::Requests)?.rows(sql, values![], |row| Ok((row.take()?, Time(row.take()?))))
    }

    pub fn delivery(&self, id: AppId) -> StoreResult<Option<Delivery>> {
        let sql = "SELECT record FROM deliveries WHERE app = ?1";
        Ok(self.database.read(Lane::Requests)?.rows(sql, values![id], |row| row.json())?.pop())
    }

    pub fn note_try(&self, id: AppId, delivery: &Delivery, next: Option<Time>) -> StoreResult<()> {
        let row = values![id, next.map(|due| due.0), serde_json::to_string(delivery)?];
        self.commit(Lane::Requests, vec![("UPDATE deliveries SET due = ?2, record = ?3 WHERE app = ?1", row)])
    }
}
