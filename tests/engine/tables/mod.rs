//! CSV, JSON lines and Parquet.

macro_rules! records {
    ($($item:item)*) => {$(#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)] $item)*};
}

mod bad_records;
mod csv;
mod json;
mod nightly;
mod parquet;
mod partitions;
mod types;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use stokehold::Context;
use tempfile::TempDir;

/// A context, and a folder for its files.
struct Lab {
    ctx: Context,
    folder: TempDir,
}

impl Lab {
    fn new() -> Self {
        Self {
            ctx: Context::builder().local().threads(2).parallelism(4).build().unwrap(),
            folder: TempDir::new().unwrap(),
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        write(&self.path(name), bytes.as_ref());
        self.path(name)
    }
}

/// Makes its folder, and compresses what is named `.gz`.
fn write(path: &Path, bytes: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut file = fs::File::create(path).unwrap();
    match path.extension().is_some_and(|extension| extension == "gz") {
        true => flate2::write::GzEncoder::new(file, flate2::Compression::fast()).write_all(bytes).unwrap(),
        false => file.write_all(bytes).unwrap(),
    }
}

/// Parses any type that a test spells as text.
fn of<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}
