//! Bearer tokens. Those of containers are signed rather than stored, so they survive a restart at no cost.

use aws_lc_rs::hmac;
use stokehold_protocol::ContainerId;
use subtle::ConstantTimeEq;

/// Who made a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    Admin,
    /// A supervisor that has yet to claim its container.
    Bootstrap(ContainerId),
    Container(ContainerId),
}

#[derive(Clone)]
pub struct Tokens {
    admin: String,
    key: hmac::Key,
}

impl Tokens {
    pub fn new(admin: String, signing_key: &str) -> anyhow::Result<Self> {
        let valid = !admin.is_empty() && admin.bytes().all(|byte| byte.is_ascii_graphic());
        anyhow::ensure!(valid, "the admin token must be ASCII with no spaces, and not empty");
        Ok(Self { admin, key: hmac::Key::new(hmac::HMAC_SHA256, signing_key.as_bytes()) })
    }

    pub fn admin(&self) -> &str {
        &self.admin
    }

    pub fn bootstrap(&self, id: ContainerId) -> String {
        self.signed(&format!("bootstrap.{id}"))
    }

    pub fn container(&self, id: ContainerId) -> String {
        self.signed(&format!("container.{id}"))
    }

    /// The secret that the containers of one attempt share.
    pub fn app_secret(&self, id: ContainerId) -> String {
        hex::encode(hmac::sign(&self.key, format!("secret.{}.{}", id.app, id.attempt).as_bytes()))
    }

    pub fn identify(&self, token: &str) -> Option<Caller> {
        let is = |expected: &str| bool::from(expected.as_bytes().ct_eq(token.as_bytes()));
        if is(&self.admin) {
            return Some(Caller::Admin);
        }
        let (claim, _signature) = token.rsplit_once('.')?;
        match claim.split_once('.').filter(|_| is(&self.signed(claim)))? {
            ("bootstrap", id) => id.parse().ok().map(Caller::Bootstrap),
            ("container", id) => id.parse().ok().map(Caller::Container),
            _ => None,
        }
    }

    fn signed(&self, claim: &str) -> String {
        format!("{claim}.{}", hex::encode(hmac::sign(&self.key, claim.as_bytes())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_cannot_be_turned_into_another() {
        let tokens = Tokens::new("admin".into(), "key").unwrap();
        let id = "app-1-1-0".parse().unwrap();
        assert_eq!(tokens.identify("admin"), Some(Caller::Admin));
        assert_eq!(tokens.identify(&tokens.container(id)), Some(Caller::Container(id)));
        assert_eq!(tokens.identify(&tokens.bootstrap(id)), Some(Caller::Bootstrap(id)));
        assert_eq!(tokens.identify(&tokens.container(id).replace("app-1", "app-2")), None);
        assert_eq!(tokens.identify(&tokens.bootstrap(id).replace("bootstrap", "container")), None);
        assert_eq!(tokens.identify(&format!("secret.app-1.1.{}", tokens.app_secret(id))), None);
        assert_eq!(Tokens::new("admin".into(), "other").unwrap().identify(&tokens.container(id)), None);
    }
}
