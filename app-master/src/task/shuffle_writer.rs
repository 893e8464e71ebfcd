//! The map side of a shuffle: takes records for any reducer, and writes them reducer by reducer.
//!
//! Records are encoded as they come, so they take little memory and are never decoded or sorted here. A spill may cut
//! a chunk anywhere, and the pieces are joined again at the end. So the block is the same with any amount of memory.

use stokehold_runtime::{Chunk, Reservation, SpillFile, TaskHandle, TaskResult};
use twox_hash::XxHash3_64;

use super::hot_keys::HotKeys;
use crate::batch::{DataBatch, fills_a_chunk};
use crate::codec::Encoder;

/// Buckets are made so many at a time, so that a task pays little for the reducers that it has nothing for.
const PAGE: usize = 32;

pub(crate) struct ShuffleWriter {
    task: TaskHandle,
    pages: Vec<Option<Box<[Bucket; PAGE]>>>,
    hot_keys: HotKeys,
    bytes: usize,
    reservation: Reservation,
    file: Option<SpillFile>,
}

/// One section's records: first the pieces on disk, then those in memory, then the encoder's.
#[derive(Default)]
struct Bucket {
    spilled: Vec<Piece<Extent>>,
    held: Vec<Piece<Box<[u8]>>>,
    encoder: Encoder,
    /// Of the chunk that is being encoded.
    records: u16,
    spilled_bytes: usize,
}

struct Piece<B> {
    bytes: B,
    /// How many records the chunk has that this piece ends, or zero if it ends none.
    records: u16,
}

struct Extent {
    offset: u64,
    len: usize,
    checksum: u64,
}

impl ShuffleWriter {
    pub(super) fn new(task: &TaskHandle) -> Self {
        let pages = std::iter::repeat_with(|| None).take((task.sections() + HotKeys::MOST).div_ceil(PAGE)).collect();
        Self {
            task: task.clone(),
            pages,
            hot_keys: HotKeys::after(task.sections()),
            bytes: 0,
            reservation: task.reservation(),
            file: None,
        }
    }

    /// `reducers` says where each record of `batch` goes.
    pub fn write(&mut self, batch: &dyn DataBatch, reducers: &[usize]) -> TaskResult<()> {
        reducers.iter().enumerate().try_for_each(|(record, &reducer)| self.push(batch, record, reducer))
    }

    /// The same for the input of a join, whose hot keys get sections of their own. It is given the keys' hashes too.
    pub fn write_for_join(&mut self, batch: &dyn DataBatch, reducers: &[usize], hashes: &[u64]) -> TaskResult<()> {
        for (record, (&reducer, &hash)) in reducers.iter().zip(hashes).enumerate() {
            let section = self.hot_keys.section_of(reducer, hash);
            self.push(batch, record, section)?;
        }
        Ok(())
    }

    #[inline]
    fn push(&mut self, batch: &dyn DataBatch, record: usize, section: usize) -> TaskResult<()> {
        let bucket = &mut self.pages[section / PAGE].get_or_insert_with(new_page)[section % PAGE];
        let capacity = bucket.encoder.capacity();
        if fills_a_chunk(bucket.records, bucket.spilled_bytes + bucket.encoder.len()) {
            self.bytes += bucket.end_chunk();
        }
        bucket.records += 1;
        batch.encode(record, &mut bucket.encoder)?;
        self.bytes += bucket.encoder.capacity() - capacity;
        if self.reservation.try_cover(self.bytes) { Ok(()) } else { self.spill() }
    }

    #[cold]
    fn spill(&mut self) -> TaskResult<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(self.task.spill_file()?),
        };
        for bucket in self.pages.iter_mut().flatten().flat_map(|page| &mut **page) {
            let unfinished = Piece { bytes: bucket.encoder.take_bytes().into_boxed_slice(), records: 0 };
            bucket.spilled_bytes += unfinished.bytes.len();
            for Piece { bytes, records } in bucket.held.drain(..).chain([unfinished]) {
                if !bytes.is_empty() {
                    let extent =
                        Extent { offset: file.size(), len: bytes.len(), checksum: XxHash3_64::oneshot(&bytes) };
                    bucket.spilled.push(Piece { bytes: extent, records });
                    file.append(&bytes)?;
                }
            }
        }
        self.bytes = 0;
        self.reservation.release();
        Ok(())
    }

    pub(super) fn finish(self) -> TaskResult<()> {
        let mut chunk = Vec::new();
        self.task.set_hot_keys(self.hot_keys.found);
        let pages = (0..).step_by(PAGE).zip(self.pages).filter_map(|(first, page)| Some((first..).zip(*page?)));
        for (section, mut bucket) in pages.flatten() {
            let write = |raw: &[u8], records, last| self.task.write(section, Chunk { raw, records, last });
            if let Some(file) = &self.file {
                for Piece { bytes: Extent { offset, len, checksum }, records } in bucket.spilled.drain(..) {
                    self.task.check_killed()?;
                    let start = chunk.len();
                    chunk.resize(start + len, 0);
                    file.read_at(&mut chunk[start..], offset)?;
                    if XxHash3_64::oneshot(&chunk[start..]) != checksum {
                        return Err(file.damaged());
                    }
                    if records > 0 {
                        write(&chunk, records, false)?;
                        chunk.clear();
                    }
                }
            }
            let held = bucket.held.iter().map(|piece| (&*piece.bytes, piece.records, false));
            // A chunk is ended only when another record follows it, so the last is always the encoder's.
            let last = (bucket.records > 0).then(|| (bucket.encoder.seal(), bucket.records, true));
            for (bytes, records, last) in held.chain(last) {
                if chunk.is_empty() {
                    write(bytes, records, last)?;
                } else {
                    chunk.extend_from_slice(bytes);
                    write(&chunk, records, last)?;
                    chunk.clear();
                }
            }
        }
        Ok(())
    }
}

#[cold]
fn new_page() -> Box<[Bucket; PAGE]> {
    Box::default()
}

impl Bucket {
    /// Returns the memory that this took.
    #[cold]
    fn end_chunk(&mut self) -> usize {
        let bytes: Box<[u8]> = self.encoder.seal().into();
        let len = bytes.len();
        self.held.push(Piece { bytes, records: self.records });
        self.encoder.clear();
        (self.records, self.spilled_bytes) = (0, 0);
        len
    }
}
