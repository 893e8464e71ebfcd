//! Who may do what.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use stokehold_protocol::{AppId, ContainerId, NodeName, Pass, Role, Token, TokenRole};

use super::error::{ApiError, ApiResult};
use super::{Services, Shared};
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
        let node = path(parts).await?;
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
    pub fn confined_to(&self) -> Option<String> {
        (self.0.role != TokenRole::Admin).then(|| self.0.name.clone())
    }
}

impl Caller {
    pub fn must_be(&self, expected: Self) -> ApiResult<()> {
        if *self == expected { Ok(()) } else { Err(self.forbidden()) }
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

/// Proof that the caller may see the application in the path: an admin, the user who submitted it, or one of its own
/// containers that lives.
pub struct Owned(pub AppId);

impl FromRequestParts<Shared> for Owned {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let caller = Caller::from_request_parts(parts, services).await?;
        Self::check(&caller, path::<Id<_>>(parts).await?.id, services).await
    }
}

impl Owned {
    pub async fn check(caller: &Caller, app: AppId, services: &Services) -> ApiResult<Self> {
        match caller {
            _ if caller.is(TokenRole::Admin) => {}
            Caller::Named(token) if token.role == TokenRole::User => {
                if services.control.submission(app).await?.owner != token.name {
                    return Err(ApiError::new(
                        StatusCode::FORBIDDEN,
                        format!("{app} does not belong to {}", token.name),
                    ));
                }
            }
            Caller::Container(id) if id.app == app => services.control.instruction(*id).await.map(drop)?,
            _ => return Err(caller.forbidden()),
        }
        Ok(Self(app))
    }
}

/// Proof that the request comes from the driver of the application in the path, and that this driver lives.
pub struct DriverOf(pub ContainerId);

impl FromRequestParts<Shared> for DriverOf {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let (caller, app) = (Caller::from_request_parts(parts, services).await?, path::<AppId>(parts).await?);
        match caller {
            Caller::Container(id) if id.app == app && services.control.instruction(id).await?.0 == Role::Driver => {
                Ok(Self(id))
            }
            _ => Err(caller.forbidden()),
        }
    }
}

/// Proof that the request carried the token of the container in the path.
pub struct Itself(pub ContainerId);

impl FromRequestParts<Shared> for Itself {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let (caller, Id { id }) = (Caller::from_request_parts(parts, services).await?, path(parts).await?);
        caller.must_be(Caller::Container(id)).map(|()| Self(id))
    }
}

/// The `{id}` of a path that may have other parts too.
#[derive(Deserialize)]
struct Id<T> {
    id: T,
}

pub async fn path<T: DeserializeOwned + Send>(parts: &mut Parts) -> ApiResult<T> {
    let path = Path::from_request_parts(parts, &()).await;
    path.map(|Path(path)| path).map_err(|rejection| ApiError::new(rejection.status(), rejection.body_text()))
}
