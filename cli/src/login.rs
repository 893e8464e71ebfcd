//! `stoke login` and `logout`. The terminal makes up its own token, and a browser has the manager accept the hash of it.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use stokehold_protocol::{Client, Hasher, Session, Span, login_code, random_token};

use crate::args::LoginArgs;
use crate::connection::{Connection, patiently, token_from_environment};
use crate::inspect::{moment, printable};
use crate::saved_tokens;

const PATIENCE: Duration = Duration::from_secs(10 * 60);
const PAUSE: Duration = Duration::from_millis(500);

pub async fn login(LoginArgs { print, connection }: LoginArgs) -> anyhow::Result<()> {
    let (url, token) = (connection.required_url()?, format!("stoke_{}", random_token()));
    let (client, mut hasher) = (Client::new(url, &token)?, Hasher::default());
    hasher.update(token.as_bytes());
    let (key, started) = (hasher.finish(), Instant::now());
    // This also finds a manager that answers, if several are named.
    let mut session = ask(&client).await?;
    notice!(
        "open this in a browser, and check that it shows the code {}:\n\n  {}/terminal?key={key}\n",
        login_code(&key),
        client.url()
    );
    let Session { token: who, expires_at, .. } = loop {
        if let Some(session) = session {
            break session;
        }
        ensure!(started.elapsed() < PATIENCE, "nobody signed this terminal in within {}", Span(PATIENCE));
        tokio::time::sleep(PAUSE).await;
        session = ask(&client).await?;
    };
    if print {
        writeln!(std::io::stdout(), "{token}")?;
    } else {
        saved_tokens::set(url, Some(&token))?;
    }
    let name = printable(&who.map(|it| it.name).unwrap_or_default());
    notice!("signed in as {name}, until {}", expires_at.map(moment).unwrap_or_default());
    if !print && token_from_environment().is_some() {
        notice!("STOKE_TOKEN is set, and is used in place of this session until you unset it");
    }
    Ok(())
}

async fn ask(client: &Client) -> anyhow::Result<Option<Session>> {
    match patiently(|| client.session()).await {
        Err(error) if error.status() == Some(401) => Ok(None),
        session => Ok(Some(session?)),
    }
}

/// Ends the saved session. If there is none, it ends the one whose token is given.
pub async fn logout(connection: Connection) -> anyhow::Result<()> {
    let url = connection.required_url()?;
    let saved = saved_tokens::find(url)?;
    let client = match &saved {
        Some(token) => Client::new(url, token)?,
        None => connection.client().ok().with_context(|| format!("this terminal is not signed in at {url}"))?,
    };
    match patiently(|| client.sign_out()).await {
        // It has ended already.
        Err(error) if error.status() == Some(401) => {}
        ended => ended?,
    }
    saved.map_or(Ok(()), |_| saved_tokens::set(url, None))
}
