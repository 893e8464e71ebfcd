//! Bringing a container's files from its node's agent.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Context;
use stokehold_folders::program_format;
use stokehold_protocol::{Backoff, Client, ClientError, Digest, LaunchSpec, ProgramFormat};
use tokio::io::{AsyncWriteExt, BufWriter};

use super::Claimant;

/// About a minute's worth, counted only while the manager answers.
const TRIES: u32 = 60;

/// Each container gets copies of its own, so that a program that changes one harms no other. Only the program itself
/// may be [shared](share) with the agent's `cache`.
pub async fn files(claimant: &Claimant, spec: &LaunchSpec, cache: Option<&Path>, folder: &Path) -> anyhow::Result<()> {
    tokio::fs::create_dir_all(folder).await.with_context(|| folder.display().to_string())?;
    let mut agent = Client::new(&spec.agent_url, &spec.token)?;
    let is_direct = agent.url() == claimant.bootstrap.url();
    let source = if is_direct { "the manager" } else { "the node's agent" };
    for (name, id) in &spec.files {
        let (mut backoff, mut tries) = (Backoff::default(), 0);
        let is_run = spec.jvm.is_none() && spec.command.first().is_some_and(|word| word.as_bytes() == name.as_bytes());
        while let Err(error) = download(&agent, *id, is_direct, cache.filter(|_| is_run), &folder.join(name)).await {
            tries += 1;
            if tries == TRIES || !error.downcast_ref().is_some_and(ClientError::is_transient) {
                return Err(error.context(format!("cannot fetch {name:?} from {source}")));
            }
            backoff.pause().await;
            // An agent that restarted listens somewhere else.
            agent = Client::new(&claimant.launch_spec().await?.agent_url, &spec.token)?;
        }
    }
    Ok(())
}

/// An agent has checked the file; with `is_direct` there is none.
async fn download(
    agent: &Client,
    id: Digest,
    is_direct: bool,
    cache: Option<&Path>,
    path: &Path,
) -> anyhow::Result<()> {
    // The agent answers once it has the whole file.
    let response = agent.download(id).await?;
    let mut response = if is_direct { response.checked_against(id) } else { response };
    if cache.is_some_and(|cache| share(&cache.join(id.hex()), path)) {
        return Ok(());
    }
    let file = tokio::fs::OpenOptions::new().write(true).create(true).truncate(true).mode(0o755).open(path).await?;
    let mut file = BufWriter::with_capacity(1 << 20, file);
    while let Some(piece) = response.next_piece().await? {
        file.write_all(&piece).await?;
    }
    file.flush().await?;
    // Close it here and now: a file that is open for writing cannot be run.
    drop(file.into_inner().into_std().await);
    Ok(())
}

/// Linux lets nobody write to a binary that is running, so all of a node's containers can run one file, and share its
/// pages. The agent notices if one is written to between runs.
fn share(cached: &Path, path: &Path) -> bool {
    cfg!(target_os = "linux")
        && std::fs::set_permissions(cached, Permissions::from_mode(0o500)).is_ok()
        && matches!(program_format(cached), Ok(ProgramFormat::Binary(_)))
        && std::fs::hard_link(cached, path).is_ok()
}
