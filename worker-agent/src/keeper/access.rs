//! The keeper has no secrets of its own: it asks the manager whose token a caller has.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use stokehold_protocol::{AppId, Client};

use crate::http::Failure;

/// How long an answer is believed before the manager is asked again.
const FRESH: Duration = Duration::from_secs(60);
/// How long an answer is remembered, for while the manager is away.
const REMEMBERED: Duration = Duration::from_secs(3600);

pub struct Access {
    manager: Client,
    /// Each token's application, and when the manager was last asked.
    known: Mutex<HashMap<String, (AppId, Instant)>>,
}

impl Access {
    pub fn new(manager: Client) -> Self {
        Self { manager, known: Mutex::default() }
    }

    /// Admits the application's live containers, and nobody else.
    pub async fn check(&self, token: &str, app: AppId) -> Result<(), Failure> {
        if self.owner(token).await? == Some(app) {
            return Ok(());
        }
        Err(Failure(StatusCode::FORBIDDEN, format!("this call needs the token of one of {app}'s containers")))
    }

    async fn owner(&self, token: &str) -> Result<Option<AppId>, Failure> {
        let known = self.known().get(token).copied();
        if let Some((app, _)) = known.filter(|(_, asked)| asked.elapsed() < FRESH) {
            return Ok(Some(app));
        }
        let owner = match (self.manager.with_token(token).session().await, known) {
            (Ok(session), _) => session.container.map(|container| container.app),
            (Err(error), Some((app, _))) if error.is_transient() => Some(app),
            (Err(error), _) => {
                self.known().remove(token);
                return Err(error.into());
            }
        };
        let mut known = self.known();
        known.retain(|other, (_, asked)| other != token && asked.elapsed() < REMEMBERED);
        known.extend(owner.map(|app| (token.to_owned(), (app, Instant::now()))));
        Ok(owner)
    }

    pub fn forget(&self, app: AppId) {
        self.known().retain(|_, (owner, _)| *owner != app);
    }

    fn known(&self) -> MutexGuard<'_, HashMap<String, (AppId, Instant)>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
