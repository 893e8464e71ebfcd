//! The HTTP server of the manager and of the agents.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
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
    let mut first = [0];
    let tls = match encryption {
        Encryption::None => None,
        Encryption::Required(config) => Some(config.borrow().clone()),
        Encryption::Offered(config) => {
            socket.peek(&mut first).await.map(|_| (first == [TLS_HANDSHAKE]).then_some(config))?
        }
    };
    match tls {
        // Boxed, so that a plain connection's task has no room for it.
        Some(config) => {
            Box::pin(async { answer(TlsAcceptor::from(config).accept(socket).await?, pass, router).await }).await
        }
        None => answer(socket, pass, router).await,
    }
}

async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin, pass: Pass, router: Router) -> io::Result<()> {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<_>| {
        request.extensions_mut().insert(pass.clone());
        let reply = router.call(request);
        async {
            let Ok(mut reply) = reply.await;
            reply.headers_mut().insert(PROTOCOL_HEADER, PROTOCOL.into());
            Ok::<_, Infallible>(reply)
        }
    });
    let mut server = http1::Builder::new();
    let connection =
        server.timer(TokioTimer::new()).header_read_timeout(IDLE).serve_connection(TokioIo::new(stream), service);
    connection.await.map_err(io::Error::other)
}
