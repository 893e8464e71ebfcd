//! Connections for threads that block: tasks that fetch blocks, and the threads that serve them.

use std::io::{self, BufReader, IoSlice, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use rustls::{ClientConnection, ServerConnection, StreamOwned};

use super::credentials::{Credentials, Service};
use super::{Accepted, credentials};

pub type Connection = StreamOwned<ClientConnection, Socket>;
pub type Served = StreamOwned<ServerConnection, Socket>;

/// It has a buffer because rustls reads 4 KiB at a time.
pub struct Socket(BufReader<TcpStream>);

impl Credentials {
    /// The connection fails whenever its peer is silent for `patience`.
    pub fn connect(&self, address: &str, service: Service, patience: Duration) -> io::Result<Connection> {
        let mut socket = Err(io::Error::other(format!("{address} has no IP address")));
        for address in address.to_socket_addrs()? {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&address, patience));
        }
        let (socket, (config, name)) = (socket?, self.client(service));
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(patience))?;
        socket.set_write_timeout(Some(patience))?;
        let mut socket = Socket(BufReader::with_capacity(64 << 10, socket));
        let mut tls = ClientConnection::new(config, name).map_err(io::Error::other)?;
        while tls.is_handshaking() {
            tls.complete_io(&mut socket).map_err(credentials::explain)?;
        }
        Ok(StreamOwned::new(tls, socket))
    }
}

impl Socket {
    /// Takes a connection out of its runtime.
    pub fn detach(stream: Accepted) -> io::Result<Served> {
        let (socket, tls) = stream.into_inner();
        let socket = socket.into_std()?;
        socket.set_nonblocking(false)?;
        Ok(StreamOwned::new(tls, Self(BufReader::new(socket))))
    }
}

/// A time-out is `WouldBlock`, which rustls would take for a socket that never blocks.
fn timed_out(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::WouldBlock { io::ErrorKind::TimedOut.into() } else { error }
}

impl Read for Socket {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).map_err(timed_out)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, pieces: &[IoSlice]) -> io::Result<usize> {
        self.0.get_mut().write_vectored(pieces).map_err(timed_out)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
