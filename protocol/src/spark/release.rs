//! The releases of Spark that Stokehold runs. The adapter's `Releases` has the same list.

use std::fmt;

/// The first two numbers of a version of Spark.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Release {
    pub major: u32,
    pub minor: u32,
}

impl Release {
    pub const SUPPORTED: &str = "Spark 3.5 and 4.x";

    /// Reads a version such as `3.5`, `4.0.1` or `3.5.1-amzn-0`.
    pub fn of(version: &str) -> Option<Self> {
        let mut numbers = version.trim().split(['.', '-']).map(|number| number.parse().ok());
        Some(Self { major: numbers.next()??, minor: numbers.next().unwrap_or(Some(0))? })
    }

    pub fn is_supported(self) -> bool {
        matches!((self.major, self.minor), (3, 5) | (4, _))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
