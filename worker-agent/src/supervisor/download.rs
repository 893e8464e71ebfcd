//! Getting the files that a spec names by URL.
//!
//! Each download is a process of its own with the program's user and environment. So it has exactly the application's
//! identity, whichever variables a store's client reads.

use std::fs::{File, OpenOptions};
use std::io::{Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, bail, ensure};

use stokehold_protocol::{BOOTSTRAP_TOKEN, Backoff, FileUrl, LaunchSpec, Scheme, root_cause};
use stokehold_storage::Location;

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
    let mut out = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    match url.scheme() {
        Scheme::S3 | Scheme::Hdfs => {
            let file = Location::parse(url.redacted().as_ref())?;
            Ok(file.file_system()?.download(file.path(), &mut out)?)
        }
        Scheme::Http | Scheme::Https => from_http(&url, &mut out).await,
        Scheme::Local => bail!("a local:// file is not downloaded"),
    }
}

async fn from_http(url: &FileUrl, out: &mut File) -> anyhow::Result<()> {
    let client = reqwest::Client::builder().connect_timeout(Duration::from_secs(10)).read_timeout(SILENCE).build()?;
    let mut backoff = Backoff::default();
    for tries in 1.. {
        let attempt = async {
            let mut response = client.get(url.to_string()).send().await?.error_for_status()?;
            // An earlier try may have written a part.
            out.set_len(0).and_then(|()| out.rewind())?;
            while let Some(piece) = response.chunk().await? {
                out.write_all(&piece)?;
            }
            anyhow::Ok(())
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
