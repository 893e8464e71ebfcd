//! What operators do: `stoke drain`, `backup`, `token` and `check`.

use std::io::{Seek, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use stokehold_manager::Config;
use stokehold_protocol::{NodeState, Token, TokenRequest, random_token};

use crate::args::{DrainArgs, TokenCommand};
use crate::connection::{Connection, patiently, remove_patiently};
use crate::document;
use crate::inspect::{all_nodes, cells, moment, show, table};

const BACKUP_TRIES: u32 = 4;

pub fn check(path: &Path) -> anyhow::Result<()> {
    document::read::<Config>(path)?.rules().with_context(|| path.display().to_string())?;
    Ok(writeln!(std::io::stdout(), "{} is valid", path.display())?)
}

pub async fn drain(args: DrainArgs) -> anyhow::Result<()> {
    let client = args.connection.client()?;
    let (mut node, mut told) = (patiently(|| client.drain(&args.node, !args.undo)).await?, 0);
    while !args.undo && !args.no_wait && node.containers > 0 && node.state != NodeState::Ready {
        if std::mem::replace(&mut told, node.containers) != node.containers {
            notice!("containers left on {}: {told}", node.name);
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
        let Some(now) = all_nodes(&client).await?.items.into_iter().find(|node| node.name == args.node) else { break };
        node = now;
    }
    let state = if node.state == NodeState::Draining && node.containers == 0 { "drained" } else { node.state.as_str() };
    Ok(writeln!(std::io::stdout(), "{state}")?)
}

pub async fn backup(path: &Path, connection: Connection) -> anyhow::Result<()> {
    let client = connection.client()?;
    let copy = async {
        anyhow::ensure!(!path.exists(), "it exists");
        let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(path))?;
        // The next leader's archive is another, so one that is cut off starts again.
        for tries_left in (0..BACKUP_TRIES).rev() {
            let mut archive = patiently(|| client.backup()).await?;
            file.as_file().set_len(0).and_then(|()| file.rewind())?;
            let end = loop {
                match archive.next_piece().await {
                    Ok(Some(piece)) => file.write_all(&piece)?,
                    end => break end,
                }
            };
            match end {
                Err(error) if tries_left > 0 => notice!("{error}; starting again"),
                Err(error) => return Err(error.into()),
                Ok(_) => break,
            }
        }
        file.as_file().sync_all()?;
        Ok(file.persist_noclobber(path).map(drop)?)
    };
    copy.await.with_context(|| format!("cannot write the backup {}", path.display()))
}

pub async fn token(command: TokenCommand) -> anyhow::Result<()> {
    match command {
        TokenCommand::Create { name, role, queue, group, expires_in, connection } => {
            let (client, request) =
                (connection.client()?, TokenRequest { name, role, queues: queue, groups: group, expires_in });
            let key = random_token();
            let token = patiently(|| client.create_token(&request, &key)).await?;
            Ok(writeln!(std::io::stdout(), "{}", token.secret.unwrap_or_default())?)
        }
        TokenCommand::List { connection, format } => {
            let client = connection.client()?;
            show(&format, &patiently(|| client.tokens()).await?, |tokens| {
                let row = |t: &Token| {
                    let role = format!("{}{}", t.role, if t.subject.is_some() { ", by sign-on" } else { "" });
                    let (queues, groups) = (t.queues.join(", "), t.groups.join(", "));
                    let expires = t.expires_at.map(moment).unwrap_or_default();
                    cells(&[&t.name, &role, &queues, &moment(t.created_at), &expires, &groups])
                };
                table(&["NAME", "ROLE", "QUEUES", "CREATED", "EXPIRES", "GROUPS"], tokens.items.iter().map(row))
            })
        }
        TokenCommand::Revoke { name, connection } => {
            let client = connection.client()?;
            Ok(remove_patiently(|| client.revoke_token(&name)).await?)
        }
    }
}
