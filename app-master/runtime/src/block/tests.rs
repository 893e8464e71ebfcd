use std::fs;
use std::io::Read;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stokehold_scheduler::{BlockLocation, BlockSummary, CacheId, ExecutorId, RddId, ShuffleId, StorageLevel, TaskId};
use tempfile::TempDir;

use super::cache::Lookup;
use super::chunk::Chunk;
use super::client::BlockClient;
use super::format::BlockWriter;
use super::properties;
use super::sections::Unavailable;
use super::server::serve;
use super::spool::SpoolWriter;
use super::store::BlockStore;
use super::*;
use crate::failure::TaskResult;
use crate::memory::MemoryBudget;
use crate::net::Credentials;

const BLOCK: BlockId = BlockId::MapOutput(ShuffleId(0), TaskId(1));

struct Holder {
    scratch: TempDir,
    store: Arc<BlockStore>,
    location: BlockLocation,
    /// What a driver would know of each block.
    occupied: parking_lot::Mutex<std::collections::HashMap<BlockId, Vec<u32>>>,
}

/// Four bytes to a record, in chunks of a thousand.
fn write_chunks(records: &[u32], mut write: impl FnMut(Chunk) -> TaskResult<()>) {
    let mut chunks = records.chunks(1000).peekable();
    while let Some(records) = chunks.next() {
        let raw = Vec::from_iter(records.iter().flat_map(|record| record.to_le_bytes()));
        write(Chunk { raw: &raw, records: records.len() as u16, last: chunks.peek().is_none() }).unwrap();
    }
}

fn remote_client(secret: &str) -> Arc<BlockClient> {
    BlockClient::new(None).on_a_cluster(Credentials::new(secret, [0; 32]).into(), Duration::from_secs(60)).into()
}

impl Holder {
    fn new(memory_budget: usize) -> Self {
        let scratch = TempDir::new().unwrap();
        let store = Arc::new(BlockStore::new(scratch.path().into(), memory_budget));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = Some(listener.local_addr().unwrap().to_string().into());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async { serve(listener, &Credentials::new("secret", [0; 32]), Arc::clone(&store)).unwrap() });
        std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
        Self {
            scratch,
            store,
            location: BlockLocation { executor: ExecutorId(1), address },
            occupied: Default::default(),
        }
    }

    fn write(&self, id: BlockId, sections: &[&[u32]]) -> BlockSummary {
        let mut out = BlockWriter::new(&self.store, id);
        for (section, records) in sections.iter().enumerate() {
            write_chunks(records, |chunk| out.write(section, chunk));
        }
        out.store().inspect(|block| _ = self.occupied.lock().insert(id, block.occupied.clone())).unwrap()
    }

    /// One that reads the store directly, and one that goes over the network.
    fn clients(&self) -> [Arc<BlockClient>; 2] {
        let own = (self.location.executor, Arc::clone(&self.store));
        [BlockClient::new(Some(own)).into(), remote_client("secret")]
    }

    fn read(&self, client: &Arc<BlockClient>, blocks: &[BlockId], number: usize) -> Result<Vec<u32>, Unavailable> {
        let rank =
            |block| self.occupied.lock().get(&block).map_or(0, |all| all.partition_point(|&it| it < number as u32));
        let section = |&block| (&self.location, SectionId { block, number, rank: rank(block) });
        let mut sections = client.fetch(blocks.iter().map(section).collect());
        let mut records = Vec::new();
        while sections.advance()? {
            records.extend(sections.chunk().raw.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)));
        }
        Ok(records)
    }

    /// From now on every connection is dropped after some thousand bytes. `then` follows each.
    fn behind_a_bad_network(&mut self, mut then: impl FnMut() + Send + 'static) {
        let (listener, mut rng) = (TcpListener::bind("127.0.0.1:0").unwrap(), fastrand::Rng::with_seed(1));
        let address = self.location.address.replace(listener.local_addr().unwrap().to_string().into()).unwrap();
        std::thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let holder = TcpStream::connect(&*address).unwrap();
                std::thread::scope(|scope| {
                    scope.spawn(|| std::io::copy(&mut &caller, &mut &holder).and(holder.shutdown(Shutdown::Both)));
                    _ = std::io::copy(&mut (&holder).take(rng.u64(..150_000)), &mut &caller);
                    then();
                    _ = caller.shutdown(Shutdown::Both);
                });
            }
        });
    }

    fn files(&self) -> Vec<std::path::PathBuf> {
        glob::glob(&format!("{}/*/*", self.scratch.path().display())).unwrap().map(Result::unwrap).collect()
    }
}

#[test]
fn sections_read_back_in_order_from_memory_and_disk_near_and_far() {
    let long: Vec<u32> = (0..20_000).map(|n| n % 50).collect();
    let other = BlockId::MapOutput(ShuffleId(0), TaskId(2));
    for (memory_budget, files) in [(1 << 20, 0), (0, 2)] {
        let holder = Holder::new(memory_budget);
        let summary = holder.write(BLOCK, &[&[1], &[], &long]);
        assert_eq!(summary.occupied, [0, 2]);
        assert!(summary.size < long.len() as u64 / 4, "repeats are compressed");
        holder.write(other, &[&[2, 3], &[4], &[5]]);
        assert_eq!(holder.files().len(), files);
        for client in holder.clients() {
            assert_eq!(holder.read(&client, &[other, BLOCK], 0).unwrap(), [2, 3, 1]);
            assert_eq!(holder.read(&client, &[BLOCK, other], 2).unwrap(), [&long[..], &[5]].concat());
        }
    }
}

fn noise(seed: u64) -> Vec<u32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..100_000).map(|_| rng.u32(1 << 31..)).collect()
}

#[test]
fn a_fetch_goes_on_where_it_was_however_often_its_connection_is_dropped() {
    let (mut holder, other) = (Holder::new(0), BlockId::MapOutput(ShuffleId(0), TaskId(2)));
    holder.write(BLOCK, &[&[1], &noise(1)]);
    holder.write(other, &[&[], &noise(2)]);
    holder.behind_a_bad_network(|| ());
    assert!(holder.read(&remote_client("secret"), &[BLOCK, other], 1).unwrap() == [noise(1), noise(2)].concat());
}

#[test]
fn a_fetch_never_goes_on_in_a_cached_partition_that_was_computed_again() {
    let (mut holder, cache) = (Holder::new(0), CacheId { rdd: RddId(1), version: 1 });
    let (store, block) = (Arc::clone(&holder.store), BlockId::Cached(cache, 0));
    let compute = move || {
        let budget = MemoryBudget::of_machine(Some(64 << 20), 1, Default::default());
        let mut writer = SpoolWriter::new(&store, &budget, block, StorageLevel::Memory);
        write_chunks(&noise(1), |chunk| writer.write(chunk));
        store.cache.discard((cache, 0));
        let Ok(Lookup::Miss(claim)) = store.cache.look_up((cache, 0), || Ok(())) else { panic!("it is still there") };
        claim.fulfil(writer.finish(), StorageLevel::Memory);
    };
    compute();
    holder.behind_a_bad_network(compute);
    let error = holder.read(&remote_client("secret"), &[block], 0).unwrap_err().to_string();
    assert!(error.contains("replaced while it was read"), "{error}");
}

#[test]
fn a_fetch_ends_at_once_when_its_executor_is_written_off() {
    let (mut holder, client) = (Holder::new(0), remote_client("secret"));
    holder.write(BLOCK, &[&noise(1)]);
    let (told, executor) = (Arc::clone(&client), holder.location.executor);
    holder.behind_a_bad_network(move || told.write_off(executor));
    assert!(holder.read(&client, &[BLOCK], 0).unwrap_err().to_string().contains("it has gone"));
}

#[test]
fn any_damage_to_a_file_is_a_fetch_failure() {
    let holder = Holder::new(0);
    holder.write(BLOCK, &[&[1, 2], &[3]]);
    let path = holder.files().remove(0);
    let intact = fs::read(&path).unwrap();
    for at in 0..intact.len() {
        let mut flipped = intact.clone();
        flipped[at] ^= 1;
        for damaged in [&flipped[..], &intact[..at]] {
            fs::write(&path, damaged).unwrap();
            for client in holder.clients() {
                let both = holder.read(&client, &[BLOCK], 0).and_then(|_| holder.read(&client, &[BLOCK], 1));
                assert!(matches!(both, Err(Unavailable { .. })), "byte {at}: {both:?}");
            }
        }
    }
}

/// Mostly zeros and small numbers, as wholly random bytes would never make an offset that fits, nor compress.
fn plausible_bytes() -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![any::<u8>().prop_map(|byte| vec![byte]), (0..300u64).prop_map(|n| n.to_le_bytes().into())];
    prop::collection::vec(piece, 0..100).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_index_and_chunks_withstand_arbitrary_bytes(bytes in prop_oneof![any::<Vec<u8>>(), plausible_bytes()]) {
        properties::check(&bytes);
    }
}

#[test]
fn a_removed_block_leaves_no_file_and_cannot_be_fetched() {
    let holder = Holder::new(0);
    holder.write(BLOCK, &[&[1]]);
    holder.store.remove(BLOCK..=BLOCK);
    assert!(holder.files().is_empty());
    for client in holder.clients() {
        let error = holder.read(&client, &[BLOCK], 0).unwrap_err().to_string();
        assert!(error.contains("no longer has the block"), "{error}");
    }
}

#[test]
fn another_applications_secret_opens_no_block() {
    let holder = Holder::new(1 << 20);
    holder.write(BLOCK, &[&[1]]);
    let error = holder.read(&remote_client("other"), &[BLOCK], 0).unwrap_err();
    assert!(error.to_string().contains("secret"), "{error}");
}

#[test]
fn the_digest_follows_the_records_and_their_sections_but_not_the_task() {
    let holder = Holder::new(1 << 20);
    let digest = |task, sections: &[&[u32]]| holder.write(BlockId::Result(TaskId(task)), sections).digest;
    let original = digest(0, &[&[1, 2], &[]]);
    assert_eq!(digest(1, &[&[1, 2], &[]]), original);
    assert_ne!(digest(2, &[&[], &[1, 2]]), original);
    assert_ne!(digest(3, &[&[1, 3], &[]]), original);
}
