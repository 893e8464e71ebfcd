//! Telling gRPC's clients of errors in the form that they understand, which is a status among the reply's headers.

use std::convert::Infallible;

use axum::body::{Body, HttpBody};
use axum::http::{HeaderMap, HeaderValue, Request, StatusCode, Version, header};
use axum::response::Response;
use futures_util::StreamExt;
use http_body_util::{BodyStream, StreamBody};
use hyper::body::Frame;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::ErrorBody;

const KIND: &str = "application/grpc";
const STATUS: &str = "grpc-status";
/// The one status after which clients try again.
const UNAVAILABLE: u16 = 14;
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
/// Clients take at most 8 KiB of headers, and each byte may take three there.
const MESSAGE_BYTES: usize = 2000;

/// No page can make a browser send such a request to another origin unasked.
pub fn is_call<B>(request: &Request<B>) -> bool {
    request.version() == Version::HTTP_2 && is_grpc(request.headers())
}

fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(KIND.as_bytes()))
}

fn status(code: u16, message: &str) -> HeaderMap {
    let message = utf8_percent_encode(&message[..message.floor_char_boundary(MESSAGE_BYTES)], ESCAPED).to_string();
    let mut headers = HeaderMap::new();
    headers.insert(STATUS, code.into());
    headers.insert("grpc-message", HeaderValue::try_from(message).expect("it is printable ASCII"));
    headers
}

/// Turns a refusal into a status. A reply that breaks off gets one too, since a bare reset would not be retried.
pub(super) async fn shape(reply: Response) -> Response {
    let (mut head, body) = reply.into_parts();
    if head.headers.contains_key(STATUS) {
        return Response::from_parts(head, Body::empty());
    }
    if is_grpc(&head.headers) && !body.is_end_stream() {
        let cut = |error: axum::Error| Frame::trailers(status(UNAVAILABLE, &format!("the reply broke off: {error}")));
        let frames = BodyStream::new(body).map(move |frame| Ok::<_, Infallible>(frame.unwrap_or_else(cut)));
        return Response::from_parts(head, Body::new(StreamBody::new(frames)));
    }
    let said = axum::body::to_bytes(body, 1 << 20).await.unwrap_or_default();
    let message = serde_json::from_slice::<ErrorBody>(&said).map_or_else(|_| head.status.to_string(), |it| it.message);
    let code = match head.status.as_u16() {
        400 => 3,
        403 => 7,
        413 | 429 | 507 => 8,
        409 | 410 => 9,
        404 | 405 => 12,
        503 => UNAVAILABLE,
        401 => 16,
        _ => 13,
    };
    head.status = StatusCode::OK;
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(KIND));
    head.headers.extend(status(code, &message));
    Response::from_parts(head, Body::empty())
}
