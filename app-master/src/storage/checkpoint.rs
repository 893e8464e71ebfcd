//! An RDD's records in files, for the same binary to read back.
//!
//! A part is a checksummed LZ4 frame. It holds runs of the compact encoding, each after its record count and length
//! as two little-endian `u64`s, and ends with a run of none.

use std::io::{self, Read, Write};
use std::marker::PhantomData;
use std::path::Path;

use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use serde::{Deserialize, Serialize};

use super::commit::unique_id;
use super::input::{self, InputFile};
use super::location::Location;
use super::output::{self, Format};
use super::{Output, listing};
use crate::codec::{self, Encoder};
use crate::data::Data;
use crate::error::{Error, Result};
use crate::plan::{BATCH, Batches, Operator, Partition, Site, Stream};
use crate::rdd::Rdd;
use crate::scheduler::TaskResult;

const RUN_BYTES: usize = 64 << 10;

/// Saves `rdd` in a new folder inside `folder`, and returns an RDD with no parents that reads the same partitions
/// from there. The files are deleted with the last RDD that can read them.
pub(crate) fn write_checkpoint<T: Data>(rdd: &Rdd<T>, site: Site, folder: &Path) -> Result<Rdd<T>> {
    let name = format!("checkpoint-{}", unique_id().map_err(|error| Error::output(folder, error))?);
    let folder = Folder(output::save(rdd, site, &Output::new(folder.join(name)), Runs(PhantomData))?);
    let mut parts = listing::list(&folder.0.name())?;
    // Partition 100,000 has a longer name, which would sort too early.
    parts.sort_by_key(|part| part.location.path().as_os_str().len());
    if parts.len() != rdd.num_partitions()? {
        return Err(folder.0.unreadable("a part is missing"));
    }
    Ok(input::source(&rdd.context, site, Runs(PhantomData), move || {
        let _lives_as_long_as_the_rdd = &folder;
        Ok(parts.clone())
    }))
}

struct Folder(Location);

impl Drop for Folder {
    fn drop(&mut self) {
        if let Err(error) = self.0.file_system().and_then(|files| files.remove_all(self.0.path())) {
            tracing::warn!(folder = %self.0.name().display(), %error, "cannot remove a checkpoint");
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Runs<T>(PhantomData<T>);

impl<T: Data> Format for Runs<T> {
    type Record = T;

    fn extension(&self) -> String {
        String::new()
    }

    fn write(&self, records: Batches<T>, file: impl Write + Send, part: &Location) -> TaskResult<()> {
        let frame = FrameInfo::new().block_size(BlockSize::Max64KB).block_checksums(true);
        let mut file = FrameEncoder::with_frame_info(frame, file);
        let (mut encoder, mut count) = (Encoder::default(), 0);
        let mut end_run = |encoder: &mut Encoder, count: usize| {
            let written = write_run(&mut file, count, encoder.seal());
            encoder.clear();
            written.map_err(|error| part.write_failure(error))
        };
        records.for_each(|batch| {
            for record in batch {
                encoder.push(record)?;
                count += 1;
                if count == BATCH || encoder.len() >= RUN_BYTES {
                    end_run(&mut encoder, std::mem::take(&mut count))?;
                }
            }
            Ok(())
        })?;
        if count > 0 {
            end_run(&mut encoder, count)?;
        }
        end_run(&mut encoder, 0)?;
        file.try_finish().map_err(|error| part.write_failure(error.into()))
    }
}

impl<T: Data> Operator for Runs<T> {
    type Out = T;

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<T> + 'a> {
        let part: InputFile = partition.split()?;
        let mut file = FrameDecoder::new(part.open(0..part.len()).map_err(|error| part.location.read_failure(error))?);
        let (mut run, mut ended) = (Vec::new(), false);
        Ok(move |out: &mut Vec<T>| {
            if !ended {
                let count = read_run(&mut file, &mut run).map_err(|error| part.location.read_failure(error))?;
                ended = count == 0;
                codec::decode_run(&run, count, out)?;
            }
            Ok(())
        })
    }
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

    use super::*;
    use crate::Context;

    #[test]
    fn a_checkpoint_keeps_its_partitions_notices_damage_and_goes_with_its_rdd() {
        let (ctx, folder) = (Context::local().unwrap(), tempfile::tempdir().unwrap());
        let numbers = ctx.parallelize([50_000u32, 0, 256], 3).flat_map(|count| 0..count);
        let saved = write_checkpoint(&numbers, Site::caller("checkpoint"), folder.path()).unwrap();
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
