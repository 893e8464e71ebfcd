//! Files of fixed-length records.

use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::input::{self, FileSplit, InputFile};
use super::listing;
use super::location::bad_data;
use crate::context::Context;
use crate::error::Error;
use crate::plan::{BATCH, Operator, Partition, Site, Stream};
use crate::rdd::Rdd;
use crate::scheduler::TaskResult;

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
        let (site, path, wanted) =
            (Site::caller("binary_records"), path.as_ref().to_owned(), self.default_parallelism());
        let unit = move |file: &InputFile| match file.len() % length as u64 {
            0 => Ok(length as u64),
            _ => Err(bad_data(format_args!("its {} bytes are not whole records of {length}", file.len()))),
        };
        input::source(self, site, ReadRecords { length }, move || match length {
            0 => Err(Error::InvalidArgument(format!("{site} needs a length of at least 1"))),
            _ => input::cut(&listing::list(&path)?, wanted, unit),
        })
    }
}

#[derive(Serialize, Deserialize)]
struct ReadRecords {
    length: usize,
}

impl Operator for ReadRecords {
    type Out = Vec<u8>;

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<Vec<u8>> + 'a> {
        let FileSplit { file, range } = partition.split()?;
        let mut source = file.open(range.clone()).map_err(|error| file.location.read_failure(error))?;
        let mut offsets = range.step_by(self.length);
        Ok(move |out: &mut Vec<Vec<u8>>| {
            for _ in offsets.by_ref().take((BATCH_BYTES / self.length).clamp(1, BATCH)) {
                let mut record = vec![0; self.length];
                source.read_exact(&mut record).map_err(|error| file.location.read_failure(error))?;
                out.push(record);
            }
            Ok(())
        })
    }
}
