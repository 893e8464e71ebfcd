//! Reading the files that people write: specs and settings.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::UserMessageFormatter;
use stokehold_protocol::{Spec, read_json};

/// Reads JSON or YAML. An error names the file and the field.
pub fn read<T: DeserializeOwned>(path: &Path) -> anyhow::Result<T> {
    let parse = || {
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(Spec::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= Spec::MAX_BYTES, "it is larger than the limit of 1Mi");
        let text = String::from_utf8(bytes).map_err(|_| anyhow!("it is not UTF-8; save it as that"))?;
        let text = text.trim_start_matches('\u{feff}');
        let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        if is_json {
            return Ok(read_json(text.as_bytes())?);
        }
        let fields: Value = serde_saphyr::from_str(text)
            .map_err(|error| anyhow!(error.render_with_formatter(&UserMessageFormatter)))?;
        // A file of nothing but comments sets nothing.
        let fields = if fields.is_null() { serde_json::json!({}) } else { fields };
        ensure!(fields.is_object(), "it must hold fields by name, such as `name: nightly`");
        read_json(without_nulls(fields, false).to_string().as_bytes()).map_err(|error| {
            let problem = error.problem.rsplit_once(" at line ").map_or(error.problem.as_str(), |(problem, _)| problem);
            anyhow!("{}: {problem}", error.field)
        })
    };
    parse().with_context(|| path.display().to_string())
}

/// In YAML a field with nothing after it, such as `env:`, says nothing. A queue's name alone still makes the queue.
fn without_nulls(value: Value, of_queues: bool) -> Value {
    let Value::Object(fields) = value else { return value };
    let stated = |(name, field): (String, Value)| match field {
        Value::Null => of_queues.then(|| (name, serde_json::json!({}))),
        field => Some((name.clone(), without_nulls(field, !of_queues && name == "queues"))),
    };
    fields.into_iter().filter_map(stated).collect()
}
