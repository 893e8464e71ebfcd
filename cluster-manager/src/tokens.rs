//! Bearer tokens. Named ones are stored as hashes. Those of containers are signed rather than stored, so they survive a
//! restart at no cost.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use aws_lc_rs::{digest, hmac};
use stokehold_protocol::{ContainerId, SpecError, Token, TokenRole, random_token};
use subtle::ConstantTimeEq;

use crate::store::{Part, Records, StoreResult};

/// The name of the token that the manager starts with.
pub const ADMIN: &str = "admin";

/// Who made a request.
#[derive(Debug, Clone, PartialEq)]
pub enum Caller {
    Named(Arc<Token>),
    /// Whoever has the token that can only read metrics.
    Metrics,
    /// A supervisor that has yet to claim its container.
    Bootstrap(ContainerId),
    Container(ContainerId),
}

impl Caller {
    pub fn is(&self, role: TokenRole) -> bool {
        matches!(self, Self::Named(token) if token.role == role)
    }
}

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
fn hash(secret: &str) -> String {
    hex::encode(digest::digest(&digest::SHA256, secret.as_bytes()))
}

#[derive(Clone)]
pub struct Tokens {
    admin: String,
    metrics: Option<String>,
    key: hmac::Key,
    by_hash: Arc<RwLock<HashMap<String, Arc<Token>>>>,
}

impl Tokens {
    pub fn new(admin: String, metrics: Option<String>, signing_key: &str) -> anyhow::Result<Self> {
        check(Some(&admin), metrics.as_deref())?;
        let key = hmac::Key::new(hmac::HMAC_SHA256, signing_key.as_bytes());
        let tokens = Self { admin, metrics, key, by_hash: Arc::default() };
        let (name, created_at) = (ADMIN.to_owned(), jiff::Timestamp::now());
        tokens.admit(
            hash(&tokens.admin),
            Token { name, role: TokenRole::Admin, queues: Vec::new(), created_at, secret: None },
        );
        Ok(tokens)
    }

    fn admit(&self, hash: String, token: Token) {
        self.by_hash.write().unwrap_or_else(PoisonError::into_inner).insert(hash, token.into());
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

    pub fn named(&self, name: &str) -> Option<Arc<Token>> {
        self.by_hash.read().unwrap_or_else(PoisonError::into_inner).values().find(|token| token.name == name).cloned()
    }

    pub fn identify(&self, token: &str) -> Option<Caller> {
        let is = |expected: &str| bool::from(expected.as_bytes().ct_eq(token.as_bytes()));
        if let Some(named) = self.by_hash.read().unwrap_or_else(PoisonError::into_inner).get(&hash(token)) {
            return Some(Caller::Named(named.clone()));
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

/// Keeps the named tokens the same in the store and in memory.
#[derive(Clone)]
pub struct NamedTokens {
    tokens: Tokens,
    records: Part<Records>,
    /// Held from a change in the store until memory has it too, so that no revoked token stays behind there.
    changing: Arc<Mutex<()>>,
}

impl NamedTokens {
    pub async fn load(tokens: Tokens, records: Part<Records>) -> StoreResult<Self> {
        records.call(Records::tokens).await?.into_iter().for_each(|(hash, token)| tokens.admit(hash, token));
        Ok(Self { tokens, records, changing: Arc::default() })
    }

    pub async fn list(&self) -> StoreResult<Vec<Token>> {
        Ok(self.records.call(|records| records.tokens()).await?.into_iter().map(|(_, token)| token).collect())
    }

    /// `false` means that the name is taken.
    pub async fn add(&self, secret: &str, token: Token) -> StoreResult<bool> {
        let (Self { tokens, changing, .. }, hash) = (self.clone(), hash(secret));
        let add = move |records: &Records| {
            let _changing = changing.lock().unwrap_or_else(PoisonError::into_inner);
            let is_new = token.name != ADMIN && records.add_token(&hash, &token)?;
            Ok(is_new.then(|| tokens.admit(hash, token)).is_some())
        };
        self.records.call(add).await
    }

    /// `false` means that there is no such token.
    pub async fn revoke(&self, name: String) -> StoreResult<bool> {
        let Self { tokens, changing, .. } = self.clone();
        let revoke = move |records: &Records| {
            let _changing = changing.lock().unwrap_or_else(PoisonError::into_inner);
            let Some(hash) = records.remove_token(&name)? else { return Ok(false) };
            Ok(tokens.by_hash.write().unwrap_or_else(PoisonError::into_inner).remove(&hash).is_some())
        };
        self.records.call(revoke).await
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
