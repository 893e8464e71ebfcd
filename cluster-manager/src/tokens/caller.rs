//! Who made a request, and what they may do in each queue.

use std::sync::Arc;

use stokehold_manager_core::{Time, is_within};
use stokehold_protocol::{ContainerId, Rights, Token, TokenRole};

use crate::store::{Reach, SignIn};

#[derive(Debug, Clone, PartialEq)]
pub enum Caller {
    Named(Box<Identity>),
    /// Whoever has the token that can only read metrics.
    Metrics,
    /// A supervisor that has yet to claim its container.
    Bootstrap(ContainerId),
    Container(ContainerId),
}

impl Caller {
    pub fn is(&self, role: TokenRole) -> bool {
        matches!(self, Self::Named(identity) if identity.role == role)
    }

    /// What the audit trail calls them. Words with a space can be nobody's name.
    pub fn actor(&self) -> String {
        match self {
            Self::Named(identity) => identity.name().to_owned(),
            Self::Metrics => "the metrics token".to_owned(),
            Self::Bootstrap(id) | Self::Container(id) => format!("the container {id}"),
        }
    }
}

/// A named token or a person. The settings add to `role` and `rights`, by its groups.
#[derive(Debug, Clone, PartialEq)]
pub struct Identity {
    pub token: Arc<Token>,
    pub role: TokenRole,
    pub rights: Rights,
    /// The session by which they came, if they did not show the token itself.
    pub session: Option<SignIn>,
    pub(super) hash: String,
}

impl From<Token> for Identity {
    fn from(token: Token) -> Self {
        Self::new(token.into(), String::new(), None)
    }
}

impl Identity {
    pub(super) fn new(token: Arc<Token>, hash: String, session: Option<SignIn>) -> Self {
        let rights = Rights { submit: token.queues.clone(), ..Rights::default() };
        Self { role: token.role, rights, token, session, hash }
    }

    pub fn name(&self) -> &str {
        &self.token.name
    }

    pub fn is_admin(&self) -> bool {
        self.role == TokenRole::Admin
    }

    pub fn expires_at(&self) -> Option<Time> {
        self.token.expires_at.map(Time::from).into_iter().chain(self.session.as_ref().map(|it| it.expires_at)).min()
    }

    /// When it expired, if it has.
    pub fn expired(&self, now: Time) -> Option<Time> {
        self.expires_at().filter(|end| *end <= now)
    }

    pub fn may_read(&self, owner: &str, queue: &str) -> bool {
        owner == self.name() || self.has(&self.rights.read, queue)
    }

    pub fn may_submit(&self, queue: &str) -> bool {
        self.has(&self.rights.submit, queue)
    }

    pub fn may_submit_somewhere(&self) -> bool {
        self.is_admin() || !self.rights.submit.is_empty()
    }

    pub fn may_manage(&self, owner: &str, queue: &str) -> bool {
        owner == self.name() || self.has(&self.rights.manage, queue)
    }

    /// The applications, and the usage, that they may read.
    pub fn readable(&self) -> Reach {
        self.reach(&self.rights.read)
    }

    /// The entries of the audit trail that they may read.
    pub fn auditable(&self) -> Reach {
        self.reach(&self.rights.manage)
    }

    fn has(&self, queues: &[String], queue: &str) -> bool {
        self.is_admin() || queues.iter().any(|above| is_within(queue, above))
    }

    fn reach(&self, queues: &[String]) -> Reach {
        if self.is_admin() { Reach::All } else { Reach::Own(self.name().to_owned(), queues.to_vec()) }
    }
}
