//! Finding the manager.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Context;
use stokehold_folders::read_token;
use stokehold_protocol::{Backoff, Client, ClientError, Span};

use crate::saved_tokens;

/// Long enough for Kubernetes to start the manager on another node.
const PATIENCE: Duration = Duration::from_secs(90);

#[derive(clap::Args)]
pub struct Connection {
    /// The manager, such as http://127.0.0.1:7337, or several with commas between
    #[arg(long, env = "STOKE_URL", help_heading = "Manager")]
    url: Option<String>,
    /// A file that holds the token [default: the variable STOKE_TOKEN, or what `stoke login` saved]
    #[arg(long, value_name = "FILE", help_heading = "Manager")]
    token_file: Option<PathBuf>,
}

impl Connection {
    pub fn url(&self) -> Option<&str> {
        self.url.as_deref().filter(|url| !url.is_empty())
    }

    pub fn has_token_file(&self) -> bool {
        self.token_file.is_some()
    }

    pub fn required_url(&self) -> anyhow::Result<&str> {
        self.url().context("no manager is named: set STOKE_URL or give --url (`stoke local` starts one)")
    }

    pub fn client(&self) -> anyhow::Result<Client> {
        let url = self.required_url()?;
        let token = match (&self.token_file, token_from_environment()) {
            (Some(path), _) => read_token(path).context("cannot read the token")?,
            (None, Some(token)) => token,
            (None, None) => saved_tokens::find(url)?
                .context("no token is given: set STOKE_TOKEN or give --token-file, or run `stoke login`")?,
        };
        Ok(Client::new(url, &token)?)
    }
}

/// Repeats a call for as long as a manager may take to restart, and says so. A full queue, a full disk, a proxy's
/// limit on sizes and an untrusted certificate do not pass that soon.
pub async fn patiently<T, F>(call: impl FnMut() -> F) -> Result<T, ClientError>
where
    F: Future<Output = Result<T, ClientError>>,
{
    let mut since = None;
    let goes_on = |error: &ClientError| {
        let first = || {
            notice!("{error}; still trying, for up to {}", Span(PATIENCE));
            Instant::now()
        };
        let is_final = match error {
            ClientError::Refused { status: 429 | 507, .. } | ClientError::Foreign { status: 413, .. } => true,
            ClientError::Unreachable { cause, .. } => cause.starts_with("invalid peer certificate"),
            _ => false,
        };
        !is_final && since.get_or_insert_with(first).elapsed() < PATIENCE
    };
    Backoff::as_long_as(call, goes_on).await
}

/// The same for a removal, which an earlier try may have made although its answer was lost.
pub async fn remove_patiently<F>(mut call: impl FnMut() -> F) -> Result<(), ClientError>
where
    F: Future<Output = Result<(), ClientError>>,
{
    let mut tries = 0;
    let counted = || {
        tries += 1;
        call()
    };
    match patiently(counted).await {
        Err(error) if error.status() == Some(404) && tries > 1 => {
            notice!("{error}; a try whose answer was lost may have removed it");
            Ok(())
        }
        removed => removed,
    }
}

pub fn token_from_environment() -> Option<String> {
    token_in("STOKE_TOKEN")
}

pub fn token_in(variable: &str) -> Option<String> {
    let token = std::env::var_os(variable)?;
    Some(token.to_string_lossy().trim().to_owned()).filter(|token| !token.is_empty())
}
