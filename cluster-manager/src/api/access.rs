//! Who may do what.

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use stokehold_protocol::{AppId, ContainerId, NodeName};

use super::Shared;
use super::error::{ApiError, ApiResult};
use crate::Services;
use crate::tokens::Caller;

impl FromRequestParts<Shared> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let refusal = || ApiError::new(StatusCode::UNAUTHORIZED, "the token is not one that this manager accepts");
        services.tokens.identify(bearer_token(&parts.headers)?).ok_or_else(refusal)
    }
}

fn bearer_token(headers: &HeaderMap) -> ApiResult<&str> {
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
            return Admin::from_request_parts(parts, services).await.map(|_| Self(node));
        };
        match accounts.vouch_for(&node, bearer_token(&parts.headers)?).await {
            Ok(true) => Ok(Self(node)),
            Ok(false) => {
                Err(ApiError::new(StatusCode::FORBIDDEN, "on Kubernetes, only the chart's own agents can join"))
            }
            Err(error) => {
                Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, format!("cannot check the token: {error}")))
            }
        }
    }
}

/// Proof that the request carried the admin token.
pub struct Admin;

impl FromRequestParts<Shared> for Admin {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let caller = Caller::from_request_parts(parts, services).await?;
        caller.must_be(Caller::Admin).map(|()| Self)
    }
}

impl Caller {
    pub fn must_be(self, expected: Self) -> ApiResult<()> {
        if self == expected { Ok(()) } else { Err(self.forbidden()) }
    }

    /// Admits the admin, and the application's own containers while they live.
    pub async fn must_own(self, app: AppId, services: &Services) -> ApiResult<()> {
        match self {
            Self::Admin => Ok(()),
            Self::Container(id) if id.app == app => must_live(id, services).await,
            _ => Err(self.forbidden()),
        }
    }

    pub fn forbidden(self) -> ApiError {
        let message = match self {
            Self::Admin => "this call needs the token of the container that it is about".to_owned(),
            Self::Bootstrap(id) => format!("this token is good only for claiming container {id}"),
            Self::Container(id) => format!("this token is good only for what container {id} does within {}", id.app),
        };
        ApiError::new(StatusCode::FORBIDDEN, message)
    }
}

pub async fn must_live(id: ContainerId, services: &Services) -> ApiResult<()> {
    Ok(services.control.read(move |state| state.cluster.live_container(id).map(drop)).await??)
}
