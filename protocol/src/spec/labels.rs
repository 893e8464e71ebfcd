//! Labels, by which applications are found and their usage is told apart.

use std::collections::BTreeMap;

use super::{SpecError, require};

/// An application's labels, by name.
pub type Labels = BTreeMap<String, String>;

/// As JSON. They are a key of the stored usage, and PostgreSQL limits a key's size.
const MAX_LABELS_BYTES: usize = 1024;

pub(super) fn validate(labels: &Labels) -> Result<(), SpecError> {
    for (name, value) in labels {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        let problem = format!("{name:?} is not a name of letters, digits, '-', '_', '.' and '/'");
        require(is_plain && !name.is_empty(), "labels", &problem)?;
        require(!value.contains(char::is_control), &format!("labels.{name}"), "holds a control character")?;
    }
    let size = serde_json::json!(labels).to_string().len();
    require(size <= MAX_LABELS_BYTES, "labels", "are together larger than the limit of 1Ki")
}
