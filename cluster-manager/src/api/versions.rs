//! Telling a caller that is newer than this manager so, with both versions.

use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use stokehold_protocol::{ErrorBody, PROTOCOL, PROTOCOL_HEADER, VERSION};

use super::error::{ApiError, ApiResult};

/// Refuses a newer protocol. Returns the caller's version, if it is another than this.
pub fn check(request: &Request) -> ApiResult<Option<String>> {
    let theirs = text(request, header::USER_AGENT.as_str()).and_then(|agent| agent.strip_prefix("stokehold/"));
    let protocol = text(request, PROTOCOL_HEADER).and_then(|text| text.parse::<u32>().ok());
    if let Some(protocol) = protocol.filter(|theirs| *theirs > PROTOCOL) {
        let message = format!(
            "this is Stokehold {} with protocol {protocol}, and the manager is {VERSION}, which serves up to protocol \
             {PROTOCOL}; upgrade the manager first",
            theirs.unwrap_or("of an unknown version")
        );
        return Err(ApiError::new(StatusCode::BAD_REQUEST, message));
    }
    Ok(theirs.filter(|theirs| *theirs != VERSION).map(str::to_owned))
}

/// A later version of the same protocol may have asked for a route or a field that does not exist here.
pub async fn mention(theirs: Option<String>, response: Response) -> Response {
    let is_puzzled = matches!(response.status().as_u16(), 400 | 404 | 405 | 422);
    let Some(theirs) = theirs.filter(|_| is_puzzled) else { return response };
    let (head, body) = response.into_parts();
    let body = axum::body::to_bytes(body, 1 << 20).await.unwrap_or_default();
    let Ok(ErrorBody { message, field }) = serde_json::from_slice(&body) else { return (head, body).into_response() };
    let message = format!("{message} (this is Stokehold {theirs}, and the manager is {VERSION})");
    (head.status, axum::Json(ErrorBody { message, field })).into_response()
}

fn text<'a>(request: &'a Request, header: &str) -> Option<&'a str> {
    request.headers().get(header)?.to_str().ok()
}
