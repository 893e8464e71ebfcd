//! What it takes to replace only some partitions of a table.
//!
//! A commit that dies leaves its partitions mixed, and the next one must not seal the table over them. So each first
//! writes down which it replaces, and a table that is marked as incomplete accepts only a job that writes all of those.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;

use super::{ASIDE, OutputCommitter};
use crate::file_system::Entry;
use crate::location::is_hidden;
use crate::partition_folder::PartitionFolder;

/// Starts the name of such a list.
pub(super) const LIST: &str = "_replacing-";

/// One level of a table's folders.
#[derive(Clone, Debug)]
pub struct PartitionKey {
    pub name: String,
    /// Tools spell one value in several ways, such as `3` and `03`. This gives one of them for all, or null. It is an
    /// error if the text is no value of the key's type.
    pub normal_form: fn(&str) -> Result<Option<String>, String>,
}

impl PartitionKey {
    fn value(&self, folder: PartitionFolder) -> Result<Option<String>, String> {
        folder.value.map_or(Ok(None), |text| (self.normal_form)(&text))
    }
}

/// A partition, by the normal forms of its values.
type Values = Vec<Option<String>>;

fn values(keys: &[PartitionKey], folder: &str) -> io::Result<Values> {
    let folders = keys.iter().zip(PartitionFolder::along(folder.as_ref()));
    folders.map(|(key, folder)| key.value(folder).map_err(io::Error::other)).collect()
}

impl OutputCommitter {
    /// The folders that hold the partitions in `written` now. It refuses a table that is laid out by other keys.
    pub(super) fn old_partitions(&self, keys: &[PartitionKey], written: &BTreeSet<&str>) -> io::Result<Vec<PathBuf>> {
        let written = written.iter().map(|folder| values(keys, folder)).collect::<io::Result<BTreeSet<_>>>()?;
        let is_on_the_way = |path: &Values| written.range(path.clone()..).next().is_some_and(|it| it.starts_with(path));
        let mut level = vec![(PathBuf::new(), Values::new())];
        for key in keys {
            for (parent, above) in std::mem::take(&mut level) {
                for (name, entry) in self.entries_in(&self.path(&parent))? {
                    match (PartitionFolder::parse(&name), entry) {
                        (Some(folder), Entry::Folder) if folder.key.eq_ignore_ascii_case(&key.name) => {
                            let unclear = |cause| {
                                let folder = parent.join(&name);
                                format!("it is not clear which partition {} is: {cause}", folder.display())
                            };
                            let value = key.value(folder).map_err(|cause| io::Error::other(unclear(cause)))?;
                            let path = [above.clone(), vec![value]].concat();
                            level.extend(is_on_the_way(&path).then(|| (parent.join(name), path)));
                        }
                        (None, _) if is_hidden(&name) => {}
                        _ => {
                            return Err(io::Error::other(format!(
                                "it holds {}, so it is not partitioned by {:?}; `overwrite` replaces all of it",
                                parent.join(name).display(),
                                Vec::from_iter(keys.iter().map(|key| &key.name))
                            )));
                        }
                    }
                }
            }
        }
        Ok(level.into_iter().map(|(folder, _)| folder).collect())
    }

    /// For a table that a commit has left incomplete.
    pub(super) fn check_mends_all(&self, written: &BTreeSet<&str>) -> io::Result<()> {
        let (lists, mut text) = (self.lists()?, Vec::new());
        lists.iter().try_for_each(|list| self.files.download(list, &mut text))?;
        let text = String::from_utf8_lossy(&text);
        let left = Vec::from_iter(text.lines().filter(|folder| !written.contains(folder)).take(10));
        Err(io::Error::other(match (&lists[..], &left[..]) {
            ([], _) => {
                "an earlier job died while it replaced all of it; write all of it again, with `overwrite`".into()
            }
            (_, []) => return Ok(()),
            _ => format!("an earlier job died while it replaced {left:?}; write all that it wrote again first"),
        }))
    }

    pub(super) fn write_list(&self, written: &BTreeSet<&str>) -> io::Result<()> {
        let (staged, list) = (self.destination.staging().join("list"), self.own_list());
        let mut file = self.files.stage(&staged, &list)?;
        file.write_all(String::from_iter(written.iter().flat_map(|folder| [folder, "\n"])).as_bytes())?;
        self.files.publish(&staged, &list, &file.finish()?)
    }

    pub(super) fn own_list(&self) -> PathBuf {
        self.path(format!("{LIST}{}", self.destination.job))
    }

    fn lists(&self) -> io::Result<Vec<PathBuf>> {
        self.starting_with(LIST)
    }

    pub(super) fn remove_lists(&self) -> io::Result<()> {
        self.lists()?.iter().try_for_each(|list| self.files.remove_all(list))
    }

    /// Of this commit, and of those that it has mended.
    pub(super) fn remove_leftovers(&self) -> io::Result<()> {
        self.starting_with(ASIDE)?.iter().try_for_each(|aside| self.files.remove_all(aside))?;
        self.remove_lists()
    }

    fn starting_with(&self, prefix: &str) -> io::Result<Vec<PathBuf>> {
        let names = self.names_in(&self.path(""))?.into_iter();
        Ok(names.filter(|name| name.to_string_lossy().starts_with(prefix)).map(|name| self.path(name)).collect())
    }
}
