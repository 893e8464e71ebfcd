//! The tokens that `stoke login` has saved, by the URL of their manager, in a file that only its user can read.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Context;

fn path() -> Option<PathBuf> {
    let configured = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(configured.or_else(|| Some(std::env::home_dir()?.join(".config")))?.join("stokehold/tokens.json"))
}

fn read(path: &Path) -> anyhow::Result<BTreeMap<String, String>> {
    let read = || match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(BTreeMap::new()),
        bytes => anyhow::Ok(serde_json::from_slice(&bytes?)?),
    };
    read().with_context(|| format!("cannot read the saved tokens in {}", path.display()))
}

fn key(url: &str) -> String {
    url.trim().trim_end_matches('/').to_owned()
}

pub fn find(url: &str) -> anyhow::Result<Option<String>> {
    Ok(path().as_deref().map(read).transpose()?.and_then(|mut tokens| tokens.remove(&key(url))))
}

/// Saves a manager's token, or with `None` forgets it.
pub fn set(url: &str, token: Option<&str>) -> anyhow::Result<()> {
    let path = path().context("there is no home folder to save the token in; give --print")?;
    let mut tokens = read(&path)?;
    tokens.remove(&key(url));
    tokens.extend(token.map(|token| (key(url), token.to_owned())));
    let write = || {
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder)?;
        let file = tempfile::NamedTempFile::new_in(folder)?;
        serde_json::to_writer_pretty(&file, &tokens)?;
        anyhow::Ok(file.persist(&path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
