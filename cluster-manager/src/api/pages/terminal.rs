//! Signing a terminal in. `stoke login` makes up a secret and shows a link with its hash. Whoever opens that link and
//! agrees makes the secret a session of theirs, so the manager never sees it before then, and keeps nothing meanwhile.

use std::time::Duration;

use askama::Template;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use stokehold_protocol::{Digest, login_code};

use super::frame::{Frame, render};
use super::sign_in::{Confirmed, begin_session};
use crate::api::Shared;
use crate::api::access::User;
use crate::api::error::{ApiError, ApiResult};
use crate::control::now;
use crate::tokens::Identity;

/// The terminal's session ends with the browser's, so that one should have most of its time left.
const FRESH: Duration = Duration::from_secs(15 * 60);

#[derive(Deserialize)]
pub struct Link {
    key: Digest,
}

#[derive(Template)]
#[template(path = "terminal.html")]
struct Terminal {
    frame: Frame,
    code: String,
    is_allowed: bool,
}

fn check_fresh(user: &Identity) -> ApiResult<()> {
    let is_fresh = user.session.as_ref().is_some_and(|session| now().since(session.signed_in_at) < FRESH);
    is_fresh.then_some(()).ok_or_else(|| ApiError::new(StatusCode::UNAUTHORIZED, "sign in again in a browser first"))
}

pub async fn ask(frame: Frame, User(user): User, Query(Link { key }): Query<Link>) -> ApiResult<Response> {
    check_fresh(&user)?;
    render(&Terminal { frame: Frame { live: false, ..frame }, code: login_code(&key), is_allowed: false })
}

pub async fn allow(
    frame: Frame,
    User(user): User,
    State(services): State<Shared>,
    Query(Link { key }): Query<Link>,
    _: Confirmed,
) -> ApiResult<Response> {
    check_fresh(&user)?;
    let code = login_code(&key);
    begin_session(&services, &user, key.hex(), &format!("in a terminal, with the code {code}")).await?;
    render(&Terminal { frame: Frame { live: false, ..frame }, code, is_allowed: true })
}
