//! Names of applications, containers and nodes.

use std::fmt;
use std::str::FromStr;

use crate::ParseError;

/// An application, written `app-17`. The number is never reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AppId(pub u64);

impl fmt::Display for AppId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "app-{}", self.0)
    }
}

impl FromStr for AppId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        // The store's integers are signed.
        let number = text.strip_prefix("app-").unwrap_or(text).parse().ok().filter(|n| *n <= i64::MAX as u64);
        number.map(Self).ok_or_else(|| ParseError::new(text, "an application id such as app-17"))
    }
}

text_on_the_wire!(AppId, "app-17");

/// A container, written `app-17-1-3`: application, attempt, and an index that rises within the application.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContainerId {
    pub app: AppId,
    pub attempt: u32,
    pub index: u32,
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}-{}", self.app, self.attempt, self.index)
    }
}

impl FromStr for ContainerId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parse = || {
            let (rest, index) = text.rsplit_once('-')?;
            let (app, attempt) = rest.rsplit_once('-')?;
            Some(Self { app: app.parse().ok()?, attempt: attempt.parse().ok()?, index: index.parse().ok()? })
        };
        parse().ok_or_else(|| ParseError::new(text, "a container id such as app-17-1-3"))
    }
}

text_on_the_wire!(ContainerId, "app-17-1-3");

/// A node's name: a host name, so it is safe in a URL and in a file name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeName(std::sync::Arc<str>);

impl NodeName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromStr for NodeName {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let valid = text.len() <= 253
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let expected = "a node name (up to 253 letters, digits, '-', '_' and '.', starting with a letter or digit)";
        valid.then(|| Self(text.into())).ok_or_else(|| ParseError::new(text, expected))
    }
}

text_on_the_wire!(NodeName, "worker-1");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_read_back_as_written() {
        let id = ContainerId { app: AppId(17), attempt: 2, index: 3 };
        assert_eq!(id.to_string(), "app-17-2-3");
        assert_eq!("app-17-2-3".parse(), Ok(id));
        assert_eq!("17".parse(), Ok(AppId(17)));
        assert!("app-17".parse::<ContainerId>().is_err());
    }

    #[test]
    fn a_node_name_cannot_leave_a_folder() {
        for name in ["", "..", "a/b", "a b"] {
            assert!(name.parse::<NodeName>().is_err(), "{name}");
        }
    }
}
