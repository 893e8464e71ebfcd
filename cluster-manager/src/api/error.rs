//! Errors as the API shows them: JSON with a message.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use stokehold_protocol::{AppId, ErrorBody, SpecError, server};

use crate::control::ControlError;
use crate::store::{StoreError, Trouble};
use stokehold_manager_core::Refusal;

pub type ApiResult<T> = Result<T, ApiError>;

#[derive(Debug, thiserror::Error)]
#[error("{}", body.message)]
pub struct ApiError {
    status: StatusCode,
    body: ErrorBody,
    /// Whose managers may read of it in the audit trail.
    queue: Option<String>,
    /// The application that the request clashes with.
    rival: Option<AppId>,
}

/// In a response that blames its request, for the audit trail.
#[derive(Clone)]
pub struct Refused {
    pub why: String,
    pub queue: Option<String>,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, body: ErrorBody { message: message.to_string(), field: None }, queue: None, rival: None }
    }

    pub fn in_queue(self, queue: &str) -> Self {
        Self { queue: Some(queue.to_owned()), ..self }
    }

    /// The response with this error's status, and with a page in place of its JSON.
    pub fn shown_as(self, page: Response) -> Response {
        let (head, _) = self.into_response().into_parts();
        let mut response = (head.status, head.extensions, page).into_response();
        response
            .headers_mut()
            .extend(head.headers.get(header::WWW_AUTHENTICATE).map(|it| (header::WWW_AUTHENTICATE, it.clone())));
        response
    }

    /// Whether the same request may succeed later, with nothing changed.
    pub fn may_pass(&self) -> bool {
        self.status.is_server_error() || self.status == StatusCode::TOO_MANY_REQUESTS
    }

    /// The same, with its field named as it is in a larger document.
    pub fn renamed(&self, name: impl FnOnce(&str) -> String) -> Self {
        let ErrorBody { message, field } = &self.body;
        match field.as_ref().and_then(|field| Some((field, message.strip_prefix(field)?.strip_prefix(": ")?))) {
            Some((field, problem)) => SpecError::new(name(field), problem).into(),
            None => Self { body: self.body.clone(), queue: self.queue.clone(), ..*self },
        }
    }
}

/// The value of a `Location` header that names an application.
pub fn location(app: AppId) -> String {
    format!("/api/v1/applications/{app}")
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        // The caller will try again, and an orderly stop has a few of these.
        if self.status == StatusCode::SERVICE_UNAVAILABLE {
            tracing::warn!("{self}");
            return server::unavailable(self);
        }
        // A full disk refuses a great many calls, and is logged once.
        if self.status.is_server_error() && self.status != StatusCode::INSUFFICIENT_STORAGE {
            tracing::error!("{self}");
        }
        let refused =
            self.status.is_client_error().then(|| Refused { why: self.body.message.clone(), queue: self.queue });
        let rival = self.rival.map(|app| [(header::LOCATION, location(app))]);
        let mut response = (self.status, rival, refused.map(Extension), Json(self.body)).into_response();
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
            queue: None,
            rival: None,
        }
    }
}

impl From<ControlError> for ApiError {
    fn from(error: ControlError) -> Self {
        let status = match error {
            ControlError::Refused(Refusal::Invalid(error)) => return error.into(),
            ControlError::Refused(Refusal::Ended(_)) => StatusCode::GONE,
            ControlError::Refused(Refusal::Conflict(_)) => StatusCode::CONFLICT,
            ControlError::Refused(Refusal::Full(_)) => StatusCode::TOO_MANY_REQUESTS,
            ControlError::KeyUsed { app, .. } => {
                return Self { rival: Some(app), ..Self::new(StatusCode::CONFLICT, error) };
            }
            ControlError::NoSuchApp(_) => StatusCode::NOT_FOUND,
            ControlError::Stopped(_) => StatusCode::SERVICE_UNAVAILABLE,
            ControlError::Unwritable(_) => StatusCode::INSUFFICIENT_STORAGE,
            ControlError::Store(ref error) => match error.trouble {
                Trouble::Full => StatusCode::INSUFFICIENT_STORAGE,
                Trouble::Away => StatusCode::SERVICE_UNAVAILABLE,
                Trouble::Lasting => StatusCode::INTERNAL_SERVER_ERROR,
            },
        };
        Self::new(status, error)
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        ControlError::from(error).into()
    }
}

impl From<std::io::Error> for ApiError {
    fn from(error: std::io::Error) -> Self {
        StoreError::from(error).into()
    }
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
