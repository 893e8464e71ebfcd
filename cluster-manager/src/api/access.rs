//! Who may do what.

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use stokehold_manager_core::DEFAULT_QUEUE;
use stokehold_protocol::{AppId, ContainerId, NodeName, Pass, Role, TokenRole};

use super::error::{ApiError, ApiResult};
use super::refusals::Witness;
use super::{Services, Shared};
use crate::control::now;
use crate::tokens::{Caller, Identity};

impl FromRequestParts<Shared> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let caller = identify(services, bearer_token(&parts.headers)?, parts.extensions.get())?;
        grant_pass(parts);
        Ok(caller)
    }
}

/// Whose token it is, with the roles that the settings give them now.
pub fn identify(services: &Services, token: &str, witness: Option<&Witness>) -> ApiResult<Caller> {
    let unknown = || ApiError::new(StatusCode::UNAUTHORIZED, "the token is not one that this manager accepts");
    let mut caller = services.tokens.identify(token).ok_or_else(unknown)?;
    witness.into_iter().for_each(|witness| witness.saw(&caller));
    if let Caller::Named(user) = &mut caller {
        if let Some(end) = user.expired(now()) {
            let (name, end) = (user.name(), end.timestamp());
            let message = match user.session {
                Some(_) => format!("the session of {name} expired at {end:.0}; sign in again, as with `stoke login`"),
                None => format!("the token {name} expired at {end:.0}"),
            };
            return Err(ApiError::new(StatusCode::UNAUTHORIZED, message));
        }
        let config = services.config();
        if !config.vouches_for(&user.token) {
            let message = format!("{} signed on with a provider that the settings no longer name", user.name());
            return Err(ApiError::new(StatusCode::UNAUTHORIZED, message));
        }
        config.entitle(user);
    }
    Ok(caller)
}

/// A connection that has carried a good token is not shed.
fn grant_pass(parts: &Parts) {
    parts.extensions.get().into_iter().for_each(Pass::grant);
}

pub fn bearer_token(headers: &HeaderMap) -> ApiResult<&str> {
    let value = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = value.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    let problem = "a token is needed: send the header Authorization: Bearer TOKEN";
    token.ok_or_else(|| ApiError::new(StatusCode::UNAUTHORIZED, problem))
}

/// Proof that the request comes from the agent of the node in its path.
pub struct AgentOf(pub NodeName);

impl FromRequestParts<Shared> for AgentOf {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let node = path(parts).await?;
        let Some(accounts) = &services.agent_accounts else {
            let caller = Caller::from_request_parts(parts, services).await?;
            let is_allowed = caller.is(TokenRole::Node) || caller.is(TokenRole::Admin);
            return if is_allowed { Ok(Self(node)) } else { Err(caller.forbidden()) };
        };
        // Boxed, or every waiting agent would hold the room for a call to Kubernetes.
        match Box::pin(accounts.vouch_for(&node, bearer_token(&parts.headers)?)).await {
            Ok(true) => {
                grant_pass(parts);
                Ok(Self(node))
            }
            Ok(false) => {
                Err(ApiError::new(StatusCode::FORBIDDEN, "on Kubernetes, only the chart's own agents can join"))
            }
            Err(error) => {
                Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, format!("cannot check the token: {error}")))
            }
        }
    }
}

/// Proof that the request carried an admin's token.
pub struct Admin(pub Identity);

impl FromRequestParts<Shared> for Admin {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        match Caller::from_request_parts(parts, services).await? {
            Caller::Named(user) if user.is_admin() => Ok(Self(*user)),
            caller => Err(caller.forbidden()),
        }
    }
}

/// Proof that the request carried a user's token or an admin's.
pub struct User(pub Identity);

impl FromRequestParts<Shared> for User {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        match Caller::from_request_parts(parts, services).await? {
            Caller::Named(user) if user.role != TokenRole::Node => Ok(Self(*user)),
            caller => Err(caller.forbidden()),
        }
    }
}

/// Proof that the caller may submit to some queue. Which one is checked with the spec.
pub struct Contributor(pub Identity);

impl FromRequestParts<Shared> for Contributor {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let User(user) = User::from_request_parts(parts, services).await?;
        let refusal = ApiError::new(StatusCode::FORBIDDEN, format!("{} may not submit to any queue", user.name()));
        if user.may_submit_somewhere() { Ok(Self(user)) } else { Err(refusal) }
    }
}

/// Proof that the request may read metrics. Any user may, as they may see nodes and queues.
pub struct Observer;

impl FromRequestParts<Shared> for Observer {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        match Caller::from_request_parts(parts, services).await? {
            Caller::Metrics => Ok(Self),
            _ => User::from_request_parts(parts, services).await.map(|_| Self),
        }
    }
}

impl Caller {
    pub fn must_be(&self, expected: Self) -> ApiResult<()> {
        if *self == expected { Ok(()) } else { Err(self.forbidden()) }
    }

    pub fn forbidden(&self) -> ApiError {
        let message = match self {
            _ if self.is(TokenRole::Admin) => "this call needs the token of the container that it is about".to_owned(),
            Self::Named(user) => {
                let kind = if user.token.subject.is_some() { "" } else { "the token " };
                format!("{kind}{} has the role {}, which may not do this", user.name(), user.role)
            }
            Self::Metrics => "this token is good only for reading /metrics".to_owned(),
            Self::Bootstrap(id) => format!("this token is good only for claiming container {id}"),
            Self::Container(id) => format!("this token is good only for what container {id} does within {}", id.app),
        };
        ApiError::new(StatusCode::FORBIDDEN, message)
    }
}

/// Proof that the caller may see the application in the path: an admin, its owner, a reader of its queue, or one of its
/// own containers that lives.
pub struct Readable(pub AppId);

impl FromRequestParts<Shared> for Readable {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let caller = Caller::from_request_parts(parts, services).await?;
        Self::check(&caller, path::<Id<_>>(parts).await?.id, services).await
    }
}

impl Readable {
    pub async fn check(caller: &Caller, app: AppId, services: &Services) -> ApiResult<Self> {
        check_role(caller, app, services, READER).await.map(|()| Self(app))
    }
}

/// The same for ending or repeating it, which takes a manager of its queue in place of a reader.
pub struct Manageable {
    pub id: AppId,
    pub actor: String,
}

impl FromRequestParts<Shared> for Manageable {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let caller = Caller::from_request_parts(parts, services).await?;
        Self::check(&caller, path::<Id<_>>(parts).await?.id, services).await
    }
}

impl Manageable {
    pub async fn check(caller: &Caller, id: AppId, services: &Services) -> ApiResult<Self> {
        check_role(caller, id, services, MANAGER).await.map(|()| Self { id, actor: caller.actor() })
    }
}

/// A role's name, and whether somebody has it over what belongs to an owner in a queue.
pub type QueueRole = (&'static str, fn(&Identity, &str, &str) -> bool);
pub const READER: QueueRole = ("reader", Identity::may_read);
pub const MANAGER: QueueRole = ("manager", Identity::may_manage);

/// `thing` is an application or a schedule.
pub fn require_role(user: &Identity, (role, holds): QueueRole, thing: &str, owner: &str, queue: &str) -> ApiResult<()> {
    let refusal = || format!("{thing} does not belong to {}, who is not a {role} of its queue", user.name());
    holds(user, owner, queue)
        .then_some(())
        .ok_or_else(|| ApiError::new(StatusCode::FORBIDDEN, refusal()).in_queue(queue))
}

async fn check_role(caller: &Caller, app: AppId, services: &Services, role: QueueRole) -> ApiResult<()> {
    match caller {
        _ if caller.is(TokenRole::Admin) => Ok(()),
        Caller::Named(user) if user.role == TokenRole::User => {
            let submission = services.control.submission(app).await?;
            let queue = submission.spec.queue.as_deref().unwrap_or(DEFAULT_QUEUE);
            require_role(user, role, &app.to_string(), &submission.owner, queue)
        }
        Caller::Container(id) if id.app == app => Ok(services.control.instruction(*id).await.map(drop)?),
        _ => Err(caller.forbidden()),
    }
}

/// Proof that the request comes from the driver of the application in the path, and that this driver lives.
pub struct DriverOf(pub ContainerId);

impl FromRequestParts<Shared> for DriverOf {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let (caller, app) = (Caller::from_request_parts(parts, services).await?, path::<AppId>(parts).await?);
        match caller {
            Caller::Container(id) if id.app == app && services.control.instruction(id).await?.0 == Role::Driver => {
                Ok(Self(id))
            }
            _ => Err(caller.forbidden()),
        }
    }
}

/// Proof that the request carried the token of the container in the path.
pub struct Itself(pub ContainerId);

impl FromRequestParts<Shared> for Itself {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let (caller, Id { id }) = (Caller::from_request_parts(parts, services).await?, path(parts).await?);
        caller.must_be(Caller::Container(id)).map(|()| Self(id))
    }
}

/// The `{id}` of a path that may have other parts too.
#[derive(Deserialize)]
struct Id<T> {
    id: T,
}

pub async fn path<T: DeserializeOwned + Send>(parts: &mut Parts) -> ApiResult<T> {
    let path = Path::from_request_parts(parts, &()).await;
    path.map(|Path(path)| path).map_err(|rejection| ApiError::new(rejection.status(), rejection.body_text()))
}
