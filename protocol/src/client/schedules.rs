//! The calls about schedules.

use reqwest::{Method, RequestBuilder};

use super::{CALL_TIMEOUT, Client, ClientError};
use crate::{Backfill, Page, Schedule, ScheduleRequest};

impl Client {
    pub async fn put_schedule(&self, name: &str, request: &ScheduleRequest) -> Result<Schedule, ClientError> {
        let mut body = serde_json::json!(request);
        body["spec"] = request.spec.stated();
        self.call(self.about_schedule(Method::PUT, name, None).json(&body)).await
    }

    pub async fn schedule(&self, name: &str) -> Result<Schedule, ClientError> {
        self.call(self.about_schedule(Method::GET, name, None)).await
    }

    pub async fn schedules(&self, after: Option<&str>) -> Result<Page<Schedule>, ClientError> {
        self.call(self.request(Method::GET, "schedules").query(&[("after", after)])).await
    }

    pub async fn delete_schedule(&self, name: &str) -> Result<(), ClientError> {
        self.send(self.about_schedule(Method::DELETE, name, None).timeout(CALL_TIMEOUT)).await.map(drop)
    }

    pub async fn pause_schedule(&self, name: &str, paused: bool) -> Result<Schedule, ClientError> {
        self.call(self.about_schedule(Method::POST, name, Some(if paused { "pause" } else { "resume" }))).await
    }

    /// Adds a run for now, or one for each due time in a `range`. A repeat with the same `key` adds none.
    pub async fn run_schedule(&self, name: &str, range: Option<Backfill>, key: &str) -> Result<Schedule, ClientError> {
        let request = match range {
            Some(range) => self.about_schedule(Method::POST, name, Some("backfill")).json(&range),
            None => self.about_schedule(Method::POST, name, Some("run")),
        };
        self.call(request.header("Idempotency-Key", key)).await
    }

    fn about_schedule(&self, method: Method, name: &str, action: Option<&str>) -> RequestBuilder {
        self.about(method, "schedules", std::iter::once(name).chain(action))
    }
}
