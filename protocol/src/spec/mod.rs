//! What a user asks for.

pub mod labels;
pub mod pod;

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Cpu, Digest, Extended, FileUrl, Memory, OsText, ProgramFormat, Resources, Role, SecretEnv, Span, Toleration, Volume,
};

/// An application as it is submitted. Every field is optional.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    /// Any text of up to 1,000 characters; the program's file name by default.
    pub name: Option<String>,
    pub queue: Option<String>,
    /// For finding it, and for reports on usage. Its pods' labels are under `driver` and `executor`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Higher goes first within the queue.
    pub priority: Option<i32>,
    /// The program, as `POST /api/v1/artifacts` named it.
    pub artifact: Option<Digest>,
    /// Where containers get the program, in place of an artifact.
    pub url: Option<FileUrl>,
    /// What the program's file is called in its containers.
    pub file_name: Option<String>,
    pub runtime: Option<Runtime>,
    pub main_class: Option<String>,
    pub args: Vec<OsText>,
    pub env: BTreeMap<String, OsText>,
    /// Settings for the runtime: system properties for a jar, or Spark's own.
    pub conf: BTreeMap<String, String>,
    /// Further files, placed beside the program. Jars among them join the class path.
    pub files: Vec<FileSpec>,
    /// The image of the application's pods.
    pub image: Option<String>,
    pub volumes: Vec<Volume>,
    pub secret_env: Vec<SecretEnv>,
    pub service_account: Option<String>,
    /// Whether pods get their service account's token for the Kubernetes API.
    pub mount_api_token: Option<bool>,
    pub driver: ContainerSpec,
    pub executor: ContainerSpec,
    pub executors: ExecutorRange,
    pub max_attempts: Option<u32>,
    /// Whether a driver that has only fallen silent is run again, although it may still be running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rerun_if_lost: Option<bool>,
    /// How long the application may run, counted from its admission.
    pub timeout: Option<Span>,
    /// A URL that gets a POST of the application once it has ended. The manager's settings must list its host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook: Option<String>,
}

/// How a program is started.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum Runtime {
    Native,
    Jar,
    Spark,
}

/// The size and place of a driver or of each executor.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "fields such as cpu and memory")]
pub struct ContainerSpec {
    pub cpu: Option<Cpu>,
    pub memory: Option<Memory>,
    /// How much its files and its scratch folder may take. By default there is no limit, and nothing is booked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk: Option<Memory>,
    /// Counts by names such as `nvidia.com/gpu`.
    #[cfg_attr(feature = "utoipa", schema(value_type = BTreeMap<String, u64>))]
    pub extended: Extended,
    /// Labels that its node must have.
    pub node_selector: BTreeMap<String, String>,
    pub tolerations: Vec<Toleration>,
    /// For its pod.
    pub labels: BTreeMap<String, String>,
    /// For its pod.
    pub annotations: BTreeMap<String, String>,
}

impl ContainerSpec {
    /// As a sum, it drops counts of zero, which switch a default off.
    fn extras(&self) -> Resources {
        Resources { disk: self.disk.unwrap_or_default(), extended: self.extended.clone(), ..Resources::default() }
    }

    fn resources(&self, cpu: Cpu, memory: Memory) -> Resources {
        Resources::new(self.cpu.unwrap_or(cpu), self.memory.unwrap_or(memory)) + self.extras()
    }
}

/// How many executors an application is guaranteed, and how many it may have.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields, expecting = "a range such as {{min: 2, max: 8}}")]
pub struct ExecutorRange {
    pub min: Option<u32>,
    pub max: Option<u32>,
}

impl ExecutorRange {
    /// How many executors' room is reserved: the minimum, and at least one unless the maximum is 0.
    pub fn reserved(self) -> u32 {
        if self.max == Some(0) { 0 } else { self.min.unwrap_or(1).max(1) }
    }
}

/// An artifact or a URL, and the file's name in the container's folder.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields, expecting = "a name and an artifact or a url; a local file is given with --file")]
pub struct FileSpec {
    pub name: String,
    pub artifact: Option<Digest>,
    pub url: Option<FileUrl>,
}

impl FileSpec {
    pub fn of_artifact(name: &str, artifact: Digest) -> Self {
        Self { name: name.to_owned(), artifact: Some(artifact), url: None }
    }

    pub fn of_url(url: FileUrl) -> Self {
        Self { name: url.file_name().to_owned(), artifact: None, url: Some(url) }
    }
}

/// A fault in a spec, with the field that holds it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct SpecError {
    pub field: String,
    pub problem: String,
}

impl SpecError {
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: field.into(), problem: problem.into() }
    }
}

/// Reads a JSON object that a person wrote, naming the field on failure.
pub fn read_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, SpecError> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    require(json.trim_ascii_start().starts_with(b"{"), "spec", "must be a JSON object")?;
    let mut reader = serde_json::Deserializer::from_slice(json);
    let read = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        let is_field = error.inner().is_data() && error.path().iter().len() > 0;
        let problem = error.inner().to_string().replace("expected a string at", "expected text (put it in quotes) at");
        let problem =
            problem.replace("expected u32", "expected a count").replace("expected i32", "expected a whole number");
        SpecError::new(if is_field { error.path().to_string() } else { "spec".to_owned() }, problem)
    })?;
    reader.end().map_err(|error| SpecError::new("spec", error.to_string()))?;
    Ok(read)
}

pub(crate) fn require(holds: bool, field: &str, problem: &str) -> Result<(), SpecError> {
    if holds { Ok(()) } else { Err(SpecError::new(field, problem)) }
}

impl Spec {
    /// The largest spec, as JSON.
    pub const MAX_BYTES: usize = 1 << 20;
    pub const MAX_NAME_CHARS: usize = 1000;
    pub const MAX_EXECUTORS: u32 = 100_000;

    /// Reads a spec, naming the field on failure.
    pub fn from_json(json: &[u8]) -> Result<Self, SpecError> {
        read_json(json)
    }

    /// The fields that say something, as JSON. Sent like this, a spec suits any manager that knows those fields.
    pub fn stated(&self) -> Value {
        fn says_something(value: &mut Value) -> bool {
            match value {
                Value::Object(fields) => fields.retain(|_, field| says_something(field)),
                Value::Array(items) => items.retain_mut(says_something),
                _ => return !value.is_null(),
            }
            *value != serde_json::json!({}) && *value != serde_json::json!([])
        }
        let mut fields = serde_json::to_value(self).expect("a spec has string keys");
        says_something(&mut fields);
        fields
    }

    /// Fills in what this leaves open. Lists are joined, and the range of executors is taken as a whole.
    pub fn or(self, defaults: &Self) -> Self {
        fn merge(base: &mut Value, over: Value) {
            match (base, over) {
                (Value::Object(base), Value::Object(over)) => {
                    over.into_iter().for_each(|(name, value)| merge(base.entry(name).or_insert(Value::Null), value));
                }
                (Value::Array(base), Value::Array(over)) => base.extend(over),
                (base, over) => *base = over,
            }
        }
        let mut fields = defaults.stated();
        merge(&mut fields, self.stated());
        let merged: Self = serde_json::from_value(fields).expect("two specs merge into a spec");
        if self.executors == ExecutorRange::default() { merged } else { Self { executors: self.executors, ..merged } }
    }

    pub fn of(&self, role: Role) -> &ContainerSpec {
        match role {
            Role::Driver => &self.driver,
            Role::Executor => &self.executor,
        }
    }

    pub fn resources_of(&self, role: Role) -> Resources {
        match role {
            Role::Driver => self.driver_resources(),
            Role::Executor => self.executor_resources(),
        }
    }

    /// The driver with the executors whose room is reserved.
    pub fn minimum(&self) -> Resources {
        self.driver_resources() + self.executor_resources().times(self.executors.reserved().into())
    }

    pub fn driver_resources(&self) -> Resources {
        self.driver.resources(Cpu(250), Memory::mebibytes(512))
    }

    pub fn executor_resources(&self) -> Resources {
        self.executor.resources(Cpu::cores(1), Memory::mebibytes(1024))
    }

    pub fn program_name(&self) -> &str {
        self.file_name.as_deref().or(self.url.as_ref().map(FileUrl::file_name)).unwrap_or("program")
    }

    /// The stated runtime, or else the one that the program's name and first bytes suggest.
    pub fn runtime_for(&self, format: &ProgramFormat) -> Runtime {
        let name = self.program_name().to_ascii_lowercase();
        match self.runtime {
            Some(runtime) => runtime,
            None if name.ends_with(".jar") => Runtime::Jar,
            None if name.ends_with(".py") && *format != ProgramFormat::Portable => Runtime::Spark,
            None => Runtime::Native,
        }
    }

    /// Every artifact that the application's containers need.
    pub fn artifacts(&self) -> impl Iterator<Item = Digest> {
        self.artifact.into_iter().chain(self.files.iter().filter_map(|file| file.artifact))
    }

    /// Checks what can be checked without a cluster.
    pub fn validate(&self) -> Result<(), SpecError> {
        let name_length = self.name.as_ref().map_or(0, |name| name.chars().count());
        require(name_length <= Self::MAX_NAME_CHARS, "name", "is longer than 1,000 characters")?;
        labels::validate(&self.labels)?;
        Self::validate_resources("driver", &self.driver_resources())?;
        Self::validate_resources("executor", &self.executor_resources())?;
        let min = self.executors.min.unwrap_or(0);
        require(min <= Self::MAX_EXECUTORS, "executors.min", "is above the limit of 100,000")?;
        require(self.executors.max.is_none_or(|max| min <= max), "executors.min", "is above executors.max")?;
        require(self.max_attempts != Some(0), "maxAttempts", "must be at least 1")?;
        require(self.timeout.is_none_or(|span| !span.0.is_zero()), "timeout", "must be longer than zero")?;
        Self::validate_command("args", &self.args, &self.env)?;
        self.validate_pods()?;

        require(self.artifact.is_none() || self.url.is_none(), "url", "names a program, and so does artifact")?;
        for (at, file) in self.files.iter().enumerate() {
            let has_one_source = file.artifact.is_some() != file.url.is_some();
            require(has_one_source, &format!("files[{at}]"), "needs exactly one of artifact and url")?;
        }
        let is_class = |class: &String| !class.is_empty() && !class.starts_with(['-', '@']) && !class.contains('\0');
        require(self.main_class.iter().all(is_class), "mainClass", "is not the name of a class")?;
        let mut names = BTreeSet::new();
        let files = self.files.iter().enumerate().map(|(at, file)| (format!("files[{at}].name"), file.name.as_str()));
        for (field, name) in std::iter::once(("fileName".to_owned(), self.program_name())).chain(files) {
            let plain = !matches!(name, "" | "." | "..") && name.len() <= 255 && !name.contains(['/', '\0']);
            require(plain, &field, "must be a file name of up to 255 bytes, with no folder")?;
            require(names.insert(name), &field, &format!("two files are called {name:?}"))?;
        }
        Ok(())
    }

    /// Checks the size of a container.
    pub fn validate_resources(field: &str, size: &Resources) -> Result<(), SpecError> {
        if let Some(name) = size.extended.keys().find(|name| !name.contains('/')) {
            let problem = format!("{name:?} is not a name with a domain, such as nvidia.com/gpu");
            return Err(SpecError::new(format!("{field}.extended"), problem));
        }
        let problem = format!("{} bytes is below the minimum of 1Mi; give a unit, as in 10Gi", size.disk.0);
        require(size.disk.is_zero() || size.disk >= Memory::mebibytes(1), &format!("{field}.disk"), &problem)?;
        require(size.cpu > Cpu(0), &format!("{field}.cpu"), "must be at least 1m")?;
        let problem = format!("{} bytes is below the minimum of 4Mi; give a unit, as in 512Mi", size.memory.0);
        require(size.memory >= Memory::mebibytes(4), &format!("{field}.memory"), &problem)
    }

    /// Checks that the operating system can pass these arguments and variables on.
    pub fn validate_command(field: &str, args: &[OsText], env: &BTreeMap<String, OsText>) -> Result<(), SpecError> {
        let passable = |field: String, prefix: usize, text: &OsText| {
            require(!text.as_bytes().contains(&0), &field, "holds a NUL byte, which no program can receive")?;
            require(prefix + text.as_bytes().len() < 128 << 10, &field, "is longer than Linux's limit of 128Ki")
        };
        for (at, arg) in args.iter().enumerate() {
            passable(format!("{field}[{at}]"), 0, arg)?;
        }
        for (name, value) in env {
            let valid = !name.is_empty() && !name.contains(['=', '\0']);
            require(valid, "env", &format!("{name:?} is not a variable's name"))?;
            let reserved = crate::ContainerEnv::sets(name);
            require(!reserved, &format!("env.{name}"), "is set by Stokehold in every container")?;
            passable(format!("env.{name}"), name.len() + 1, value)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(json: &str) -> String {
        Spec::from_json(json.as_bytes()).and_then(|spec| spec.validate()).unwrap_err().to_string()
    }

    #[test]
    fn an_empty_spec_has_the_documented_defaults() {
        let spec = Spec::from_json("\u{feff}\r\n{}\r\n".as_bytes()).unwrap();
        assert_eq!(spec.driver_resources().to_string(), "250m CPU and 512Mi memory");
        assert_eq!(spec.executor_resources().to_string(), "1 CPU and 1Gi memory");
        assert_eq!(spec.executors.reserved(), 1);
        assert_eq!(spec.validate(), Ok(()));
    }

    #[test]
    fn a_maximum_of_zero_reserves_no_executor() {
        let spec = Spec::from_json(br#"{"executors": {"max": 0}}"#).unwrap();
        assert_eq!((spec.validate(), spec.executors.reserved()), (Ok(()), 0));
    }

    #[test]
    fn defaults_fill_the_gaps() {
        let spec = |json: &str| Spec::from_json(json.as_bytes()).unwrap();
        let defaults = r#"{"image": "a", "env": {"A": "1", "B": "1"}, "executors": {"min": 2},
            "executor": {"cpu": 2, "tolerations": [{"key": "spot"}]}}"#;
        let own = r#"{"env": {"B": ""}, "args": [""], "executors": {"max": 0}, "executor": {"tolerations": [{"key": "gpu"}]}}"#;
        let merged = r#"{"image": "a", "env": {"A": "1", "B": ""}, "args": [""], "executors": {"max": 0},
            "executor": {"cpu": 2, "tolerations": [{"key": "spot"}, {"key": "gpu"}]}}"#;
        assert_eq!(spec(own).or(&spec(defaults)), spec(merged));
    }

    #[test]
    fn every_fault_names_its_field() {
        for (json, start) in [
            (r#"{"executor": {"memroy": "1Gi"}}"#, "executor.memroy: unknown field `memroy`, expected"),
            (r#"{"driver": {"memory": "lots"}}"#, "driver.memory: \"lots\" is not an amount of memory"),
            (r#"{"driver": {"memory": 512}}"#, "driver.memory: 512 bytes is below the minimum"),
            (r#"{"executor": {"cpu": 0}}"#, "executor.cpu: "),
            (r#"{"executors": {"min": 3, "max": 2}}"#, "executors.min: "),
            (r#"{"args": ["a", "b\u0000"]}"#, "args[1]: holds a NUL"),
            (r#"{"args": [7]}"#, "args[0]: invalid type"),
            (r#"{"env": {"STOKE_TOKEN": "x"}}"#, "env.STOKE_TOKEN: "),
            (r#"{"fileName": "../x"}"#, "fileName: "),
            (r#"{"name": "x"} trailing"#, "spec: "),
            (r#"{"volumes": [{"mountPath": "/a"}]}"#, "volumes[0]: needs exactly one"),
            (r#"{"volumes": [{"mountPath": "/stokehold/a", "claim": "c"}]}"#, "volumes[0].mountPath: "),
            (r#"{"driver": {"labels": {"app.kubernetes.io/component": "manager"}}}"#, "driver.labels: "),
            ("[]", "spec: must be a JSON object"),
        ] {
            assert!(fault(json).starts_with(start), "{json}: {}", fault(json));
        }
    }
}
