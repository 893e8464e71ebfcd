//! One suite for both stores. The half on PostgreSQL needs its programs, and runs with `--ignored`.

/// Makes a test on each store of each of these functions.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod folder {
            $(#[test]
            fn $test() {
                crate::store::tests::Fixture::folder().run(super::$test);
            })*
        }

        mod postgres {
            $(#[test]
            #[ignore = "needs PostgreSQL"]
            fn $test() {
                crate::store::tests::Fixture::postgres().run(super::$test);
            })*
        }
    };
}

mod files;
mod history;
mod records;
#[path = "../../../../tests/support/postgres.rs"]
pub mod server;
mod teams;

use std::ops::Deref;

use stokehold_folders::DataFolder;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::postgres::{self, Cache, Candidate, Peer, Pools, Server};
use super::{Part, Store, folder};
use server::Postgres;

pub struct Fixture {
    store: Store,
    pub runtime: Runtime,
    _held: Box<dyn Send>,
}

impl Deref for Fixture {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl Fixture {
    fn folder() -> Self {
        Self::in_folder(TempDir::new().unwrap())
    }

    fn in_folder(data: TempDir) -> Self {
        let store = folder::open(DataFolder::lock(data.path()).unwrap().into()).unwrap();
        Self { store, runtime: Runtime::new().unwrap(), _held: Box::new(data) }
    }

    fn postgres() -> Self {
        let server = Postgres::start();
        let fixture = Self::on(&server.url(), TempDir::new().unwrap());
        Self { _held: Box::new((server, fixture._held)), ..fixture }
    }

    /// A leader's store, with this as its data folder.
    fn on(url: &str, data: TempDir) -> Self {
        let (runtime, cache) = (Runtime::new().unwrap(), Cache::open(&DataFolder::lock(data.path()).unwrap()).unwrap());
        let (candidate, pools) = runtime.block_on(lead(url, "one"));
        let store = runtime.block_on(postgres::open(pools, cache, "one".into())).unwrap();
        Self { store, runtime, _held: Box::new((candidate, data)) }
    }

    fn run(&self, test: fn(&Self)) {
        let _inside = self.runtime.enter();
        test(self);
    }
}

pub fn candidate(url: &str, name: &'static str) -> Candidate {
    let own = move || Peer { id: name.into(), name: name.into(), url: name.into(), certificate: None };
    Candidate::new(Server::at(url).unwrap(), own)
}

/// Takes the lease by force, and does not renew it.
pub async fn lead(url: &str, name: &'static str) -> (Candidate, Part<Pools>) {
    let mut candidate = candidate(url, name);
    let view = candidate.look().await.unwrap();
    let epoch = candidate.take(&view, true).await.unwrap().unwrap();
    let pools = candidate.pools(epoch, Default::default());
    (candidate, pools)
}
