//! On the driver: from a table's files to its partitions.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stokehold_scheduler::{Error, Result};
use stokehold_storage::{InputFile, PartitionFolder, TableFile, bad_data, list_table};
use stokehold_tables::{Binding, Rules, Shape, TextFile};

use super::bad_records::BadRecords;
use super::format::Format;
use crate::storage::compression::open_decompressed;
use crate::storage::failure::{unlisted, unreadable};
use crate::storage::splits::{OPEN_COST, cut_file, gather, share};
use crate::storage::text::{check_is_text, is_compressed, unit_of_text};

const SAMPLED_FILES: usize = 100;

/// All that a [`Table`](super::Table) says, but for its type.
#[derive(Clone)]
pub(super) struct Request {
    pub path: PathBuf,
    pub settings: Settings,
    pub filters: Vec<Filter>,
    pub bad_records: Option<BadRecords>,
    pub partitions: Option<usize>,
    /// False for `parquet_file`, whose programs may count on a partition for each file.
    pub packs_flat_folders: bool,
}

/// The part of a request that tasks need.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Settings {
    pub format: Format,
    pub rules: Rules,
    pub encoding: Option<String>,
    #[cfg(feature = "csv")]
    pub dialect: stokehold_tables::csv::Dialect,
}

type Keep = dyn Fn(Option<&str>) -> Result<bool, String> + Send + Sync;

#[derive(Clone)]
pub(super) struct Filter {
    pub key: String,
    pub keep: Arc<Keep>,
}

/// A part of one file. A partition reads several in turn.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Piece {
    pub file: TableFile,
    /// Of bytes, or of Parquet's row groups.
    pub range: Range<u64>,
    pub bytes: u64,
    /// How many lines end before it, if they have been counted.
    pub lines_before: Option<u64>,
}

impl Request {
    pub fn new(format: Format, path: &Path) -> Self {
        let settings = Settings {
            format,
            rules: Rules::default(),
            encoding: None,
            #[cfg(feature = "csv")]
            dialect: Default::default(),
        };
        let (path, filters) = (path.to_owned(), Vec::new());
        Self { path, settings, filters, bad_records: None, partitions: None, packs_flat_folders: true }
    }

    pub fn plan(&self, shape: &Shape, wanted: usize) -> Result<Vec<Vec<Piece>>> {
        self.settings.check().map_err(Error::InvalidArgument)?;
        let files = self.files()?;
        let pieces = match self.settings.format {
            #[cfg(feature = "parquet")]
            Format::Parquet => self.row_groups(&files, shape, wanted)?,
            #[cfg(feature = "csv")]
            Format::Csv => {
                let dialect = &self.settings.dialect;
                self.check_sample(&files, &|text, file| stokehold_tables::csv::binding(text, file, shape, dialect));
                byte_ranges(&files, wanted)?
            }
            Format::JsonLines => {
                self.check_sample(&files, &|text, file| stokehold_tables::json::sample_binding(text, file, shape));
                byte_ranges(&files, wanted)?
            }
        };
        if !self.packs_flat_folders && files.iter().all(|file| file.depth == 0) {
            return Ok(pieces.into_iter().map(|piece| vec![piece]).collect());
        }
        let total = pieces.iter().map(Piece::weight).sum();
        Ok(gather(pieces, share(total, total, wanted), Piece::weight))
    }

    fn files(&self) -> Result<Vec<TableFile>> {
        let choose = |folder: &PartitionFolder| {
            let mut filters = self.filters.iter().filter(|filter| filter.key.eq_ignore_ascii_case(&folder.key));
            filters.try_fold(true, |chosen, filter| Ok(chosen && (filter.keep)(folder.value.as_deref())?))
        };
        let mut files = list_table(&self.path, &choose).map_err(unlisted)?;
        files.retain(|file| file.input.size() > 0);
        for (Filter { key, .. }, file) in
            self.filters.iter().flat_map(|filter| files.iter().map(move |file| (filter, file)))
        {
            if !file.partitions().iter().any(|folder| folder.key.eq_ignore_ascii_case(key)) {
                let cause = format_args!("`filter_partitions` names `{key}`, and it is in no `{key}=` folder");
                return Err(unreadable(&file.input.location, cause));
            }
        }
        Ok(files)
    }

    #[cfg(feature = "parquet")]
    fn row_groups(&self, files: &[TableFile], shape: &Shape, wanted: usize) -> Result<Vec<Piece>> {
        use stokehold_tables::parquet::{Survey, check_units};

        let survey =
            |file: &TableFile| Survey::of(file, shape).map_err(|error| unreadable(&file.input.location, error));
        let mut surveys = stokehold_storage::map_in_parallel(files, survey)?;
        check_units(files.iter().zip(&surveys)).map_err(|cause| Error::input(&self.path, cause))?;
        self.warn_of_absent_columns("no file", &mut surveys.iter_mut().filter_map(|survey| survey.binding.take()));
        let (total, mut pieces) = (files.iter().map(|file| file.input.size()).sum(), Vec::new());
        for (file, Survey { groups, .. }) in files.iter().zip(surveys) {
            for run in gather((0..).zip(groups).collect(), share(file.input.size(), total, wanted), |group| group.1) {
                let (range, bytes) = (run[0].0..run[0].0 + run.len() as u64, run.iter().map(|group| group.1).sum());
                pieces.push(Piece { file: file.clone(), range, bytes, lines_before: None });
            }
        }
        Ok(pieces)
    }

    /// Looks at the starts of some files of text. One that cannot be read is left to its task.
    fn check_sample(&self, files: &[TableFile], bind: &dyn Fn(&TextFile, &TableFile) -> io::Result<Option<Binding>>) {
        let sample = files.iter().rev().step_by(files.len().div_ceil(SAMPLED_FILES).max(1));
        let is_all = files.len() <= SAMPLED_FILES && self.settings.format != Format::JsonLines;
        let mut bindings = sample.filter_map(|file| bind(&self.settings.text(file).ok()?, file).ok()?);
        self.warn_of_absent_columns(if is_all { "no file" } else { "nothing in a sample" }, &mut bindings);
    }

    /// On standard error, since a job need not have set up any logging.
    fn warn_of_absent_columns(&self, subject: &str, bindings: &mut dyn Iterator<Item = Binding>) {
        for warning in stokehold_tables::warn_of_absent_columns(bindings) {
            eprintln!("warning: in {}, {subject} has {warning}", self.path.display());
        }
    }
}

fn byte_ranges(files: &[TableFile], wanted: usize) -> Result<Vec<Piece>> {
    let (total, mut pieces) = (files.iter().map(|file| file.input.size()).sum(), Vec::new());
    for file in files {
        let ranges = cut_file(&file.input, total, wanted, unit_of_text)?;
        pieces.extend(ranges.map(|range| Piece {
            file: file.clone(),
            bytes: range.end - range.start,
            range,
            lines_before: None,
        }));
    }
    Ok(pieces)
}

impl Piece {
    fn weight(&self) -> u64 {
        self.bytes + OPEN_COST
    }
}

impl Settings {
    fn check(&self) -> Result<(), String> {
        #[cfg(feature = "csv")]
        self.dialect.check()?;
        self.encoding.as_deref().map_or(Ok(()), TextFile::check_encoding)?;
        self.rules.check()
    }

    pub fn text(&self, file: &TableFile) -> io::Result<TextFile> {
        let (input, is_compressed) = (file.input.clone(), is_compressed(&file.input)?);
        let name = input.location.name().display().to_string();
        let open = Rc::new(move |range| open_text(&input, is_compressed, range));
        Ok(TextFile { name, open, is_compressed, encoding: self.encoding.clone(), known_lines: (0, 0) })
    }
}

fn open_text(file: &InputFile, is_compressed: bool, range: Range<u64>) -> io::Result<Box<dyn io::BufRead>> {
    let range = range.start..range.end.min(file.size());
    let mut text = if is_compressed { open_decompressed(file)? } else { file.open(range.clone())? };
    if range.start == 0 {
        match text.fill_buf()? {
            // Tables may be in UTF-16, though not in UTF-32.
            [0xff, 0xfe, rest @ ..] | [0xfe, 0xff, rest @ ..] if !rest.starts_with(&[0, 0]) => {}
            [b'P', b'K', 3, 4, ..] => return Err(bad_data("it is a workbook or a zip archive; save it as CSV")),
            head => check_is_text(head)?,
        }
    }
    Ok(text)
}
