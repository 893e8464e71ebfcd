//! What the agent's two services, the artifact cache and the shuffle keeper, have in common.

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use stokehold_protocol::{ClientError, ErrorBody, Pass};

/// A caller's token, and the pass to grant once the manager has vouched for it.
pub struct Bearer(pub String, pub Pass);

impl<S: Sync> FromRequestParts<S> for Bearer {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        let token =
            parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        let token = token.ok_or(Failure(StatusCode::UNAUTHORIZED, "a token is needed".into()))?;
        Ok(Self(token.to_owned(), parts.extensions.get().cloned().unwrap_or_default()))
    }
}

/// A 5xx status asks a supervisor to try again; any other is final.
pub struct Failure(pub StatusCode, pub String);

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        let status = error.status().and_then(|status| StatusCode::from_u16(status).ok());
        Self(status.filter(StatusCode::is_client_error).unwrap_or(StatusCode::BAD_GATEWAY), error.to_string())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(ErrorBody { message: self.1, field: None })).into_response()
    }
}
