//! The `key=value` folders of a partitioned table, named as Hive and Spark name them.

use std::ffi::OsStr;
use std::fmt::{self, Write};
use std::path::Path;

use percent_encoding::percent_decode_str;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartitionFolder {
    pub key: String,
    pub value: Option<String>,
}

impl PartitionFolder {
    /// `None` if the name is of another kind.
    pub fn parse(name: &OsStr) -> Option<Self> {
        let (key, value) =
            name.to_str()?.split_once('=').filter(|(key, _)| !key.is_empty() && !key.starts_with('.'))?;
        let unescape = |text| percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), String::from);
        Some(Self { key: unescape(key), value: (value != NULL).then(|| unescape(value)) })
    }

    /// Those on the way to `folder`, and itself.
    pub fn along(folder: &Path) -> Vec<Self> {
        folder.iter().filter_map(Self::parse).collect()
    }
}

/// Letters beyond ASCII stay as they are, because Spark would take each escaped byte for a letter.
fn escape(text: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    text.chars().try_for_each(|letter| match letter.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(letter) {
        true => write!(f, "%{:02X}", u32::from(letter)),
        false => f.write_char(letter),
    })
}

impl fmt::Display for PartitionFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        escape(&self.key, f)?;
        match self.value.as_deref() {
            None => write!(f, "={NULL}"),
            Some(NULL) => write!(f, "=%5F{}", &NULL[1..]),
            Some(value) => f.write_char('=').and_then(|()| escape(value, f)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_value_comes_back_from_its_name() {
        let cases = [
            (Some("a/b: 100% é"), "k=a%2Fb%3A 100%25 é"),
            (Some("..\n="), "k=..%0A%3D"),
            (Some(NULL), "k=%5F_HIVE_DEFAULT_PARTITION__"),
            (None, "k=__HIVE_DEFAULT_PARTITION__"),
        ];
        for (value, name) in cases {
            let folder = PartitionFolder { key: "k".into(), value: value.map(String::from) };
            assert_eq!((folder.to_string(), PartitionFolder::parse(name.as_ref())), (name.into(), Some(folder)));
        }
        assert_eq!(PartitionFolder::parse("k=Z%C3%BCrich".as_ref()).unwrap().value.unwrap(), "Zürich");
        assert_eq!(PartitionFolder::along("/data/=x/.a=b".as_ref()), []);
    }
}
