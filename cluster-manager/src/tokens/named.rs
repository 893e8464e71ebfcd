//! Keeps the named tokens and the sessions the same in the store and in memory.
//!
//! A person who has signed on is a named token whose secret nobody knows, so only their sessions stand for it.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use stokehold_manager_core::Time;
use stokehold_protocol::{AuditAction, AuditEntry, Token};

use super::{ADMIN, Identity, Tokens, hash, new_secret};
use crate::store::{Part, Records, SignIn, StoreResult};

/// For how long a session's token is told that it has expired, rather than that it is unknown.
const REMEMBERED_MILLISECONDS: u64 = 7 * 86_400_000;

#[derive(Clone)]
pub struct NamedTokens {
    tokens: Tokens,
    records: Part<Records>,
    /// Held from a change in the store until memory has it too, so that no revoked token stays behind there.
    changing: Arc<Mutex<()>>,
}

impl NamedTokens {
    pub async fn load(tokens: Tokens, records: Part<Records>) -> StoreResult<Self> {
        let (named, sessions) = (records.call(Records::tokens).await?, records.call(Records::sessions).await?);
        tokens.write().tokens.extend(named.into_iter().map(|(hash, token)| (hash, token.into())));
        tokens.write().sessions.extend(sessions.into_iter().map(|session| (session.hash.clone(), session)));
        Ok(Self { tokens, records, changing: Arc::default() })
    }

    pub async fn list(&self) -> StoreResult<Vec<Token>> {
        Ok(self.records.call(|records| records.tokens()).await?.into_iter().map(|(_, token)| token).collect())
    }

    /// `false` means that the name is taken.
    pub async fn add(&self, secret: &str, token: Token, entry: AuditEntry) -> StoreResult<bool> {
        let hash = hash(secret);
        self.change(move |tokens, records| {
            let is_new = token.name != ADMIN && records.add_token(&hash, &token, &entry)?;
            Ok(is_new.then(|| tokens.write().tokens.insert(hash, token.into())).is_some())
        })
        .await
    }

    /// Also ends its sessions. `false` means that there is no such token.
    pub async fn revoke(&self, name: String, entry: AuditEntry) -> StoreResult<bool> {
        self.change(move |tokens, records| {
            let Some(hash) = records.remove_token(&name, &entry)? else { return Ok(false) };
            let mut known = tokens.write();
            known.sessions.retain(|_, session| session.token != hash);
            Ok(known.tokens.remove(&hash).is_some())
        })
        .await
    }

    /// Begins a session whose secret has this `hash`. One that comes of another session ends when that would. `false`
    /// means that the secret is somebody else's.
    pub async fn sign_in(
        &self,
        who: &Identity,
        hash: String,
        lifetime: Duration,
        entry: AuditEntry,
    ) -> StoreResult<bool> {
        let (token, now) = (who.hash.clone(), Time::from(entry.at));
        let (signed_in_at, expires_at) =
            who.session.as_ref().map_or((now, now + lifetime), |first| (first.signed_in_at, first.expires_at));
        self.change(move |tokens, records| {
            let holder = tokens.read().identify(hash.clone());
            match holder {
                Some(holder) => Ok(holder.hash == token),
                None => begin(tokens, records, SignIn { hash, token, signed_in_at, expires_at }, None, &entry)
                    .map(|()| true),
            }
        })
        .await
    }

    /// Begins a session of a person, takes their groups as they are now, and returns the session's secret. `None` means
    /// that their name is a token's or somebody else's. It passes on from a person who `has_lapsed`.
    pub async fn sign_on(
        &self,
        mut person: Token,
        lifetime: Duration,
        has_lapsed: impl Fn(&Token) -> bool + Send + 'static,
    ) -> StoreResult<Option<String>> {
        let (secret, now) = (new_secret(), Time::from(person.created_at));
        let entry = AuditEntry::new(now.timestamp(), &person.name, AuditAction::SignIn, &person.name)
            .with_detail(format!("by sign-on, in the groups {}", person.groups.join(", ")));
        self.change(move |tokens, records| {
            let earlier = tokens.named(&person.name).filter(|earlier| !has_lapsed(&earlier.token));
            let token = match earlier {
                Some(earlier) if earlier.token.subject != person.subject => return Ok(None),
                Some(earlier) => {
                    person.created_at = earlier.token.created_at;
                    earlier.hash
                }
                None => hash(&new_secret()),
            };
            let session = SignIn { hash: hash(&secret), token, signed_in_at: now, expires_at: now + lifetime };
            begin(tokens, records, session, Some(person), &entry).map(|()| Some(secret))
        })
        .await
    }

    pub async fn sign_out(&self, session: SignIn, entry: AuditEntry) -> StoreResult<()> {
        self.change(move |tokens, records| {
            records.remove_session(&session.hash, &entry)?;
            tokens.write().sessions.remove(&session.hash);
            Ok(())
        })
        .await
    }

    async fn change<T: Send + 'static>(&self, work: impl FnOnce(&Tokens, &Records) -> T + Send + 'static) -> T {
        let Self { tokens, changing, .. } = self.clone();
        let alone = move |records: &Records| {
            let _changing = changing.lock().unwrap_or_else(PoisonError::into_inner);
            work(&tokens, records)
        };
        self.records.call(alone).await
    }
}

fn begin(
    tokens: &Tokens,
    records: &Records,
    new: SignIn,
    person: Option<Token>,
    entry: &AuditEntry,
) -> StoreResult<()> {
    let stale = Time(Time::from(entry.at).0.saturating_sub(REMEMBERED_MILLISECONDS));
    records.add_session(&new, person.as_ref(), stale, entry)?;
    let mut known = tokens.write();
    if let Some(person) = person {
        known.tokens.retain(|_, other| other.name != person.name);
        known.tokens.insert(new.token.clone(), person.into());
    }
    known.sessions.retain(|_, session| session.expires_at >= stale);
    known.sessions.insert(new.hash.clone(), new);
    Ok(())
}
