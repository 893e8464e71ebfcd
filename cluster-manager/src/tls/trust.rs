//! Which certificates the manager accepts, of a database or of another manager.

use std::path::Path;
use std::sync::Arc;

use anyhow::ensure;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use super::{Tls, certificates, fingerprint};

#[derive(Debug)]
pub enum Trust {
    /// Encryption alone. Unless the server `must_hold_key`, its certificate is not even read, so any kind will do.
    Anyone { must_hold_key: bool },
    /// One of these certificates, or one that they have signed.
    Roots { roots: Vec<CertificateDer<'static>>, checks_name: bool },
    /// The certificate with this fingerprint, whatever names it has.
    Exactly(Vec<u8>),
}

impl Trust {
    /// The roots in a PEM file, or else the system's.
    pub fn roots(file: Option<&str>, checks_name: bool) -> anyhow::Result<Self> {
        let own = file.map(|file| certificates(Path::new(file))).transpose()?;
        let roots = own.unwrap_or_else(|| rustls_native_certs::load_native_certs().certs);
        ensure!(!roots.is_empty(), "{} has no root certificate", file.unwrap_or("this system"));
        Ok(Self::Roots { roots, checks_name })
    }

    /// `identity` is the certificate to show, if the server asks for one.
    pub fn into_config(self, identity: Option<&Tls>) -> anyhow::Result<ClientConfig> {
        let builder = ClientConfig::builder_with_provider(crypto::aws_lc_rs::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions()?.dangerous();
        let builder = builder.with_custom_certificate_verifier(Arc::new(self));
        Ok(match identity.map(Tls::read).transpose()? {
            Some((chain, key)) => builder.with_client_auth_cert(chain, key)?,
            None => builder.with_no_client_auth(),
        })
    }

    fn unless_unread(
        &self,
        verify: impl FnOnce(&WebPkiSupportedAlgorithms) -> Result<HandshakeSignatureValid, Error>,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self {
            Self::Anyone { must_hold_key: false } => Ok(HandshakeSignatureValid::assertion()),
            _ => verify(&algorithms()),
        }
    }
}

fn algorithms() -> WebPkiSupportedAlgorithms {
    crypto::aws_lc_rs::default_provider().signature_verification_algorithms
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self {
            Self::Anyone { .. } => {}
            Self::Exactly(expected) if *expected == fingerprint(shown) => {}
            Self::Exactly(_) => return Err(CertificateError::UnknownIssuer.into()),
            Self::Roots { roots, checks_name } => {
                let (parsed, mut store) = (ParsedCertificate::try_from(shown)?, RootCertStore::empty());
                if !roots.contains(shown) {
                    store.add_parsable_certificates(roots.iter().cloned());
                    verify_server_cert_signed_by_trust_anchor(&parsed, &store, intermediates, now, algorithms().all)?;
                }
                if *checks_name {
                    verify_server_name(&parsed, name)?;
                }
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.unless_unread(|algorithms| crypto::verify_tls12_signature(message, shown, signature, algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.unless_unread(|algorithms| crypto::verify_tls13_signature(message, shown, signature, algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        algorithms().supported_schemes()
    }
}
