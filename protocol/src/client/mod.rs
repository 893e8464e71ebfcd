//! The typed HTTP client of the manager's API.

mod download;
#[cfg(feature = "server")]
mod relay;
mod schedules;
mod teams;
mod urls;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{CONTENT_TYPE, USER_AGENT};
use reqwest::{Body, Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use download::{Download, END_HEADER, end_mark};
use urls::{Callee, Urls};

use crate::history::{History, Report};
use crate::{
    AppId, Application, Artifact, Claim, ContainerId, Digest, ErrorBody, Exit, Grant, Heartbeat, Instruction,
    LaunchSpec, LogLength, ManagerStatus, Node, NodeName, NodeOrders, NodeReport, Page, Queue, Spec, Stream, Wish,
    random_token,
};

/// Longer than the manager holds any long poll, and shorter than its default expiry.
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const NO_HEADER: &str = "it has no Stokehold-Protocol header";

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The client could not be made from its URL and token.
    #[error("{0}")]
    Setup(String),
    /// No whole answer came.
    #[error("cannot reach {url}: {cause}")]
    Unreachable { url: String, cause: String },
    /// Somebody else answered, such as a proxy. That counts as silence, whatever the status.
    #[error("{message}")]
    Foreign { status: u16, message: String },
    /// The server said no.
    #[error("{message}")]
    Refused { status: u16, message: String },
}

impl ClientError {
    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Foreign { .. } | Self::Refused { status: 429 | 500.., .. })
    }

    /// The status with which the server itself refused.
    pub fn status(&self) -> Option<u16> {
        if let Self::Refused { status, .. } = self { Some(*status) } else { None }
    }
}

/// Which log to read, and from where.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default)]
pub struct LogQuery {
    /// The latest driver by default.
    pub container: Option<ContainerId>,
    /// Standard output by default.
    pub stream: Option<Stream>,
    /// How many bytes to skip.
    pub offset: u64,
    /// Whether to go on until the container ends.
    pub follow: bool,
}

/// A connection pool and a bearer token. Calls are made once; see [`Backoff`](crate::Backoff).
///
/// With several managers, a call that fails sends the next call to the next of them.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    urls: Arc<Urls>,
    token: String,
    /// Whether the server marks its replies, once one of them has shown that.
    marks_replies: Arc<Mutex<Option<bool>>>,
}

impl Client {
    /// Takes one URL, or several with commas between.
    pub fn new(url: &str, token: &str) -> Result<Self, ClientError> {
        Self::build(url, token, reqwest::Client::builder())
    }

    /// For a server inside the cluster whose certificate `tls` knows how to judge.
    pub fn with_tls(url: &str, tls: rustls::ClientConfig) -> Result<Self, ClientError> {
        Self::build(url, "", reqwest::Client::builder().no_proxy().tls_backend_preconfigured(tls))
    }

    fn build(url: &str, token: &str, builder: reqwest::ClientBuilder) -> Result<Self, ClientError> {
        let urls = Urls::parse(url)?;
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(ClientError::Setup("the token holds a space or a character that is not ASCII".into()));
        }
        let mut builder = builder.connect_timeout(Duration::from_secs(5)).redirect(reqwest::redirect::Policy::none());
        if urls.current().starts_with("http:") {
            // Plain HTTP stays inside the cluster: no proxy should see its tokens, and an image may have no CA roots.
            builder = builder.no_proxy().tls_certs_only([]);
        }
        let http = builder.build().map_err(|error| ClientError::Setup(root_cause(&error)))?;
        Ok(Self { http, urls: urls.into(), token: token.to_owned(), marks_replies: Arc::default() })
    }

    /// The same connections under another token.
    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.to_owned(), ..self.clone() }
    }

    /// The URL that the next call goes to.
    pub fn url(&self) -> &str {
        self.urls.current()
    }

    pub fn urls(&self) -> &[String] {
        &self.urls.all
    }

    /// Each server's host and port.
    pub fn authorities(&self) -> impl Iterator<Item = String> {
        let urls = self.urls().iter().filter_map(|url| Url::parse(url).ok());
        urls.filter_map(|url| Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?)))
    }

    /// Whether the server's process answers at once, whatever it says.
    pub async fn server_lives(&self) -> bool {
        urls::lives(&self.http, self.url()).await
    }

    pub async fn upload(&self, file: tokio::fs::File) -> Result<Artifact, ClientError> {
        fn body(content: impl tokio::io::AsyncRead + Send + 'static) -> Body {
            // Each read is a trip to another thread, and reqwest's own would be of 4 KiB.
            Body::wrap_stream(tokio_util::io::ReaderStream::with_capacity(content, 1 << 20))
        }
        let length = file.metadata().await.map(|file| file.len());
        let error = match self.read(self.request(Method::POST, "artifacts").body(body(file))).await {
            Err(error @ (ClientError::Unreachable { .. } | ClientError::Refused { status: 503, .. })) => error,
            answer => return answer,
        };
        // A refusal in mid-upload breaks the connection. With only the length sent, it can be heard.
        let (_silent, content) = tokio::io::duplex(1);
        let question = self.request(Method::POST, "artifacts").header("Content-Length", length.unwrap_or(1).max(1));
        let answer = self.send(question.body(body(content)).timeout(Duration::from_secs(2))).await;
        Err(answer.err().filter(|refusal| !matches!(refusal, ClientError::Unreachable { .. })).unwrap_or(error))
    }

    /// Succeeds if the artifact exists and this token may read it.
    pub async fn check_artifact(&self, id: Digest) -> Result<(), ClientError> {
        self.send(self.request(Method::HEAD, &format!("artifacts/{id}")).timeout(CALL_TIMEOUT)).await.map(drop)
    }

    /// Starts a download, from the manager or an agent.
    pub async fn download(&self, id: Digest) -> Result<Download, ClientError> {
        Ok(Download::new(self.send(self.request(Method::GET, &format!("artifacts/{id}"))).await?))
    }

    /// Submits an application; a repeat with the same `key` returns the first one.
    pub async fn submit(&self, spec: &Spec, key: &str) -> Result<Application, ClientError> {
        self.call(self.request(Method::POST, "applications").header("Idempotency-Key", key).json(&spec.stated())).await
    }

    /// An application; with `seen`, the reply waits some seconds for another version than that.
    pub async fn application(&self, id: AppId, seen: Option<&str>) -> Result<Application, ClientError> {
        self.call(self.request(Method::GET, &format!("applications/{id}")).query(&[("seen", seen)])).await
    }

    /// Applications, newest first.
    pub async fn applications(
        &self,
        filters: &[(&str, Option<String>)],
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page<Application>, ClientError> {
        let request = self.request(Method::GET, "applications").query(filters);
        self.call(request.query(&[("after", after)]).query(&[("limit", limit)])).await
    }

    /// Submits an application that has ended again; a repeat with the same `key` returns the first rerun.
    pub async fn rerun(&self, id: AppId, key: &str) -> Result<Application, ClientError> {
        self.call(self.request(Method::POST, &format!("applications/{id}/rerun")).header("Idempotency-Key", key)).await
    }

    pub async fn cancel(&self, id: AppId) -> Result<Application, ClientError> {
        self.call(self.request(Method::POST, &format!("applications/{id}/cancel"))).await
    }

    pub async fn logs(&self, id: AppId, query: &LogQuery) -> Result<Download, ClientError> {
        self.stream(self.request(Method::GET, &format!("applications/{id}/logs")).query(query)).await
    }

    pub async fn nodes(&self, after: Option<&str>) -> Result<Page<Node>, ClientError> {
        self.call(self.request(Method::GET, "nodes").query(&[("after", after)])).await
    }

    pub async fn managers(&self) -> Result<Page<ManagerStatus>, ClientError> {
        self.call(self.request(Method::GET, "managers")).await
    }

    pub async fn queues(&self) -> Result<Page<Queue>, ClientError> {
        self.call(self.request(Method::GET, "queues")).await
    }

    /// Starts draining a node, or with `false` lets it take containers again.
    pub async fn drain(&self, name: &NodeName, draining: bool) -> Result<Node, ClientError> {
        let method = if draining { Method::PUT } else { Method::DELETE };
        self.call(self.request(method, &format!("nodes/{name}/drain"))).await
    }

    /// Starts reading a copy of the manager's data, as a tar archive.
    pub async fn backup(&self) -> Result<Download, ClientError> {
        self.stream(self.request(Method::GET, "backup")).await
    }

    /// States a driver's wish. Dropping the future to send a newer wish is safe.
    pub async fn wish(&self, id: AppId, wish: &Wish) -> Result<Grant, ClientError> {
        self.call(self.request(Method::PUT, &format!("applications/{id}/executors")).json(wish)).await
    }

    pub async fn report_history(&self, id: AppId, report: &Report) -> Result<(), ClientError> {
        let request = self.request(Method::POST, &format!("applications/{id}/history")).json(report);
        self.send(request.timeout(CALL_TIMEOUT)).await.map(drop)
    }

    pub async fn history(&self, id: AppId) -> Result<History, ClientError> {
        self.call(self.request(Method::GET, &format!("applications/{id}/history"))).await
    }

    pub async fn report_node(&self, name: &NodeName, report: &NodeReport) -> Result<NodeOrders, ClientError> {
        self.call(self.request(Method::PUT, &format!("nodes/{name}")).json(report)).await
    }

    pub async fn claim(&self, id: ContainerId, claim: &Claim) -> Result<LaunchSpec, ClientError> {
        self.call(self.request(Method::POST, &format!("containers/{id}/claim")).json(claim)).await
    }

    pub async fn heartbeat(&self, id: ContainerId, heartbeat: &Heartbeat) -> Result<Instruction, ClientError> {
        self.call(self.request(Method::POST, &format!("containers/{id}/heartbeat")).json(heartbeat)).await
    }

    pub async fn append_log(
        &self,
        id: ContainerId,
        stream: Stream,
        offset: u64,
        bytes: Bytes,
    ) -> Result<LogLength, ClientError> {
        let request = self.request(Method::POST, &format!("containers/{id}/logs/{stream}"));
        self.call(request.query(&[("offset", offset)]).body(bytes)).await
    }

    pub async fn report_exit(&self, id: ContainerId, exit: &Exit) -> Result<(), ClientError> {
        let request = self.request(Method::POST, &format!("containers/{id}/exit")).json(exit);
        self.send(request.timeout(CALL_TIMEOUT)).await.map(drop)
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.introduce(self.http.request(method, format!("{}/api/v1/{path}", self.url())))
    }

    /// For a path with parts that a user wrote.
    fn about<'a>(&self, method: Method, list: &str, parts: impl IntoIterator<Item = &'a str>) -> RequestBuilder {
        let mut url = Url::parse(&format!("{}/api/v1/{list}", self.url())).expect("it was parsed before");
        url.path_segments_mut().expect("HTTP URLs have paths").extend(parts);
        self.introduce(self.http.request(method, url))
    }

    fn introduce(&self, request: RequestBuilder) -> RequestBuilder {
        let request = request.header(USER_AGENT, concat!("stokehold/", env!("CARGO_PKG_VERSION")));
        request.header(crate::PROTOCOL_HEADER, crate::PROTOCOL).bearer_auth(&self.token)
    }

    async fn call<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, ClientError> {
        self.read(request.timeout(CALL_TIMEOUT)).await
    }

    /// A body of the right shape is proof enough of who sent it.
    async fn read<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, ClientError> {
        let (response, callee) = self.succeed(request).await?;
        let (status, is_marked) = (response.status(), response.headers().contains_key(crate::PROTOCOL_HEADER));
        let body = callee.attend(response.bytes()).await?;
        let read = serde_json::from_slice(&body).map_err(|error| foreign(&callee, status, &error.to_string()))?;
        *self.marks_replies() = Some(is_marked);
        Ok(read)
    }

    /// For a reply whose body could be anybody's.
    async fn send(&self, request: RequestBuilder) -> Result<(Response, Callee), ClientError> {
        let (response, callee) = self.succeed(request).await?;
        if self.is_genuine(&response) {
            Ok((response, callee))
        } else {
            Err(foreign(&callee, response.status(), NO_HEADER))
        }
    }

    async fn stream(&self, request: RequestBuilder) -> Result<Download, ClientError> {
        self.send(request.header(END_HEADER, random_token())).await.map(Download::new)
    }

    async fn succeed(&self, request: RequestBuilder) -> Result<(Response, Callee), ClientError> {
        let (response, callee) = self.execute(request).await?;
        let (status, is_genuine) = (response.status(), self.is_genuine(&response));
        if status.is_success() {
            return Ok((response, callee));
        }
        // The reply to a HEAD says what its body would be, and has none.
        let is_json = response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
        let body = callee.attend(response.bytes()).await?;
        let refused = |message| ClientError::Refused { status: status.as_u16(), message };
        Err(match serde_json::from_slice::<ErrorBody>(&body) {
            Ok(said) if is_genuine => refused(said.message),
            Ok(said) => foreign(&callee, status, &format!("{NO_HEADER}, and says: {}", said.message)),
            Err(_) if !is_genuine => foreign(&callee, status, NO_HEADER),
            Err(_) if is_json && body.is_empty() => refused(format!("{} answered {status}", callee.url())),
            Err(_) => foreign(&callee, status, "no message"),
        })
    }

    async fn execute(&self, request: RequestBuilder) -> Result<(Response, Callee), ClientError> {
        let request = request.build().map_err(|error| ClientError::Setup(root_cause(&error)))?;
        let callee = Callee::of(request.url(), &self.http, &self.urls);
        let response = callee.attend(self.http.execute(request)).await?;
        callee.note_reply(response.status());
        Ok((response, callee))
    }

    /// The first release marks no replies. A refusal can end a program, so an unmarked one counts only from a server
    /// that has shown itself to be of that kind.
    fn is_genuine(&self, response: &Response) -> bool {
        let is_page =
            response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
        let mut marks_replies = self.marks_replies();
        if response.headers().contains_key(crate::PROTOCOL_HEADER) {
            return *marks_replies.insert(true);
        }
        !is_page && marks_replies.map_or(response.status().is_success(), |marks| !marks)
    }

    fn marks_replies(&self) -> MutexGuard<'_, Option<bool>> {
        self.marks_replies.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn foreign(callee: &Callee, status: StatusCode, detail: &str) -> ClientError {
    let detail = match status {
        StatusCode::PAYLOAD_TOO_LARGE => "raise the proxy's limit on uploads, which in nginx is client_max_body_size",
        _ => detail,
    };
    callee.give_up();
    let message = format!("{} answered {status}, but not as a Stokehold manager does ({detail})", callee.url());
    ClientError::Foreign { status: status.as_u16(), message }
}

/// The innermost message of an error, which for network libraries is the one that says what happened.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
