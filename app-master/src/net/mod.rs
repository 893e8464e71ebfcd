//! Connections between the processes of one application. Each starts with a handshake and then carries frames.

mod frame;
mod handshake;
mod messages;

use std::io::{self, BufReader, BufWriter};
use std::net::{Ipv6Addr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

pub(crate) use frame::{MAX_PAYLOAD, read_frame, read_frame_async, write_frame};
pub(crate) use handshake::{Credentials, Service};
pub(crate) use messages::{HandOverNews, Register, ToDriver, ToExecutor};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);
const BUFFER: usize = 64 << 10;

/// A connection whose peer has proved the application's secret and executable.
pub(crate) struct Connection {
    pub reader: BufReader<TcpStream>,
    pub writer: BufWriter<TcpStream>,
}

impl Connection {
    fn after(mut stream: TcpStream, handshake: impl FnOnce(&mut TcpStream) -> io::Result<()>) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
        handshake(&mut stream)?;
        stream.set_read_timeout(None)?;
        let reader = BufReader::with_capacity(BUFFER, stream.try_clone()?);
        Ok(Self { reader, writer: BufWriter::with_capacity(BUFFER, stream) })
    }
}

/// The `host:port` at which other containers reach `listener`.
pub(crate) fn advertised(host: &str, listener: &TcpListener) -> io::Result<String> {
    Ok(authority(host, listener.local_addr()?.port()))
}

pub(crate) fn authority(host: &str, port: u16) -> String {
    if host.parse::<Ipv6Addr>().is_ok() { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

pub(crate) fn connect(address: &str, credentials: &Credentials, service: Service) -> io::Result<Connection> {
    let mut stream = Err(io::Error::other(format!("{address} has no IP address")));
    for address in address.to_socket_addrs()? {
        stream = stream.or_else(|_| TcpStream::connect_timeout(&address, HANDSHAKE_TIMEOUT));
    }
    Connection::after(stream?, |stream| credentials.greet(stream, service))
}

/// Accepts peers for the rest of the process's life, and runs `handle` on a thread for each that proves itself.
pub(crate) fn serve(
    listener: TcpListener,
    credentials: Arc<Credentials>,
    service: Service,
    handle: impl Fn(Connection) -> io::Result<()> + Send + Sync + 'static,
) -> io::Result<()> {
    let handle = Arc::new(handle);
    let accept = move || {
        let (stream, peer) = listener.accept()?;
        let (credentials, handle) = (Arc::clone(&credentials), Arc::clone(&handle));
        thread::Builder::new().name("stokehold-peer".into()).spawn(move || {
            let connection = Connection::after(stream, |stream| credentials.admit(stream, service));
            if let Err(error) = connection.and_then(&*handle) {
                tracing::debug!(%peer, %error, "connection ended");
            }
        })
    };
    let accept_forever = move || {
        loop {
            if let Err(error) = accept() {
                tracing::warn!(%error, "cannot accept a connection");
                // Out of descriptors or threads: trying again at once would only spin.
                thread::sleep(Duration::from_millis(100));
            }
        }
    };
    thread::Builder::new().name("stokehold-accept".into()).spawn(accept_forever).map(drop)
}
