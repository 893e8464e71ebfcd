//! Getting the files that a spec names by URL.
//!
//! Each download is a process of its own with the program's user and environment. So it has exactly the application's identity,
//! whichever variables a store's client reads.

use std::fs::{File, OpenOptions};
use std::io::{Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Setting};
use object_store::{ClientConfigKey, ObjectStoreExt};
use stokehold_protocol::{BOOTSTRAP_TOKEN, Backoff, FileUrl, LaunchSpec, Scheme, root_cause};

use crate::account::Account;

/// A URL may be signed, and anybody can read a command line.
const URL: &str = "STOKE_DOWNLOAD_URL";
const SILENCE: Duration = Duration::from_secs(60);
/// About ten seconds of them.
const HTTP_TRIES: u32 = 16;

#[derive(Debug, clap::Args)]
pub struct Options {
    #[arg(long, env = URL)]
    url: FileUrl,
}

/// `user` is as whom the program will run, if not as this process's.
pub(super) async fn files(spec: &LaunchSpec, user: Option<&str>, folder: &Path) -> anyhow::Result<()> {
    for (name, url) in &spec.urls {
        file(spec, user, url, &folder.join(name)).await.with_context(|| format!("cannot get {}", url.redacted()))?;
    }
    Ok(())
}

async fn file(spec: &LaunchSpec, user: Option<&str>, url: &FileUrl, to: &Path) -> anyhow::Result<()> {
    if url.scheme() == Scheme::Local {
        let found = std::fs::metadata(url.path()).with_context(|| format!("on {}", spec.node))?;
        ensure!(found.is_file(), "on {} it is not a file", spec.node);
        return Ok(std::os::unix::fs::symlink(url.path(), to)?);
    }
    // Another user may have no way to this binary's folder.
    let stoke = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(stoke);
    if let Some(account) = user.map(Account::find).transpose()? {
        account.introduce(&mut command);
        // SAFETY: `assume` only makes system calls; it neither allocates nor takes a lock.
        unsafe { command.pre_exec(move || account.assume()) };
    }
    command.arg("download").env_remove(BOOTSTRAP_TOKEN).envs(&spec.env).env(URL, url.to_string());
    let file = OpenOptions::new().write(true).create_new(true).mode(0o755).open(to)?;
    command.stdin(Stdio::null()).stdout(file).stderr(Stdio::piped());
    let child = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;
    let output = child.wait_with_output().await?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}", complaint.trim().trim_start_matches("error: "));
    Ok(())
}

/// What that process does. Its standard output is the file.
pub async fn run(Options { url }: Options) -> anyhow::Result<()> {
    match url.scheme() {
        Scheme::S3 => from_s3(&url).await,
        Scheme::Hdfs => {
            let at =
                |port| hdfs_native::ClientBuilder::new().with_url(format!("hdfs://{}{port}", url.authority())).build();
            // A name with no port is a name service, or else a host with the usual port.
            let client = at("").or_else(|error| at(":8020").map_err(|_| error))?;
            let file = client.read(url.path()).await?;
            save(file.read_range_stream(0, file.file_length())).await
        }
        Scheme::Http | Scheme::Https => from_http(&url).await,
        Scheme::Local => bail!("a local:// file is not downloaded"),
    }
}

async fn from_s3(url: &FileUrl) -> anyhow::Result<()> {
    let store = AmazonS3Builder::from_env().with_bucket_name(url.authority());
    let endpoint = store.get_config_value(&Setting::S3Endpoint).or(store.get_config_value(&Setting::Endpoint));
    let store = store
        .with_allow_http(endpoint.is_some_and(|endpoint| endpoint.starts_with("http://")))
        // A large file takes its time, so it is silence that is limited.
        .with_config(Setting::Client(ClientConfigKey::Timeout), "1day")
        .with_config(Setting::Client(ClientConfigKey::ReadTimeout), format!("{}s", SILENCE.as_secs()))
        .build()?;
    // Its message already holds its causes.
    let object = store.get(&object_store::path::Path::parse(url.path())?).await;
    save(object.map_err(|error| anyhow::anyhow!("{error}"))?.into_stream()).await
}

async fn from_http(url: &FileUrl) -> anyhow::Result<()> {
    let client = reqwest::Client::builder().connect_timeout(Duration::from_secs(10)).read_timeout(SILENCE).build()?;
    let mut backoff = Backoff::default();
    for tries in 1.. {
        let attempt = async {
            let response = client.get(url.to_string()).send().await?.error_for_status()?;
            save(response.bytes_stream()).await
        };
        let Err(error) = attempt.await else { break };
        let error = error.downcast::<reqwest::Error>()?.without_url();
        if tries == HTTP_TRIES || error.status().is_some_and(|status| status.is_client_error()) {
            bail!("{}", root_cause(&error));
        }
        backoff.pause().await;
    }
    Ok(())
}

/// Replaces what an earlier try has written.
async fn save<E>(pieces: impl Stream<Item = Result<Bytes, E>>) -> anyhow::Result<()>
where
    anyhow::Error: From<E>,
{
    let mut file = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    file.set_len(0).and_then(|()| file.rewind())?;
    let mut pieces = std::pin::pin!(pieces);
    while let Some(piece) = pieces.try_next().await? {
        file.write_all(&piece)?;
    }
    Ok(())
}
