//! Choosing among the URLs of several managers. Any of them will do, so a client stays with one until that fails.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use reqwest::{StatusCode, Url};

use super::{ClientError, root_cause};

/// How long a call may wait before its manager must show that it lives. That is longer than any long poll.
const SILENCE: Duration = Duration::from_secs(6);
/// The same for a manager that has not answered yet.
const FIRST_SILENCE: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Urls {
    pub all: Vec<String>,
    /// Which one is in use, and what it last said.
    current: Mutex<(usize, Heard)>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Heard {
    #[default]
    Nothing,
    Answer,
    Unavailable,
}

impl Urls {
    pub fn parse(text: &str) -> Result<Self, ClientError> {
        let mut parts = Vec::<String>::new();
        for part in text.split(',').filter(|part| !part.trim().is_empty()) {
            match parts.last_mut() {
                // A path may have a comma of its own.
                Some(last) if !part.contains(':') && last.matches('/').count() > 2 => *last += &format!(",{part}"),
                _ => parts.push(part.to_owned()),
            }
        }
        let wrong = |url: &str| ClientError::Setup(format!("{url:?} is not a URL such as http://127.0.0.1:7337"));
        let parse = |url: &String| {
            let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            Ok(parsed.ok_or_else(|| wrong(url))?.as_str().trim_end_matches('/').to_owned())
        };
        let all: Vec<String> = parts.iter().map(parse).collect::<Result<_, _>>()?;
        let is_secure = all.first().ok_or_else(|| wrong(text))?.starts_with("https");
        if all.iter().any(|url| url.starts_with("https") != is_secure) {
            return Err(ClientError::Setup("the managers' URLs must be all http or all https".into()));
        }
        Ok(Self { all, current: Mutex::default() })
    }

    pub fn current(&self) -> &str {
        &self.all[self.state().0]
    }

    fn state(&self) -> MutexGuard<'_, (usize, Heard)> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The manager that one call goes to.
pub struct Callee {
    http: reqwest::Client,
    urls: Arc<Urls>,
    at: usize,
}

impl Callee {
    pub fn of(url: &Url, http: &reqwest::Client, urls: &Arc<Urls>) -> Self {
        let is_under = |base: &String| url.as_str().strip_prefix(base).is_some_and(|path| path.starts_with('/'));
        Self {
            http: http.clone(),
            urls: urls.clone(),
            at: urls.all.iter().position(is_under).unwrap_or(urls.state().0),
        }
    }

    pub fn url(&self) -> &str {
        &self.urls.all[self.at]
    }

    /// Waits for one step of the call. If there are others to turn to, it waits only while this manager lives: a
    /// frozen process keeps its connections open, and so does a host that is switched off.
    pub async fn attend<T>(&self, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, ClientError> {
        let outcome = tokio::select! {
            biased;
            outcome = step => outcome.map_err(|error| root_cause(&error)),
            () = self.fallen_silent(), if self.urls.all.len() > 1 => Err("it has stopped answering".to_owned()),
        };
        outcome.map_err(|cause| self.unreachable(cause))
    }

    async fn fallen_silent(&self) {
        let has_answered = self.urls.state().1 != Heard::Nothing;
        tokio::time::sleep(if has_answered { SILENCE } else { FIRST_SILENCE }).await;
        while lives(&self.http, self.url()).await {
            tokio::time::sleep(SILENCE).await;
        }
    }

    /// One 503 is what any manager says when the leader changes, and the next in the list may be the one that died.
    pub fn note_reply(&self, status: StatusCode) {
        let heard = if status == StatusCode::SERVICE_UNAVAILABLE { Heard::Unavailable } else { Heard::Answer };
        let mut state = self.urls.state();
        if state.0 == self.at && std::mem::replace(&mut state.1, heard) == heard && heard == Heard::Unavailable {
            drop(state);
            self.give_up();
        }
    }

    pub fn unreachable(&self, cause: String) -> ClientError {
        self.give_up();
        ClientError::Unreachable { url: self.url().to_owned(), cause }
    }

    /// Sends later calls to the next manager, unless another call has seen to that.
    pub fn give_up(&self) {
        let mut state = self.urls.state();
        if state.0 == self.at {
            *state = ((self.at + 1) % self.urls.all.len(), Heard::Nothing);
        }
    }
}

pub async fn lives(http: &reqwest::Client, url: &str) -> bool {
    http.get(format!("{url}/healthz")).timeout(PROBE_TIMEOUT).send().await.is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_cut_at_its_commas_and_a_wrong_entry_is_named() {
        let all = |text| Urls::parse(text).map(|urls| urls.all.join(" ")).unwrap_or_else(|error| error.to_string());
        assert_eq!(all("http://a:1/, http://b:2,"), "http://a:1 http://b:2");
        assert_eq!(all("http://a/x,y"), "http://a/x,y");
        assert!(all("http://a:1,b:2").starts_with(r#""b:2" is not a URL"#));
        assert!(all("http://a,b").starts_with(r#""b" is not a URL"#));
        assert!(all(",").starts_with(r#""," is not a URL"#));
        assert!(all("http://a,https://b").contains("all http or all https"));
    }
}
