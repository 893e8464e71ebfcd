//! Uploads and downloads, streamed to and from disk.

use std::error::Error;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use futures_util::{Stream, StreamExt};
use stokehold_folders::Received;
use stokehold_protocol::{Artifact, Digest, ErrorBody, Memory, TokenRole};
use tokio_util::io::ReaderStream;

use super::access::Contributor;
use super::error::{ApiError, ApiResult};
use super::{Services, Shared, headroom};
use crate::tokens::Caller;

/// How long an upload may send nothing.
const STALL: Duration = Duration::from_secs(60);

/// Stores a file under its SHA-256.
#[utoipa::path(post, path = "/api/v1/artifacts", operation_id = "upload_artifact", request_body(content_type = "application/octet-stream"),
    responses((status = 201, body = Artifact), (status = "4XX", body = ErrorBody)))]
pub async fn upload(
    _: Contributor,
    State(services): State<Shared>,
    headers: HeaderMap,
    body: Body,
) -> ApiResult<(StatusCode, Json<Artifact>)> {
    check_stated_length(&headers, services.config().max_artifact_size, 0)?;
    let received = receive(&services, body.into_data_stream()).await?;
    Ok((StatusCode::CREATED, Json(services.artifacts.call(|artifacts| artifacts.keep(received)).await?)))
}

/// Reads an artifact. A container may read only those of its own application.
#[utoipa::path(get, path = "/api/v1/artifacts/{id}", operation_id = "download_artifact", params(("id" = Digest, Path)),
    responses((status = 200, content_type = "application/octet-stream"), (status = "4XX", body = ErrorBody)))]
pub async fn download(
    caller: Caller,
    State(services): State<Shared>,
    Path(id): Path<Digest>,
) -> ApiResult<impl IntoResponse> {
    if let Caller::Container(container) = caller {
        services.control.instruction(container).await?;
        let is_own = services.control.submission(container.app).await?.spec.artifacts().any(|own| own == id);
        is_own.then_some(()).ok_or_else(|| caller.forbidden())?;
    } else if !caller.is(TokenRole::Admin) {
        return Err(caller.forbidden());
    }
    let file = services.artifacts.call(move |artifacts| artifacts.open(id)).await?.map(tokio::fs::File::from_std);
    let file = file.ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, format!("there is no artifact {id}")))?;
    let length = file.metadata().await?.len().to_string();
    let headers = [(header::CONTENT_LENGTH, length), (header::CONTENT_TYPE, "application/octet-stream".to_owned())];
    Ok((headers, Body::from_stream(ReaderStream::with_capacity(file, 1 << 20))))
}

/// Refuses a request that says it is too large, before reading it. `framing` is what may come beside the file.
pub fn check_stated_length(headers: &HeaderMap, limit: Memory, framing: u64) -> ApiResult<()> {
    let stated = headers.get(header::CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
    if stated.is_some_and(|length| length.saturating_sub(framing) > limit.0) { Err(too_large(limit)) } else { Ok(()) }
}

pub async fn receive<E: Error + 'static>(
    services: &Services,
    mut pieces: impl Stream<Item = Result<Bytes, E>> + Unpin,
) -> ApiResult<Received> {
    let limit = services.config().max_artifact_size;
    headroom::check(services)?;
    let mut incoming = services.artifacts.call(|artifacts| artifacts.receive()).await?;
    while let Some(piece) = tokio::time::timeout(STALL, pieces.next()).await.map_err(|stall| cut_off(&stall))? {
        let piece = piece.map_err(|error| cut_off(&error))?;
        if incoming.size() + piece.len() as u64 > limit.0 {
            return Err(too_large(limit));
        }
        headroom::check(services)?;
        incoming.write(&piece).await?;
    }
    Ok(incoming.finish().await?)
}

pub fn cut_off(error: &(dyn Error + 'static)) -> ApiError {
    let cause = stokehold_protocol::root_cause(error);
    ApiError::new(StatusCode::BAD_REQUEST, format!("the upload was cut off or damaged, and nothing was kept: {cause}"))
}

fn too_large(limit: Memory) -> ApiError {
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the upload is larger than maxArtifactSize, which is {limit}"))
}
