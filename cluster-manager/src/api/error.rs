//! Errors as the API shows them: JSON with a message.

use std::io::ErrorKind;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use stokehold_protocol::{AppId, ErrorBody, SpecError};

use crate::cluster::Refusal;
use crate::control::{Stopped, Unchanged};
use crate::store::StoreError;

pub type ApiResult<T> = Result<T, ApiError>;

#[derive(Debug, thiserror::Error)]
#[error("{}", body.message)]
pub struct ApiError {
    status: StatusCode,
    body: ErrorBody,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, body: ErrorBody { message: message.to_string(), field: None } }
    }

    pub fn no_such_app(id: AppId) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("there is no application {id}"))
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        // A full disk refuses a great many calls, and is logged once.
        if self.status.is_server_error() && self.status != StatusCode::INSUFFICIENT_STORAGE {
            tracing::error!("{self}");
        }
        let mut response = (self.status, Json(self.body)).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl From<SpecError> for ApiError {
    fn from(error: SpecError) -> Self {
        Self {
            status: StatusCode::BAD_REQUEST,
            body: ErrorBody { message: error.to_string(), field: Some(error.field) },
        }
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Ended(_) => Self::new(StatusCode::GONE, refusal),
            Refusal::Conflict(_) => Self::new(StatusCode::CONFLICT, refusal),
            Refusal::Full(_) => Self::new(StatusCode::TOO_MANY_REQUESTS, refusal),
            Refusal::Invalid(error) => error.into(),
        }
    }
}

impl From<Stopped> for ApiError {
    fn from(stopped: Stopped) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, stopped)
    }
}

impl From<Unchanged> for ApiError {
    fn from(error: Unchanged) -> Self {
        match error {
            Unchanged::Stopped(stopped) => stopped.into(),
            Unchanged::Unwritable(_) => Self::new(StatusCode::INSUFFICIENT_STORAGE, error),
        }
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Self::new(status_if(error.may_pass()), format!("the manager cannot use its store: {error}"))
    }
}

impl From<std::io::Error> for ApiError {
    fn from(error: std::io::Error) -> Self {
        let is_full = matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
        Self::new(status_if(is_full), format!("the manager cannot use its data folder: {error}"))
    }
}

fn status_if(disk_is_full: bool) -> StatusCode {
    if disk_is_full { StatusCode::INSUFFICIENT_STORAGE } else { StatusCode::INTERNAL_SERVER_ERROR }
}

/// Gives axum's own refusals (an unknown route, a bad path, query or body) the same shape as ours.
pub async fn as_json(response: Response) -> Response {
    let is_ours = |kind: &HeaderValue| kind == "application/json" || kind.as_bytes().starts_with(b"text/html");
    if response.headers().get(header::CONTENT_TYPE).is_some_and(is_ours) || !response.status().is_client_error() {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let text = axum::body::to_bytes(body, 16 << 10).await.unwrap_or_default();
    let message = if text.is_empty() { head.status.to_string() } else { String::from_utf8_lossy(&text).into_owned() };
    head.headers.remove(header::CONTENT_TYPE);
    head.headers.remove(header::CONTENT_LENGTH);
    (head.headers, ApiError::new(head.status, message)).into_response()
}
