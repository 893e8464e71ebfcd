//! Map outputs at a keeper: the agent to which their executor handed them when it left.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufReader, Read};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::RwLock;
use reqwest::blocking::{Body, Client, RequestBuilder, Response};
use reqwest::{Method, StatusCode};
use stokehold_protocol::{
    Backoff, ContainerId, ErrorBody, KeptRange, KeptShuffle, Pin, pinned_client_config, root_cause,
};
use stokehold_scheduler::{BlockId, ExecutorId, Keeper, OutputId, ShuffleId};

use super::share::{is_final, missing};
use super::store::BlockStore;
use super::{SectionId, index};

/// An upload is given up if it averages fewer bytes a second.
const SLOWEST_UPLOAD: u64 = 1 << 20;

const UPLOAD_TRIES: u32 = 6;
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

pub struct KeeperClient {
    container: ContainerId,
    token: String,
    /// Made when it is first needed, because it starts a thread.
    http: OnceLock<reqwest::Result<Client>>,
    /// The keys of the keepers that it has been told to call.
    trusted: Arc<RwLock<HashSet<Pin>>>,
    moved: RwLock<HashMap<ExecutorId, Keeper>>,
}

/// Sections of several outputs, one after another.
pub(super) struct KeptSections {
    pub lengths: std::vec::IntoIter<u64>,
    pub reader: BufReader<Response>,
}

impl KeeperClient {
    pub fn new(container: ContainerId, token: &str) -> Self {
        let (http, trusted, moved) = Default::default();
        Self { container, token: token.to_owned(), http, trusted, moved }
    }

    pub fn redirect(&self, executor: ExecutorId, keeper: Keeper) {
        self.moved.write().insert(executor, keeper);
    }

    /// False if the output is not there any more.
    pub fn hand_over(&self, keeper: &Keeper, store: &BlockStore, output: OutputId) -> io::Result<bool> {
        let mut backoff = Backoff::default();
        for _ in 1..UPLOAD_TRIES {
            match self.upload(keeper, store, output) {
                Err(error) if !is_final(&error) => backoff.sleep(),
                outcome => return outcome,
            }
        }
        self.upload(keeper, store, output)
    }

    fn upload(&self, keeper: &Keeper, store: &BlockStore, output: OutputId) -> io::Result<bool> {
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

    /// `None` unless the executor has moved and these are map outputs, which must all be of one shuffle. The
    /// first section comes without its first `skip` bytes.
    pub(super) fn fetch(&self, of: ExecutorId, sections: &[SectionId], skip: u64) -> Option<io::Result<KeptSections>> {
        let keeper = self.moved.read().get(&of)?.clone();
        let outputs = sections.iter().map(|section| match section.block {
            BlockId::MapOutput(shuffle, task) => Some((shuffle, (task.0, section.rank))),
            _ => None,
        });
        let (shuffles, places): (Vec<_>, Vec<_>) = outputs.collect::<Option<_>>()?;
        Some(self.sections(&keeper, *shuffles.first()?, &places, skip))
    }

    /// A keeper knows nothing of blocks, so this reads their indexes first. A place is a file and a rank.
    fn sections(
        &self,
        keeper: &Keeper,
        shuffle: ShuffleId,
        places: &[(u64, usize)],
        skip: u64,
    ) -> io::Result<KeptSections> {
        let read = |ranges: &[KeptRange]| self.call(Method::POST, keeper, shuffle, "/read", |it| it.json(ranges));
        let start = |rank| -(index::entry_from_end(rank) as i64);
        let mut ranges: Vec<_> =
            places.iter().map(|&(file, rank)| KeptRange { file, start: start(rank), length: 16 }).collect();
        let mut entries = Vec::new();
        read(&ranges)?.read_to_end(&mut entries)?;
        let mut entries = &entries[..];
        for (range, &(_, rank)) in ranges.iter_mut().zip(places) {
            // The keeper refuses what lies outside the file.
            let section = index::locate(i64::MAX as u64, rank, |out, _| entries.read_exact(out));
            let section = section.map_err(|error| missing(error.to_string()))?;
            (range.start, range.length) = (section.start as i64, section.end - section.start);
        }
        let lengths: Vec<_> = ranges.iter().map(|range| range.length).collect();
        ranges[0].start += skip as i64;
        ranges[0].length = ranges[0].length.saturating_sub(skip);
        Ok(KeptSections { lengths: lengths.into_iter(), reader: BufReader::with_capacity(64 << 10, read(&ranges)?) })
    }

    fn call(
        &self,
        method: Method,
        Keeper { address, key }: &Keeper,
        shuffle: ShuffleId,
        rest: &str,
        complete: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> io::Result<Response> {
        let told = |cause: String| format!("the keeper at {address}: {cause}");
        let failure = |error: &reqwest::Error| io::Error::other(told(root_cause(error)));
        self.trusted.write().insert(Pin(*key));
        let http = self.http.get_or_init(|| self.new_http()).as_ref().map_err(failure)?;
        let path = KeptShuffle { app: self.container.app, attempt: self.container.attempt, shuffle: shuffle.0 }.path();
        let request = http.request(method, format!("https://{address}{path}{rest}")).bearer_auth(&self.token);
        let response = complete(request).send().map_err(|error| failure(&error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let cause = told(response.json().map_or_else(|_| status.to_string(), |body: ErrorBody| body.message));
        // Only then is the manager away, which the keeper asks about tokens.
        Err(if status == StatusCode::BAD_GATEWAY { io::Error::other(cause) } else { missing(cause) })
    }

    fn new_http(&self) -> reqwest::Result<Client> {
        let trusted = Arc::clone(&self.trusted);
        let tls = pinned_client_config(None, move |pin| trusted.read().contains(&pin));
        let builder = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        builder.tls_backend_preconfigured(tls).timeout(STALL_TIMEOUT).connect_timeout(STALL_TIMEOUT / 3).build()
    }
}
