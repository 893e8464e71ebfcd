//! The calls of a container's supervisor.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Deserialize;
use stokehold_manager_core::Death;
use stokehold_protocol::{Claim, ContainerId, ErrorBody, Exit, Heartbeat, Instruction, LaunchSpec};

use super::access::Itself;
use super::error::ApiResult;
use super::{Shared, launch_spec};
use crate::control::{Command, Topic};
use crate::tokens::Caller;

/// Trades a bootstrap token for the container's launch spec and credential, once.
#[utoipa::path(post, path = "/api/v1/containers/{id}/claim", operation_id = "claim_container", params(("id" = ContainerId, Path)), request_body = Claim,
    responses((status = 200, body = LaunchSpec), (status = "4XX", body = ErrorBody)))]
pub async fn claim(
    caller: Caller,
    State(services): State<Shared>,
    Path(id): Path<ContainerId>,
    Json(claim): Json<Claim>,
) -> ApiResult<Json<LaunchSpec>> {
    caller.must_be(Caller::Bootstrap(id))?;
    let pod_node = claim.node.filter(|_| services.agent_accounts.is_some());
    services.control.change(Command::Claim(id, claim.nonce, pod_node)).await?;
    launch_spec::build(&services, id).await.map(Json)
}

/// Shows that a container lives, and learns whether it should stop. 410 means that it was given up.
#[utoipa::path(post, path = "/api/v1/containers/{id}/heartbeat", operation_id = "report_heartbeat", params(("id" = ContainerId, Path)),
    request_body = Heartbeat, responses((status = 200, body = Instruction), (status = "4XX", body = ErrorBody)))]
pub async fn heartbeat(
    Itself(id): Itself,
    State(services): State<Shared>,
    Json(beat): Json<Heartbeat>,
) -> ApiResult<Json<Instruction>> {
    let (control, Heartbeat { stopping, wait, .. }) = (&services.control, &beat);
    control.change(Command::Heartbeat(id, beat.clone())).await?;
    let news = |(_, told): &(_, Instruction)| !wait || (told.stop && !stopping);
    Ok(Json(control.poll(Topic::Container(id), services.config().hold(), || control.instruction(id), news).await?.1))
}

#[derive(Deserialize, utoipa::ToSchema)]
pub struct Port {
    #[schema(maximum = 65535)]
    port: u16,
}

/// Says where a Spark Connect server that the gateway started has begun to listen.
#[utoipa::path(put, path = "/api/v1/containers/{id}/connect-port", operation_id = "report_connect_port", params(("id" = ContainerId, Path)),
    request_body = Port, responses((status = 204), (status = "4XX", body = ErrorBody)))]
pub async fn connect_port(
    Itself(id): Itself,
    State(services): State<Shared>,
    Json(Port { port }): Json<Port>,
) -> ApiResult<StatusCode> {
    Ok(services.control.change(Command::NoteConnectPort(id, port)).await.map(|()| StatusCode::NO_CONTENT)?)
}

/// Reports a container's end, after its processes are gone and its logs are sent. Harmless to repeat.
#[utoipa::path(post, path = "/api/v1/containers/{id}/exit", operation_id = "report_exit", params(("id" = ContainerId, Path)), request_body = Exit,
    responses((status = 204), (status = "4XX", body = ErrorBody)))]
pub async fn exit(Itself(id): Itself, State(services): State<Shared>, Json(exit): Json<Exit>) -> ApiResult<StatusCode> {
    services.logs.call(move |logs| logs.seal(id)).await?;
    services.control.change(Command::EndContainer(id, exit, Death::Confirmed)).await?;
    Ok(StatusCode::NO_CONTENT)
}
