//! A container's logs: followed at their ends, read from any point, or searched.

use askama::Template;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;
use stokehold_protocol::quoting::plain;
use stokehold_protocol::{Container, ContainerId, Stream};

use super::figures::{Figure, Moment};
use super::frame::{Frame, render};
use super::heading::{At, Opened};
use crate::api::Shared;
use crate::api::error::{ApiError, ApiResult};

/// How much of a log is shown at once.
const WINDOW: u64 = 256 << 10;
const MOST_MATCHES: usize = 200;
const LONGEST_SEARCH: usize = 200;
/// How much of its line is shown on each side of a match.
const AROUND: usize = 200;

#[derive(Template)]
#[template(path = "application/logs.html")]
struct Logs {
    frame: Frame,
    at: At,
    container: Option<Container>,
    search: String,
    logs: Vec<Log>,
}

struct Log {
    stream: Stream,
    /// In the REST API.
    url: String,
    /// Of this page for this stream, up to the offset to read from.
    page: String,
    length: u64,
    view: View,
}

enum View {
    /// The page's script reads on from this offset.
    Followed(u64),
    Window(u64, String),
    /// Each with the offset at which its text starts.
    Matches(Vec<(u64, String)>),
}

impl Log {
    /// Where the window before the one that is shown starts.
    fn earlier(&self) -> Option<u64> {
        let (View::Followed(start) | View::Window(start, _)) = self.view else { return None };
        (start > 0).then(|| start.saturating_sub(WINDOW))
    }

    fn later(&self) -> Option<u64> {
        let View::Window(start, _) = self.view else { return None };
        Some(start + WINDOW).filter(|next| *next < self.length)
    }
}

#[derive(Deserialize)]
pub struct LogsQuery {
    container: Option<ContainerId>,
    stream: Option<Stream>,
    from: Option<u64>,
    #[serde(default)]
    search: String,
}

pub async fn show(Opened(frame, at): Opened, Query(query): Query<LogsQuery>) -> ApiResult<Response> {
    let unknown = |id| ApiError::new(StatusCode::NOT_FOUND, format!("{} has no container {id}", at.app.id));
    let chosen = |id: ContainerId| at.container(id.index).filter(|found| found.id == id).ok_or_else(|| unknown(id));
    let container = query.container.map(chosen).transpose()?.or(at.driver()).cloned();
    let (mut logs, wanted) = (Vec::new(), pattern(&query.search)?);
    if let Some(Container { id, .. }) = container {
        if id.attempt != at.attempt() {
            return Ok(Redirect::to(&format!("{}{}", frame.root, at.logs(&id))).into_response());
        }
        for &stream in Stream::ALL.iter().filter(|stream| query.stream.is_none_or(|only| only == **stream)) {
            let length = at.services.logs.call(move |logs| logs.length(id, stream)).await?;
            let source = Source { services: &at.services, id, stream };
            let view = match (&wanted, query.from.map(|from| from.min(length))) {
                (Some(wanted), _) => View::Matches(source.search(wanted, length).await?),
                (None, Some(from)) => View::Window(from, source.window(from).await?),
                (None, None) => View::Followed(length.saturating_sub(WINDOW)),
            };
            let url = format!("api/v1/applications/{}/logs?container={id}&stream={stream}", id.app);
            logs.push(Log { stream, url, page: format!("{}&stream={stream}&from=", at.logs(&id)), length, view });
        }
    }
    let frame = Frame { live: frame.live && wanted.is_none() && query.from.is_none(), ..frame };
    render(&Logs { frame, at, container, search: query.search, logs })
}

fn pattern(search: &str) -> ApiResult<Option<Regex>> {
    let refused = |why: String| ApiError::new(StatusCode::BAD_REQUEST, format!("search: {why}"));
    if search.len() > LONGEST_SEARCH {
        return Err(refused(format!("is longer than {LONGEST_SEARCH} bytes")));
    }
    let build = || RegexBuilder::new(&regex::escape(search)).case_insensitive(true).build();
    (!search.is_empty()).then(build).transpose().map_err(|error| refused(error.to_string()))
}

struct Source<'a> {
    services: &'a Shared,
    id: ContainerId,
    stream: Stream,
}

impl Source<'_> {
    /// Adds the next piece to the `bytes` that start at `start`, and says whether there was one.
    async fn read_on(&self, start: u64, bytes: &mut Vec<u8>) -> ApiResult<bool> {
        let (id, stream, offset) = (self.id, self.stream, start + bytes.len() as u64);
        let piece = self.services.logs.call(move |logs| logs.read(id, stream, offset)).await?;
        bytes.extend(&piece);
        Ok(!piece.is_empty())
    }

    async fn window(&self, from: u64) -> ApiResult<String> {
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < WINDOW && self.read_on(from, &mut bytes).await? {}
        bytes.truncate(WINDOW as usize);
        Ok(text(&bytes))
    }

    async fn search(&self, wanted: &Regex, length: u64) -> ApiResult<Vec<(u64, String)>> {
        // A match and what is shown after it must have been read whole, whatever its letters' case.
        let margin = 3 * LONGEST_SEARCH + AROUND;
        let (mut matches, mut bytes, mut start, mut next) = (Vec::new(), Vec::new(), 0, 0);
        loop {
            let has_more = start + (bytes.len() as u64) < length && self.read_on(start, &mut bytes).await?;
            let settled = if has_more { bytes.len().saturating_sub(margin) } else { bytes.len() };
            while let Some(found) = wanted.find_at(&bytes, next).filter(|found| found.start() < settled) {
                let in_line = |byte: &&u8| **byte != b'\n';
                let from = found.start() - bytes[..found.start()].iter().rev().take(AROUND).take_while(in_line).count();
                next = found.end() + bytes[found.end()..].iter().take(AROUND).take_while(in_line).count();
                matches.push((start + from as u64, text(&bytes[from..next])));
                if matches.len() == MOST_MATCHES {
                    return Ok(matches);
                }
            }
            if !has_more {
                return Ok(matches);
            }
            let done = settled.saturating_sub(AROUND);
            bytes.drain(..done);
            (start, next) = (start + done as u64, next.max(settled) - done);
        }
    }
}

fn text(bytes: &[u8]) -> String {
    plain(&String::from_utf8_lossy(bytes)).into_owned()
}
