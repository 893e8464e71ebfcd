//! Who may do what.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use stokehold_protocol::{AppId, ContainerId, NodeName, Pass, Token, TokenRole};

use super::Shared;
use super::error::{ApiError, ApiResult};
use crate::Services;
use crate::tokens::Caller;

impl FromRequestParts<Shared> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let refusal = || ApiError::new(StatusCode::UNAUTHORIZED, "the token is not one that this manager accepts");
        services.tokens.identify(bearer_token(&parts.headers)?).ok_or_else(refusal).inspect(|_| grant_pass(parts))
    }
}

/// A connection that has carried a good token is not shed.
fn grant_pass(parts: &Parts) {
    parts.extensions.get().into_iter().for_each(Pass::grant);
}

pub fn bearer_token(headers: &HeaderMap) -> ApiResult<&str> {
    let value = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = value.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    let problem = "a token is needed: send the header Authorization: Bearer TOKEN";
    token.ok_or_else(|| ApiError::new(StatusCode::UNAUTHORIZED, problem))
}

/// Proof that the request comes from the agent of the node in its path.
pub struct AgentOf(pub NodeName);

impl FromRequestParts<Shared> for AgentOf {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let node = Path::from_request_parts(parts, services).await;
        let Path(node) = node.map_err(|rejection| ApiError::new(rejection.status(), rejection.body_text()))?;
        let Some(accounts) = &services.agent_accounts else {
            let caller = Caller::from_request_parts(parts, services).await?;
            let is_allowed = caller.is(TokenRole::Node) || caller.is(TokenRole::Admin);
            return if is_allowed { Ok(Self(node)) } else { Err(caller.forbidden()) };
        };
        match accounts.vouch_for(&node, bearer_token(&parts.headers)?).await {
            Ok(true) => {
                grant_pass(parts);
                Ok(Self(node))
            }
            Ok(false) => {
                Err(ApiError::new(StatusCode::FORBIDDEN, "on Kubernetes, only the chart's own agents can join"))
            }
            Err(error) => {
                Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, format!("cannot check the token: {error}")))
            }
        }
    }
}

/// Proof that the request carried an admin's token.
pub struct Admin;

impl FromRequestParts<Shared> for Admin {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let caller = Caller::from_request_parts(parts, services).await?;
        if caller.is(TokenRole::Admin) { Ok(Self) } else { Err(caller.forbidden()) }
    }
}

/// Proof that the request carried a user's token or an admin's.
pub struct User(pub Arc<Token>);

impl FromRequestParts<Shared> for User {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        match Caller::from_request_parts(parts, services).await? {
            Caller::Named(token) if token.role != TokenRole::Node => Ok(Self(token)),
            caller => Err(caller.forbidden()),
        }
    }
}

/// Proof that the request may read metrics. Any user may, as they may see nodes and queues.
pub struct Observer;

impl FromRequestParts<Shared> for Observer {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        match Caller::from_request_parts(parts, services).await? {
            Caller::Metrics => Ok(Self),
            _ => User::from_request_parts(parts, services).await.map(|_| Self),
        }
    }
}

impl User {
    /// Whose applications it sees, if not everybody's.
    pub fn confined_to(&self) -> Option<&str> {
        (self.0.role != TokenRole::Admin).then_some(&self.0.name)
    }
}

impl Caller {
    pub fn must_be(&self, expected: Self) -> ApiResult<()> {
        if *self == expected { Ok(()) } else { Err(self.forbidden()) }
    }

    /// Admits admins, the user who submitted the application, and its own containers while they live.
    pub async fn must_own(&self, app: AppId, services: &Services) -> ApiResult<()> {
        match self {
            _ if self.is(TokenRole::Admin) => Ok(()),
            Self::Named(token) if token.role == TokenRole::User => {
                let owner = services.control.read(move |state| state.with_app(app, |app| app.submission.owner.clone()));
                let is_own = owner.await??.ok_or_else(|| ApiError::no_such_app(app))? == token.name;
                let refusal =
                    || ApiError::new(StatusCode::FORBIDDEN, format!("{app} does not belong to {}", token.name));
                is_own.then_some(()).ok_or_else(refusal)
            }
            Self::Container(id) if id.app == app => must_live(*id, services).await,
            _ => Err(self.forbidden()),
        }
    }

    pub fn forbidden(&self) -> ApiError {
        let message = match self {
            _ if self.is(TokenRole::Admin) => "this call needs the token of the container that it is about".to_owned(),
            Self::Named(token) => {
                format!("the token {} has the role {}, which may not do this", token.name, token.role)
            }
            Self::Metrics => "this token is good only for reading /metrics".to_owned(),
            Self::Bootstrap(id) => format!("this token is good only for claiming container {id}"),
            Self::Container(id) => format!("this token is good only for what container {id} does within {}", id.app),
        };
        ApiError::new(StatusCode::FORBIDDEN, message)
    }
}

pub async fn must_live(id: ContainerId, services: &Services) -> ApiResult<()> {
    Ok(services.control.read(move |state| state.cluster.live_container(id).map(drop)).await??)
}
