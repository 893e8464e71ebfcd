//! TLS 1.3 with no certificates: each end shows a bare public key (RFC 7250), which the other knows beforehand.
//!
//! Processes that share a secret derive the same keys from it, so there is nothing to issue, distribute or renew.

use std::fmt;
use std::sync::{Arc, LazyLock};

use aws_lc_rs::hmac;
use aws_lc_rs::signature::Ed25519KeyPair;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::aws_lc_rs::{cipher_suite, default_provider, sign};
use rustls::crypto::{CryptoProvider, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, PeerIncompatible, ServerConfig,
    SignatureScheme,
};

use crate::{Hasher, Pin};

/// AES-128 comes first because it is the fastest, and shuffles are large.
static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    let cipher_suites = vec![cipher_suite::TLS13_AES_128_GCM_SHA256, cipher_suite::TLS13_CHACHA20_POLY1305_SHA256];
    Arc::new(CryptoProvider { cipher_suites, ..default_provider() })
});

impl Pin {
    fn of(public_key: &[u8]) -> Self {
        let mut hasher = Hasher::default();
        hasher.update(public_key);
        Self(hasher.finish().0)
    }
}

/// An Ed25519 key pair.
#[derive(Clone)]
pub struct PinnedKey(Arc<CertifiedKey>);

impl PinnedKey {
    /// The same secret and purpose always give the same key. The secret must be too random to guess.
    pub fn derive(secret: &str, purpose: &str) -> Self {
        let seed = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), purpose.as_bytes());
        let pair = Ed25519KeyPair::from_seed_unchecked(seed.as_ref()).expect("any 32 bytes are a seed");
        let document = pair.to_pkcs8v1().expect("a key pair has a document");
        let key = sign::any_eddsa_type(&document.as_ref().into()).expect("it is an Ed25519 key");
        let public = key.public_key().expect("an Ed25519 key knows its public half").to_vec();
        Self(Arc::new(CertifiedKey::new(vec![public.into()], key)))
    }

    pub fn pin(&self) -> Pin {
        Pin::of(&self.0.cert[0])
    }

    /// Serves with this key: to the holder of the `client` key, or to anybody if there is none.
    pub fn server_config(&self, client: Option<Pin>) -> ServerConfig {
        let builder = ServerConfig::builder_with_provider(Arc::clone(&PROVIDER));
        let builder = builder.with_protocol_versions(&[&TLS13]).expect("the provider has TLS 1.3");
        let builder = match client {
            Some(client) => builder.with_client_cert_verifier(Arc::new(Trust(Box::new(move |pin| pin == client)))),
            None => builder.with_no_client_auth(),
        };
        let key = AlwaysResolvesServerRawPublicKeys::new(Arc::clone(&self.0));
        let mut config = builder.with_cert_resolver(Arc::new(key));
        config.send_tls13_tickets = 0;
        config
    }
}

/// Connects to servers whose key it `trusts`, whatever their names, and shows its `own` key if it has one.
pub fn pinned_client_config(
    own: Option<&PinnedKey>,
    trusts: impl Fn(Pin) -> bool + Send + Sync + 'static,
) -> ClientConfig {
    let builder = ClientConfig::builder_with_provider(Arc::clone(&PROVIDER));
    let builder = builder.with_protocol_versions(&[&TLS13]).expect("the provider has TLS 1.3");
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(Trust(Box::new(trusts))));
    let mut config = match own.map(|key| AlwaysResolvesClientRawPublicKeys::new(Arc::clone(&key.0))) {
        Some(key) => builder.with_client_cert_resolver(Arc::new(key)),
        None => builder.with_no_client_auth(),
    };
    config.resumption = Resumption::disabled();
    config
}

/// Says which keys a peer may have.
struct Trust(Box<dyn Fn(Pin) -> bool + Send + Sync>);

impl Trust {
    fn check(&self, key: &CertificateDer) -> Result<(), Error> {
        if (self.0)(Pin::of(key)) { Ok(()) } else { Err(CertificateError::ApplicationVerificationFailure.into()) }
    }
}

impl fmt::Debug for Trust {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Trust").finish_non_exhaustive()
    }
}

/// The methods that the verifiers of servers and of clients have in common.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = &PROVIDER.signature_verification_algorithms;
            verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Trust {
    signature_checks!();

    fn verify_server_cert(
        &self,
        key: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(key).map(|()| ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for Trust {
    signature_checks!();

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(key).map(|()| ClientCertVerified::assertion())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use rustls::{ClientConnection, ServerConnection};

    use super::*;

    /// Whether both ends finish the handshake.
    fn meet(client: ClientConfig, server: ServerConfig) -> bool {
        let (mut near, mut far) = UnixStream::pair().unwrap();
        let server = std::thread::spawn(move || ServerConnection::new(server.into()).unwrap().complete_io(&mut far));
        let client = ClientConnection::new(client.into(), "any".try_into().unwrap()).unwrap().complete_io(&mut near);
        server.join().unwrap().is_ok() && client.is_ok()
    }

    #[test]
    fn each_end_must_hold_the_key_that_the_other_expects() {
        let [server, client, other] = ["server", "client", "other"].map(|it| PinnedKey::derive("secret", it));
        let dial = |own, pin| pinned_client_config(own, move |seen| seen == pin);
        let serve = || server.server_config(Some(client.pin()));
        assert!(meet(dial(Some(&client), server.pin()), serve()));
        assert!(meet(dial(None, server.pin()), server.server_config(None)));
        assert!(!meet(dial(Some(&client), other.pin()), serve()));
        assert!(!meet(dial(Some(&other), server.pin()), serve()));
        assert!(!meet(dial(None, server.pin()), serve()));

        // A public key can be copied. Without its private half that is no use.
        let copy = |key: &PinnedKey| PinnedKey(CertifiedKey::new(key.0.cert.clone(), Arc::clone(&other.0.key)).into());
        let copied_client = copy(&client);
        assert!(!meet(dial(Some(&copied_client), server.pin()), serve()));
        assert!(!meet(dial(None, server.pin()), copy(&server).server_config(None)));
    }

    #[test]
    fn a_key_depends_on_its_secret_and_purpose_alone() {
        let pin = |secret, purpose| PinnedKey::derive(secret, purpose).pin();
        assert_eq!(pin("a", "x").to_string().parse(), Ok(pin("a", "x")));
        assert!(pin("a", "x") != pin("b", "x") && pin("a", "x") != pin("a", "y"));
    }
}
