//! The node's shuffle keeper. It holds the files of executors that have left, as opaque bytes, until their
//! application ends. `stokehold_protocol::KeptShuffle` describes its routes.

mod access;
mod files;
#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::sync::Arc;
use std::{fs, io};

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, FromRequestParts, Path, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::{delete, post, put};
use axum::{Json, Router};
use futures_util::{TryStreamExt, stream};
use serde::Deserialize;
use stokehold_folders::DataFolder;
use stokehold_protocol::server::{self, Encryption};
use stokehold_protocol::{AppId, Client, KeptRange, KeptShuffle, Memory, Pin, PinnedKey};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use self::access::Access;
use self::files::Files;
use crate::http::{Bearer, Failure};

/// About a million ranges.
const MAX_READ_REQUEST: usize = 64 << 20;

#[derive(Debug, clap::Args)]
#[group(id = "keeper")]
pub struct Options {
    /// How much disk the shuffle files of executors that have left may take
    #[arg(long, value_name = "SIZE", default_value = "20Gi")]
    shuffle_limit: Memory,
}

#[derive(Clone)]
pub struct Keeper {
    access: Arc<Access>,
    files: Arc<Files>,
    /// It lasts as long as the files do. Drivers learn its pin from the manager.
    key: PinnedKey,
}

impl Keeper {
    /// Takes over what an earlier run of the agent kept.
    pub fn open(manager: &Client, data: &DataFolder, options: &Options) -> io::Result<Self> {
        Ok(Self {
            access: Access::new(manager.clone()).into(),
            files: Files::open(data.path().join("kept"), options.shuffle_limit)?.into(),
            key: PinnedKey::derive(&data.token("keeper-secret")?, "keeper"),
        })
    }

    /// Serves on a port of its own, which it returns. Executors remember that, so a restart tries the same one.
    pub async fn listen(&self, ip: IpAddr, data: &DataFolder) -> io::Result<u16> {
        let record = data.path().join("keeper-port");
        let earlier = fs::read_to_string(&record).ok().and_then(|port| port.trim().parse().ok());
        let listener = match TcpListener::bind((ip, earlier.unwrap_or(0))).await {
            Ok(listener) => listener,
            Err(_) => TcpListener::bind((ip, 0)).await?,
        };
        let port = listener.local_addr()?.port();
        if earlier != Some(port) {
            fs::write(record, port.to_string())?;
        }
        self.serve(listener, Router::new());
        Ok(port)
    }

    /// Serves for the rest of the process's life, beside the `other` routes. Programs of the first release, and
    /// supervisors that fetch artifacts, speak plain HTTP.
    pub fn serve(&self, listener: TcpListener, other: Router) {
        let encryption = Encryption::Offered(self.key.server_config(None).into());
        tokio::spawn(server::serve(listener, self.router().merge(other), encryption));
    }

    pub fn pin(&self) -> Pin {
        self.key.pin()
    }

    fn router(&self) -> Router {
        let route = |rest| format!("{}{rest}", KeptShuffle::ROUTE);
        Router::new()
            .route(&route(""), delete(remove))
            .route(&route("/read"), post(read).layer(DefaultBodyLimit::max(MAX_READ_REQUEST)))
            .route(&route("/{file}"), put(store))
            .with_state(self.clone())
    }

    pub fn applications(&self) -> Vec<AppId> {
        self.files.applications()
    }

    /// Deletes their files, in the background.
    pub fn forget(&self, apps: &[AppId]) {
        for &app in apps {
            self.access.forget(app);
            let unwanted = self.files.take(|shuffle| shuffle.app == app);
            tokio::task::spawn_blocking(move || drop(unwanted));
        }
    }
}

/// The shuffle that a request names, once its token has proved to be of the same application.
struct Own(KeptShuffle);

impl FromRequestParts<Keeper> for Own {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, keeper: &Keeper) -> Result<Self, Failure> {
        let path = Path::<KeptShuffle>::from_request_parts(parts, keeper).await;
        let Path(shuffle) = path.map_err(|refusal| Failure(refusal.status(), refusal.body_text()))?;
        let Bearer(token, pass) = Bearer::from_request_parts(parts, keeper).await?;
        keeper.access.check(&token, shuffle.app).await?;
        pass.grant();
        Ok(Self(shuffle))
    }
}

#[derive(Deserialize)]
struct FileName {
    file: u64,
}

fn failure(error: io::Error) -> Failure {
    let status = match error.kind() {
        io::ErrorKind::NotFound => StatusCode::NOT_FOUND,
        io::ErrorKind::InvalidInput => StatusCode::RANGE_NOT_SATISFIABLE,
        io::ErrorKind::QuotaExceeded | io::ErrorKind::StorageFull => StatusCode::INSUFFICIENT_STORAGE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    Failure(status, error.to_string())
}

async fn store(
    State(keeper): State<Keeper>,
    Own(shuffle): Own,
    Path(FileName { file }): Path<FileName>,
    headers: HeaderMap,
    body: Body,
) -> Result<(), Failure> {
    let size = headers.get(header::CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
    let size = size.ok_or(Failure(StatusCode::LENGTH_REQUIRED, "a Content-Length is needed".into()))?;
    let receive = async {
        let (incoming, out) = keeper.files.receive(size)?;
        let (mut out, mut pieces) = (tokio::fs::File::from_std(out), body.into_data_stream());
        while let Some(piece) = pieces.try_next().await.map_err(io::Error::other)? {
            out.write_all(&piece).await?;
        }
        // Not synced: a file that a crash damages fails its reader's checksum, and is computed again.
        out.flush().await?;
        keeper.files.keep(shuffle, file, incoming)
    };
    receive.await.map_err(failure)
}

async fn read(
    State(keeper): State<Keeper>,
    Own(shuffle): Own,
    Json(ranges): Json<Vec<KeptRange>>,
) -> Result<Body, Failure> {
    // A thread is taken for one piece at a time, because a reducer may read slowly.
    let pieces = stream::try_unfold(keeper.files.read(shuffle, &ranges).map_err(failure)?, async |mut reading| {
        tokio::task::spawn_blocking(move || io::Result::Ok(reading.next_piece()?.map(|piece| (piece, reading)))).await?
    });
    Ok(Body::from_stream(pieces))
}

async fn remove(State(keeper): State<Keeper>, Own(shuffle): Own) {
    let unwanted = keeper.files.take(|kept| kept == shuffle);
    drop(tokio::task::spawn_blocking(move || drop(unwanted)).await);
}
