//! Shipping a program's output to the manager, byte for byte.

use std::time::Duration;

use bytes::BytesMut;
use stokehold_protocol::{Backoff, Client, ClientError, ContainerId, LogLength, Stream};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::unix::pipe::Receiver;
use tokio_util::sync::CancellationToken;

use super::Options;

/// How much of each stream is held while the manager is away. Past that the program waits, and nothing is lost.
const BACKLOG: usize = 8 << 20;
const PIECE: usize = 1 << 20;
/// Enough to reach past the stack traces of a Spark job.
const TAIL_BYTES: usize = 128 << 10;
const LAST_BYTES: usize = 2000;
const LAST_LINES: usize = 10;
/// How long a pipe may stay open and idle after the process tree is gone, held by some process outside it.
const LINGER: Duration = Duration::from_secs(1);

pub struct Pipes {
    pub stdout: Receiver,
    pub stderr: Receiver,
}

/// The end of each stream.
pub struct Tails {
    pub stdout: String,
    pub stderr: String,
}

impl Tails {
    /// Those of standard error.
    pub fn last_lines(&self) -> String {
        let brief = stokehold_protocol::quoting::brief(&self.stderr);
        let lines: Vec<&str> =
            brief[brief.ceil_char_boundary(brief.len().saturating_sub(LAST_BYTES))..].trim().lines().collect();
        lines[lines.len().saturating_sub(LAST_LINES)..].join("\n")
    }
}

/// Ships both streams to their ends.
pub async fn ship(
    manager: &Client,
    options: &Options,
    pipes: Pipes,
    gone: &CancellationToken,
    stop: &CancellationToken,
) -> Result<Tails, ClientError> {
    let relay = async |stream: Stream, pipe: Receiver| {
        let (backlog_in, backlog_out) = tokio::io::duplex(BACKLOG);
        // In a pod it goes to our own output too, for `kubectl logs`.
        let echo: Box<dyn AsyncWrite + Unpin> = match (options.pod_ip, stream) {
            (None, _) => Box::new(tokio::io::sink()),
            (_, Stream::Stdout) => Box::new(tokio::io::stdout()),
            (_, Stream::Stderr) => Box::new(tokio::io::stderr()),
        };
        let collected = async { Ok(collect(pipe, backlog_in, echo, gone).await) };
        tokio::try_join!(collected, send(manager, options.id, stream, backlog_out, stop)).map(|(tail, ())| tail)
    };
    let (stdout, stderr) = tokio::try_join!(relay(Stream::Stdout, pipes.stdout), relay(Stream::Stderr, pipes.stderr))?;
    Ok(Tails { stdout: String::from_utf8_lossy(&stdout).into(), stderr: String::from_utf8_lossy(&stderr).into() })
}

async fn collect(
    mut pipe: Receiver,
    mut backlog: tokio::io::DuplexStream,
    mut echo: impl AsyncWrite + Unpin,
    gone: &CancellationToken,
) -> Vec<u8> {
    let (mut buffer, mut tail) = (vec![0; 64 << 10], Vec::new());
    loop {
        let abandoned = async {
            gone.cancelled().await;
            tokio::time::sleep(LINGER).await;
        };
        let count = tokio::select! {
            biased;
            count = pipe.read(&mut buffer) => count.unwrap_or(0),
            () = abandoned => 0,
        };
        drop(echo.write_all(&buffer[..count]).await.and(echo.flush().await));
        if count == 0 || backlog.write_all(&buffer[..count]).await.is_err() {
            return tail;
        }
        tail.extend(&buffer[..count]);
        if tail.len() > 2 * TAIL_BYTES {
            tail.drain(..tail.len() - TAIL_BYTES);
        }
    }
}

async fn send(
    manager: &Client,
    id: ContainerId,
    stream: Stream,
    mut backlog: impl AsyncRead + Unpin,
    stop: &CancellationToken,
) -> Result<(), ClientError> {
    let (mut buffer, mut offset) = (BytesMut::new(), 0);
    loop {
        buffer.reserve(PIECE);
        if (&mut backlog).take(PIECE as u64).read_buf(&mut buffer).await.unwrap_or(0) == 0 {
            return Ok(());
        }
        let piece = buffer.split().freeze();
        loop {
            let append = || async {
                match manager.append_log(id, stream, offset, piece.clone()).await {
                    Err(error) if matches!(error.status(), Some(500 | 507)) && stop.is_cancelled() => Ok(None),
                    answer => answer.map(Some),
                }
            };
            let Some(LogLength { length: held }) = Backoff::until_answered(append).await? else {
                // The manager cannot write the log, and that must not keep the container from stopping.
                drop(tokio::io::copy(&mut backlog, &mut tokio::io::sink()).await);
                return Ok(());
            };
            // A manager whose machine crashed may have lost the log's end; the piece then goes where the log stops.
            if held >= std::mem::replace(&mut offset, held) {
                break;
            }
        }
    }
}
