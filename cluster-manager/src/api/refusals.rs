//! Noting refused requests in the audit trail.

use std::sync::{Arc, OnceLock};

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use stokehold_protocol::{AuditAction, AuditEntry, TokenRole};

use super::error::Refused;
use super::{Services, Shared};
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

/// Notes a wrong token, a lack of rights, and a user's change that was turned down.
pub async fn note(State(services): State<Shared>, mut request: Request, next: Next) -> Response {
    let (method, uri, witness) = (request.method().clone(), request.uri().clone(), Witness::default());
    // A visitor who is yet to sign in is only told to.
    let has_token =
        request.headers().contains_key(header::AUTHORIZATION) && request.extensions().get::<ByCookie>().is_none();
    let is_visitor = method.is_safe() && !has_token;
    request.extensions_mut().insert(witness.clone());
    let response = next.run(request).await;
    let Some(refused) = response.extensions().get::<Refused>() else { return response };
    let (actor, is_user) = witness.0.get().cloned().unzip();
    let is_noted = match response.status() {
        // `stoke login` asks there until its token has become known.
        StatusCode::UNAUTHORIZED if actor.is_none() && uri.path() == "/api/v1/session" => !method.is_safe(),
        StatusCode::UNAUTHORIZED => !is_visitor,
        StatusCode::FORBIDDEN => true,
        StatusCode::NOT_FOUND => false,
        _ => !method.is_safe() && is_user == Some(true),
    };
    if is_noted {
        Box::pin(record(&services, actor, format!("{method} {}", uri.path()), refused.clone())).await;
    }
    response
}

pub async fn record(services: &Services, actor: Option<String>, request: String, Refused { why, queue }: Refused) {
    let entry = AuditEntry::new(now().timestamp(), "", AuditAction::Refusal, request);
    services.trail.note(AuditEntry { actor, queue, ..entry.with_detail(why) }).await;
}
