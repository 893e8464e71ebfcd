//! Signing in and out, and proof that a form was sent from our own pages.

use askama::Template;
use axum::body::Bytes;
use axum::extract::{FromRequest, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use stokehold_protocol::{AuditAction, AuditEntry, TokenRole};
use subtle::ConstantTimeEq;

use super::frame::{Frame, render};
use super::session::Session;
use crate::api::access::{User, identify};
use crate::api::error::{ApiError, ApiResult};
use crate::api::refusals::Witness;
use crate::api::tokens::end_session;
use crate::api::{Services, Shared};
use crate::control::now;
use crate::tokens::{self, Caller, Identity};

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn {
    frame: Frame,
    next: String,
    /// Where single sign-on starts, if there is any.
    sign_on: Option<String>,
    problem: Option<String>,
}

fn page(services: &Services, frame: Frame, next: String, problem: Option<String>) -> Response {
    let sign_on = services.config().sign_on.as_ref().map(|settings| settings.page("sign-on"));
    render(&SignIn { frame, next, sign_on, problem }).into_response()
}

/// `next` is where to go afterwards, from the first page.
pub fn form(services: &Services, frame: Frame, next: String, problem: Option<ApiError>) -> Response {
    let page = page(services, frame, next, problem.as_ref().map(|problem| sentence(&problem.to_string())));
    problem.unwrap_or_else(|| ApiError::new(StatusCode::UNAUTHORIZED, "sign in")).shown_as(page)
}

fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    // A name at the start keeps its case.
    let is_plain = ["the ", "that ", "this ", "cannot ", "none "].iter().any(|word| text.starts_with(word));
    let first = letters.next().map(|first| if is_plain { first.to_ascii_uppercase() } else { first });
    first.into_iter().chain(letters).chain(['.']).collect()
}

pub async fn show(State(services): State<Shared>, uri: Uri) -> Response {
    page(&services, Frame::at(&uri), String::new(), None)
}

/// Gives the browser its session, and sends it on to `next`.
pub fn welcome(services: &Services, secret: &str, is_secure: bool, next: &str) -> Response {
    // Whatever follows "./" stays on this host.
    let target = format!("./{}", next.strip_prefix("./").unwrap_or(next));
    let target = if HeaderValue::try_from(&target).is_ok() { &target } else { "./" };
    ([(header::SET_COOKIE, services.sessions.begin(secret, is_secure))], Redirect::to(target)).into_response()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Credentials {
    token: String,
    ticket: Option<String>,
    next: String,
}

pub async fn sign_in(
    State(services): State<Shared>,
    Extension(witness): Extension<Witness>,
    uri: Uri,
    headers: HeaderMap,
    Form(Credentials { token, ticket, next }): Form<Credentials>,
) -> ApiResult<Response> {
    // There is no session yet to tie a secret to, so this trusts the browser to say where the form was.
    if headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none") {
        return Err(foreign_form());
    }
    let refusal = |why| ApiError::new(StatusCode::UNAUTHORIZED, why);
    let token = ticket.map_or_else(|| Some(token.trim().to_owned()), |ticket| services.sessions.redeem(&ticket));
    let token = token.ok_or_else(|| refusal("that link has expired. Sign in with the token"));
    let user = token.and_then(|token| match identify(&services, &token, Some(&witness))? {
        Caller::Named(user) if user.role != TokenRole::Node => Ok(user),
        _ => Err(refusal("that token is for a node, a container or metrics. Use a user's or an admin's")),
    });
    let user = match user {
        Ok(user) => user,
        Err(problem) => return Ok(form(&services, Frame::at(&uri), next, Some(problem))),
    };
    let secret = tokens::new_secret();
    begin_session(&services, &user, tokens::hash(&secret), "in a browser, with a token").await?;
    let is_secure = headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    Ok(welcome(&services, &secret, is_secure, &next))
}

/// `hash` is that of the session's secret, and `how` is for the audit trail.
pub async fn begin_session(services: &Services, user: &Identity, hash: String, how: &str) -> ApiResult<()> {
    let entry = AuditEntry::new(now().timestamp(), user.name(), AuditAction::SignIn, user.name()).with_detail(how);
    let is_theirs = services.named_tokens.sign_in(user, hash, services.config().session_lifetime.0, entry).await?;
    let taken = "somebody else has signed that terminal in as themselves; run `stoke login` there again";
    is_theirs.then_some(()).ok_or_else(|| ApiError::new(StatusCode::CONFLICT, taken))
}

/// The form may be from before a later sign-in in another tab, so the browser's word on where it was is enough.
pub async fn sign_out(
    State(services): State<Shared>,
    user: ApiResult<User>,
    request: Request,
) -> ApiResult<impl IntoResponse> {
    if request.headers().get("sec-fetch-site").is_none_or(|site| site != "same-origin") {
        Confirmed::from_request(request, &services).await?;
    }
    if let Ok(User(user)) = user {
        end_session(&services, &user).await?;
    }
    Ok(([(header::SET_COOKIE, services.sessions.end())], Redirect::to("./")))
}

/// A form, with proof that the request does not rest on a cookie alone, which a browser would also send for another
/// site's form.
pub struct ConfirmedForm<T>(pub T);

/// The same for a form with no fields of its own.
pub type Confirmed = ConfirmedForm<IgnoredAny>;

#[derive(Deserialize)]
struct Confirmation {
    csrf: String,
}

impl<T: DeserializeOwned> FromRequest<Shared> for ConfirmedForm<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, services: &Shared) -> ApiResult<Self> {
        let session = request.extensions().get::<Session>().cloned();
        let body =
            Bytes::from_request(request, services).await.map_err(|why| ApiError::new(why.status(), why.body_text()))?;
        let sent = serde_urlencoded::from_bytes::<Confirmation>(&body).map(|form| form.csrf).unwrap_or_default();
        if session.is_some_and(|session| !bool::from(sent.as_bytes().ct_eq(session.csrf.as_bytes()))) {
            return Err(foreign_form());
        }
        serde_urlencoded::from_bytes(&body).map(Self).map_err(|error| ApiError::new(StatusCode::BAD_REQUEST, error))
    }
}

fn foreign_form() -> ApiError {
    ApiError::new(StatusCode::FORBIDDEN, "the form came from another site or an earlier session; reload its page")
}
