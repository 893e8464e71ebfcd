//! A batch's log: the lines of the driver's standard output, then those of its standard error, then the reason.

use std::collections::VecDeque;

use axum::Json;
use axum::extract::{Path, Query, State};
use serde::{Deserialize, Serialize};
use stokehold_protocol::{ErrorBody, Role, Stream};
use utoipa::{IntoParams, ToSchema};

use super::super::Shared;
use super::super::error::ApiResult;
use crate::tokens::Caller;

const MAX_LINES: usize = 10_000;
/// The rest of a longer line is left out.
const LINE_BYTES: usize = 8 << 10;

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
    let mut page = Page::new(&query);
    for &stream in Stream::ALL {
        page.feed(format!("{stream}: \n").as_bytes());
        let mut offset = 0;
        while let Some(driver) = driver
            && let piece = services.logs.call(move |logs| logs.read(driver, stream, offset)).await?
            && !piece.is_empty()
        {
            offset += piece.len() as u64;
            page.feed(&piece);
        }
        page.end_text();
    }
    if let Some(reason) = app.reason {
        page.feed(format!("diagnostics: \n{reason}").as_bytes());
        page.end_text();
    }
    let from = page.from.unwrap_or(page.total - page.lines.len());
    let log = page.lines.iter().map(|line| String::from_utf8_lossy(line).trim_end_matches('\r').to_owned()).collect();
    Ok(Json(BatchLog { id, from, total: page.total, log }))
}

/// Counts all the lines that go by, and keeps those that were asked for.
struct Page {
    from: Option<usize>,
    size: usize,
    total: usize,
    lines: VecDeque<Vec<u8>>,
    unfinished: Vec<u8>,
}

impl Page {
    /// As in Livy, a negative `from` is none, and a negative `size` is everything.
    fn new(query: &BatchLogQuery) -> Self {
        let size = query.size.map_or(100, |size| usize::try_from(size).unwrap_or(MAX_LINES).min(MAX_LINES));
        let from = query.from.and_then(|from| from.try_into().ok());
        Self { from, size, total: 0, lines: VecDeque::new(), unfinished: Vec::new() }
    }

    fn feed(&mut self, text: &[u8]) {
        for part in text.split_inclusive(|byte| *byte == b'\n') {
            let ended = part.strip_suffix(b"\n");
            let part = ended.unwrap_or(part);
            self.unfinished.extend(&part[..part.len().min(LINE_BYTES - self.unfinished.len())]);
            if ended.is_some() {
                self.end_line();
            }
        }
    }

    fn end_text(&mut self) {
        if !self.unfinished.is_empty() {
            self.end_line();
        }
    }

    fn end_line(&mut self) {
        if self.from.is_none_or(|from| self.total >= from && self.lines.len() < self.size) {
            self.lines.push_back(self.unfinished.clone());
        }
        if self.lines.len() > self.size {
            self.lines.pop_front();
        }
        self.unfinished.clear();
        self.total += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_the_same_however_the_text_is_cut() {
        let cases =
            [(Some(1), Some(2), "b|"), (None, Some(2), "|cd"), (Some(-1), Some(-1), "a|b||cd"), (Some(9), None, "")];
        for ((from, size, expected), cut) in cases.into_iter().flat_map(|case| [(case, 1), (case, 3), (case, 99)]) {
            let mut page = Page::new(&BatchLogQuery { from, size });
            b"a\nb\n\ncd".chunks(cut).for_each(|piece| page.feed(piece));
            page.end_text();
            assert_eq!((page.lines.make_contiguous().join(&b'|'), page.total), (expected.into(), 4));
        }
    }
}
