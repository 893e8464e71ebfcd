//! Downloading a backup.

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use futures_util::{StreamExt, TryStreamExt, stream};
use stokehold_protocol::{AuditAction, AuditEntry, ErrorBody};
use tokio_util::io::{ReaderStream, SyncIoBridge};

use super::access::Admin;
use super::{Shared, streams};
use crate::control::now;

/// Streams the store as it is at one instant, with the logs and artifacts. Unpacked, it is a data folder.
#[utoipa::path(get, path = "/api/v1/backup", operation_id = "download_backup",
    responses((status = 200, content_type = "application/x-tar"), (status = "4XX", body = ErrorBody)))]
pub async fn backup(Admin(admin): Admin, State(services): State<Shared>, request: HeaderMap) -> impl IntoResponse {
    services.trail.note(AuditEntry::new(now().timestamp(), admin.name(), AuditAction::Backup, "store")).await;
    let (writer, reader) = tokio::io::duplex(1 << 20);
    let written =
        tokio::spawn(async move { services.backups.call(|it| it.write(&mut SyncIoBridge::new(writer))).await });
    let outcome = stream::once(async { written.await?.map_err(std::io::Error::other) })
        .inspect_err(|error| tracing::error!("backup: {error}"));
    let body = ReaderStream::with_capacity(reader, 1 << 20).chain(outcome.map_ok(|()| Default::default()));
    ([(header::CONTENT_TYPE, "application/x-tar")], streams::reply(&request, body))
}
