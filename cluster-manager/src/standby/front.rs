//! Where each request goes when managers share a database: to this one's own routes if it leads, and else to the leader.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue};
use axum::response::Response;
use axum::routing::get;
use axum::{BoxError, Router};
use futures_util::{StreamExt, stream};
use http_body_util::{BodyStream, StreamBody};
use stokehold_protocol::server::{grpc, unavailable};
use stokehold_protocol::{Client, Pass, root_cause};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower_service::Service;

use crate::api::bearer_token;
use crate::grpc_relay::GrpcRelay;
use crate::store::Lease;
use crate::store::postgres::Peer;
use crate::tls::Trust;
use crate::tokens::ADMIN;

/// In a request, the id of the manager that it is forwarded to. In the reply, whether the request's token was good.
const FORWARDED: &str = "stokehold-forwarded";
const ADMITTED: &str = "admitted";
/// How long a request waits for a leader that is about to begin.
const HANDOVER: Duration = Duration::from_secs(1);
/// How long a manager that stops lets requests finish. Long polls never do.
const DRAIN: Duration = Duration::from_millis(400);
const CHANGED: &str = "the leader has changed; try again";

pub enum Role {
    Leading(Router, Lease),
    Following(Box<Leader>),
    /// Nobody leads, but somebody soon will.
    Vacant(&'static str),
    Unavailable(String),
}

/// A role, for as long as it lasts.
struct Stint {
    role: Role,
    /// Ends what is under way.
    over: CancellationToken,
}

#[derive(Clone)]
pub struct Front {
    id: Arc<str>,
    stint: watch::Sender<Arc<Stint>>,
    requests: TaskTracker,
}

impl Front {
    /// `id` is this manager's.
    pub fn new(id: &str) -> Self {
        let stint =
            Stint { role: Role::Vacant("this manager has not reached its database yet"), over: Default::default() };
        Self { id: id.into(), stint: watch::Sender::new(stint.into()), requests: TaskTracker::new() }
    }

    pub fn router(&self) -> Router {
        Router::new().route("/healthz", get(async || "ok\n")).fallback(answer).with_state(self.clone())
    }

    pub fn take_up(&self, role: Role) {
        if !self.requests.is_closed() {
            self.replace(role).over.cancel();
        }
    }

    pub fn follows(&self, peer: &Peer) -> bool {
        matches!(&self.stint.borrow().role, Role::Following(leader) if leader.peer == *peer)
    }

    /// Refuses new requests, and gives the others a moment.
    pub async fn close(&self) {
        let last = self.replace(Role::Unavailable("this manager is stopping".to_owned()));
        self.requests.close();
        drop(tokio::time::timeout(DRAIN, self.requests.wait()).await);
        last.over.cancel();
    }

    fn replace(&self, role: Role) -> Arc<Stint> {
        self.stint.send_replace(Stint { role, over: CancellationToken::new() }.into())
    }
}

async fn answer(State(front): State<Front>, mut request: Request) -> Response {
    let (_counted, mut stints) = (front.requests.token(), front.stint.subscribe());
    drop(tokio::time::timeout(HANDOVER, stints.wait_for(|stint| !matches!(stint.role, Role::Vacant(_)))).await);
    let (stint, meant_for) = (stints.borrow().clone(), request.headers_mut().remove(FORWARDED));
    let mut verdict = None;
    match meant_for {
        Some(id) if id != *front.id => return unavailable("this is not the manager that the request was passed to"),
        Some(_) => {
            // The connection is a standby's, and carries the requests of many callers.
            request.extensions_mut().insert(verdict.insert(Pass::default()).clone()).iter().for_each(Pass::grant);
            request = request.map(lingering);
        }
        None => {}
    }
    let reply = async {
        match &stint.role {
            Role::Leading(router, lease) => lead(router, lease, request).await,
            Role::Following(leader) if verdict.is_none() => leader.forward(request).await,
            Role::Following(_) => unavailable(CHANGED),
            Role::Vacant(why) => unavailable(why),
            Role::Unavailable(why) => unavailable(why),
        }
    };
    let mut response = match stint.over.run_until_cancelled(reply).await {
        Some(response) => response.map(|body| cut_when(stint.over.clone(), body)),
        None => unavailable(CHANGED),
    };
    let verdict = verdict.map(|pass| HeaderValue::from_static(if pass.is_granted() { ADMITTED } else { "unproved" }));
    response.headers_mut().extend(verdict.map(|verdict| (HeaderName::from_static(FORWARDED), verdict)));
    response
}

/// A body that is read on for a moment after it was refused. A standby that is still sending it would otherwise see
/// the connection break, and not the refusal.
fn lingering(body: Body) -> Body {
    struct Rest(BodyDataStream);
    impl Drop for Rest {
        fn drop(&mut self) {
            let rest = std::mem::replace(&mut self.0, Body::empty().into_data_stream());
            tokio::spawn(tokio::time::timeout(HANDOVER, rest.all(async |piece| piece.is_ok())));
        }
    }
    if body.size_hint().exact().is_some_and(|size| size < 64 << 10) {
        return body;
    }
    let mut rest = Rest(body.into_data_stream());
    Body::from_stream(stream::poll_fn(move |context| {
        let whole = &mut rest;
        whole.0.poll_next_unpin(context)
    }))
}

/// A leader may have been replaced without knowing it. It would then refuse its successor's containers, and have
/// agents remove them. So no reply leaves until the lease has been confirmed after the reply was made.
async fn lead(router: &Router, lease: &Lease, request: Request) -> Response {
    let Ok(response) = router.clone().call(request).await;
    if lease.is_held().await { response } else { unavailable(CHANGED) }
}

/// Breaks a streamed body, so that its reader asks the next leader for the rest.
fn cut_when(over: CancellationToken, body: Body) -> Body {
    if body.size_hint().exact().is_some() {
        return body;
    }
    let frames = stream::try_unfold((BodyStream::new(body), over), async |(mut frames, over)| {
        let frame = over.run_until_cancelled(frames.next()).await.ok_or(CHANGED)?.transpose()?;
        Ok::<_, BoxError>(frame.map(|frame| (frame, (frames, over))))
    });
    Body::new(StreamBody::new(frames))
}

/// Another manager, which is thought to lead.
pub struct Leader {
    peer: Peer,
    id: HeaderValue,
    client: Client,
    calls: GrpcRelay,
}

impl Leader {
    /// Its certificate is made out to the name that clients use, so it is known by its fingerprint.
    pub fn new(peer: Peer) -> anyhow::Result<Self> {
        let tls = Trust::Exactly(peer.certificate.clone().unwrap_or_default()).into_config(None)?;
        let calls = GrpcRelay::new(Some(tls.clone()))?;
        Ok(Self { client: Client::with_tls(&peer.url, tls)?, calls, id: peer.id.parse()?, peer })
    }

    /// Asks the manager itself.
    pub async fn does_lead(&self) -> bool {
        let mut request = Request::new(Body::empty());
        *request.uri_mut() = axum::http::Uri::from_static("/readyz");
        tokio::time::timeout(HANDOVER * 2, self.forward(request)).await.is_ok_and(|reply| reply.status().is_success())
    }

    /// Warns now of what would otherwise show only after a failover.
    pub async fn check_admin_token(&self, token: &str) {
        let is_admins = match self.client.with_token(token).session().await {
            Ok(session) => session.token.is_some_and(|token| token.name == ADMIN),
            Err(error) => error.is_transient(),
        };
        if !is_admins {
            tracing::warn!(
                "this manager's STOKE_TOKEN is not the leader's, which will stop working when this one leads"
            );
        }
    }

    async fn forward(&self, mut request: Request) -> Response {
        let pass = request.extensions().get::<Pass>().cloned().unwrap_or_default();
        let token = bearer_token(request.headers()).ok().filter(|_| !pass.is_granted()).map(str::to_owned);
        request.headers_mut().insert(FORWARDED, self.id.clone());
        // A long upload would be shed from the lobby before the leader had said anything of its token.
        let vouch = async {
            tokio::time::sleep(HANDOVER / 2).await;
            if let Some(token) = token
                && self.client.with_token(&token).session().await.is_ok()
            {
                pass.grant();
            }
            std::future::pending().await
        };
        let relay = async {
            if grpc::is_call(&request) {
                self.calls
                    .pass(self.client.url(), request)
                    .await
                    .map_err(|error| format!("cannot reach it: {}", root_cause(&error)))
            } else {
                self.client.relay(request).await.map_err(|error| error.to_string())
            }
        };
        let reply = tokio::select! {
            reply = relay => reply,
            never = vouch => never,
        };
        let mut response = match reply {
            Ok(response) => response,
            Err(error) => return unavailable(format!("this manager stands by for {}, and {error}", self.peer.name)),
        };
        match response.headers_mut().remove(FORWARDED) {
            Some(verdict) if verdict == ADMITTED => pass.grant(),
            // Another cluster's manager may have that address by now, and its refusal would end a program.
            None => {
                let Peer { name, url, .. } = &self.peer;
                return unavailable(format!("the leader, {name}, is not at {url}; if that lasts, give it --advertise"));
            }
            Some(_) => {}
        }
        response
    }
}
