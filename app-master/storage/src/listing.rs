//! From what the user named to the files that it means.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::commit::{INCOMPLETE, STAGING, SUCCESS};
use crate::file_system::{Entry, Version, if_found};
use crate::location::{Location, Unreadable};

const WILDCARDS: [char; 3] = ['*', '?', '['];

type Found = (Location, Entry);
type Result<T> = std::result::Result<T, Unreadable>;

/// A file as it was listed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InputFile {
    pub location: Location,
    pub version: Version,
}

impl InputFile {
    pub fn size(&self) -> u64 {
        self.version.len
    }

    /// Reading may go on past `range`, to the end of the file.
    pub fn open(&self, range: Range<u64>) -> io::Result<Box<dyn BufRead>> {
        self.location.file_system()?.read(self.location.path(), &self.version, range)
    }

    pub fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.open(range)?.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

/// Lists a file, a folder, a glob, or several of them with commas between. A path that exists is taken literally.
pub fn list_files(input: &Path) -> Result<Vec<InputFile>> {
    let mut files = Vec::new();
    for (location, entry) in find(input)? {
        let Entry::Folder = entry else {
            files.push(input_file(location, entry)?);
            continue;
        };
        for (name, entry) in children(&location)?.into_iter().filter(|(name, _)| !is_hidden(name)) {
            files.push(input_file(location.join(name), entry)?);
        }
    }
    Ok(files)
}

fn find(input: &Path) -> Result<Vec<Found>> {
    let location = parse(input)?;
    let missing = match location.entry() {
        Ok(entry) => return Ok(vec![(location, entry)]),
        Err(error) => error,
    };
    // A long list or pattern is not even a valid name, so any error may only mean that it is not literal.
    let text = input.to_str().unwrap_or_default();
    let parts = split_at_commas(text);
    let mut found = Vec::new();
    if parts.len() > 1 {
        for part in parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()) {
            found.extend(find(part.as_ref())?);
        }
    } else if text.contains(WILDCARDS) || text.contains('{') {
        for pattern in expand_braces(text) {
            found.extend(matches(&parse(pattern.as_ref())?)?);
        }
        found.sort_by(|a, b| a.0.cmp(&b.0));
        found.dedup_by(|a, b| a.0 == b.0);
    } else {
        return Err(location.unreadable(missing));
    }
    if found.is_empty() { Err(location.unreadable("no file matches the pattern")) } else { Ok(found) }
}

fn parse(input: &Path) -> Result<Location> {
    Location::parse(input).map_err(|error| Unreadable { path: input.to_owned(), cause: error.to_string() })
}

/// Goes down a name at a time, and lists only the folders that a wildcard applies to.
fn matches(pattern: &Location) -> Result<Vec<Found>> {
    // An entry is known only where a listing has told it.
    let mut places = vec![(pattern.join("/"), None)];
    for step in pattern.path().iter().skip(1) {
        let mut next = Vec::new();
        for (folder, entry) in places.into_iter().filter(|(_, entry)| matches!(entry, None | Some(Entry::Folder))) {
            let Some(glob) = step.to_str().filter(|step| step.contains(WILDCARDS)) else {
                next.push((folder.join(step), None));
                continue;
            };
            if entry.is_none() && !matches!(entry_at(&folder)?, Some(Entry::Folder)) {
                continue;
            }
            let mut inside = children(&folder)?;
            if inside.iter().any(|(name, _)| name == step) {
                inside.retain(|(name, _)| name == step);
            } else {
                let glob = glob::Pattern::new(&glob.replace("[^", "[!")).map_err(|error| pattern.unreadable(error))?;
                inside.retain(|(name, _)| glob.matches(&name.to_string_lossy()) && is_hidden(name) == is_hidden(step));
            }
            next.extend(inside.into_iter().map(|(name, entry)| (folder.join(name), Some(entry))));
        }
        places = next;
    }
    let mut found = Vec::new();
    for (location, entry) in places.into_iter().filter(|(place, _)| !place.path().file_name().is_some_and(is_hidden)) {
        let entry = if entry.is_some() { entry } else { entry_at(&location)? };
        found.extend(entry.map(|entry| (location, entry)));
    }
    Ok(found)
}

fn entry_at(location: &Location) -> Result<Option<Entry>> {
    match if_found(location.entry()) {
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => Ok(None),
        entry => entry.map_err(|error| location.unreadable(error)),
    }
}

/// In order of name.
fn children(folder: &Location) -> Result<Vec<(OsString, Entry)>> {
    let listing = folder.file_system().and_then(|files| files.list(folder.path()));
    let mut children = listing.map_err(|error| folder.unreadable(error))?;
    let has = |marker: &str| children.iter().any(|(name, _)| name == marker);
    if has(INCOMPLETE) {
        let cause = format!("a job is committing its output there, or died doing so, as {INCOMPLETE} shows");
        return Err(folder.unreadable(cause));
    }
    if has(STAGING) && !has(SUCCESS) && children.iter().all(|(name, _)| is_hidden(name)) {
        let cause = format!("a job is writing its first output there, or ended before it had, as {STAGING} shows");
        return Err(folder.unreadable(cause));
    }
    children.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(children)
}

fn input_file(location: Location, entry: Entry) -> Result<InputFile> {
    match entry {
        Entry::File(version) => Ok(InputFile { location, version }),
        Entry::Folder => {
            Err(location
                .unreadable("it is a folder inside an input folder; name the files with a pattern such as `*/*`"))
        }
        Entry::Other(cause) => Err(location.unreadable(cause)),
    }
}

fn is_hidden(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes(), [b'_' | b'.', ..])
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
    use std::fs;

    use super::*;

    fn listed(input: &str) -> Result<String> {
        let root = tempfile::tempdir().unwrap();
        for name in ["a/1", "a/2", "a/_SUCCESS", "a/.crc", "b/3", "b/deep/4", "x,y", "[c]/5", "_d/6", "e/_INCOMPLETE"] {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "text").unwrap();
        }
        let files = list_files(Path::new(&input.replace('~', root.path().to_str().unwrap())))?;
        Ok(files.iter().map(|file| file.location.path().file_name().unwrap().to_str().unwrap()).collect())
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
            ("~/a/1, ~/a/2,", "12"),
            ("~/[c]/*", "5"),
            ("~/[!e]*/[1-6]", "5123"),
            ("~/_*/6", "6"),
            ("~/*/deep", "4"),
            ("~/{a/1,gone}", "1"),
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
            ("~/a/_*", "no file matches"),
            ("~/e", "/e: a job is committing"),
            ("~/e/part-*", "/e: a job is committing"),
            ("", "empty"),
            #[cfg(not(feature = "s3"))]
            ("s3://bucket/key", "s3://bucket/key: s3:// needs the `s3` feature"),
            #[cfg(not(feature = "hdfs"))]
            ("hdfs://host/*", "needs the `hdfs` feature"),
        ];
        for (input, message) in cases {
            let error = listed(input).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
