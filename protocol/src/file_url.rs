//! Files that a container gets by itself, so that the manager never opens them.

use std::fmt;
use std::str::FromStr;

use crate::ParseError;

/// An `s3://`, `hdfs://`, `http://` or `https://` URL, or a `local://` path inside the container.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileUrl {
    scheme: Scheme,
    /// What follows `://`.
    rest: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scheme {
    S3,
    Hdfs,
    Http,
    Https,
    Local,
}

impl FileUrl {
    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    /// The bucket, or the host and port.
    pub fn authority(&self) -> &str {
        let authority = self.rest.split('/').next().unwrap_or_default();
        authority.rsplit('@').next().unwrap_or_default()
    }

    /// With its leading slash. As in Hadoop, nothing is percent-decoded.
    pub fn path(&self) -> &str {
        let rest = match self.scheme {
            Scheme::Http | Scheme::Https => self.rest.split(['?', '#']).next().unwrap_or_default(),
            _ => &self.rest,
        };
        rest.find('/').map_or("", |start| &rest[start..])
    }

    pub fn file_name(&self) -> &str {
        self.path().rsplit('/').next().unwrap_or_default()
    }

    /// Without the password and the query, which may hold a signature.
    pub fn redacted(&self) -> String {
        Self { scheme: self.scheme, rest: format!("{}{}", self.authority(), self.path()) }.to_string()
    }
}

impl fmt::Display for FileUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let scheme = match self.scheme {
            Scheme::S3 => "s3",
            Scheme::Hdfs => "hdfs",
            Scheme::Http => "http",
            Scheme::Https => "https",
            Scheme::Local => "local",
        };
        write!(f, "{scheme}://{}", self.rest)
    }
}

impl FromStr for FileUrl {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parse = || {
            let (scheme, rest) = text.trim().split_once(':')?;
            let scheme = match scheme.to_ascii_lowercase().as_str() {
                "s3" | "s3a" => Scheme::S3,
                "hdfs" => Scheme::Hdfs,
                "http" => Scheme::Http,
                "https" => Scheme::Https,
                "local" => Scheme::Local,
                _ => return None,
            };
            // Hadoop also writes `local:/path` and `hdfs:/path`.
            let url = Self { scheme, rest: rest.strip_prefix("//").unwrap_or(rest).to_owned() };
            let placed = match scheme {
                Scheme::Local => url.authority().is_empty(),
                Scheme::Hdfs => true,
                _ => !url.authority().is_empty(),
            };
            (placed && !url.file_name().is_empty() && !rest.contains(char::is_control)).then_some(url)
        };
        let expected = "a file's s3://, hdfs://, http:// or https:// URL, or local:///PATH inside the container";
        parse().ok_or_else(|| ParseError::new(text, expected))
    }
}

text_on_the_wire!(FileUrl, "s3://bucket/jobs/nightly.jar");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_its_file_and_can_be_shown_without_its_secrets() {
        for (text, name, shown) in [
            ("S3A://bucket/a b/job?.jar", "job?.jar", "s3://bucket/a b/job?.jar"),
            ("https://me:word@host:8/job.py?sig=a/b", "job.py", "https://host:8/job.py"),
            ("hdfs:///job.jar", "job.jar", "hdfs:///job.jar"),
            ("local:/opt/job.jar", "job.jar", "local:///opt/job.jar"),
        ] {
            let url: FileUrl = text.parse().unwrap();
            assert_eq!((url.file_name(), url.redacted().as_str()), (name, shown));
            assert_eq!(url.to_string().parse(), Ok(url));
        }
    }

    #[test]
    fn a_plain_path_or_a_folder_is_no_url() {
        for text in ["/opt/job.jar", "file:///opt/job.jar", "local://opt/job.jar", "s3://bucket/", "http://host", ""] {
            assert!(text.parse::<FileUrl>().is_err(), "{text}");
        }
    }
}
