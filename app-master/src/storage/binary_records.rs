//! Files of fixed-length records.

use std::io::Read;
use std::path::Path;

use stokehold_runtime::TaskResult;
use stokehold_scheduler::{CallSite, Error};
use stokehold_storage::{InputFile, bad_data};

use super::failure::{list, read_failure};
use super::splits::{FileSplit, cut, source};
use crate::batch::{BATCH, Stream};
use crate::context::Context;
use crate::rdd::Rdd;
use crate::task::ship_operator;

const BATCH_BYTES: usize = 1 << 20;

impl Context {
    /// The bytes of the files as stored, in records of `length`. A file that ends inside a record is an error.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("samples");
    /// std::fs::write(&path, [1, 2, 3, 4])?;
    /// assert_eq!(stokehold::Context::local()?.binary_records(&path, 2).collect()?, [[1, 2], [3, 4]]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn binary_records(&self, path: impl AsRef<Path>, length: usize) -> Rdd<Vec<u8>> {
        self.records_of(CallSite::caller("binary_records"), path.as_ref(), length)
    }

    fn records_of(&self, site: CallSite, path: &Path, length: usize) -> Rdd<Vec<u8>> {
        let (path, wanted) = (path.to_owned(), self.default_parallelism());
        let unit = move |file: &InputFile| match file.size() % length as u64 {
            0 => Ok(length as u64),
            _ => Err(bad_data(format_args!("its {} bytes are not whole records of {length}", file.size()))),
        };
        let operator = ship_operator(&length, |length, partition| read_records(partition.split()?, *length));
        Rdd::new(source(self, site, operator, move || match length {
            0 => Err(Error::InvalidArgument(format!("{site} needs a length of at least 1"))),
            _ => cut(&list(&path)?, wanted, unit),
        }))
    }
}

fn read_records(FileSplit { file, range }: FileSplit, length: usize) -> TaskResult<Stream> {
    let mut bytes = file.open(range.clone()).map_err(|error| read_failure(&file.location, error))?;
    let mut offsets = range.step_by(length);
    Ok(Stream::of(move |out: &mut Vec<Vec<u8>>| {
        for _ in offsets.by_ref().take((BATCH_BYTES / length).clamp(1, BATCH)) {
            bytes.read_exact(out.push_mut(vec![0; length])).map_err(|error| read_failure(&file.location, error))?;
        }
        Ok(())
    }))
}
