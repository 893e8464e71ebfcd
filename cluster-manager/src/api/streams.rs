//! Replies whose length is not known at their start.

use axum::BoxError;
use axum::body::{Body, Bytes};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use stokehold_protocol::{END_HEADER, end_mark};

/// A failure breaks the connection, but a proxy that speaks HTTP/1.0 passes that on as the end. So a caller can ask for
/// a mark after the last piece.
pub fn reply<E: Into<BoxError> + Send + 'static>(
    request: &HeaderMap,
    pieces: impl Stream<Item = Result<Bytes, E>> + Send + 'static,
) -> Response {
    let asked = request.get(END_HEADER).cloned();
    let mark = asked.as_ref().map(|header| Ok(end_mark(header.as_bytes())));
    (asked.map(|header| [(END_HEADER, header)]), Body::from_stream(pieces.chain(stream::iter(mark)))).into_response()
}
