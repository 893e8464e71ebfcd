//! From what the user named to the byte ranges that tasks read.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::local_path;
use crate::error::{Error, Result};

/// Large, because a map task's combiner sends each of its keys through the shuffle once.
const MAX_SPLIT: u64 = 128 << 20;
const COMPRESSED: [&str; 7] = ["gz", "bz2", "zst", "xz", "lz4", "snappy", "deflate"];

#[derive(Debug)]
pub(super) struct InputFile {
    path: PathBuf,
    len: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct FileSplit {
    /// Not a `PathBuf`, which serde refuses unless it is UTF-8.
    pub path: OsString,
    pub start: u64,
    pub end: u64,
    /// The file's length when it was listed. Later additions are not read.
    pub file_len: u64,
}

/// Cuts the files into at least `wanted` splits, if they have as many bytes. No split spans two files.
pub(super) fn split(files: &[InputFile], wanted: usize) -> Vec<FileSplit> {
    let total: u64 = files.iter().map(|file| file.len).sum();
    let mut splits = Vec::new();
    for file in files {
        let share = (u128::from(file.len) * wanted as u128).div_ceil(total.max(1).into()) as u64;
        let count = share.max(file.len.div_ceil(MAX_SPLIT)).min(file.len);
        let boundary = |index: u64| (u128::from(file.len) * u128::from(index) / u128::from(count)) as u64;
        splits.extend((0..count).map(|index| FileSplit {
            path: file.path.clone().into(),
            start: boundary(index),
            end: boundary(index + 1),
            file_len: file.len,
        }));
    }
    splits
}

/// Lists a file, a folder, a glob, or several of them with commas between. A path that exists is taken literally.
pub(super) fn list(input: &Path) -> Result<Vec<InputFile>> {
    let parts = match input.to_str() {
        Some(text) if !input.exists() => split_at_commas(text).into_iter().map(Path::new).collect(),
        _ => vec![input],
    };
    let mut files = Vec::new();
    for part in parts {
        for path in matches(part)? {
            add(path, &mut files)?;
        }
    }
    Ok(files)
}

fn matches(part: &Path) -> Result<Vec<PathBuf>> {
    let absolute = |path: &Path| local_path(path).map_err(|cause| Error::input(part, cause));
    let path = absolute(part)?;
    let Some(pattern) = part.to_str().filter(|text| text.contains(['*', '?', '[', '{']) && !path.exists()) else {
        return Ok(vec![path]);
    };
    let mut paths = Vec::new();
    for pattern in expand_braces(&pattern.trim_start_matches("file://").replace("[^", "[!")) {
        for path in glob::glob(&pattern).map_err(|error| Error::input(part, error))? {
            paths.push(absolute(&path.map_err(|error| Error::input(error.path(), error.error()))?)?);
        }
    }
    paths.retain(|path| !is_hidden(path));
    paths.sort();
    paths.dedup();
    if paths.is_empty() { Err(Error::input(part, "no file matches the pattern")) } else { Ok(paths) }
}

fn add(path: PathBuf, files: &mut Vec<InputFile>) -> Result<()> {
    if !path.is_dir() {
        files.push(input_file(path)?);
        return Ok(());
    }
    let entries = fs::read_dir(&path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.map_err(|error: io::Error| Error::input(&path, error))?;
    entries.sort();
    for entry in entries.into_iter().filter(|entry| !is_hidden(entry)) {
        files.push(input_file(entry)?);
    }
    Ok(())
}

fn input_file(path: PathBuf) -> Result<InputFile> {
    let metadata = fs::metadata(&path).map_err(|error| Error::input(&path, error))?;
    let refusal = if metadata.is_dir() {
        "it is a folder inside an input folder; name the files with a pattern such as `*/*`"
    } else if !metadata.is_file() {
        "it is not a regular file"
    } else if path.extension().is_some_and(|extension| COMPRESSED.iter().any(|known| extension == *known)) {
        "compressed input is not supported; decompress it first"
    } else {
        return Ok(InputFile { path, len: metadata.len() });
    };
    Err(Error::input(&path, refusal))
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| matches!(name.as_encoded_bytes(), [b'_' | b'.', ..]))
}

/// Splits at the commas that are outside braces.
fn split_at_commas(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        character == ',' && depth == 0
    };
    text.split(is_separator).collect()
}

/// `a{b,c}` becomes `ab` and `ac`. Inner braces go first, so nesting yields repeats.
fn expand_braces(pattern: &str) -> Vec<String> {
    let group = pattern.split_once('}').and_then(|(head, after)| Some((head.rsplit_once('{')?, after)));
    let Some(((before, choices), after)) = group else { return vec![pattern.to_owned()] };
    choices.split(',').flat_map(|choice| expand_braces(&format!("{before}{choice}{after}"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(input: &str) -> Result<String> {
        let root = tempfile::tempdir().unwrap();
        for name in ["a/1", "a/2", "a/_SUCCESS", "a/.crc", "b/3", "b/deep/4", "x,y", "c/5.gz"] {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "text").unwrap();
        }
        let files = list(Path::new(&input.replace('~', root.path().to_str().unwrap())))?;
        Ok(files.iter().map(|file| file.path.file_name().unwrap().to_str().unwrap()).collect())
    }

    #[test]
    fn folders_globs_and_lists_name_the_visible_files() {
        let cases = [
            ("~/a", "12"),
            ("file://~/a/*", "12"),
            ("~/a/[^1]", "2"),
            ("~/{a,b}/?", "123"),
            ("~/{a/{1,2},b/3}", "123"),
            ("~/a/2,~/a", "212"),
            ("~/x,y", "x,y"),
        ];
        for (input, names) in cases {
            assert_eq!(listed(input).unwrap(), names, "{input}");
        }
    }

    #[test]
    fn what_cannot_be_read_is_named_with_the_cause() {
        let cases = [
            ("~/a,~/gone", "/gone: No such file"),
            ("~/a/*.txt", "/a/*.txt: no file matches"),
            ("~/b", "/b/deep: it is a folder"),
            ("~/c", "/5.gz: compressed input"),
            ("s3://bucket/key", "s3:// is not supported"),
        ];
        for (input, message) in cases {
            let error = listed(input).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }

    #[test]
    fn splits_are_even_bounded_and_never_empty() {
        let sizes = |lens: &[u64], wanted| -> Vec<u64> {
            let files: Vec<_> = lens.iter().map(|&len| InputFile { path: PathBuf::new(), len }).collect();
            split(&files, wanted).iter().map(|split| split.end - split.start).collect()
        };
        assert_eq!(sizes(&[10], 3), [3, 3, 4]);
        assert_eq!(sizes(&[0, 2], 5), [1, 1]);
        assert_eq!(sizes(&[3 * MAX_SPLIT], 1), [MAX_SPLIT; 3]);
    }
}
