//! From the body of `POST /batches` to a spec.

use std::collections::BTreeMap;
use std::io::Read;

use serde::Deserialize;
use serde_json::Value;
use stokehold_protocol::{Digest, FileSpec, FileUrl, Runtime, Spec, SpecError, spark};
use utoipa::ToSchema;

use crate::api::error::ApiResult;
use crate::store::Artifacts;

/// Clients send null for what they leave out, and numbers and text for each other.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct BatchRequest {
    /// `sha256:HEX/NAME` for an artifact, an `s3://`, `hdfs://` or `http(s)://` URL, or `local:///PATH`.
    file: String,
    class_name: Option<String>,
    args: Option<Vec<Value>>,
    jars: Option<Vec<String>>,
    py_files: Option<Vec<String>>,
    files: Option<Vec<String>>,
    archives: Option<Vec<String>>,
    driver_memory: Option<Value>,
    driver_cores: Option<Value>,
    executor_memory: Option<Value>,
    executor_cores: Option<Value>,
    num_executors: Option<Value>,
    queue: Option<String>,
    name: Option<String>,
    pub proxy_user: Option<String>,
    conf: Option<BTreeMap<String, Value>>,
}

impl BatchRequest {
    pub fn into_spec(self, artifacts: &dyn Artifacts) -> ApiResult<Spec> {
        let program = file("file", &self.file, artifacts)?;
        let mut spec = Spec {
            name: self.name,
            queue: self.queue,
            artifact: program.artifact,
            url: program.url,
            file_name: Some(program.name),
            runtime: Some(Runtime::Spark),
            main_class: self.class_name,
            ..Spec::default()
        };
        for (at, arg) in self.args.into_iter().flatten().enumerate() {
            spec.args.push(text(&format!("args[{at}]"), arg)?.into());
        }
        spec.env.extend(self.proxy_user.map(|user| ("HADOOP_PROXY_USER".to_owned(), user.into())));
        for (name, value) in self.conf.into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            spec.conf.insert(name.clone(), text(&format!("conf.{name}"), value)?);
        }
        for (field, setting, value) in [
            ("driverMemory", "spark.driver.memory", self.driver_memory),
            ("driverCores", "spark.driver.cores", self.driver_cores),
            ("executorMemory", "spark.executor.memory", self.executor_memory),
            ("executorCores", "spark.executor.cores", self.executor_cores),
            ("numExecutors", "spark.executor.instances", self.num_executors),
        ] {
            spec.conf.extend(value.map(|value| text(field, value)).transpose()?.map(|text| (setting.to_owned(), text)));
        }
        for (field, list, entries) in [
            ("jars", spark::JARS, self.jars),
            ("pyFiles", spark::PYTHON_FILES, self.py_files),
            ("files", spark::FILES, self.files),
            ("archives", spark::ARCHIVES, self.archives),
        ] {
            for (at, entry) in entries.iter().flatten().enumerate() {
                let (source, alias) =
                    entry.rsplit_once('#').map_or((&**entry, None), |(file, name)| (file, Some(name)));
                let mut file = file(&format!("{field}[{at}]"), source, artifacts)?;
                // What follows `#` is the folder to unpack an archive into, and the new name of any other file.
                let folder = alias.filter(|_| list == spark::ARCHIVES).map(|folder| format!("#{folder}"));
                file.name = alias.filter(|_| folder.is_none()).map_or(file.name, str::to_owned);
                spark::append(&mut spec.conf, list, &format!("{}{}", file.name, folder.unwrap_or_default()));
                if !spec.files.contains(&file) && file.name != spec.program_name() {
                    spec.files.push(file);
                }
            }
        }
        Ok(spec)
    }
}

fn text(field: &str, value: Value) -> Result<String, SpecError> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(SpecError::new(field, "must be text or a number")),
    }
}

fn file(field: &str, source: &str, artifacts: &dyn Artifacts) -> ApiResult<FileSpec> {
    let (id, name) = source.split_once('/').map_or((source, None), |(id, name)| (id, Some(name)));
    let Ok(id) = id.parse::<Digest>() else {
        let url: FileUrl = source.parse().map_err(|error| {
            let upload = "or upload the file to /api/v1/artifacts and give sha256:HEX/NAME";
            SpecError::new(
                field,
                format!("{error}; the manager reads no path of its own, so give one of those, {upload}"),
            )
        })?;
        return Ok(FileSpec::of_url(url));
    };
    let mut start = Vec::new();
    let absent = || SpecError::new(field, format!("there is no artifact {id}; upload it first"));
    artifacts.open(id)?.ok_or_else(absent)?.take(2).read_to_end(&mut start)?;
    // Spark goes by the extension.
    let extension = match (field.split('[').next(), start == b"PK") {
        (Some("file" | "jars"), true) => Some("jar"),
        (Some("file"), false) => Some("py"),
        (Some("pyFiles" | "archives"), true) => Some("zip"),
        _ => None,
    };
    let guess = extension.map(|extension| format!("{}.{extension}", &id.hex()[..12]));
    let name = name.map(str::to_owned).or(guess);
    Ok(FileSpec::of_artifact(&name.ok_or_else(|| SpecError::new(field, "needs a name: sha256:HEX/NAME"))?, id))
}
