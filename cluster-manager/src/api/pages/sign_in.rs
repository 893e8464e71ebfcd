//! Signing in and out, and proof that a form was sent from our own pages.

use askama::Template;
use axum::Form;
use axum::body::Bytes;
use axum::extract::{FromRequest, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use stokehold_protocol::TokenRole;
use subtle::ConstantTimeEq;

use super::frame::{Frame, render};
use super::session::Session;
use crate::api::Shared;
use crate::api::error::{ApiError, ApiResult};

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn {
    frame: Frame,
    next: String,
    problem: Option<&'static str>,
}

/// `next` is where to go afterwards, from the first page.
pub fn form(frame: Frame, next: String, problem: Option<&'static str>) -> impl IntoResponse {
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], render(&SignIn { frame, next, problem }))
}

pub async fn show(uri: Uri) -> ApiResult<Response> {
    render(&SignIn { frame: Frame::at(&uri), next: String::new(), problem: None })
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
    uri: Uri,
    headers: HeaderMap,
    Form(Credentials { token, ticket, next }): Form<Credentials>,
) -> ApiResult<Response> {
    // There is no session yet to tie a secret to, so this trusts the browser to say where the form was.
    if headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none") {
        return Err(foreign_form());
    }
    let token = ticket.map_or_else(|| Some(token.trim().to_owned()), |ticket| services.sessions.redeem(&ticket));
    let problem = match token.map(|token| (services.tokens.identify(&token), token)) {
        Some((Some(caller), token)) if caller.is(TokenRole::Admin) || caller.is(TokenRole::User) => {
            let is_secure = headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
            let cookie = [(header::SET_COOKIE, services.sessions.begin(&token, is_secure))];
            // Whatever follows "./" stays on this host.
            let target = format!("./{}", next.strip_prefix("./").unwrap_or(&next));
            let target = if HeaderValue::try_from(&target).is_ok() { &target } else { "./" };
            return Ok((cookie, Redirect::to(target)).into_response());
        }
        Some((Some(_), _)) => "That token is for a node, a container or metrics. Use a user's or an admin's.",
        Some((None, _)) => "That token is not one that this manager accepts.",
        None => "That link has expired. Sign in with the token.",
    };
    Ok(form(Frame::at(&uri), next, Some(problem)).into_response())
}

/// The form may be from before a later sign-in in another tab, so the browser's word on where it was is enough.
pub async fn sign_out(State(services): State<Shared>, request: Request) -> ApiResult<impl IntoResponse> {
    if request.headers().get("sec-fetch-site").is_none_or(|site| site != "same-origin") {
        Confirmed::from_request(request, &services).await?;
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
