//! Reading the files that people write: specs and settings.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use stokehold_protocol::Spec;

/// Reads JSON or YAML. An error names the file and the field.
pub fn read<T: DeserializeOwned + Default>(path: &Path) -> anyhow::Result<T> {
    let parse = || {
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(Spec::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= Spec::MAX_BYTES, "it is larger than the limit of 1Mi");
        let text = String::from_utf8(bytes).map_err(|_| anyhow!("it is not UTF-8; save it as that"))?;
        let text = text.trim_start_matches('\u{feff}');
        let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        match if is_json { serde_json::from_str(text)? } else { serde_saphyr::from_str(text)? } {
            Value::Null => Ok(T::default()),
            fields @ Value::Object(_) => Ok(serde_path_to_error::deserialize(fields)?),
            _ => Err(anyhow!("it must hold fields by name, such as `name: nightly`")),
        }
    };
    parse().with_context(|| path.display().to_string())
}
