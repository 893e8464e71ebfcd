//! The calls of a container's supervisor.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use stokehold_protocol::{Claim, ContainerId, ErrorBody, Exit, Heartbeat, Instruction, LaunchSpec};

use super::Shared;
use super::error::ApiResult;
use crate::cluster::{Container, Death};
use crate::control::{self, Topic};
use crate::launch_spec;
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
    let shared = services.clone();
    let claim = move |state: &mut control::State| {
        state.cluster.claim(id, claim.nonce, state.now)?;
        claim.node.iter().filter(|_| shared.agent_accounts.is_some()).for_each(|node| state.cluster.bind(id, node));
        launch_spec::build(&shared, &state.cluster, id)
    };
    Ok(Json(services.control.change(claim).await??))
}

/// Shows that a container lives, and learns whether it should stop. 410 means that it was given up.
#[utoipa::path(post, path = "/api/v1/containers/{id}/heartbeat", operation_id = "report_heartbeat", params(("id" = ContainerId, Path)),
    request_body = Heartbeat, responses((status = 200, body = Instruction), (status = "4XX", body = ErrorBody)))]
pub async fn heartbeat(
    caller: Caller,
    State(services): State<Shared>,
    Path(id): Path<ContainerId>,
    Json(Heartbeat { pid, stopping, wait, peak_memory }): Json<Heartbeat>,
) -> ApiResult<Json<Instruction>> {
    caller.must_be(Caller::Container(id))?;
    let hear = move |state: &mut control::State| {
        state.cluster.note_memory(id, peak_memory);
        state.cluster.heartbeat(id, pid, state.now)
    };
    services.control.change(hear).await??;
    let instruct =
        |container: &Container| Instruction { stop: container.stop.is_some(), evicted: container.evicted.is_some() };
    let look = move |state: &control::State| state.cluster.live_container(id).map(instruct);
    let news = |told: &Result<Instruction, _>| told.as_ref().map_or(true, |told| !wait || (told.stop && !stopping));
    Ok(Json(services.control.poll(Topic::Container(id), services.config().hold(), look, news).await??))
}

/// Reports a container's end, after its processes are gone and its logs are sent. Harmless to repeat.
#[utoipa::path(post, path = "/api/v1/containers/{id}/exit", operation_id = "report_exit", params(("id" = ContainerId, Path)), request_body = Exit,
    responses((status = 204), (status = "4XX", body = ErrorBody)))]
pub async fn exit(
    caller: Caller,
    State(services): State<Shared>,
    Path(id): Path<ContainerId>,
    Json(exit): Json<Exit>,
) -> ApiResult<StatusCode> {
    caller.must_be(Caller::Container(id))?;
    services.logs.seal(id).await?;
    services.control.change(move |state| state.cluster.end_container(id, exit, Death::Confirmed, state.now)).await?;
    Ok(StatusCode::NO_CONTENT)
}
