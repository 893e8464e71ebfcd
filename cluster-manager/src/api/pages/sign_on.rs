//! Single sign-on: sending a browser to the provider, and taking it back.

use axum::Extension;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use serde::Deserialize;
use stokehold_protocol::{Token, TokenRole};

use super::frame::Frame;
use super::sign_in::{form, welcome};
use crate::api::error::{ApiError, ApiResult};
use crate::api::refusals::Witness;
use crate::api::{Services, Shared};
use crate::control::now;
use crate::sign_on::{Attempt, Person, SignOn};
use crate::tokens::Identity;

/// The address to return to travels in a cookie, which browsers limit to 4 KiB.
const LONGEST_NEXT: usize = 2000;

fn settings(services: &Services) -> ApiResult<SignOn> {
    let absent = || ApiError::new(StatusCode::NOT_FOUND, "this manager has no signOn in its settings");
    services.config().sign_on.clone().ok_or_else(absent)
}

#[derive(Deserialize)]
pub struct Start {
    #[serde(default)]
    next: String,
}

pub async fn begin(
    State(services): State<Shared>,
    uri: Uri,
    Query(Start { next }): Query<Start>,
) -> ApiResult<Response> {
    let (settings, next) = (settings(&services)?, if next.len() > LONGEST_NEXT { String::new() } else { next });
    Ok(match settings.begin().await {
        Ok((provider, attempt)) => {
            let state = serde_json::json!((attempt, next)).to_string();
            let cookie = services.sessions.begin_sign_on(&state, settings.is_over_tls());
            ([(header::SET_COOKIE, cookie)], Redirect::to(provider.as_str())).into_response()
        }
        Err(error) => {
            let problem = ApiError::new(StatusCode::BAD_GATEWAY, format!("{error:#}"));
            form(&services, Frame::at(&uri), next, Some(problem))
        }
    })
}

/// What the provider says.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Answer {
    state: String,
    code: String,
    error: Option<String>,
    error_description: Option<String>,
}

pub async fn finish(
    State(services): State<Shared>,
    Extension(witness): Extension<Witness>,
    uri: Uri,
    headers: HeaderMap,
    Query(answer): Query<Answer>,
) -> ApiResult<Response> {
    let settings = settings(&services)?;
    let begun = services.sessions.find_sign_on(&headers).and_then(|state| serde_json::from_str(&state).ok());
    let (attempt, next) = begun.filter(|(attempt, _): &(Attempt, String)| attempt.state == answer.state).unzip();
    let (next, refusal) = (next.unwrap_or_default(), |why: String| ApiError::new(StatusCode::FORBIDDEN, why));
    let signed_on = async {
        let attempt =
            attempt.ok_or_else(|| refusal("that sign-on was not begun in this browser, or took too long".into()))?;
        if let Some(error) = answer.error_description.or(answer.error) {
            return Err(refusal(format!("the provider refused: {error}")));
        }
        let person = settings.finish(attempt, answer.code).await.map_err(|error| refusal(format!("{error:#}")))?;
        witness.saw_person(&person.name);
        admit(&services, person).await
    };
    let response = match signed_on.await {
        Ok(secret) => welcome(&services, &secret, settings.is_over_tls(), &next),
        Err(problem) => form(&services, Frame::at(&uri), next, Some(problem)),
    };
    Ok((AppendHeaders([(header::SET_COOKIE, services.sessions.end_sign_on())]), response).into_response())
}

/// Returns the secret of the person's new session.
async fn admit(services: &Services, Person { name, subject, groups }: Person) -> ApiResult<String> {
    let (config, refusal) = (services.config(), |why: String| ApiError::new(StatusCode::FORBIDDEN, why));
    let token =
        Token { groups, subject: Some(subject), ..Token::new(name.clone(), TokenRole::User, now().timestamp()) };
    let mut user = Identity::from(token.clone());
    config.entitle(&mut user);
    let is_known = services.tokens.named(&name).is_some_and(|earlier| config.vouches_for(&earlier.token));
    // Somebody who is known is let in with no role too, so that their sessions and schedules lose theirs.
    if !user.is_admin() && user.rights.read.is_empty() && !is_known {
        return Err(refusal(match &token.groups[..] {
            [] => format!("the provider names no group of {name}; an admin can check signOn.scopes and groupsClaim"),
            groups => format!("none of the groups of {name} has a role here: {}", groups.join(", ")),
        }));
    }
    let taken = || refusal(format!("the name {name} is a token's or another person's; an admin can revoke that"));
    let lifetime = config.session_lifetime.0;
    services.named_tokens.sign_on(token, lifetime, move |earlier| !config.vouches_for(earlier)).await?.ok_or_else(taken)
}
