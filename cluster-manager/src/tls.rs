//! Serving HTTPS, with a certificate that can be renewed meanwhile.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use tokio::sync::watch;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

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
        Ok(Certificate { config: watch::Sender::new(self.config()?), watched, files: self })
    }

    fn config(&self) -> anyhow::Result<Arc<ServerConfig>> {
        let (certificate, key) = (self.certificate.display(), self.key.display());
        let chain = CertificateDer::pem_file_iter(&self.certificate).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let chain = chain.with_context(|| format!("cannot read the certificate {certificate}"))?;
        let private = PrivateKeyDer::from_pem_file(&self.key).with_context(|| format!("cannot read the key {key}"))?;
        let builder = ServerConfig::builder_with_provider(crypto::aws_lc_rs::default_provider().into());
        let config =
            builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, private);
        Ok(config.with_context(|| format!("cannot serve {certificate} with the key {key}"))?.into())
    }
}

/// The certificate that is being served.
pub struct Certificate {
    files: Tls,
    watched: WatchedFiles,
    pub config: watch::Sender<Arc<ServerConfig>>,
}

impl Certificate {
    pub async fn keep_renewed(mut self) -> Infallible {
        loop {
            self.watched.changed().await;
            match self.files.config() {
                Ok(config) => {
                    self.config.send_replace(config);
                    tracing::info!("took the renewed certificate");
                }
                Err(error) => tracing::error!("refused the renewed certificate, and kept the old: {error:#}"),
            }
        }
    }
}
