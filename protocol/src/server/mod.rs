//! The HTTP server of the manager and of the agents. It speaks HTTP/1, and HTTP/2 to those who speak nothing else.

pub mod grpc;

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::server::conn::{http1, http2};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use nix::sys::resource::{Resource, getrlimit};
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use crate::{ErrorBody, PROTOCOL, PROTOCOL_HEADER, Pass, accept_forever};

/// The lobby takes a quarter of the descriptors that the process may have, up to this.
const LARGEST_LOBBY: u64 = 1024;
/// How long a connection may go without a request. Clients and proxies give up theirs sooner, so they close first.
const IDLE: Duration = Duration::from_secs(120);
/// How every TLS connection starts, and no HTTP request.
const TLS_HANDSHAKE: u8 = 0x16;
/// How every HTTP/2 connection starts.
const HTTP2_PREFACE: [u8; 3] = *b"PRI";

/// What a server with TLS offers, in the order that it prefers them. Of the usual clients only gRPC's get HTTP/2.
pub fn application_protocols() -> Vec<Vec<u8>> {
    ["http/1.1", "http/1.0", "h2"].map(Vec::from).into()
}

/// What a port speaks.
#[derive(Clone)]
pub enum Encryption {
    None,
    /// TLS, with the latest of these settings.
    Required(watch::Receiver<Arc<ServerConfig>>),
    /// Whichever the caller speaks.
    Offered(Arc<ServerConfig>),
}

/// Each request has its connection's [`Pass`] as an extension, for whoever checks its token. Each reply is marked.
pub async fn serve(listener: TcpListener, router: Router, encryption: Encryption) -> Infallible {
    // Otherwise its routes would be built again for each request.
    let router = router.with_state(());
    let room = getrlimit(Resource::RLIMIT_NOFILE).map_or(LARGEST_LOBBY, |(most, _)| LARGEST_LOBBY.min(most / 4));
    accept_forever(listener, room as usize, move |socket, pass| welcome(socket, pass, router, encryption)).await
}

/// Asks the caller to try again. It closes the connection, so that a load balancer may then choose another server.
pub fn unavailable(message: impl ToString) -> Response {
    let body = serde_json::json!(ErrorBody { message: message.to_string(), field: None }).to_string();
    let headers =
        [(header::CONTENT_TYPE, "application/json"), (header::RETRY_AFTER, "1"), (header::CONNECTION, "close")];
    (StatusCode::SERVICE_UNAVAILABLE, headers, body).into_response()
}

async fn welcome(socket: TcpStream, pass: Pass, router: Router, encryption: Encryption) -> io::Result<()> {
    let mut first = [0; HTTP2_PREFACE.len()];
    socket.peek(&mut first).await?;
    let tls = match encryption {
        Encryption::None => None,
        Encryption::Required(config) => Some(config.borrow().clone()),
        Encryption::Offered(config) => (first[0] == TLS_HANDSHAKE).then_some(config),
    };
    let Some(config) = tls else { return answer(socket, first == HTTP2_PREFACE, pass, router).await };
    // Boxed, so that a plain connection's task has no room for it.
    Box::pin(async {
        let stream = TlsAcceptor::from(config).accept(socket).await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        answer(stream, is_http2, pass, router).await
    })
    .await
}

async fn answer(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    is_http2: bool,
    pass: Pass,
    router: Router,
) -> io::Result<()> {
    let (router, stream) = (TowerToHyperService::new(router), TokioIo::new(stream));
    let service = service_fn(move |mut request: hyper::Request<_>| {
        request.extensions_mut().insert(pass.clone());
        let (is_call, reply) = (grpc::is_call(&request), router.call(request));
        async move {
            let Ok(mut reply) = reply.await;
            reply.headers_mut().insert(PROTOCOL_HEADER, PROTOCOL.into());
            Ok::<_, Infallible>(if is_call { Box::pin(grpc::shape(reply)).await } else { reply })
        }
    });
    let served = if is_http2 {
        let mut server = http2::Builder::new(TokioExecutor::new());
        Box::pin(server.timer(TokioTimer::new()).keep_alive_interval(IDLE).serve_connection(stream, service)).await
    } else {
        http1::Builder::new().timer(TokioTimer::new()).header_read_timeout(IDLE).serve_connection(stream, service).await
    };
    served.map_err(io::Error::other)
}
