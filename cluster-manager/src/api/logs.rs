//! Receiving and serving containers' output.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use futures_util::future::OptionFuture;
use serde::Deserialize;
use stokehold_protocol::{AppId, ContainerId, ErrorBody, LogLength, LogQuery, Stream};

use super::access::{Itself, Readable};
use super::error::{ApiError, ApiResult};
use super::{Shared, headroom, streams};
use crate::control::{LogSource, Topic};
use crate::signals::Listener;

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AppendQuery {
    /// Where in the log this piece starts.
    offset: u64,
}

/// Adds to a container's log.
#[utoipa::path(post, path = "/api/v1/containers/{id}/logs/{stream}", operation_id = "append_log",
    params(("id" = ContainerId, Path), ("stream" = Stream, Path), AppendQuery),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 200, body = LogLength), (status = "4XX", body = ErrorBody)))]
pub async fn append(
    _: Itself,
    State(services): State<Shared>,
    Path((id, stream)): Path<(ContainerId, Stream)>,
    Query(AppendQuery { offset }): Query<AppendQuery>,
    piece: Bytes,
) -> ApiResult<Json<LogLength>> {
    services.control.instruction(id).await?;
    headroom::check_store(&services)?;
    let limit = services.config().max_log_size;
    let length = services.logs.call(move |logs| logs.append(id, stream, offset, &piece, limit)).await;
    services.log_growth.notify(&(id, stream));
    Ok(Json(LogLength { length: length? }))
}

/// Reads a container's output, byte for byte.
#[utoipa::path(get, path = "/api/v1/applications/{id}/logs", operation_id = "read_log", params(("id" = AppId, Path), LogQuery),
    responses((status = 200, body = String, content_type = "text/plain"), (status = "4XX", body = ErrorBody)))]
pub async fn read(
    Readable(app): Readable,
    State(services): State<Shared>,
    Query(query): Query<LogQuery>,
    request: HeaderMap,
) -> ApiResult<impl IntoResponse> {
    let reader = Reader { services, app, query };
    reader.look().await?;
    let pieces = futures_util::stream::try_unfold(reader, async |mut reader| -> ApiResult<_> {
        Ok(reader.next().await?.map(|piece| (piece, reader)))
    });
    let headers = [
        (header::CONTENT_TYPE, "text/plain; charset=utf-8"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // nginx would otherwise hold a followed log back until its buffer is full.
        (header::HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    Ok((headers, streams::reply(&request, pieces)))
}

struct Reader {
    services: Shared,
    app: AppId,
    query: LogQuery,
}

impl Reader {
    async fn next(&mut self) -> ApiResult<Option<Bytes>> {
        let (logs, stream) = (&self.services.logs, self.query.stream.unwrap_or(Stream::Stdout));
        let mut app_changes = self.services.control.listen(Topic::App(self.app));
        loop {
            // The state is read before the file, so "complete" never comes before the last bytes.
            let LogSource { container, complete } = self.look().await?;
            self.query.container = container;
            let mut growth = container.map(|id| self.services.log_growth.listen((id, stream)));
            if let Some(id) = container {
                let offset = self.query.offset;
                let piece = logs.call(move |logs| logs.read(id, stream, offset)).await?;
                if !piece.is_empty() {
                    self.query.offset += piece.len() as u64;
                    return Ok(Some(piece.into()));
                }
            }
            if complete || !self.query.follow {
                return Ok(None);
            }
            tokio::select! {
                () = app_changes.changed() => {}
                Some(()) = OptionFuture::from(growth.as_mut().map(Listener::changed)) => {}
            }
        }
    }

    async fn look(&self) -> ApiResult<LogSource> {
        let source = self.services.control.log_source(self.app, self.query.container).await?;
        let unknown =
            |id| ApiError::new(StatusCode::NOT_FOUND, format!("container: {} has no container {id}", self.app));
        self.query.container.filter(|_| source.container.is_none()).map_or(Ok(source), |id| Err(unknown(id)))
    }
}
