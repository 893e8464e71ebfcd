//! Making, listing and revoking named tokens.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use stokehold_protocol::{ErrorBody, Page, Session, SpecError, Token, TokenRequest, TokenRole, VERSION};

use super::access::Admin;
use super::error::{ApiError, ApiResult};
use super::{Shared, submit};
use crate::control;
use crate::tokens::{self, Caller};

/// Makes a token. Its secret is in this reply and nowhere else.
#[utoipa::path(post, path = "/api/v1/tokens", request_body = TokenRequest,
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat returns the first token")),
    responses((status = 201, body = Token), (status = "4XX", body = ErrorBody)))]
pub async fn create_token(
    _: Admin,
    State(services): State<Shared>,
    headers: HeaderMap,
    Json(TokenRequest { name, role, queues }): Json<TokenRequest>,
) -> ApiResult<(StatusCode, Json<Token>)> {
    tokens::check_name(&name)?;
    if (role == TokenRole::User) == queues.is_empty() {
        return Err(SpecError::new("queues", "a user needs at least one, and other roles have none").into());
    }
    let root = services.config().root();
    if let Some(unknown) = queues.iter().find(|queue| root.find(queue).is_none()) {
        return Err(SpecError::new("queues", format!("there is no queue {unknown:?}")).into());
    }
    services.control.check_writable()?;
    let key = submit::idempotency_key(&headers)?;
    let secret = key.map_or_else(tokens::new_secret, |key| services.tokens.secret_for(&name, &key));
    let mut token = Token { name, role, queues, created_at: control::now().timestamp(), secret: None };
    if !services.named_tokens.add(&secret, token.clone()).await? {
        match services.tokens.identify(&secret) {
            Some(Caller::Named(first)) if (first.role, &first.queues) == (role, &token.queues) => {
                token = Token::clone(&first)
            }
            _ => {
                let message = format!("name: there is a token {:?}; revoke it first to replace it", token.name);
                return Err(ApiError::new(StatusCode::CONFLICT, message));
            }
        }
    }
    Ok((StatusCode::CREATED, Json(Token { secret: Some(secret), ..token })))
}

/// Lists the named tokens.
#[utoipa::path(get, path = "/api/v1/tokens", responses((status = 200, body = Page<Token>), (status = "4XX", body = ErrorBody)))]
pub async fn list_tokens(_: Admin, State(services): State<Shared>) -> ApiResult<Json<Page<Token>>> {
    Ok(Json(Page { items: services.named_tokens.list().await?, next: None }))
}

/// Revokes a token. Its applications go on.
#[utoipa::path(delete, path = "/api/v1/tokens/{name}", params(("name" = String, Path)),
    responses((status = 204), (status = "4XX", body = ErrorBody)))]
pub async fn revoke_token(_: Admin, State(services): State<Shared>, Path(name): Path<String>) -> ApiResult<StatusCode> {
    services.control.check_writable()?;
    let absent = || ApiError::new(StatusCode::NOT_FOUND, format!("there is no named token {name:?}"));
    services.named_tokens.revoke(name.clone()).await?.then_some(StatusCode::NO_CONTENT).ok_or_else(absent)
}

/// Says which version the manager is, and whom it takes the caller for.
#[utoipa::path(get, path = "/api/v1/session", operation_id = "show_session", responses((status = 200, body = Session), (status = "4XX", body = ErrorBody)))]
pub async fn session(caller: Caller, State(services): State<Shared>) -> ApiResult<Json<Session>> {
    let settings_error = services.settings.borrow().error.clone().filter(|_| caller.is(TokenRole::Admin));
    let (token, container) = match caller {
        Caller::Named(token) => (Some(Token::clone(&token)), None),
        Caller::Container(id) => services.control.instruction(id).await.map(|_| (None, Some(id)))?,
        Caller::Metrics | Caller::Bootstrap(_) => return Err(caller.forbidden()),
    };
    Ok(Json(Session { version: VERSION.to_owned(), token, container, settings_error }))
}
