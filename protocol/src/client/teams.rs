//! The calls about tokens, sessions, the audit trail and usage.

use reqwest::Method;

use super::{CALL_TIMEOUT, Client, ClientError, Download};
use crate::{AuditEntry, Page, Session, Token, TokenRequest, UsageRow};

impl Client {
    pub async fn session(&self) -> Result<Session, ClientError> {
        self.call(self.request(Method::GET, "session")).await
    }

    /// Ends the session whose token this client has.
    pub async fn sign_out(&self) -> Result<(), ClientError> {
        self.send(self.request(Method::DELETE, "session").timeout(CALL_TIMEOUT)).await.map(drop)
    }

    /// A repeat with the same `key` returns the first token.
    pub async fn create_token(&self, request: &TokenRequest, key: &str) -> Result<Token, ClientError> {
        self.call(self.request(Method::POST, "tokens").header("Idempotency-Key", key).json(request)).await
    }

    pub async fn tokens(&self) -> Result<Page<Token>, ClientError> {
        self.call(self.request(Method::GET, "tokens")).await
    }

    pub async fn revoke_token(&self, name: &str) -> Result<(), ClientError> {
        self.send(self.about(Method::DELETE, "tokens", [name]).timeout(CALL_TIMEOUT)).await.map(drop)
    }

    /// The audit trail, newest first.
    pub async fn audit(
        &self,
        filters: &[(&str, Option<String>)],
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page<AuditEntry>, ClientError> {
        let request = self.request(Method::GET, "audit").query(filters);
        self.call(request.query(&[("after", after)]).query(&[("limit", limit)])).await
    }

    pub async fn usage(
        &self,
        query: &[(&str, Option<String>)],
        after: Option<&str>,
    ) -> Result<Page<UsageRow>, ClientError> {
        self.call(self.request(Method::GET, "usage").query(query).query(&[("after", after)])).await
    }

    pub async fn usage_as_csv(&self, query: &[(&str, Option<String>)]) -> Result<Download, ClientError> {
        self.send(self.request(Method::GET, "usage").query(query).query(&[("format", "csv")])).await.map(Download::new)
    }
}
