//! The budget that a program or its submitter asks for.

use std::collections::BTreeMap;
use std::fmt::Display;

use stokehold_protocol::Memory;

use crate::error::{Error, Result};

/// The application's `--conf` settings, as a JSON object.
const CONF: &str = "STOKE_CONF";
const KEY: &str = "stokehold.memory.budget";
const LEAST: Memory = Memory(16 << 10);

/// The builder's setting, else the submitter's.
pub(crate) fn chosen_budget(set: Option<usize>) -> Result<Option<usize>> {
    let chosen = match set {
        Some(bytes) => Some(Memory(bytes as u64)),
        None => std::env::var(CONF).map_or(Ok(None), |conf| configured(&conf))?,
    };
    match chosen {
        Some(Memory(bytes)) if bytes < LEAST.0 => {
            Err(Error::InvalidArgument(format!("the memory budget must be at least {LEAST}, not {bytes} bytes")))
        }
        _ => Ok(chosen.map(|bytes| bytes.0 as usize)),
    }
}

fn configured(conf: &str) -> Result<Option<Memory>> {
    let invalid = |name, error: &dyn Display| Error::InvalidArgument(format!("{name}: {error}"));
    let conf: BTreeMap<String, String> = serde_json::from_str(conf).map_err(|error| invalid(CONF, &error))?;
    conf.get(KEY).map(|text| text.parse().map_err(|error| invalid(KEY, &error))).transpose()
}
