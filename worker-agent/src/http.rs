//! What the agent's two services, the artifact cache and the shuffle keeper, have in common.

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use stokehold_protocol::{ClientError, ErrorBody};
use tokio::net::TcpListener;

/// Serves for the rest of the process's life.
pub fn serve(listener: TcpListener, router: Router) {
    tokio::spawn(
        axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), router.into_make_service()).into_future(),
    );
}

pub fn bearer_token(headers: &HeaderMap) -> Result<&str, Failure> {
    let token = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    token.ok_or(Failure(StatusCode::UNAUTHORIZED, "a token is needed".into()))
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
