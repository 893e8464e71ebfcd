//! Map outputs at a keeper: the agent to which their executor handed them when it left.

use std::collections::HashMap;
use std::io::{self, BufReader, Read};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::RwLock;
use reqwest::Method;
use reqwest::blocking::{Body, Client, RequestBuilder, Response};
use serde::{Deserialize, Serialize};
use stokehold_protocol::{ContainerId, ErrorBody, KeptRange, KeptShuffle, root_cause};

use super::client::STALL_TIMEOUT;
use super::{BlockId, BlockStore, OutputId, index};
use crate::ids::{ExecutorId, ShuffleId};

/// An upload is given up if it averages fewer bytes a second.
const SLOWEST_UPLOAD: u64 = 1 << 20;

/// A keeper's URL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Keeper(pub Arc<str>);

pub(crate) struct KeeperClient {
    container: ContainerId,
    token: String,
    /// Made when it is first needed, because it starts a thread.
    http: OnceLock<reqwest::Result<Client>>,
    moved: RwLock<HashMap<ExecutorId, Keeper>>,
}

/// The same section of several outputs, one after another.
pub(super) struct KeptSections {
    pub lengths: std::vec::IntoIter<u64>,
    pub reader: BufReader<Response>,
}

impl KeeperClient {
    pub fn new(container: ContainerId, token: &str) -> Self {
        Self { container, token: token.to_owned(), http: OnceLock::new(), moved: RwLock::default() }
    }

    pub fn redirect(&self, executor: ExecutorId, keeper: Keeper) {
        self.moved.write().insert(executor, keeper);
    }

    /// False if the output is not there any more.
    pub fn hand_over(&self, keeper: &Keeper, store: &BlockStore, output: OutputId) -> io::Result<bool> {
        let Some((bytes, size)) = store.whole(BlockId::MapOutput(output.shuffle, output.task))? else {
            return Ok(false);
        };
        let (path, patience) =
            (format!("/{}", output.task), STALL_TIMEOUT + Duration::from_secs(size / SLOWEST_UPLOAD));
        self.call(Method::PUT, keeper, output.shuffle, &path, |it| {
            it.body(Body::sized(bytes, size)).timeout(patience)
        })?;
        Ok(true)
    }

    pub fn delete(&self, keeper: &Keeper, shuffle: ShuffleId) -> io::Result<()> {
        self.call(Method::DELETE, keeper, shuffle, "", |request| request).map(drop)
    }

    /// `None` unless the executor has moved and these are map outputs, which must all be of one shuffle.
    pub(super) fn fetch(&self, of: ExecutorId, blocks: &[BlockId], section: usize) -> Option<io::Result<KeptSections>> {
        let keeper = self.moved.read().get(&of)?.clone();
        let outputs = blocks.iter().map(|block| match *block {
            BlockId::MapOutput(shuffle, task) => Some((shuffle, task.0)),
            _ => None,
        });
        let (shuffles, files): (Vec<_>, Vec<_>) = outputs.collect::<Option<_>>()?;
        Some(self.sections(&keeper, *shuffles.first()?, &files, section))
    }

    /// A keeper knows nothing of blocks, so this reads their indexes first.
    fn sections(&self, keeper: &Keeper, shuffle: ShuffleId, files: &[u64], section: usize) -> io::Result<KeptSections> {
        let read = |ranges: &[KeptRange]| self.call(Method::POST, keeper, shuffle, "/read", |it| it.json(ranges));
        let start = -(index::entry_from_end(section) as i64);
        let mut ranges: Vec<_> = files.iter().map(|&file| KeptRange { file, start, length: 16 }).collect();
        let mut entries = Vec::new();
        read(&ranges)?.read_to_end(&mut entries)?;
        let mut entries = &entries[..];
        for range in &mut ranges {
            // The keeper refuses what lies outside the file.
            let section = index::locate(i64::MAX as u64, section, |out, _| entries.read_exact(out))?;
            (range.start, range.length) = (section.start as i64, section.end - section.start);
        }
        let lengths: Vec<_> = ranges.iter().map(|range| range.length).collect();
        Ok(KeptSections { lengths: lengths.into_iter(), reader: BufReader::with_capacity(64 << 10, read(&ranges)?) })
    }

    fn call(
        &self,
        method: Method,
        Keeper(url): &Keeper,
        shuffle: ShuffleId,
        rest: &str,
        complete: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> io::Result<Response> {
        let failure = |cause: String| io::Error::other(format!("the keeper at {url}: {cause}"));
        let builder = || Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
        let http =
            self.http.get_or_init(|| builder().timeout(STALL_TIMEOUT).connect_timeout(STALL_TIMEOUT / 6).build());
        let http = http.as_ref().map_err(|error| failure(root_cause(error)))?;
        let path = KeptShuffle { app: self.container.app, attempt: self.container.attempt, shuffle: shuffle.0 }.path();
        let request = http.request(method, format!("{url}{path}{rest}")).bearer_auth(&self.token);
        let response = complete(request).send().map_err(|error| failure(root_cause(&error)))?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status => Err(failure(response.json().map_or_else(|_| status.to_string(), |body: ErrorBody| body.message))),
        }
    }
}
