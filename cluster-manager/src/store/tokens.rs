//! Named tokens and sessions, each by the hash of its secret. Every change comes with its entry in the audit trail.

use serde_json::to_string as json;
use stokehold_manager_core::Time;
use stokehold_protocol::{AuditEntry, Token};

use super::sql::{Lane, values};
use super::{Records, StoreResult};

pub(super) const ADD_TOKEN: &str = "INSERT INTO tokens VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING RETURNING name";
pub(super) const ADD_SESSION: &str = "INSERT INTO sessions VALUES (?1, ?2, ?3, ?4)";

/// A session.
#[derive(Debug, Clone, PartialEq)]
pub struct SignIn {
    pub hash: String,
    /// The hash of the token that it stands for.
    pub token: String,
    /// When somebody showed that token, or signed on.
    pub signed_in_at: Time,
    pub expires_at: Time,
}

impl Records {
    /// The named tokens, each with its hash.
    pub fn tokens(&self) -> StoreResult<Vec<(String, Token)>> {
        let sql = "SELECT hash, record FROM tokens ORDER BY name";
        self.database.read(Lane::Requests)?.rows(sql, values![], |row| Ok((row.take()?, row.json()?)))
    }

    /// `false` means that the name is taken.
    pub fn add_token(&self, hash: &str, token: &Token, entry: &AuditEntry) -> StoreResult<bool> {
        let session = self.database.write(Lane::Control)?;
        let added = session.cell::<String>(ADD_TOKEN, values![token.name.as_str(), hash, json(token)?])?;
        session.run(added.iter().map(|_| self.entry(entry)).collect())?;
        session.commit().map(|()| added.is_some())
    }

    /// Returns its hash, if there was such a token.
    pub fn remove_token(&self, name: &str, entry: &AuditEntry) -> StoreResult<Option<String>> {
        let session = self.database.write(Lane::Control)?;
        let hash = session.cell::<String>("DELETE FROM tokens WHERE name = ?1 RETURNING hash", values![name])?;
        if let Some(hash) = hash.as_deref() {
            session.run(vec![("DELETE FROM sessions WHERE token = ?1", values![hash]), self.entry(entry)])?;
        }
        session.commit().map(|()| hash)
    }

    pub fn sessions(&self) -> StoreResult<Vec<SignIn>> {
        let sql = "SELECT hash, token, signed_in_at, expires_at FROM sessions";
        self.database.read(Lane::Requests)?.rows(sql, values![], |row| {
            let (hash, token) = (row.take()?, row.take()?);
            Ok(SignIn { hash, token, signed_in_at: Time(row.take()?), expires_at: Time(row.take()?) })
        })
    }

    /// Adds a session, and removes those that expired before `stale`. A `person` is stored as the session's token.
    pub fn add_session(
        &self,
        new: &SignIn,
        person: Option<&Token>,
        stale: Time,
        entry: &AuditEntry,
    ) -> StoreResult<()> {
        let mut statements = vec![
            ("DELETE FROM sessions WHERE expires_at < ?1", values![stale.0]),
            (ADD_SESSION, values![new.hash.as_str(), new.token.as_str(), new.signed_in_at.0, new.expires_at.0]),
            self.entry(entry),
        ];
        if let Some(person) = person {
            let sql = "INSERT INTO tokens VALUES (?1, ?2, ?3) \
                       ON CONFLICT (name) DO UPDATE SET hash = excluded.hash, record = excluded.record";
            statements.push((sql, values![person.name.as_str(), new.token.as_str(), json(person)?]));
        }
        self.commit(Lane::Control, statements)
    }

    pub fn remove_session(&self, hash: &str, entry: &AuditEntry) -> StoreResult<()> {
        self.commit(Lane::Control, vec![("DELETE FROM sessions WHERE hash = ?1", values![hash]), self.entry(entry)])
    }
}
