//! The budget that a program or its submitter asks for.

use stokehold_protocol::Memory;

use crate::error::{Error, Result};
use crate::settings::Conf;

const KEY: &str = "stokehold.memory.budget";
const LEAST: Memory = Memory(16 << 10);

/// The builder's setting, else the submitter's.
pub(crate) fn chosen_budget(set: Option<usize>) -> Result<Option<usize>> {
    let chosen = match set {
        Some(bytes) => Some(Memory(bytes as u64)),
        None => Conf::current()?.get(KEY)?,
    };
    match chosen {
        Some(Memory(bytes)) if bytes < LEAST.0 => {
            Err(Error::InvalidArgument(format!("the memory budget must be at least {LEAST}, not {bytes} bytes")))
        }
        _ => Ok(chosen.map(|bytes| bytes.0 as usize)),
    }
}
