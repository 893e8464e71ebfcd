//! Both ends prove that they know the application's secret and run the same executable.
//!
//! ```text
//! client: magic, nonce
//! server: nonce
//! client: executable, HMAC(secret, "client", service, nonces, executable)
//! server: executable, HMAC(secret, "server", service, nonces, executable)    only if the client's proof held
//! ```
//!
//! Every part has a fixed size, so nothing is parsed or allocated for a stranger, and the secret never travels.

use std::io::{self, Read, Write};

use aws_lc_rs::{constant_time, hmac};

use crate::plan::executable_identity;

const MAGIC: [u8; 8] = *b"stoke\0\0\x01";

type Nonces = [[u8; 16]; 2];

/// What a port is for. A proof for one kind of port is no good at the other.
#[derive(Clone, Copy)]
pub(crate) enum Service {
    Driver,
    Blocks,
}

pub(crate) struct Credentials {
    key: hmac::Key,
    executable: [u8; 32],
}

fn refused(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, cause)
}

fn read<const N: usize>(stream: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

fn nonce() -> io::Result<[u8; 16]> {
    let mut nonce = [0; 16];
    getrandom::fill(&mut nonce).map(|()| nonce).map_err(io::Error::other)
}

impl Credentials {
    pub fn of_this_process(secret: &str) -> io::Result<Self> {
        let unreadable = |error| io::Error::other(format!("cannot read this program's own executable: {error}"));
        Ok(Self::new(secret.as_bytes(), executable_identity().map_err(unreadable)?))
    }

    pub fn new(secret: &[u8], executable: [u8; 32]) -> Self {
        Self { key: hmac::Key::new(hmac::HMAC_SHA256, secret), executable }
    }

    /// The client's side.
    pub(super) fn greet(&self, stream: &mut (impl Read + Write), service: Service) -> io::Result<()> {
        let ours = nonce()?;
        stream.write_all(&[&MAGIC[..], &ours].concat())?;
        let nonces = [ours, read(stream)?];
        self.prove(stream, b"client", service, &nonces)?;
        let executable = self.verify(stream, b"server", service, &nonces).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => refused("the peer did not accept this application's secret"),
            _ => error,
        })?;
        self.compare(executable)
    }

    /// The server's side.
    pub(super) fn admit(&self, stream: &mut (impl Read + Write), service: Service) -> io::Result<()> {
        if read(stream)? != MAGIC {
            return Err(refused("the peer does not speak this protocol"));
        }
        let nonces = [read(stream)?, nonce()?];
        stream.write_all(&nonces[1])?;
        let executable = self.verify(stream, b"client", service, &nonces)?;
        self.prove(stream, b"server", service, &nonces)?;
        self.compare(executable)
    }

    fn tag(&self, side: &[u8; 6], service: Service, nonces: &Nonces, executable: &[u8; 32]) -> hmac::Tag {
        hmac::sign(&self.key, &[side, &[service as u8][..], nonces.as_flattened(), executable].concat())
    }

    fn prove(&self, stream: &mut impl Write, side: &[u8; 6], service: Service, nonces: &Nonces) -> io::Result<()> {
        stream.write_all(&[&self.executable, self.tag(side, service, nonces, &self.executable).as_ref()].concat())
    }

    /// Returns the peer's executable.
    fn verify(&self, from: &mut impl Read, side: &[u8; 6], service: Service, nonces: &Nonces) -> io::Result<[u8; 32]> {
        let (executable, tag) = (read(from)?, read::<32>(from)?);
        constant_time::verify_slices_are_equal(&tag, self.tag(side, service, nonces, &executable).as_ref())
            .map(|()| executable)
            .map_err(|_| refused("the peer does not know this application's secret"))
    }

    fn compare(&self, executable: [u8; 32]) -> io::Result<()> {
        if executable == self.executable {
            return Ok(());
        }
        Err(refused("the peer runs a different executable; the driver and its executors must run the same file"))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    /// The client's and the server's complaints.
    fn meet(client: Credentials, service: Service) -> [Option<String>; 2] {
        let (mut near, mut far) = UnixStream::pair().unwrap();
        let server = std::thread::spawn(move || Credentials::new(b"secret", [1; 32]).admit(&mut far, Service::Driver));
        [client.greet(&mut near, service), server.join().unwrap()].map(|end| end.err().map(|error| error.to_string()))
    }

    #[test]
    fn the_same_secret_and_executable_are_admitted() {
        assert_eq!(meet(Credentials::new(b"secret", [1; 32]), Service::Driver), [None, None]);
    }

    #[test]
    fn another_secret_is_refused() {
        for complaint in meet(Credentials::new(b"other", [1; 32]), Service::Driver) {
            assert!(complaint.unwrap().contains("secret"));
        }
    }

    #[test]
    fn another_executable_is_refused_by_both_ends() {
        for complaint in meet(Credentials::new(b"secret", [2; 32]), Service::Driver) {
            assert!(complaint.unwrap().contains("different executable"));
        }
    }

    #[test]
    fn a_proof_for_another_service_is_refused() {
        assert!(meet(Credentials::new(b"secret", [1; 32]), Service::Blocks).iter().all(Option::is_some));
    }
}
