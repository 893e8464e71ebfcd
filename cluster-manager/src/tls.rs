//! Serving HTTPS, with a certificate that can be renewed meanwhile.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::serve::Listener;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};
use tokio_rustls::server::TlsStream;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// PEM files.
pub struct Tls {
    /// The server's certificate, then any that lead to the root.
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Tls {
    pub(crate) fn open(self) -> anyhow::Result<Certificate> {
        let offered = self.read();
        Ok(Certificate { acceptor: self.acceptor()?, seen: offered.clone(), offered, files: self })
    }

    fn read(&self) -> Contents {
        [&self.certificate, &self.key].map(|path| std::fs::read(path).ok())
    }

    fn acceptor(&self) -> anyhow::Result<TlsAcceptor> {
        let (certificate, key) = (self.certificate.display(), self.key.display());
        let chain = CertificateDer::pem_file_iter(&self.certificate).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let chain = chain.with_context(|| format!("cannot read the certificate {certificate}"))?;
        let private = PrivateKeyDer::from_pem_file(&self.key).with_context(|| format!("cannot read the key {key}"))?;
        let builder = ServerConfig::builder_with_provider(crypto::aws_lc_rs::default_provider().into());
        let config =
            builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, private);
        Ok(Arc::new(config.with_context(|| format!("cannot serve {certificate} with the key {key}"))?).into())
    }
}

type Contents = [Option<Vec<u8>>; 2];

/// The certificate that is being served.
pub struct Certificate {
    files: Tls,
    acceptor: TlsAcceptor,
    /// What the files held at the last look, and when they were last tried.
    seen: Contents,
    offered: Contents,
}

impl Certificate {
    /// Takes the files once they have changed and then stood still, since the two are not written at one instant.
    fn renew(&mut self) {
        let before = std::mem::replace(&mut self.seen, self.files.read());
        if self.seen == before && self.seen != self.offered {
            self.offered = before;
            match self.files.acceptor() {
                Ok(acceptor) => {
                    self.acceptor = acceptor;
                    tracing::info!("took the renewed certificate");
                }
                Err(error) => tracing::error!("refused the renewed certificate, and kept the old: {error:#}"),
            }
        }
    }
}

/// Handshakes run side by side, so that a silent peer holds up nobody.
pub struct TlsListener<L> {
    plain: L,
    certificate: Certificate,
    looks: tokio::time::Interval,
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl<L> TlsListener<L> {
    pub fn new(plain: L, certificate: Certificate) -> Self {
        let mut looks = tokio::time::interval(LOOK_EVERY);
        looks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        Self { plain, certificate, looks, handshakes: JoinSet::new() }
    }
}

impl<L: Listener<Io = TcpStream, Addr = SocketAddr>> Listener for TlsListener<L> {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (socket, peer) = self.plain.accept() => {
                    let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, self.certificate.acceptor.accept(socket));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, peer)) });
                }
                _ = self.looks.tick() => self.certificate.renew(),
                Some(done) = self.handshakes.join_next() => if let Ok(Some(connection)) = done {
                    return connection;
                },
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.plain.local_addr()
    }
}
