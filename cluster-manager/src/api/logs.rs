//! Receiving and serving containers' output.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use futures_util::future::OptionFuture;
use serde::Deserialize;
use stokehold_protocol::{AppId, ContainerId, ErrorBody, LogLength, LogQuery, Role, Stream};

use super::access::must_live;
use super::error::{ApiError, ApiResult};
use super::{Shared, headroom, streams};
use crate::cluster::App;
use crate::control::Topic;
use crate::signals::Listener;
use crate::tokens::Caller;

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
    caller: Caller,
    State(services): State<Shared>,
    Path((id, stream)): Path<(ContainerId, Stream)>,
    Query(AppendQuery { offset }): Query<AppendQuery>,
    piece: Bytes,
) -> ApiResult<Json<LogLength>> {
    caller.must_be(Caller::Container(id))?;
    must_live(id, &services).await?;
    headroom::check(&services)?;
    Ok(Json(LogLength {
        length: services.logs.append(id, stream, offset, piece, services.config().max_log_size).await?,
    }))
}

/// Reads a container's output, byte for byte.
#[utoipa::path(get, path = "/api/v1/applications/{id}/logs", operation_id = "read_log", params(("id" = AppId, Path), LogQuery),
    responses((status = 200, body = String, content_type = "text/plain"), (status = "4XX", body = ErrorBody)))]
pub async fn read(
    caller: Caller,
    State(services): State<Shared>,
    Path(app): Path<AppId>,
    Query(query): Query<LogQuery>,
    request: HeaderMap,
) -> ApiResult<impl IntoResponse> {
    caller.must_own(app, &services).await?;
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

/// Whose log is meant, if that container exists yet, and whether more can come.
struct Source {
    container: Option<ContainerId>,
    complete: bool,
}

impl Reader {
    async fn next(&mut self) -> ApiResult<Option<Bytes>> {
        let (logs, stream) = (&self.services.logs, self.query.stream.unwrap_or(Stream::Stdout));
        let mut app_changes = self.services.control.listen(Topic::App(self.app));
        loop {
            // The state is read before the file, so "complete" never comes before the last bytes.
            let Source { container, complete } = self.look().await?;
            self.query.container = container;
            let mut growth = container.map(|id| logs.listen(id, stream));
            if let Some(id) = container {
                let piece = logs.read(id, stream, self.query.offset).await?;
                if !piece.is_empty() {
                    self.query.offset += piece.len() as u64;
                    return Ok(Some(piece));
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

    async fn look(&self) -> ApiResult<Source> {
        let (id, wanted) = (self.app, self.query.container);
        let source = self.services.control.read(move |state| state.with_app(id, |app| source(app, wanted)));
        source.await??.ok_or_else(|| ApiError::no_such_app(id))?
    }
}

fn source(app: &App, wanted: Option<ContainerId>) -> ApiResult<Source> {
    let container = match wanted {
        Some(id) if app.has_unlisted(id) => return Ok(Source { container: wanted, complete: true }),
        Some(id) => Some(app.container(id).ok_or_else(|| {
            ApiError::new(StatusCode::NOT_FOUND, format!("container: {} has no container {id}", app.id))
        })?),
        None => app.containers().rfind(|container| container.role() == Role::Driver && container.is_claimed()),
    };
    let complete = container.map_or(app.state().is_final(), |container| container.exit.is_some());
    Ok(Source { container: container.map(|container| container.id), complete })
}
