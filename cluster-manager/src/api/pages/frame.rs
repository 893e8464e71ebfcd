//! What surrounds every page: the session, the headers that guard it, and errors in a form that a browser shows.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use askama::Template;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Response};
use stokehold_protocol::ErrorBody;

use super::session::Session;
use super::{ASSETS, sign_in};
use crate::api::access::{User, bearer_token, identify};
use crate::api::error::{ApiError, ApiResult};
use crate::api::refusals::ByCookie;
use crate::api::{Services, Shared};
use crate::tokens::{Caller, Identity};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'self'; frame-ancestors 'none'";
const GUARDS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

/// What `base.html` needs.
pub struct Frame {
    /// The way from this page up to the first.
    pub root: String,
    /// The way from the first page to this one.
    pub here: String,
    pub user: Option<Identity>,
    pub csrf: Option<String>,
    /// Whether the page should keep itself current.
    pub live: bool,
}

impl Frame {
    /// For somebody who is not signed in.
    pub fn at(uri: &Uri) -> Self {
        let root = format!("./{}", "../".repeat(uri.path().matches('/').count().saturating_sub(1)));
        let here = format!(".{}", uri.path_and_query().map_or("/", |path| path.as_str()));
        Self { root, here, user: None, csrf: None, live: false }
    }

    pub fn sections(&self) -> [(&'static str, &'static str); 6] {
        [
            ("", "Applications"),
            ("schedules", "Schedules"),
            ("queues", "Queues"),
            ("nodes", "Nodes"),
            ("usage", "Usage"),
            ("audit", "Audit"),
        ]
    }

    pub fn may_manage(&self, owner: &str, queue: &str) -> bool {
        self.user.as_ref().is_some_and(|user| user.may_manage(owner, queue))
    }

    pub fn may_submit(&self) -> bool {
        self.user.as_ref().is_some_and(Identity::may_submit_somewhere)
    }

    pub fn is_in(&self, section: &str) -> bool {
        let first = self.here.split(['/', '?']).nth(1).unwrap_or_default();
        first == section || (first, section) == ("applications", "")
    }

    /// Changes with the assets, so that browsers may cache them.
    pub fn assets_version(&self) -> u64 {
        static VERSION: LazyLock<u64> = LazyLock::new(|| {
            let mut hasher = DefaultHasher::new();
            ASSETS.hash(&mut hasher);
            hasher.finish()
        });
        *VERSION
    }
}

impl FromRequestParts<Shared> for Frame {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let User(user) = User::from_request_parts(parts, services).await?;
        let csrf = parts.extensions.get::<Session>().map(|session| session.csrf.clone());
        Ok(Self { user: Some(user), csrf, live: true, ..Self::at(&parts.uri) })
    }
}

pub fn render(page: &impl Template) -> ApiResult<Response> {
    let html = page.render().map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok((GUARDS, Html(html)).into_response())
}

#[derive(Template)]
#[template(path = "problem.html")]
struct Problem {
    frame: Frame,
    title: &'static str,
    message: String,
}

fn accept_cookie(services: &Services, request: &mut Request) {
    if bearer_token(request.headers()).is_err()
        && let Some(session) = services.sessions.find(request.headers())
        && let Ok(bearer) = HeaderValue::try_from(format!("Bearer {}", session.token))
    {
        request.headers_mut().insert(header::AUTHORIZATION, bearer);
        request.extensions_mut().insert(session);
        request.extensions_mut().insert(ByCookie);
    }
}

/// Lets a cookie stand for its token in the pages' own forms, each of which is guarded by [`sign_in::Confirmed`].
pub async fn for_forms(State(services): State<Shared>, mut request: Request) -> Request {
    accept_cookie(&services, &mut request);
    request
}

/// A browser's request for a page.
pub struct Visit {
    frame: Frame,
    can_return: bool,
    session: Option<Session>,
}

impl Visit {
    /// Also lets a cookie stand for a token in any request that only reads.
    pub fn begin(services: &Shared, request: &mut Request) -> Option<Box<Self>> {
        let can_return = request.method().is_safe();
        if can_return {
            accept_cookie(services, request);
        }
        let accepted = request.headers().get(header::ACCEPT)?.to_str().ok()?;
        if request.uri().path().starts_with("/api/") || !accepted.contains("text/html") {
            return None;
        }
        let session = services.sessions.find(request.headers());
        Some(Box::new(Self { frame: Frame::at(request.uri()), can_return, session }))
    }

    /// Turns an error into a page, or into the form for signing in.
    pub async fn show_errors(self, services: &Shared, response: Response) -> Response {
        let Self { frame, can_return, session } = self;
        let is_json = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
        match response.status() {
            StatusCode::UNAUTHORIZED if is_json => {
                let next = if can_return { frame.here.clone() } else { String::new() };
                sign_in::form(services, frame, next, None)
            }
            status if is_json && !status.is_success() => {
                let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
                let message = serde_json::from_slice::<ErrorBody>(&body).map(|body| body.message).unwrap_or_default();
                let title = status.canonical_reason().unwrap_or_default();
                let user = match session.as_ref().map(|session| identify(services, &session.token, None)) {
                    Some(Ok(Caller::Named(user))) => Some(*user),
                    _ => None,
                };
                let frame = Frame { user, csrf: session.map(|session| session.csrf), ..frame };
                (status, render(&Problem { frame, title, message })).into_response()
            }
            _ => response,
        }
    }
}
