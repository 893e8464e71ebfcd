//! Bringing a container's files from its node's agent.

use std::path::Path;

use anyhow::Context;
use stokehold_protocol::{Backoff, Client, ClientError, Digest, LaunchSpec};
use tokio::io::{AsyncWriteExt, BufWriter};

use super::Claimant;

/// About a minute's worth, counted only while the manager answers.
const TRIES: u32 = 60;

/// Each container gets copies of its own, so that a program that changes one harms no other.
pub async fn files(claimant: &Claimant, spec: &LaunchSpec, folder: &Path) -> anyhow::Result<()> {
    tokio::fs::create_dir_all(folder).await.with_context(|| folder.display().to_string())?;
    let mut agent = Client::new(&spec.agent_url, &spec.token)?;
    for (name, id) in &spec.files {
        let (mut backoff, mut tries) = (Backoff::default(), 0);
        while let Err(error) = download(&agent, *id, &folder.join(name)).await {
            tries += 1;
            if tries == TRIES || !error.downcast_ref().is_some_and(ClientError::is_transient) {
                return Err(error.context(format!("cannot fetch {name:?} from the node's agent")));
            }
            backoff.pause().await;
            // An agent that restarted listens somewhere else.
            agent = Client::new(&claimant.launch_spec().await?.agent_url, &spec.token)?;
        }
    }
    Ok(())
}

async fn download(agent: &Client, id: Digest, path: &Path) -> anyhow::Result<()> {
    let mut response = agent.download(id).await?;
    let file = tokio::fs::OpenOptions::new().write(true).create(true).truncate(true).mode(0o755).open(path).await?;
    let mut file = BufWriter::with_capacity(1 << 20, file);
    while let Some(piece) = agent.next_piece(&mut response).await? {
        file.write_all(&piece).await?;
    }
    file.flush().await?;
    // Close it here and now: a file that is open for writing cannot be run.
    drop(file.into_inner().into_std().await);
    Ok(())
}
