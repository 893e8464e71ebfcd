//! SHA-256 sums: the content address of an artifact, and the pin of a key.

use std::fmt;
use std::str::FromStr;

use crate::ParseError;

/// The SHA-256 of an artifact, written `sha256:` and 64 hex digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub(crate) [u8; 32]);

impl Digest {
    /// The digits alone, as a file name.
    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "sha256:{}", self.hex())
    }
}

impl FromStr for Digest {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let bytes = text.strip_prefix("sha256:").and_then(|digits| hex::FromHex::from_hex(digits).ok());
        bytes.map(Self).ok_or_else(|| ParseError::new(text, "an artifact id (sha256: and 64 hex digits)"))
    }
}

text_on_the_wire!(Digest, "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");

/// The SHA-256 of a public key, written as 64 hex digits. It is no secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pin(pub [u8; 32]);

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for Pin {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| ParseError::new(text, "a key's pin (64 hex digits)"))
    }
}

text_on_the_wire!(Pin, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
