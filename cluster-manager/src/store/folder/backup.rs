//! A copy of the data folder of a manager that runs, as a tar archive.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use futures_util::{StreamExt, TryStreamExt, stream};
use stokehold_protocol::ErrorBody;
use tokio_util::io::{ReaderStream, SyncIoBridge};

use super::access::Admin;
use super::{Shared, streams};
use crate::store::{self, Store};

/// Streams the store as it is at one instant, with the logs and artifacts. Unpacked, it is a data folder.
#[utoipa::path(get, path = "/api/v1/backup", operation_id = "download_backup",
    responses((status = 200, content_type = "application/x-tar"), (status = "4XX", body = ErrorBody)))]
pub async fn backup(_: Admin, State(services): State<Shared>, request: HeaderMap) -> impl IntoResponse {
    let (writer, reader) = tokio::io::duplex(1 << 20);
    let written = tokio::task::spawn_blocking(move || {
        write(&services.data, &services.artifacts.partial(), SyncIoBridge::new(writer))
    });
    let outcome = stream::once(async { written.await? }).inspect_err(|error| tracing::error!("backup: {error}"));
    let body = ReaderStream::with_capacity(reader, 1 << 20).chain(outcome.map_ok(|()| Default::default()));
    ([(header::CONTENT_TYPE, "application/x-tar")], streams::reply(&request, body))
}

fn write(data: &Path, scratch: &Path, out: impl Write) -> io::Result<()> {
    let (mut archive, copy) = (tar::Builder::new(out), tempfile::tempdir_in(scratch)?);
    Store::back_up(&data.join(store::FILE), &copy.path().join(store::FILE)).map_err(io::Error::other)?;
    append(&mut archive, copy.path(), Path::new(store::FILE))?;
    for name in ["token", "logs", "artifacts"] {
        append(&mut archive, data, Path::new(name))?;
    }
    archive.finish()
}

/// Logs grow and retention removes while this runs. A file is taken as long as it was when it was opened.
fn append(archive: &mut tar::Builder<impl Write>, root: &Path, name: &Path) -> io::Result<()> {
    let file = match File::open(root.join(name)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        opened => opened?,
    };
    let (metadata, mut header) = (file.metadata()?, tar::Header::new_gnu());
    if metadata.is_file() {
        header.set_metadata(&metadata);
        header.set_mode(0o600);
        return archive.append_data(&mut header, name, file.take(metadata.len()));
    }
    let entries = match fs::read_dir(root.join(name)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        listed => listed?.collect::<io::Result<Vec<_>>>()?,
    };
    let mut whole = entries.iter().filter(|entry| entry.file_name() != "partial");
    whole.try_for_each(|entry| append(archive, root, &name.join(entry.file_name())))
}
