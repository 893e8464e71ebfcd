//! Named tokens, and the session of the caller.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use stokehold_manager_core::Time;
use stokehold_protocol::{
    AuditAction, AuditEntry, ErrorBody, Page, Session, SpecError, Token, TokenRequest, TokenRole, VERSION,
};

use super::access::{Admin, User};
use super::error::{ApiError, ApiResult};
use super::{Services, Shared, submit};
use crate::control;
use crate::tokens::{self, Caller, Identity};

/// Makes a token. Its secret is in this reply and nowhere else.
#[utoipa::path(post, path = "/api/v1/tokens", request_body = TokenRequest,
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat returns the first token")),
    responses((status = 201, body = Token), (status = "4XX", body = ErrorBody)))]
pub async fn create_token(
    Admin(admin): Admin,
    State(services): State<Shared>,
    headers: HeaderMap,
    Json(TokenRequest { name, role, queues, groups, expires_in }): Json<TokenRequest>,
) -> ApiResult<(StatusCode, Json<Token>)> {
    tokens::check_name(&name)?;
    if (role == TokenRole::User) == (queues.is_empty() && groups.is_empty()) {
        let problem = "a user needs at least one, or a group, and other roles have neither";
        return Err(SpecError::new("queues", problem).into());
    }
    if groups.iter().any(|group| group.trim().is_empty()) {
        return Err(SpecError::new("groups", "a name must not be blank").into());
    }
    if expires_in.is_some_and(|span| span.0.is_zero()) {
        return Err(SpecError::new("expiresIn", "must be longer than zero").into());
    }
    let root = services.config().root();
    if let Some(unknown) = queues.iter().find(|queue| root.find(queue).is_none()) {
        return Err(SpecError::new("queues", format!("there is no queue {unknown:?}")).into());
    }
    services.control.check_writable()?;
    let key = submit::idempotency_key(&headers)?;
    let secret = key.map_or_else(tokens::new_secret, |key| services.tokens.secret_for(&name, &key));
    let now = control::now();
    let expires_at = expires_in.map(|span| (now + span.0).timestamp());
    let mut token = Token { queues, groups, expires_at, ..Token::new(name, role, now.timestamp()) };
    let entry = AuditEntry::new(now.timestamp(), admin.name(), AuditAction::CreateToken, &token.name);
    if !services
        .named_tokens
        .add(&secret, token.clone(), entry.with_detail(describe(&services.config().in_effect(token.clone()))))
        .await?
    {
        let asked =
            |token: &Token| (token.role, token.queues.clone(), token.groups.clone(), token.expires_at.is_some());
        match services.tokens.identify(&secret) {
            Some(Caller::Named(first)) if asked(&first.token) == asked(&token) => token = Token::clone(&first.token),
            _ => {
                let message = format!("name: there is a token {:?}; revoke it first to replace it", token.name);
                return Err(ApiError::new(StatusCode::CONFLICT, message));
            }
        }
    }
    Ok((StatusCode::CREATED, Json(Token { secret: Some(secret), ..token })))
}

fn describe(token: &Token) -> String {
    let list = |what: &str, names: &[String]| (!names.is_empty()).then(|| format!("{what} {}", names.join(", ")));
    let expiry = token.expires_at.map(|end| format!("until {end:.0}"));
    let parts =
        [Some(format!("role {}", token.role)), list("queues", &token.queues), list("groups", &token.groups), expiry];
    Vec::from_iter(parts.into_iter().flatten()).join("; ")
}

/// Lists the named tokens, and the people who have signed on.
#[utoipa::path(get, path = "/api/v1/tokens", responses((status = 200, body = Page<Token>), (status = "4XX", body = ErrorBody)))]
pub async fn list_tokens(_: Admin, State(services): State<Shared>) -> ApiResult<Json<Page<Token>>> {
    let (tokens, config) = (services.named_tokens.list().await?, services.config());
    Ok(Json(Page { items: tokens.into_iter().map(|token| config.in_effect(token)).collect(), next: None }))
}

/// Revokes a token, or forgets a person. That ends their sessions, and their applications go on.
#[utoipa::path(delete, path = "/api/v1/tokens/{name}", params(("name" = String, Path)),
    responses((status = 204), (status = "4XX", body = ErrorBody)))]
pub async fn revoke_token(
    Admin(admin): Admin,
    State(services): State<Shared>,
    Path(name): Path<String>,
) -> ApiResult<StatusCode> {
    services.control.check_writable()?;
    let absent = || ApiError::new(StatusCode::NOT_FOUND, format!("there is no named token {name:?}"));
    let entry = AuditEntry::new(control::now().timestamp(), admin.name(), AuditAction::RevokeToken, &name);
    services.named_tokens.revoke(name.clone(), entry).await?.then_some(StatusCode::NO_CONTENT).ok_or_else(absent)
}

/// Says which version the manager is, and whom it takes the caller for.
#[utoipa::path(get, path = "/api/v1/session", operation_id = "show_session", responses((status = 200, body = Session), (status = "4XX", body = ErrorBody)))]
pub async fn session(caller: Caller, State(services): State<Shared>) -> ApiResult<Json<Session>> {
    let settings_error = services.settings.borrow().error.clone().filter(|_| caller.is(TokenRole::Admin));
    let (user, container) = match caller {
        Caller::Named(user) => (Some(user), None),
        Caller::Container(id) => services.control.instruction(id).await.map(|_| (None, Some(id)))?,
        Caller::Metrics | Caller::Bootstrap(_) => return Err(caller.forbidden()),
    };
    Ok(Json(Session {
        version: VERSION.to_owned(),
        token: user.as_ref().map(|user| Token { role: user.role, ..Token::clone(&user.token) }),
        expires_at: user.as_ref().and_then(|user| user.expires_at()).map(Time::timestamp),
        rights: user.map(|user| user.rights).unwrap_or_default(),
        container,
        settings_error,
    }))
}

/// Ends the session whose token the request has, such as one from `stoke login`.
#[utoipa::path(delete, path = "/api/v1/session", operation_id = "end_session", responses((status = 204), (status = "4XX", body = ErrorBody)))]
pub async fn sign_out(User(user): User, State(services): State<Shared>) -> ApiResult<StatusCode> {
    let refusal =
        || ApiError::new(StatusCode::CONFLICT, "this is a named token and no session; an admin can revoke it");
    end_session(&services, &user).await?.then_some(StatusCode::NO_CONTENT).ok_or_else(refusal)
}

/// `false` means that they came with no session.
pub async fn end_session(services: &Services, user: &Identity) -> ApiResult<bool> {
    let Some(session) = user.session.clone() else { return Ok(false) };
    let entry = AuditEntry::new(control::now().timestamp(), user.name(), AuditAction::SignOut, user.name());
    Ok(services.named_tokens.sign_out(session, entry).await.map(|()| true)?)
}
