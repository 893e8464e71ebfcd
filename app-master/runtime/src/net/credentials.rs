//! How the processes of one attempt know each other: by TLS 1.3 keys that each derives from the attempt's secret.
//!
//! Every kind of port has one key for its server and another for its clients, so no key is good in another place. The
//! name of the protocol (ALPN) is the executable's identity, because plans carry code addresses.

use std::io;
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::{AlertDescription, ClientConfig, Error, ServerConfig};
use stokehold_protocol::{PinnedKey, pinned_client_config};

use crate::executable::executable_identity;

/// What a port is for.
#[derive(Clone, Copy, Debug)]
pub enum Service {
    Driver,
    Blocks,
}

pub struct Credentials([(Arc<ClientConfig>, Arc<ServerConfig>); 2]);

impl Credentials {
    pub fn of_this_process(secret: &str) -> io::Result<Self> {
        let unreadable = |error| io::Error::other(format!("cannot read this program's own executable: {error}"));
        Ok(Self::new(secret, executable_identity().map_err(unreadable)?))
    }

    pub fn new(secret: &str, executable: impl AsRef<[u8]>) -> Self {
        let executable = executable.as_ref();
        Self([Service::Driver, Service::Blocks].map(|service| {
            let [client, server] =
                ["client", "server"].map(|side| PinnedKey::derive(secret, &format!("{service:?} {side}")));
            let (mut serving, expected) = (server.server_config(Some(client.pin())), server.pin());
            let mut dialling = pinned_client_config(Some(&client), move |pin| pin == expected);
            (dialling.alpn_protocols, serving.alpn_protocols) = (vec![executable.into()], vec![executable.into()]);
            (dialling.into(), serving.into())
        }))
    }

    pub(super) fn client(&self, service: Service) -> (Arc<ClientConfig>, ServerName<'static>) {
        // An address is not sent, and the key says who the server is.
        (Arc::clone(&self.0[service as usize].0), std::net::IpAddr::from([0; 4]).into())
    }

    pub(super) fn server(&self, service: Service) -> Arc<ServerConfig> {
        Arc::clone(&self.0[service as usize].1)
    }
}

/// Words a client's failed handshake. `PermissionDenied` means that trying again would not help.
pub(super) fn explain(error: io::Error) -> io::Error {
    let cause = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(Error::InvalidCertificate(_)) => "the peer does not know this application's secret",
        Some(Error::AlertReceived(AlertDescription::NoApplicationProtocol)) => {
            "the peer runs a different executable; the driver and its executors must run the same file"
        }
        _ => return error,
    };
    io::Error::new(io::ErrorKind::PermissionDenied, cause)
}
