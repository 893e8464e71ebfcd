//! Connections between the processes of one application. Each is encrypted, and carries frames.

mod blocking;
mod credentials;
mod frame;
mod link;
#[cfg(test)]
mod tests;

use std::io;
use std::net::TcpListener;
use std::time::Duration;

use stokehold_protocol::accept_forever;
use stokehold_scheduler::authority;
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

pub use blocking::{Connection, Served, Socket};
pub use credentials::{Credentials, Service};
pub use frame::{read_frame, read_frame_async, write_frame};
pub use link::{Break, Link};

/// The variable that tells an executor where its driver listens.
pub const DRIVER_ADDRESS: &str = "STOKE_DRIVER_ADDRESS";
/// How many connections to one port may be in their handshake. Each may hold 64 KiB.
const LOBBY: usize = 128;

pub type Accepted = server::TlsStream<TcpStream>;
pub type Dialled = client::TlsStream<TcpStream>;

/// The `host:port` at which other containers reach `listener`.
pub fn advertised(host: &str, listener: &TcpListener) -> io::Result<String> {
    Ok(authority(host, listener.local_addr()?.port()))
}

pub async fn dial(
    address: &str,
    credentials: &Credentials,
    service: Service,
    patience: Duration,
) -> io::Result<Dialled> {
    let (config, name) = credentials.client(service);
    let connect = async {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        TlsConnector::from(config).connect(name, socket).await.map_err(credentials::explain)
    };
    tokio::time::timeout(patience, connect).await.map_err(|_| io::ErrorKind::TimedOut)?
}

/// Accepts peers for as long as the current runtime lasts, and calls `handle` for each that proves itself.
pub fn serve<F: Future<Output = io::Result<()>> + Send>(
    listener: TcpListener,
    credentials: &Credentials,
    service: Service,
    handle: impl FnOnce(Accepted) -> F + Clone + Send + 'static,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let acceptor = TlsAcceptor::from(credentials.server(service));
    tokio::spawn(accept_forever(listener.try_into()?, LOBBY, move |socket, pass| async move {
        let stream = acceptor.accept(socket).await?;
        pass.grant();
        handle(stream).await.inspect_err(|error| tracing::debug!(%error, "connection ended"))
    }));
    Ok(())
}
