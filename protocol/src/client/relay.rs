//! Passing somebody else's request on to a manager, and its reply back. Both bodies are streamed.

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;

use super::{Client, ClientError, NO_HEADER};

/// The headers that are about one connection, and not about the request.
const HOP_BY_HOP: [&str; 7] = ["connection", "expect", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"];

fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    HOP_BY_HOP.iter().for_each(|name| drop(headers.remove(*name)));
    headers
}

impl Client {
    /// The request keeps its own token. A reply that is not a manager's is an error, since the caller would take it
    /// for one.
    pub async fn relay(&self, request: Request) -> Result<Response, ClientError> {
        let (head, body) = request.into_parts();
        let path = head.uri.path_and_query().map(|path| path.as_str()).filter(|path| path.starts_with('/'));
        let mut request = self.http.request(head.method, format!("{}{}", self.url(), path.unwrap_or("/")));
        if !body.is_end_stream() {
            request = request.body(reqwest::Body::wrap_stream(body.into_data_stream()));
        }
        let (mut reply, callee) = self.execute(request.headers(end_to_end(head.headers))).await?;
        let status: StatusCode = reply.status();
        if !reply.headers().contains_key(crate::PROTOCOL_HEADER) {
            return Err(super::foreign(&callee, status, NO_HEADER));
        }
        let headers = end_to_end(std::mem::take(reply.headers_mut()));
        let pieces = futures_util::stream::try_unfold((reply, callee), async |(mut reply, callee)| {
            Ok::<_, ClientError>(callee.attend(reply.chunk()).await?.map(|piece| (piece, (reply, callee))))
        });
        let mut response = Response::new(Body::from_stream(pieces));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }
}
