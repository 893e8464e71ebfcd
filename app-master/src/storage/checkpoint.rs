//! Cutting a lineage short, by saving an RDD's records in files for the same binary to read back.
//!
//! A part is a checksummed LZ4 frame. It holds runs of the compact encoding, each after its record count and length
//! as two little-endian `u64`s, and ends with a run of none.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use stokehold_runtime::{Chunk, TaskResult};
use stokehold_scheduler::{CallSite, Error, Result, Shipped};
use stokehold_storage::{InputFile, Location, unique_id};

use super::failure::{list, read_failure, unreadable, write_failure};
use super::output::{Output, Part, WritePart, save};
use super::splits::source;
use crate::batch::{Chunker, NewBatch, Stream, new_batch};
use crate::data::Data;
use crate::rdd::{AnyRdd, Rdd};
use crate::shipping::Maker;
use crate::task::ship_operator;

impl<T: Data> Rdd<T> {
    /// Runs a job that saves the records inside `folder`, and returns an RDD that reads them from there. That has the
    /// same partitions and partitioning but no lineage, so its records can never change, and dropping this one frees
    /// all that it held.
    ///
    /// The folder may be local, `s3://` or `hdfs://`, and every executor must see it. The files are deleted once the
    /// new RDD and all that were made from it have been dropped.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// let mut numbers = stokehold::Context::local()?.parallelize(0..3, 2);
    /// for round in 1..=100 {
    ///     numbers = numbers.map(|n| n + 1);
    ///     if round % 40 == 0 {
    ///         numbers = numbers.checkpoint(&folder)?;
    ///     }
    /// }
    /// assert_eq!(numbers.collect()?, [100, 101, 102]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn checkpoint(&self, folder: impl AsRef<Path>) -> Result<Self> {
        let write = Maker::new(&(), |_, ()| -> WritePart { |part| write_runs(part, new_batch::<T>) });
        let read = ship_operator(&(), |_, partition| read_runs(partition.split()?, new_batch::<T>));
        checkpoint(&self.any, CallSite::caller("checkpoint"), folder.as_ref(), write, read).map(Rdd::new)
    }
}

fn checkpoint(
    rdd: &AnyRdd,
    site: CallSite,
    folder: &Path,
    write: Result<Maker<WritePart>>,
    read: Result<Shipped>,
) -> Result<Arc<AnyRdd>> {
    let name = format!("checkpoint-{}", unique_id().map_err(|error| Error::output(folder, error))?);
    let folder = Folder(save(rdd, site, &Output::new(folder.join(name)), "", write)?);
    let mut parts = list(&folder.0.name())?;
    // Partition 100,000 has a longer name, which would sort too early.
    parts.sort_by_key(|part| part.location.path().as_os_str().len());
    if parts.len() != rdd.node.resolve()? {
        return Err(unreadable(&folder.0, "a part is missing"));
    }
    let saved = source(&rdd.context, site, read, move || {
        let _lives_as_long_as_the_rdd = &folder;
        Ok(parts.clone())
    });
    Ok(saved.placed_by(rdd.partitioning.as_ref()))
}

struct Folder(Location);

impl Drop for Folder {
    fn drop(&mut self) {
        if let Err(error) = self.0.file_system().and_then(|files| files.remove_all(self.0.path())) {
            tracing::warn!(folder = %self.0.name().display(), %error, "cannot remove a checkpoint");
        }
    }
}

fn write_runs(Part { mut records, file, location, .. }: Part, new_batch: NewBatch) -> TaskResult<()> {
    let frame = FrameInfo::new().block_size(BlockSize::Max64KB).block_checksums(true);
    let mut file = FrameEncoder::with_frame_info(frame, file);
    let mut write =
        |count, run: &[u8]| write_run(&mut file, count, run).map_err(|error| write_failure(location, error));
    let (mut batch, mut chunker) = (new_batch(), Chunker::default());
    while records.pull(&mut *batch)? {
        chunker.push(&*batch, batch.len(), &mut |chunk| write(chunk.records.into(), chunk.raw))?;
    }
    chunker.finish(&mut |chunk| write(chunk.records.into(), chunk.raw))?;
    write(0, &[])?;
    file.try_finish().map_err(|error| write_failure(location, error.into()))
}

fn read_runs(part: InputFile, new_batch: NewBatch) -> TaskResult<Stream> {
    let mut file = FrameDecoder::new(part.open(0..part.size()).map_err(|error| read_failure(&part.location, error))?);
    let (mut run, mut batch, mut ended) = (Vec::new(), new_batch(), false);
    Ok(Stream::untyped(move |out| {
        let count = if ended {
            0
        } else {
            read_run(&mut file, &mut run).map_err(|error| read_failure(&part.location, error))?
        };
        ended = count == 0;
        if !ended {
            batch.decode(Chunk { raw: &run, records: count as u16, last: false })?;
            batch.move_to(out);
        }
        Ok(())
    }))
}

fn write_run(file: &mut impl Write, count: usize, run: &[u8]) -> io::Result<()> {
    file.write_all([count, run.len()].map(|number| (number as u64).to_le_bytes()).as_flattened())?;
    file.write_all(run)
}

fn read_run(file: &mut impl Read, run: &mut Vec<u8>) -> io::Result<usize> {
    let mut header = [[0; 8]; 2];
    file.read_exact(header.as_flattened_mut())?;
    let [count, len] = header.map(|number| u64::from_le_bytes(number) as usize);
    run.resize(len, 0);
    file.read_exact(run).map(|()| count)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use crate::context::Context;

    #[test]
    fn a_checkpoint_keeps_its_partitions_notices_damage_and_goes_with_its_rdd() {
        let (ctx, folder) = (Context::local().unwrap(), tempfile::tempdir().unwrap());
        let numbers = ctx.parallelize([50_000u32, 0, 256], 3).flat_map(|count| 0..count);
        let saved = numbers.checkpoint(&folder).unwrap();
        assert_eq!((saved.num_partitions().unwrap(), saved.collect().unwrap()), (3, numbers.collect().unwrap()));

        let part = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path().join("part-00000");
        let mut bytes = fs::read(&part).unwrap();
        bytes[1000] ^= 1;
        fs::write(&part, bytes).unwrap();
        assert!(saved.count().unwrap_err().to_string().contains("part-00000"));

        drop((saved, numbers, ctx));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    }
}
