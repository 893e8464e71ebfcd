//! Passing a gRPC call on to another server, and its reply back. Both are streamed, and the reply keeps its trailers.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use tokio_rustls::rustls::ClientConfig;

/// How much of one reply, and of all on a connection, may wait here for a slow client.
const STREAM_WINDOW: u32 = 4 << 20;
const CONNECTION_WINDOW: u32 = 16 << 20;
/// gRPC's servers hang up on whoever pings more often than every five minutes, so silence is left to TCP to find.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub struct GrpcRelay(reqwest::Client);

impl GrpcRelay {
    /// `tls` judges the servers that have an https URL.
    pub fn new(tls: Option<ClientConfig>) -> reqwest::Result<Self> {
        let builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(5))
            .tcp_keepalive(KEEP_ALIVE)
            .http2_prior_knowledge()
            .http2_initial_stream_window_size(STREAM_WINDOW)
            .http2_initial_connection_window_size(CONNECTION_WINDOW)
            .http2_max_frame_size(1 << 20)
            .http2_max_header_list_size(1 << 20);
        let builder = match tls {
            Some(mut tls) => {
                tls.alpn_protocols = vec![b"h2".into()];
                builder.tls_backend_preconfigured(tls)
            }
            None => builder.tls_certs_only([]),
        };
        builder.build().map(Self)
    }

    /// `server` is a URL with no path.
    pub async fn pass(&self, server: &str, call: Request) -> reqwest::Result<Response> {
        let (head, body) = call.into_parts();
        let onward = self.0.post(format!("{server}{}", head.uri.path())).headers(head.headers);
        let reply = onward.body(reqwest::Body::wrap_stream(body.into_data_stream())).send().await?;
        Ok(Response::from(reply).map(Body::new))
    }
}
