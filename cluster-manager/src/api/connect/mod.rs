//! The gateway for Spark Connect. Each call is passed, unread, to its user's own server, which the first call starts.
//!
//! Sessions live in the servers, and the servers are ordinary applications, so a new leader only has to find them.

mod servers;

use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, header};
use axum::response::Response;
use http_body_util::BodyExt;
use stokehold_protocol::server::grpc;
use stokehold_protocol::{SpecError, root_cause};

pub use servers::end_idle_servers;
use servers::{Key, Servers};

use super::access::Contributor;
use super::error::{ApiError, ApiResult};
use super::{Shared, whereabouts};
use crate::config::Config;
use crate::grpc_relay::GrpcRelay;
use crate::submission::{Submitter, default_queue};
use crate::tokens::Identity;

/// Clients send each further parameter of their connection string as a header.
const QUEUE: &str = "queue";
/// These calls are about work that a new server would know nothing of.
const FOLLOW_UPS: [&str; 5] = ["FetchErrorDetails", "Interrupt", "ReattachExecute", "ReleaseExecute", "ReleaseSession"];

pub struct Gateway {
    servers: Servers,
    relay: GrpcRelay,
}

impl Gateway {
    pub fn new() -> anyhow::Result<Self> {
        Ok(Self { servers: Servers::default(), relay: GrpcRelay::new(None)? })
    }
}

pub async fn call(
    Contributor(user): Contributor,
    State(services): State<Shared>,
    Path(method): Path<String>,
    mut call: Request,
) -> ApiResult<Response> {
    let config = services.config();
    if !grpc::is_call(&call) {
        let problem = "Spark Connect is gRPC, so every proxy on its way must speak HTTP/2 to the manager";
        return Err(ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, problem));
    } else if !config.connect.enabled {
        return Err(ApiError::new(StatusCode::CONFLICT, "the manager's settings turn Spark Connect off"));
    }
    let named = call.headers().get(QUEUE).map(|name| String::from_utf8_lossy(name.as_bytes()).into_owned());
    let key = Key { owner: user.name().to_owned(), queue: named.unwrap_or_else(|| usual_queue(&config, &user)) };
    let submitter = Submitter::by_settings(user);
    submitter.queue(&key.queue, None, &config)?;
    config
        .root()
        .find(&key.queue)
        .ok_or_else(|| SpecError::new(QUEUE, format!("there is no queue {:?}", key.queue)))?;

    let visit = services.gateway.servers.visit(key);
    let app = visit.server(&services, (!FOLLOW_UPS.contains(&method.as_str())).then_some(&submitter)).await?;
    let (app, driver, port) = servers::listening(&services, app).await?;
    let server = whereabouts::url_of(&services, &app, &driver, port).await?;

    // The user's own token never reaches the server.
    call.headers_mut().remove(header::COOKIE);
    call.headers_mut().insert(header::AUTHORIZATION, whereabouts::server_pass(&services, &driver));
    let reply = services.gateway.relay.pass(&server, call).await.map_err(|error| {
        ApiError::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("cannot reach the server {}: {}", app.id, root_cause(&error)),
        )
    })?;
    // The server is in use for as long as the reply flows.
    Ok(reply.map(|body| {
        Body::new(body.map_frame(move |frame| {
            let _held = &visit;
            frame
        }))
    }))
}

fn usual_queue(config: &Config, user: &Identity) -> String {
    let preferred = config.connect.spec.queue.clone().filter(|queue| user.may_submit(queue));
    preferred.unwrap_or_else(|| default_queue(config, user))
}
