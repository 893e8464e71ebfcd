//! Who may do what.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use stokehold_protocol::{AppId, ContainerId};

use super::Shared;
use super::error::{ApiError, ApiResult};
use crate::Services;
use crate::tokens::Caller;

impl FromRequestParts<Shared> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let refuse = |message: &str| ApiError::new(StatusCode::UNAUTHORIZED, message);
        let value = parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let (_, token) = value
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| refuse("a token is needed: send the header Authorization: Bearer TOKEN"))?;
        services.tokens.identify(token.trim()).ok_or_else(|| refuse("the token is not one that this manager accepts"))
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
