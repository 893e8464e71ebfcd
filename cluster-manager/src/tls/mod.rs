//! Serving HTTPS, with a certificate that can be renewed meanwhile. `trust` is for the manager's own calls.

mod trust;

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use aws_lc_rs::digest;
use tokio::sync::watch;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

pub use trust::Trust;

use crate::watched_files::WatchedFiles;

/// PEM files.
pub struct Tls {
    /// The server's certificate, then any that lead to the root.
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Tls {
    pub(crate) fn open(self) -> anyhow::Result<Certificate> {
        let watched = WatchedFiles::new([&self.certificate, &self.key]);
        let (config, fingerprint) = self.config()?;
        let (config, fingerprint) = (watch::Sender::new(config), watch::Sender::new(fingerprint));
        Ok(Certificate { config, fingerprint, watched, files: self })
    }

    fn read(&self) -> anyhow::Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
        let (chain, key) = (certificates(&self.certificate)?, PrivateKeyDer::from_pem_file(&self.key));
        Ok((chain, key.with_context(|| format!("cannot read the key {}", self.key.display()))?))
    }

    fn config(&self) -> anyhow::Result<(Arc<ServerConfig>, Vec<u8>)> {
        let (certificate, key, (chain, private)) = (self.certificate.display(), self.key.display(), self.read()?);
        let own = chain.first().map(fingerprint).unwrap_or_default();
        let builder = ServerConfig::builder_with_provider(crypto::aws_lc_rs::default_provider().into());
        let config =
            builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, private);
        let mut config = config.with_context(|| format!("cannot serve {certificate} with the key {key}"))?;
        config.alpn_protocols = stokehold_protocol::server::application_protocols();
        Ok((config.into(), own))
    }
}

fn certificates(file: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    all.with_context(|| format!("cannot read the certificate {}", file.display()))
}

fn fingerprint(certificate: &CertificateDer) -> Vec<u8> {
    digest::digest(&digest::SHA256, certificate).as_ref().to_vec()
}

/// The certificate that is being served.
pub struct Certificate {
    files: Tls,
    watched: WatchedFiles,
    pub config: watch::Sender<Arc<ServerConfig>>,
    /// By which other managers know it.
    pub fingerprint: watch::Sender<Vec<u8>>,
}

impl Certificate {
    pub async fn keep_renewed(mut self) -> Infallible {
        loop {
            self.watched.changed().await;
            match self.files.config() {
                Ok((config, fingerprint)) => {
                    self.fingerprint.send_replace(fingerprint);
                    self.config.send_replace(config);
                    tracing::info!("took the renewed certificate");
                }
                Err(error) => tracing::error!("refused the renewed certificate, and kept the old: {error:#}"),
            }
        }
    }
}
