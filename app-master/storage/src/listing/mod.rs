//! From what the user named to the files that it means.

mod folder;
mod pattern;
mod table;

use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use folder::Choose;
use folder::children;
use pattern::find;
pub use table::{TableFile, list_table};

use crate::file_system::{Entry, Version};
use crate::location::{Location, Unreadable, is_hidden};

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
    for (location, entry) in find(input, &|_| Ok(true))? {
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

fn input_file(location: Location, entry: Entry) -> Result<InputFile> {
    match entry {
        Entry::File(version) => Ok(InputFile { location, version }),
        Entry::Folder => {
            Err(location
                .unreadable("it is a folder inside an input folder; name the files with a pattern such as `**`"))
        }
        Entry::Other(cause) => Err(location.unreadable(cause)),
    }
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
            ("~/b/**", "34"),
            ("~/b/**/*", "34"),
            ("~/{a,b}/**/[14]", "14"),
            ("~/b/**/deep", "4"),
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
