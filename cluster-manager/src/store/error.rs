//! Why the store failed, and whether that will pass.

use std::io::{self, ErrorKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trouble {
    /// Its disk is full. Nothing was written, and the same write may succeed later.
    Full,
    /// The database is out of reach, or this manager no longer leads. A write may or may not have landed.
    Away,
    Lasting,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    message: String,
    pub trouble: Trouble,
}

pub type StoreResult<T> = Result<T, StoreError>;

impl StoreError {
    pub fn new(trouble: Trouble, message: impl ToString) -> Self {
        Self { message: message.to_string(), trouble }
    }

    pub(super) fn of_later_format(found: usize, known: usize) -> Self {
        let message = format!("it has format {found}, but this stoke knows formats up to {known}; run a later version");
        Self::new(Trouble::Lasting, message)
    }

    /// Says what failed, before why.
    pub(super) fn during(self, step: impl std::fmt::Display) -> Self {
        Self { message: format!("{step}: {}", self.message), ..self }
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::new(Trouble::Lasting, format!("a stored record cannot be read: {error}"))
    }
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        let is_full = matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
        Self::new(if is_full { Trouble::Full } else { Trouble::Lasting }, error)
    }
}
