//! Bearer tokens. Named ones and sessions are stored as hashes. Those of containers are signed rather than stored, so
//! they survive a restart at no cost.

mod caller;
mod named;

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use aws_lc_rs::{digest, hmac};
use stokehold_protocol::{ContainerId, SpecError, Token, TokenRole, random_token};
use subtle::ConstantTimeEq;

pub use caller::{Caller, Identity};
pub use named::NamedTokens;

use crate::store::SignIn;

/// The name of the token that the manager starts with.
pub const ADMIN: &str = "admin";

pub fn new_secret() -> String {
    format!("stoke_{}", random_token())
}

/// Whether the manager's own tokens will do.
pub fn check(admin: Option<&str>, metrics: Option<&str>) -> anyhow::Result<()> {
    let valid = |token: &str| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    anyhow::ensure!(admin.is_none_or(valid), "the admin token must be ASCII with no spaces, and not empty");
    anyhow::ensure!(metrics.is_none_or(valid), "the metrics token must be ASCII with no spaces");
    anyhow::ensure!(metrics.is_none() || metrics != admin, "the metrics token must differ from the admin token");
    Ok(())
}

/// For the names of tokens and of schedules.
pub fn check_name(name: &str) -> Result<(), SpecError> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c));
    if is_plain && name.len() <= 100 && name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return Ok(());
    }
    Err(SpecError::new("name", "is up to 100 letters, digits, '-', '_', '.' and '@', starting with a letter or digit"))
}

/// A secret is 192 random bits, so it needs no salt and no slow hash.
pub fn hash(secret: &str) -> String {
    hex::encode(digest::digest(&digest::SHA256, secret.as_bytes()))
}

#[derive(Clone)]
pub struct Tokens {
    admin: String,
    metrics: Option<String>,
    key: hmac::Key,
    known: Arc<RwLock<Known>>,
}

/// Both by the hash of their secret.
#[derive(Default)]
struct Known {
    tokens: HashMap<String, Arc<Token>>,
    sessions: HashMap<String, SignIn>,
}

impl Known {
    fn named(&self, name: &str) -> Option<Identity> {
        let (hash, token) = self.tokens.iter().find(|(_, token)| token.name == name)?;
        Some(Identity::new(token.clone(), hash.clone(), None))
    }

    fn identify(&self, hash: String) -> Option<Identity> {
        let session = self.sessions.get(&hash).cloned();
        let hash = session.as_ref().map_or(hash, |session| session.token.clone());
        Some(Identity::new(self.tokens.get(&hash)?.clone(), hash, session))
    }
}

impl Tokens {
    pub fn new(admin: String, metrics: Option<String>, signing_key: &str) -> anyhow::Result<Self> {
        check(Some(&admin), metrics.as_deref())?;
        let key = hmac::Key::new(hmac::HMAC_SHA256, signing_key.as_bytes());
        let tokens = Self { admin, metrics, key, known: Arc::default() };
        let first = Token::new(ADMIN.to_owned(), TokenRole::Admin, jiff::Timestamp::now());
        tokens.write().tokens.insert(hash(&tokens.admin), first.into());
        Ok(tokens)
    }

    fn read(&self) -> RwLockReadGuard<'_, Known> {
        self.known.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Known> {
        self.known.write().unwrap_or_else(PoisonError::into_inner)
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

    /// The secret of a named token that is asked for with an idempotency key. It is not stored, so a repeat must be able
    /// to make it again.
    pub fn secret_for(&self, name: &str, key: &str) -> String {
        format!(
            "stoke_{}",
            hex::encode(&hmac::sign(&self.key, format!("named {name} {key}").as_bytes()).as_ref()[..24])
        )
    }

    pub fn named(&self, name: &str) -> Option<Identity> {
        self.read().named(name)
    }

    /// Whose token it is, although it may have expired.
    pub fn identify(&self, token: &str) -> Option<Caller> {
        let is = |expected: &str| bool::from(expected.as_bytes().ct_eq(token.as_bytes()));
        if let Some(identity) = self.read().identify(hash(token)) {
            return Some(Caller::Named(identity.into()));
        }
        if self.metrics.as_deref().is_some_and(is) {
            return Some(Caller::Metrics);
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
        let tokens = Tokens::new("admin".into(), None, "key").unwrap();
        let id = "app-1-1-0".parse().unwrap();
        assert!(tokens.identify("admin").unwrap().is(TokenRole::Admin));
        assert_eq!(tokens.identify(&tokens.container(id)), Some(Caller::Container(id)));
        assert_eq!(tokens.identify(&tokens.bootstrap(id)), Some(Caller::Bootstrap(id)));
        assert_eq!(tokens.identify(&tokens.container(id).replace("app-1", "app-2")), None);
        assert_eq!(tokens.identify(&tokens.bootstrap(id).replace("bootstrap", "container")), None);
        assert_eq!(tokens.identify(&format!("secret.app-1.1.{}", tokens.app_secret(id))), None);
        assert_eq!(Tokens::new("admin".into(), None, "other").unwrap().identify(&tokens.container(id)), None);
    }
}
