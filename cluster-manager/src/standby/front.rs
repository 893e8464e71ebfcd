//! Where each request goes when managers share a database: to this one's own routes if it leads, and else to the leader.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::HeaderValue;
use axum::response::Response;
use axum::routing::get;
use axum::{BoxError, Router};
use futures_util::{StreamExt, stream};
use stokehold_protocol::server::unavailable;
use stokehold_protocol::{Client, Pass};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower_service::Service;

use crate::api::bearer_token;
use crate::store::Lease;
use crate::store::postgres::Peer;
use crate::tls::Trust;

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
    let reply = async {
        match (&stint.role, meant_for) {
            (Role::Leading(router, lease), None) => lead(router, lease, request).await,
            (Role::Leading(router, lease), Some(id)) if id == *front.id => {
                // The connection is a standby's, and carries the requests of many callers.
                let callers = Pass::default();
                request.extensions_mut().insert(callers.clone()).iter().for_each(Pass::grant);
                let mut response = lead(router, lease, request).await;
                let verdict = HeaderValue::from_static(if callers.is_granted() { ADMITTED } else { "unproved" });
                response.headers_mut().insert(FORWARDED, verdict);
                response
            }
            (Role::Following(leader), None) => leader.forward(request).await,
            (Role::Leading(..) | Role::Following(_), Some(_)) => unavailable(CHANGED),
            (Role::Vacant(why), _) => unavailable(why),
            (Role::Unavailable(why), _) => unavailable(why),
        }
    };
    match stint.over.run_until_cancelled(reply).await {
        Some(response) => response.map(|body| cut_when(stint.over.clone(), body)),
        None => unavailable(CHANGED),
    }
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
    Body::from_stream(stream::try_unfold((body.into_data_stream(), over), async |(mut pieces, over)| {
        let piece = over.run_until_cancelled(pieces.next()).await.ok_or(CHANGED)?.transpose()?;
        Ok::<_, BoxError>(piece.map(|piece| (piece, (pieces, over))))
    }))
}

/// Another manager, which is thought to lead.
pub struct Leader {
    peer: Peer,
    id: HeaderValue,
    client: Client,
}

impl Leader {
    /// Its certificate is made out to the name that clients use, so it is known by its fingerprint.
    pub fn new(peer: Peer) -> anyhow::Result<Self> {
        let tls = Trust::Exactly(peer.certificate.clone().unwrap_or_default()).into_config(None)?;
        Ok(Self { client: Client::with_tls(&peer.url, tls)?, id: peer.id.parse()?, peer })
    }

    /// Asks the manager itself.
    pub async fn does_lead(&self) -> bool {
        let mut request = Request::new(Body::empty());
        *request.uri_mut() = axum::http::Uri::from_static("/readyz");
        tokio::time::timeout(HANDOVER * 2, self.forward(request)).await.is_ok_and(|reply| reply.status().is_success())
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
        let reply = tokio::select! {
            reply = self.client.relay(request) => reply,
            never = vouch => never,
        };
        let mut response = match reply {
            Ok(response) => response,
            Err(error) => return unavailable(format!("this manager stands by for {}, and {error}", self.peer.name)),
        };
        match response.headers_mut().remove(FORWARDED) {
            Some(verdict) if verdict == ADMITTED => pass.grant(),
            // Another cluster's manager may have that address by now, and its refusal would end a program.
            None if !response.status().is_server_error() => {
                return unavailable(format!("the leader is not at {}, as it says; give it --advertise", self.peer.url));
            }
            _ => {}
        }
        response
    }
}
