//! What every page of an application starts with: its facts, its reason or first error, and its tabs.

use std::borrow::Borrow;
use std::fmt::Display;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use stokehold_protocol::history::{History, Job};
use stokehold_protocol::quoting::{brief, plain};
use stokehold_protocol::{AppState, Application, Container, ContainerId, Role};

use super::figures::Figure;
use super::frame::Frame;
use super::links::Link;
use crate::api::Shared;
use crate::api::driver_ui::is_passed_on;
use crate::api::error::{ApiError, ApiResult};
use crate::api::history::{Attempt, read};
use crate::store::{Driver, Reader, StoreResult};

/// An application that the caller may see, in the attempt that was asked for.
pub struct At {
    pub app: Application,
    pub history: History,
    pub services: Shared,
    /// A link to the driver's own pages.
    pub own_pages: Option<String>,
    driver: Driver,
    chosen_attempt: Option<u32>,
    tab: String,
}

/// What stands out at the top of the page.
pub struct Banner {
    /// The state whose colour it has.
    pub tone: AppState,
    pub headline: String,
    pub detail: String,
    pub links: Vec<Link>,
}

/// The extractor of an application's pages.
pub struct Opened(pub Frame, pub At);

impl FromRequestParts<Shared> for Opened {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let frame = Frame::from_request_parts(parts, services).await?;
        let Attempt { services, app, driver, chosen } = Attempt::from_request_parts(parts, services).await?;
        // A damaged history must not hide the reason and the logs. The pages that list it tell of the damage.
        let history = read(&services, driver, |reader| reader.summary()).await.unwrap_or_default();
        let tab = parts.uri.path().split('/').nth(3).unwrap_or_default().to_owned();
        let frame = Frame { live: !app.state.is_final(), ..frame };
        let own_pages = match history.ui_url.clone() {
            Some(url) if is_passed_on(&url, services.control.submission(app.id).await?.external) => {
                Some(format!("applications/{}/ui", app.id))
            }
            url => url,
        };
        Ok(Self(frame, At { app, history, services, own_pages, driver, chosen_attempt: chosen, tab }))
    }
}

impl At {
    pub async fn read<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Reader) -> StoreResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        read(&self.services, self.driver, look).await
    }

    /// A link to one of this application's pages, in the same attempt.
    pub fn to(&self, page: impl Display) -> String {
        let link = format!("applications/{}/{page}", self.app.id);
        let (link, joint) = (link.trim_end_matches('/'), if link.contains('?') { '&' } else { '?' });
        self.chosen_attempt.map_or_else(|| link.to_owned(), |attempt| format!("{link}{joint}attempt={attempt}"))
    }

    pub fn job(&self, id: impl Display) -> String {
        self.to(format_args!("jobs/{id}"))
    }

    pub fn stage(&self, id: impl Display) -> String {
        self.to(format_args!("stages/{id}"))
    }

    /// In the container's own attempt.
    pub fn logs(&self, id: &ContainerId) -> String {
        format!("applications/{}/logs?container={id}&attempt={}", id.app, id.attempt)
    }

    pub fn attempt(&self) -> u32 {
        self.driver.attempt
    }

    pub fn container(&self, index: impl Borrow<u32>) -> Option<&Container> {
        let containers = &self.app.containers;
        containers.binary_search_by_key(index.borrow(), |container| container.id.index).ok().map(|at| &containers[at])
    }

    pub fn driver(&self) -> Option<&Container> {
        self.drivers().rfind(|driver| driver.id.attempt == self.driver.attempt)
    }

    fn drivers(&self) -> impl DoubleEndedIterator<Item = &Container> {
        self.app.containers.iter().filter(|container| container.role == Role::Driver)
    }

    pub fn tabs(&self) -> Vec<Link> {
        let has_work = self.history.totals.jobs.total > 0;
        let work = ["jobs", "stages", "tasks"].into_iter().filter(|_| has_work);
        let tab = |tab: &str| {
            let label = if tab.is_empty() { "overview" } else { tab };
            Link { href: self.to(tab), label: label.to_owned(), is_current: tab == self.tab }
        };
        [""].into_iter().chain(work).chain(["executors", "events", "logs", "usage", "spec"]).map(tab).collect()
    }

    /// The latest few, if there has been more than one.
    pub fn attempts(&self) -> Vec<Link> {
        let mut attempts = Vec::from_iter(self.drivers().map(|driver| driver.id.attempt));
        attempts.dedup();
        let link = |attempt: &u32| Link {
            // Another attempt has other jobs and stages, and perhaps none.
            href: match self.tab.as_str() {
                tab @ ("executors" | "events" | "logs" | "usage" | "spec") => {
                    format!("applications/{}/{tab}?attempt={attempt}", self.app.id)
                }
                _ => format!("applications/{}?attempt={attempt}", self.app.id),
            },
            label: format!("attempt {attempt}"),
            is_current: *attempt == self.driver.attempt,
        };
        attempts[attempts.len().saturating_sub(8)..].iter().filter(|_| attempts.len() > 1).map(link).collect()
    }

    /// How the attempt that is shown stands, and why.
    fn outcome(&self) -> (AppState, String) {
        let latest = self.drivers().next_back().map(|driver| driver.id.attempt);
        match self.driver().filter(|driver| Some(driver.id.attempt) != latest) {
            Some(Container { id, reason, .. }) => {
                (AppState::Failed, format!("the driver {id} {}", reason.as_deref().unwrap_or("ended")))
            }
            None => match (self.app.state, &self.app.cancelled_by) {
                (state @ AppState::Cancelled, Some(who)) => (state, format!("it was cancelled by {who}")),
                (state, _) => (state, self.app.reason.clone().unwrap_or_default()),
            },
        }
    }

    /// A failed job says more than the exit code that followed it, so it comes first.
    pub fn banner(&self) -> Option<Banner> {
        let link = |label: String, href: String| Link { href, label, is_current: false };
        let (state, whole) = self.outcome();
        let (reason, more) = whole.split_once('\n').unwrap_or((&whole, ""));
        let mut links = Vec::new();
        let (tone, headline, detail) = match (self.history.fatal_job(&whole), state) {
            (Some(Job { id, name, error, .. }), AppState::Failed) => {
                links.push(link(format!("Job {id}"), self.job(id)));
                links.push(link("Failed tasks".into(), self.to("tasks?state=failed")));
                let headline = format!("Job {id} failed: {name}. Then {reason}");
                (AppState::Failed, headline, error.clone().unwrap_or_default())
            }
            (Some(Job { id, name, error, .. }), _) if reason.is_empty() => {
                links.push(link(format!("Job {id}"), self.job(id)));
                let others = self.history.totals.jobs.failed.saturating_sub(1);
                let others = if others > 0 { format!(", and {} more since", others.exact()) } else { String::new() };
                (AppState::Queued, format!("Job {id} failed: {name}{others}"), error.clone().unwrap_or_default())
            }
            _ if reason.is_empty() => return None,
            (_, state) => {
                let failed = self.history.first_failure.iter();
                links.extend(failed.map(|job| link(format!("Job {} failed earlier", job.id), self.job(job.id))));
                let mut letters = reason.chars();
                let headline = letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect();
                (if state.is_final() { state } else { AppState::Queued }, headline, more.to_owned())
            }
        };
        links.extend(self.driver().filter(|_| tone == AppState::Failed).map(|_| link("Logs".into(), self.to("logs"))));
        Some(Banner { tone, headline, detail: brief(&plain(&detail)), links })
    }
}
