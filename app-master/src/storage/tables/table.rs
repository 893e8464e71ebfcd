//! What to read, and how.

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use stokehold_scheduler::CallSite;
use stokehold_tables::{BinaryText, Reader, Rules, Shape, TimeUnit, Value};

use super::bad_records::BadRecords;
use super::format::{self, Format, Textual};
use super::plan::{Filter, Request};
use super::read::{RecordType, rows};
use crate::context::Context;
use crate::data::Data;
use crate::rdd::Rdd;
use crate::storage::Input;

/// The files of a table and the options to read them with, for [`Context::read`]. Start with `Csv::new`,
/// `JsonLines::new` or `Parquet::new`.
///
/// ```
/// use jiff::civil::Date;
/// use stokehold::storage::Csv;
///
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// struct Voyage { sailed: Date, coal: f64 }
///
/// # let scratch = tempfile::tempdir()?;
/// # let path = scratch.path().join("voyages.csv");
/// std::fs::write(&path, "Sailed;Coal\n10.04.1912;5892,5\nsoon;1\n")?;
/// let ctx = stokehold::Context::local()?;
/// let bad = ctx.bad_records();
/// let csv = Csv::<Voyage>::new(&path).date_format("%d.%m.%Y").decimal_mark(',').skip_bad_records(&bad);
/// assert_eq!(ctx.read(csv).map(|voyage| voyage.coal).collect()?, [5892.5]);
/// assert_eq!(bad.count()?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "pass it to `Context::read`"]
pub struct Table<T, F> {
    request: Request,
    types: PhantomData<fn() -> (T, F)>,
}

/// CSV files as records of type `T`, with options. Needs the `csv` feature.
#[cfg(feature = "csv")]
pub type Csv<T> = Table<T, format::Csv>;

/// JSON lines as records of type `T`, with options. Needs the `json` feature.
#[cfg(feature = "json")]
pub type JsonLines<T> = Table<T, format::JsonLines>;

/// Parquet files as records of type `T`, with options. Needs the `parquet` feature.
#[cfg(feature = "parquet")]
pub type Parquet<T> = Table<T, format::Parquet>;

impl<T, F> Table<T, F> {
    fn of(format: Format, path: &Path) -> Self {
        Self { request: Request::new(format, path), types: PhantomData }
    }

    fn with(mut self, change: impl FnOnce(&mut Request)) -> Self {
        change(&mut self.request);
        self
    }

    /// Reads only the `key=value` folders whose value `keep` accepts. The others are never listed or opened.
    ///
    /// `keep` runs on the driver, so it may capture variables. It takes any type that a field could have, and is asked
    /// about the null folder only if that is an `Option`.
    pub fn filter_partitions<V: DeserializeOwned>(
        self,
        key: &str,
        keep: impl Fn(V) -> bool + Send + Sync + 'static,
    ) -> Self {
        let shape = Shape::of::<V>();
        let keep = move |value: Option<&str>| {
            let value = value.filter(|text| !shape.takes_folder_as_null(text));
            let cell = value.map_or(Value::Null, |text| Value::Text(text.into()));
            match V::deserialize(Reader::new(&cell, &Rules::default())) {
                Err(_) if value.is_none() => Ok(false),
                value => value.map(&keep).map_err(|fault| fault.to_string()),
            }
        };
        self.with(|request| request.filters.push(Filter { key: key.to_owned(), keep: Arc::new(keep) }))
    }

    /// Leaves bad records out, and lets `bad` count and save them. Otherwise the first fails the job.
    pub fn skip_bad_records(self, bad: &BadRecords) -> Self {
        self.with(|request| request.bad_records = Some(bad.clone()))
    }

    /// Makes at least so many partitions, if the files can be cut that often. The default is
    /// [`Context::default_parallelism`].
    pub fn partitions(self, count: usize) -> Self {
        self.with(|request| request.partitions = Some(count))
    }

    /// The zone of the times that name none, such as `"UTC"` or `"Europe/Oslo"`. A `Timestamp` refuses those otherwise.
    pub fn time_zone(self, name: &str) -> Self {
        self.with(|request| request.settings.rules.time_zone = Some(name.to_owned()))
    }
}

impl<T, F: Textual> Table<T, F> {
    /// How each `Date` is spelled, such as `"%d/%m/%Y"`, in the terms of `jiff::fmt::strtime`. The default is ISO 8601.
    pub fn date_format(self, format: &str) -> Self {
        self.with(|request| request.settings.rules.date_format = Some(format.to_owned()))
    }

    /// The same for each `Timestamp` and `DateTime`, such as `"%d/%m/%Y %H:%M"`.
    pub fn timestamp_format(self, format: &str) -> Self {
        self.with(|request| request.settings.rules.timestamp_format = Some(format.to_owned()))
    }

    /// Lets dates and times be numbers, which count that unit since 1970 in UTC.
    pub fn epoch(self, unit: TimeUnit) -> Self {
        self.with(|request| request.settings.rules.epoch = Some(unit))
    }

    /// How binary fields are spelled. The default is Base64.
    pub fn binary(self, form: BinaryText) -> Self {
        self.with(|request| request.settings.rules.binary = form)
    }

    /// The encoding of files without a byte-order mark, such as `"windows-1252"`. The default is UTF-8. A file in any
    /// other is read by one task.
    pub fn encoding(self, name: &str) -> Self {
        self.with(|request| request.settings.encoding = Some(name.to_owned()))
    }
}

#[cfg(feature = "csv")]
impl<T> Csv<T> {
    /// See [`storage`](crate::storage) for paths.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self::of(Format::Csv, path.as_ref())
    }

    /// What stands between cells. A comma, a semicolon, a tab or a bar is found from the header without this.
    pub fn delimiter(self, delimiter: char) -> Self {
        self.with(|request| request.settings.dialect.delimiter = Some(delimiter))
    }

    /// What stands before a quote inside a quoted cell, beside another quote. Spark writes `'\\'`.
    pub fn escape(self, escape: char) -> Self {
        self.with(|request| request.settings.dialect.escape = Some(escape))
    }

    /// What a null is spelled as, such as `"NA"`. The default is an empty cell without quotes.
    pub fn null_text(self, text: &str) -> Self {
        self.with(|request| request.settings.dialect.null_text = Some(text.to_owned()))
    }

    /// `','` for numbers such as `1,5`, or `'.'`. Digits in groups, as in `1,000.5`, are never read.
    pub fn decimal_mark(self, mark: char) -> Self {
        self.with(|request| request.settings.rules.decimal_mark = Some(mark))
    }

    /// Passes over so many lines at the start of each file. A short title is passed over without this.
    pub fn skip_lines(self, count: usize) -> Self {
        self.with(|request| request.settings.dialect.skip_lines = count)
    }

    /// The files have no header, and their cells are in the order of the fields.
    pub fn no_header(self) -> Self {
        self.with(|request| request.settings.dialect.has_no_header = true)
    }
}

#[cfg(feature = "json")]
impl<T> JsonLines<T> {
    /// See [`storage`](crate::storage) for paths.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self::of(Format::JsonLines, path.as_ref())
    }
}

#[cfg(feature = "parquet")]
impl<T> Parquet<T> {
    /// See [`storage`](crate::storage) for paths.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self::of(Format::Parquet, path.as_ref())
    }
}

impl<T, F> Clone for Table<T, F> {
    fn clone(&self) -> Self {
        Self { request: self.request.clone(), types: PhantomData }
    }
}

impl<T, F> fmt::Debug for Table<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Table({})", self.request.path.display())
    }
}

impl<T: Data, F> Input for Table<T, F> {
    type Record = T;

    fn read_at(self, context: &Context, site: CallSite) -> Rdd<T> {
        Rdd::new(rows(context, site, self.request, Shape::of::<T>, RecordType::shipped::<T>()))
    }
}

impl Context {
    /// The rows of CSV files, as structs. Needs the `csv` feature. [`Csv`](crate::storage::Csv) has the options.
    ///
    /// Fields are matched with the header's names, in any order and letter case, or are filled from `key=value`
    /// folders. An `Option` takes an empty cell. Large files are split among tasks, and small ones are packed.
    ///
    /// ```
    /// #[derive(Clone, serde::Serialize, serde::Deserialize)]
    /// struct Ship { name: String, boilers: Option<u32> }
    ///
    /// # let scratch = tempfile::tempdir()?;
    /// # let path = scratch.path().join("ships.csv");
    /// std::fs::write(&path, "Boilers,Name\n29,Olympic\n,\"Cutty Sark, clipper\"\n")?;
    /// let ships = stokehold::Context::local()?.csv_file::<Ship>(&path);
    /// assert_eq!(ships.map(|ship| ship.boilers).collect()?, [Some(29), None]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "csv")]
    #[track_caller]
    pub fn csv_file<T: Data>(&self, path: impl AsRef<Path>) -> Rdd<T> {
        Csv::new(path).read_at(self, CallSite::caller("csv_file"))
    }

    /// The values of files that have one JSON value on each line. Needs the `json` feature.
    /// [`JsonLines`](crate::storage::JsonLines) has the options.
    ///
    /// ```
    /// #[derive(Clone, serde::Serialize, serde::Deserialize)]
    /// struct Ship { ports: Vec<String> }
    ///
    /// # let scratch = tempfile::tempdir()?;
    /// # let path = scratch.path().join("ships.jsonl");
    /// std::fs::write(&path, r#"{"name": "Olympic", "ports": ["Southampton", "New York"]}"#)?;
    /// let ships = stokehold::Context::local()?.json_file::<Ship>(&path);
    /// assert_eq!(ships.flat_map(|ship| ship.ports).count()?, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "json")]
    #[track_caller]
    pub fn json_file<T: Data>(&self, path: impl AsRef<Path>) -> Rdd<T> {
        JsonLines::new(path).read_at(self, CallSite::caller("json_file"))
    }

    /// The rows of Parquet files, as structs. Needs the `parquet` feature. [`Parquet`](crate::storage::Parquet) has the
    /// options.
    ///
    /// Fields are matched with columns by name, or are filled from `key=value` folders, and no other column is read. An
    /// `Option` takes nulls, and is `None` in a file that lacks its column. Partitions are runs of whole row groups of
    /// one file. Small files are packed only if they are read from the root of a partitioned table.
    ///
    /// ```
    /// use serde::{Deserialize, Serialize};
    ///
    /// #[derive(Clone, Serialize, Deserialize)]
    /// struct Ship { name: String, boilers: i32 }
    ///
    /// #[derive(Clone, Serialize, Deserialize)]
    /// struct Boilers { boilers: i64 }
    ///
    /// # let scratch = tempfile::tempdir()?;
    /// # let folder = scratch.path().join("ships");
    /// let ctx = stokehold::Context::local()?;
    /// ctx.parallelize([Ship { name: "Olympic".into(), boilers: 29 }], 1).save_as_parquet(&folder)?;
    /// assert_eq!(ctx.parquet_file::<Boilers>(&folder).map(|ship| ship.boilers).collect()?, [29]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "parquet")]
    #[track_caller]
    pub fn parquet_file<T: Data>(&self, path: impl AsRef<Path>) -> Rdd<T> {
        let table = Parquet::new(path).with(|request| request.packs_flat_folders = false);
        table.read_at(self, CallSite::caller("parquet_file"))
    }
}
