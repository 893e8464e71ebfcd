//! Saving records as the rows of a table.

use std::any::type_name;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::rc::Rc;

use bytes::Bytes;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use stokehold_runtime::TaskResult;
use stokehold_scheduler::{CallSite, Error, Result, Shipped, TaskFailure};
use stokehold_storage::{Destination, Location, Replaces, bad_data};
use stokehold_tables::{Fault, Layout, RowWriter, Shape, Value, capture, json};

use super::format::Format;
use super::options::Options;
use crate::batch::{AnyBatch, Stream, typed};
use crate::data::Data;
use crate::rdd::{AnyRdd, Rdd};
use crate::shipping::{Maker, miswired};
use crate::shuffle::{Natural, new_shelves, sort};
use crate::storage::compression::Compression;
use crate::storage::failure::write_failure;
use crate::storage::output::{Output, commit_job, stage};
use crate::storage::text::compressed;
use crate::task::{Task, ship_consumer};

impl<T: Data> Rdd<T> {
    /// Writes structs as the rows of `part-00000.csv` and so on, each with a header. Needs the `csv` feature.
    ///
    /// The folder is committed as for [`save_as_text_file`](Self::save_as_text_file), and [`Output`] has the options.
    ///
    /// ```
    /// #[derive(Clone, serde::Serialize, serde::Deserialize)]
    /// struct Ship { name: String, boilers: Option<u32> }
    ///
    /// # let scratch = tempfile::tempdir()?;
    /// # let folder = scratch.path().join("ships");
    /// let ship = Ship { name: "Cutty Sark, clipper".into(), boilers: None };
    /// stokehold::Context::local()?.parallelize([ship], 1).save_as_csv(&folder)?;
    /// assert_eq!(std::fs::read_to_string(folder.join("part-00000.csv"))?, "name,boilers\n\"Cutty Sark, clipper\",\n");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "csv")]
    #[track_caller]
    pub fn save_as_csv(&self, folder: impl Into<Output>) -> Result<()> {
        save_table(self, CallSite::caller("save_as_csv"), folder.into(), Format::Csv)
    }

    /// Writes each record as a line of JSON, into `part-00000.json` and so on. Needs the `json` feature.
    ///
    /// The folder is committed as for [`save_as_text_file`](Self::save_as_text_file), and [`Output`] has the options.
    #[cfg(feature = "json")]
    #[track_caller]
    pub fn save_as_json(&self, folder: impl Into<Output>) -> Result<()> {
        save_table(self, CallSite::caller("save_as_json"), folder.into(), Format::JsonLines)
    }

    /// Writes structs as the rows of `part-00000.parquet` and so on, with a column for each field. Needs the
    /// `parquet` feature.
    ///
    /// The folder is committed as for [`save_as_text_file`](Self::save_as_text_file), and [`Output`] has the options.
    /// There is an example at [`parquet_file`](crate::Context::parquet_file).
    #[cfg(feature = "parquet")]
    #[track_caller]
    pub fn save_as_parquet(&self, folder: impl Into<Output>) -> Result<()> {
        save_table(self, CallSite::caller("save_as_parquet"), folder.into(), Format::Parquet)
    }
}

/// All of a writer that is compiled for the user's type.
struct RecordType {
    name: &'static str,
    shape: Shape,
    new_batch: fn() -> Box<dyn AnyBatch>,
    capture: fn(&mut dyn AnyBatch) -> Result<Vec<Value<'static>>, Fault>,
}

pub(super) fn save_table<T: Data>(rdd: &Rdd<T>, site: CallSite, output: Output, format: Format) -> Result<()> {
    let record_type = Maker::new(&(), |_, ()| RecordType {
        name: type_name::<T>(),
        shape: Shape::of::<T>(),
        new_batch: || Box::new(Vec::<T>::new()),
        capture: |batch| typed::<T>(batch).iter().map(capture).collect(),
    });
    save(&rdd.any, site, output, format, record_type?)
}

fn save(rdd: &AnyRdd, site: CallSite, mut output: Output, format: Format, of: Maker<RecordType>) -> Result<()> {
    let (settings, keys) =
        (Settings { format, compression: output.compression, options: output.table.clone() }, &output.table.keys);
    let record_type = of.make().map_err(|failure| Error::Driver(failure.to_string()))?;
    let layout = settings.layout(&record_type).map_err(Error::InvalidArgument)?;
    if let Replaces::Partitions(replaced) = &mut output.replaces {
        *replaced = layout.keys();
        if keys.is_empty() {
            return Err(Error::InvalidArgument("`overwrite_partitions` needs `partition_by`".into()));
        }
    }
    let consumer = |to: &Destination| {
        let consumer =
            ship_consumer(&(settings.clone(), of.clone(), to.clone()), |it, task| it.0.write(&it.1, &it.2, task));
        // Without folders there is one part for each partition, so none can be shared among tasks.
        if settings.options.keys.is_empty() { consumer } else { consumer.map(Shipped::blind) }
    };
    match commit_job(rdd, site, &output, &settings.extension(), &consumer) {
        // Such a program once saved its times whole, as text, and must go on working.
        #[cfg(feature = "parquet")]
        Err(error)
            if keys.is_empty()
                && !settings.options.types.has_nanoseconds
                && error.to_string().ends_with(stokehold_tables::parquet::FINER_THAN_MICROS) =>
        {
            eprintln!("warning: {error}. Saving again in nanoseconds, which some tools cannot read");
            save(rdd, site, output.nanoseconds(), format, of)
        }
        outcome => outcome.map(drop),
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Settings {
    format: Format,
    compression: Option<Compression>,
    options: Options,
}

/// Gives one file its rows.
type Fill<'a> = &'a mut dyn FnMut(&mut dyn FnMut(&[Value]) -> TaskResult<()>) -> TaskResult<()>;

impl Settings {
    fn extension(&self) -> String {
        let compression = self.compression.map_or("", Compression::extension);
        match self.format {
            #[cfg(feature = "csv")]
            Format::Csv => format!(".csv{compression}"),
            Format::JsonLines => format!(".json{compression}"),
            #[cfg(feature = "parquet")]
            Format::Parquet => ".parquet".into(),
        }
    }

    /// It finds all that is wrong with the type or the options.
    fn layout(&self, RecordType { name, shape, .. }: &RecordType) -> Result<Layout, String> {
        let layout = Layout::new(shape.clone(), &self.options.keys);
        let (format, checked) = match self.format {
            #[cfg(feature = "csv")]
            Format::Csv => ("CSV", layout.and_then(|it| self.options.dialect.check_for(&it).map(|()| it))),
            Format::JsonLines => ("JSON lines", layout),
            #[cfg(feature = "parquet")]
            Format::Parquet => {
                ("Parquet", self.codec().and(layout).and_then(|it| self.options.types.check(&it).map(|()| it)))
            }
        };
        checked.map_err(|cause| format!("the type `{name}` cannot be saved as {format}: {cause}"))
    }

    #[cfg(feature = "parquet")]
    fn codec(&self) -> Result<stokehold_tables::parquet::Codec, String> {
        use stokehold_tables::parquet::Codec;

        match self.compression {
            None => Ok(Codec::SNAPPY),
            Some(Compression::None) => Ok(Codec::UNCOMPRESSED),
            Some(Compression::Gzip) => Ok(Codec::GZIP(Default::default())),
            Some(Compression::Zstd) => Ok(Codec::ZSTD(Default::default())),
            Some(Compression::Bzip2) => Err("Parquet has no bzip2; use gzip or zstd".into()),
        }
    }

    fn write(&self, of: &Maker<RecordType>, to: &Destination, task: &Task) -> TaskResult<()> {
        let record_type = of.make()?;
        let layout = self.layout(&record_type).map_err(TaskFailure::Fatal)?;
        let (mut records, mut batch, folder) = (task.records()?, (record_type.new_batch)(), to.folder.clone());
        let mut next_rows = move || {
            records.pull(&mut *batch)?;
            (record_type.capture)(&mut *batch).map_err(|fault| write_failure(&folder, bad_data(fault)))
        };
        if !self.options.keys.is_empty() {
            return self.write_folders(&layout, Box::new(next_rows), to, task);
        }
        stage(task, to, String::new(), 0, |file, location| {
            self.write_file(&layout, file, location, &mut |write| loop {
                match next_rows()? {
                    rows if rows.is_empty() => return Ok(()),
                    rows => write(&rows)?,
                }
            })
        })
    }

    /// Sorts the rows by their folders' numbers, so that one file is open at a time, however many there are.
    fn write_folders(&self, layout: &Layout, mut next_rows: NextRows, to: &Destination, task: &Task) -> TaskResult<()> {
        let (numbers, output) = (Rc::new(RefCell::new(HashMap::<String, u32>::default())), to.folder.clone());
        let (seen, splitter, mut folder) = (Rc::clone(&numbers), layout.clone(), String::new());
        let numbered = Stream::of(move |out: &mut Vec<(u32, Bytes)>| {
            let mut numbers = seen.borrow_mut();
            for mut row in next_rows()? {
                splitter.take_folder(&mut row, &mut folder).map_err(|fault| write_failure(&output, bad_data(fault)))?;
                let next = numbers.len() as u32;
                let number =
                    numbers.get(&folder).copied().unwrap_or_else(|| *numbers.entry(folder.clone()).or_insert(next));
                out.push((number, postcard::to_allocvec(&row).map_err(|_| miswired())?.into_boxed_slice().into()));
            }
            Ok(())
        });
        let mut sorted = sort(&task.handle, numbered, new_shelves::<u32, Bytes>(Natural))?.one_by_one::<(u32, Bytes)>();
        let folders = BTreeMap::from_iter(numbers.take().into_iter().map(|(folder, number)| (number, folder)));
        for (number, folder) in folders {
            stage(task, to, folder, number as usize, |file, location| {
                self.write_file(layout, file, location, &mut |write| loop {
                    let rest = sorted.rest()?;
                    let own = rest.as_slice().iter().take_while(|(other, _)| *other == number);
                    let rows: Result<Vec<Value>, _> = own.map(|(_, row)| postcard::from_bytes(row)).collect();
                    let rows = rows.map_err(|_| miswired())?;
                    let Some(last) = rows.len().checked_sub(1) else { return Ok(()) };
                    write(&rows)?;
                    drop(rows);
                    rest.nth(last);
                })
            })?;
        }
        Ok(())
    }

    fn write_file(
        &self,
        layout: &Layout,
        file: &mut (dyn Write + Send),
        location: &Location,
        fill: Fill,
    ) -> TaskResult<()> {
        let failure = |error| write_failure(location, error);
        let mut write_all = |writer: io::Result<Box<dyn RowWriter + '_>>| {
            let mut writer = writer.map_err(failure)?;
            fill(&mut |rows| writer.write(rows).map_err(failure))?;
            writer.finish().map_err(failure)
        };
        match self.format {
            #[cfg(feature = "csv")]
            Format::Csv => compressed(file, location, self.compression, &mut |text| {
                write_all(stokehold_tables::csv::writer(layout, &self.options.dialect, text))
            }),
            Format::JsonLines => {
                compressed(file, location, self.compression, &mut |text| write_all(Ok(json::writer(layout, text))))
            }
            #[cfg(feature = "parquet")]
            Format::Parquet => {
                let codec = self.codec().map_err(TaskFailure::Fatal)?;
                write_all(stokehold_tables::parquet::writer(layout, &self.options.types, codec, file))
            }
        }
    }
}

/// The next batch of a partition's rows, which is empty at the end.
type NextRows = Box<dyn FnMut() -> TaskResult<Vec<Value<'static>>>>;
