//! Noting refused requests in the audit trail.

use std::sync::{Arc, OnceLock};

use axum::extract::Request;
use axum::http::{Method, StatusCode, header};
use stokehold_protocol::{AuditAction, AuditEntry, TokenRole};

use super::Services;
use super::error::Refused;
use crate::control::now;
use crate::tokens::Caller;

/// In each request, for whoever finds out who made it: their name, and whether they are a user or an admin.
#[derive(Clone, Default)]
pub struct Witness(Arc<OnceLock<(String, bool)>>);

impl Witness {
    pub fn saw(&self, caller: &Caller) {
        self.0.get_or_init(|| (caller.actor(), caller.is(TokenRole::User) || caller.is(TokenRole::Admin)));
    }

    pub fn saw_person(&self, name: &str) {
        self.0.get_or_init(|| (name.to_owned(), true));
    }
}

/// In a request whose token came from a cookie.
#[derive(Clone)]
pub struct ByCookie;

/// What is kept of a request until its answer is known.
pub struct Watch {
    method: Method,
    /// A clone of the URI would keep the connection's whole buffer for as long as a heartbeat waits.
    path: String,
    witness: Witness,
    /// A visitor who is yet to sign in is only told to.
    is_visitor: bool,
}

impl Watch {
    pub fn over(request: &mut Request) -> Self {
        let (method, path, witness) = (request.method().clone(), request.uri().path().to_owned(), Witness::default());
        let has_token =
            request.headers().contains_key(header::AUTHORIZATION) && request.extensions().get::<ByCookie>().is_none();
        request.extensions_mut().insert(witness.clone());
        Self { is_visitor: method.is_safe() && !has_token, method, path, witness }
    }

    /// Notes a wrong token, a lack of rights, and a user's change that was turned down.
    pub async fn note_refusal(&self, services: &Services, status: StatusCode, refused: Option<&Refused>) {
        let Some(refused) = refused else { return };
        let Self { method, path, witness, is_visitor } = self;
        let (actor, is_user) = witness.0.get().cloned().unzip();
        let is_noted = match status {
            // `stoke login` asks there until its token has become known.
            StatusCode::UNAUTHORIZED if actor.is_none() && path == "/api/v1/session" => !method.is_safe(),
            StatusCode::UNAUTHORIZED => !is_visitor,
            StatusCode::FORBIDDEN => true,
            StatusCode::NOT_FOUND => false,
            _ => !method.is_safe() && is_user == Some(true),
        };
        if is_noted {
            Box::pin(record(services, actor, format!("{method} {path}"), refused.clone())).await;
        }
    }
}

pub async fn record(services: &Services, actor: Option<String>, request: String, Refused { why, queue }: Refused) {
    let entry = AuditEntry::new(now().timestamp(), "", AuditAction::Refusal, request);
    services.trail.note(AuditEntry { actor, queue, ..entry.with_detail(why) }).await;
}
