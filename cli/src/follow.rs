//! Following an application and its output to their ends, across restarts of the manager.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use stokehold_protocol::{AppId, AppState, Application, Backoff, Client, ClientError, LOG_CUT, LogQuery, Stream};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use crate::args::{AppArgs, LogsArgs};
use crate::connection::patiently;
use crate::inspect::printable;
use crate::progress::{self, Writing};

/// A wait that is over sooner than this is not worth a line.
const NOTICEABLE: Duration = Duration::from_secs(1);
/// How often in a row the reading of a log that is not followed may break off.
const BREAKS: u64 = 3;

pub async fn logs(args: LogsArgs) -> anyhow::Result<()> {
    let client = args.app.connection.client()?;
    patiently(|| client.application(args.app.id, None)).await?;
    let query = LogQuery { container: args.container, stream: Some(args.stream), offset: 0, follow: args.follow };
    copy_log(&client, args.app.id, query, Stream::Stdout).await.map(drop)
}

pub async fn wait(args: AppArgs) -> anyhow::Result<ExitCode> {
    let client = args.connection.client()?;
    let app = patiently(|| client.application(args.id, None)).await?;
    let app = progress::during(&client, args.id, until_end(&client, app, |_| {})).await?;
    writeln!(std::io::stdout(), "{}", app.state)?;
    report_failure(&app, app.reason.as_deref());
    Ok(exit_code(&app))
}

pub async fn cancel(args: AppArgs) -> anyhow::Result<()> {
    let client = args.connection.client()?;
    let app = until_end(&client, patiently(|| client.cancel(args.id)).await?, |_| {}).await?;
    Ok(writeln!(std::io::stdout(), "{}", app.state)?)
}

/// Shows `observe` each version of an application until it ends, and says why it waits whenever a wait lasts.
pub async fn until_end(
    client: &Client,
    mut app: Application,
    observe: impl Fn(&Application),
) -> Result<Application, ClientError> {
    let mut told = None;
    loop {
        observe(&app);
        if app.state.is_final() {
            return Ok(app);
        }
        let (id, submitted_at, seen, reason) = (app.id, app.submitted_at, app.version, app.reason);
        let mut next = std::pin::pin!(next_version(client, id, &seen));
        app = match tokio::time::timeout(NOTICEABLE, &mut next).await {
            Ok(next) => next?,
            Err(_) => {
                if let Some(reason) = reason.filter(|reason| told.as_ref() != Some(reason)) {
                    notice!("{id}: {}", printable(told.insert(reason)));
                }
                next.await?
            }
        };
        if app.submitted_at != submitted_at {
            let message = format!("{id} now names another application: the manager was restored or replaced");
            return Err(ClientError::Refused { status: 410, message });
        }
    }
}

async fn next_version(client: &Client, id: AppId, seen: &str) -> Result<Application, ClientError> {
    match client.application(id, Some(seen)).await {
        Err(error) if error.is_transient() => {
            notice!("{error}; still trying");
            Backoff::until_answered(|| client.application(id, None)).await
        }
        answer => answer,
    }
}

/// Copies a log, and after a broken connection goes on from the byte where it stopped. False if it had been cut.
pub async fn copy_log(client: &Client, id: AppId, mut query: LogQuery, to: Stream) -> anyhow::Result<bool> {
    let (mut tail, mut backoff, mut breaks) = (Vec::new(), Backoff::default(), 0);
    let (mut out, meets_progress): (Box<dyn AsyncWrite + Unpin>, bool) = match to {
        Stream::Stdout => (Box::new(tokio::io::stdout()), std::io::stdout().is_terminal()),
        Stream::Stderr => (Box::new(tokio::io::stderr()), true),
    };
    loop {
        let mut response = Backoff::until_answered(|| client.logs(id, &query)).await?;
        loop {
            match response.next_piece().await {
                Ok(Some(piece)) => {
                    let _writing = meets_progress.then(|| Writing::begin(&piece));
                    out.write_all(&piece).await?;
                    out.flush().await?;
                    (backoff, breaks) = (Backoff::default(), 0);
                    query.offset += piece.len() as u64;
                    tail.extend_from_slice(&piece);
                    tail.drain(..tail.len().saturating_sub(LOG_CUT.len()));
                }
                Ok(None) => return Ok(tail != LOG_CUT),
                Err(_) if query.follow || breaks < BREAKS => {
                    breaks += 1;
                    break backoff.pause().await;
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
}

pub fn report_failure(app: &Application, reason: Option<&str>) {
    match app.state {
        AppState::Failed => notice!("{} failed: {}", app.id, printable(reason.unwrap_or_default())),
        AppState::Cancelled => notice!("{} was cancelled", app.id),
        _ => {}
    }
}

/// The driver's code; but never 0 for an application that did not succeed.
pub fn exit_code(app: &Application) -> ExitCode {
    let code = app.exit_code.and_then(|code| u8::try_from(code).ok()).filter(|code| *code != 0);
    if app.state == AppState::Succeeded { ExitCode::SUCCESS } else { code.map_or(ExitCode::FAILURE, ExitCode::from) }
}
