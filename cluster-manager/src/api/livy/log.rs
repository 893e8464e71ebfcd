//! A batch's log: the lines of the driver's standard output, then those of its standard error, then the reason.

use std::sync::PoisonError;

use axum::Json;
use axum::extract::{Path, Query, State};
use serde::{Deserialize, Serialize};
use stokehold_protocol::{ErrorBody, Role, Stream};
use utoipa::{IntoParams, ToSchema};

use super::super::Shared;
use super::super::error::ApiResult;
use crate::store::{Logs, StoreResult};
use crate::tokens::Caller;

const MAX_LINES: usize = 10_000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct BatchLogQuery {
    /// The first line, counted from 0. By default, the page is the last.
    from: Option<i64>,
    /// 100 by default, and at most 10,000.
    size: Option<i64>,
}

#[derive(Serialize, ToSchema)]
pub struct BatchLog {
    id: u64,
    from: usize,
    total: usize,
    log: Vec<String>,
}

/// Reads some lines of a batch's log.
#[utoipa::path(get, path = "/batches/{id}/log", operation_id = "read_batch_log", tag = "livy", params(("id" = u64, Path), BatchLogQuery),
    responses((status = 200, body = BatchLog), (status = "4XX", body = ErrorBody)))]
pub async fn batch_log(
    caller: Caller,
    State(services): State<Shared>,
    Path(id): Path<u64>,
    Query(query): Query<BatchLogQuery>,
) -> ApiResult<Json<BatchLog>> {
    let app = super::application(caller, &services, id).await?;
    let driver = app.containers.iter().rfind(|container| container.role == Role::Driver).map(|driver| driver.id);
    // As in Livy, a negative `from` is none, and a negative `size` is everything.
    let size = query.size.map_or(100, |size| usize::try_from(size).unwrap_or(MAX_LINES).min(MAX_LINES));
    let from = query.from.and_then(|from| usize::try_from(from).ok());
    let index = |stream| driver.map(|driver| services.line_indexes.of(driver, stream)).unwrap_or_default();
    let streams = [Stream::Stdout, Stream::Stderr].map(|stream| (stream, index(stream)));
    let diagnostics = Vec::from_iter(
        app.reason.iter().flat_map(|reason| ["diagnostics: "].into_iter().chain(reason.lines())).map(str::to_owned),
    );

    let page = move |logs: &(dyn Logs + 'static)| {
        let read = |stream| move |offset| driver.map_or(Ok(Vec::new()), |driver| logs.read(driver, stream, offset));
        let mut parts = Vec::new();
        for (stream, index) in &streams {
            let mut index = index.lock().unwrap_or_else(PoisonError::into_inner);
            parts.push((*stream, index.count(&read(*stream))?, index));
        }
        let total = parts.iter().map(|(_, count, _)| 1 + count).sum::<usize>() + diagnostics.len();
        let from = from.unwrap_or(total.saturating_sub(size));
        let (mut log, mut start) = (Vec::new(), 0);
        // Which of the next `count` lines of the whole are wanted.
        let mut next = |count: usize| {
            let [first, end] = [from, from.saturating_add(size)].map(|line| line.saturating_sub(start).min(count));
            start += count;
            first..end
        };
        for (stream, count, index) in parts {
            log.extend(next(1).map(|_| format!("{stream}: ")));
            let wanted = next(count);
            if !wanted.is_empty() {
                log.extend(index.lines(&read(stream), wanted.start, wanted.len())?);
            }
        }
        log.extend_from_slice(&diagnostics[next(diagnostics.len())]);
        StoreResult::Ok(BatchLog { id, from, total, log })
    };
    Ok(Json(services.logs.call(page).await?))
}
