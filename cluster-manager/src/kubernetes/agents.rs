//! Telling which node an agent is on from its service account's token, so that no node holds a secret of ours.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};
use stokehold_protocol::NodeName;

use super::call;

const AUDIENCE: &str = "stokehold";
const NODE_CLAIM: &str = "authentication.kubernetes.io/node-name";
/// How long a review stands, so that heartbeats do not each cost a call.
const REMEMBERED: Duration = Duration::from_secs(300);

pub struct AgentAccounts {
    reviews: Api<TokenReview>,
    user: String,
    reviewed: Mutex<HashMap<NodeName, (String, Instant)>>,
}

impl AgentAccounts {
    pub(super) fn new(client: Client, account: &str) -> Self {
        let user = format!("system:serviceaccount:{}:{account}", client.default_namespace());
        Self { reviews: Api::all(client), user, reviewed: Mutex::default() }
    }

    /// Whether `token` is that of an agent's pod on `node`.
    pub async fn vouch_for(&self, node: &NodeName, token: &str) -> anyhow::Result<bool> {
        // `Some` if this very token passed before, with whether that was lately.
        let known = self.reviewed().get(node).and_then(|(known, at)| {
            bool::from(subtle::ConstantTimeEq::ct_eq(known.as_bytes(), token.as_bytes()))
                .then(|| at.elapsed() < REMEMBERED)
        });
        if known == Some(true) {
            return Ok(true);
        }
        let spec = TokenReviewSpec { token: Some(token.to_owned()), audiences: Some(vec![AUDIENCE.to_owned()]) };
        let review = match call(
            self.reviews.create(&PostParams::default(), &TokenReview { spec, ..Default::default() }),
        )
        .await
        {
            // An API server that is away must not cost the cluster its nodes.
            Err(_) if known.is_some() => return Ok(true),
            review => review?,
        };
        let user = review.status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user);
        let vouched = user.is_some_and(|user| {
            let nodes = user.extra.and_then(|mut claims| claims.remove(NODE_CLAIM));
            user.username.as_ref() == Some(&self.user) && nodes == Some(vec![node.to_string()])
        });
        if vouched {
            let mut reviewed = self.reviewed();
            reviewed.retain(|_, (_, at)| at.elapsed() < 2 * REMEMBERED);
            reviewed.insert(node.clone(), (token.to_owned(), Instant::now()));
        }
        Ok(vouched)
    }

    fn reviewed(&self) -> MutexGuard<'_, HashMap<NodeName, (String, Instant)>> {
        self.reviewed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
