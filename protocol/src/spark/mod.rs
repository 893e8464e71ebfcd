//! How Spark's settings and the spec's fields correspond.
//!
//! [`adopt`] moves what the settings say into the fields that are open. Once the spec is whole, [`settle`] writes the
//! fields back as settings, so that Spark and the manager agree.

mod kubernetes;
mod release;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use crate::spec::require;
use crate::{Cpu, ExecutorRange, Memory, Role, Spec, SpecError};
pub use release::Release;

/// What the adapter is called in a driver's folder.
pub const ADAPTER: &str = "stokehold-spark.jar";

pub const JARS: &str = "spark.jars";
pub const PYTHON_FILES: &str = "spark.submit.pyFiles";
pub const FILES: &str = "spark.files";
pub const ARCHIVES: &str = "spark.archives";
/// The settings that list files, with commas between. An entry may be the name of one of the application's files.
pub const FILE_LISTS: [&str; 4] = [JARS, PYTHON_FILES, FILES, ARCHIVES];

const MASTER_ENV: &str = "spark.yarn.appMasterEnv.";
const INSTANCES: &str = "spark.executor.instances";
const DYNAMIC: &str = "spark.dynamicAllocation.enabled";
const DYNAMIC_MIN: &str = "spark.dynamicAllocation.minExecutors";
const DYNAMIC_MAX: &str = "spark.dynamicAllocation.maxExecutors";

/// The share of the heap that both roles get as overhead, unless a role has a factor of its own.
const POD_FACTOR: &str = "spark.kubernetes.memoryOverheadFactor";

const DEFAULT_HEAP: Memory = Memory::mebibytes(1024);
/// Spark refuses to start with less.
const MIN_HEAP: Memory = Memory::mebibytes(450);

pub type Conf = BTreeMap<String, String>;

/// Fills the spec's open fields from its settings. A container's `memory` is then its heap.
pub fn adopt(spec: &mut Spec) -> Result<(), SpecError> {
    kubernetes::adopt(spec)?;
    let conf = &spec.conf;
    for (name, value) in conf.iter().filter_map(|(key, value)| Some((key.strip_prefix(MASTER_ENV)?, value))) {
        spec.env.entry(name.to_owned()).or_insert(value.as_str().into());
    }
    spec.name = spec.name.take().or(get(conf, "spark.app.name")?);
    spec.queue = spec.queue.take().or(get(conf, "spark.stokehold.queue")?).or(get(conf, "spark.yarn.queue")?);
    spec.priority = spec.priority.or(get(conf, "spark.stokehold.priority")?);
    for (role, container) in [(Role::Driver, &mut spec.driver), (Role::Executor, &mut spec.executor)] {
        container.cpu = container.cpu.or(get(conf, &format!("spark.{role}.cores"))?);
        container.memory = container.memory.or(size(conf, &format!("spark.{role}.memory"), "m")?);
    }
    if spec.executors == ExecutorRange::default() {
        // As on YARN, a fixed number is a target, and the job starts with fewer rather than wait for them all.
        spec.executors = match flag(conf, DYNAMIC)? {
            Some(false) => ExecutorRange { min: None, max: get(conf, INSTANCES)? },
            None if conf.contains_key(INSTANCES) => ExecutorRange { min: None, max: get(conf, INSTANCES)? },
            _ => ExecutorRange { min: get(conf, DYNAMIC_MIN)?, max: get(conf, DYNAMIC_MAX)? },
        };
    }
    Ok(())
}

/// Makes the settings say what the spec does, and adds Spark's overhead to each container's `memory`. Call it once.
pub fn settle(spec: &mut Spec) -> Result<(), SpecError> {
    if is_python(spec) && spec.image.is_some() {
        leave_room_for_python(&mut spec.conf);
    }
    for (role, container) in [(Role::Driver, &mut spec.driver), (Role::Executor, &mut spec.executor)] {
        let heap = container.memory.unwrap_or(DEFAULT_HEAP);
        let problem = format!("is Spark's heap, and {heap} is below the {MIN_HEAP} that Spark needs");
        require(heap >= MIN_HEAP, &format!("{role}.memory"), &problem)?;
        let heap = heap.0.div_ceil(1 << 20);
        let total = heap.saturating_add(beside_the_heap(&spec.conf, role, heap)?);
        container.memory = Some(Memory(total.saturating_mul(1 << 20)));
        spec.conf.insert(format!("spark.{role}.memory"), format!("{heap}m"));
    }
    let cores = spec.executor.cpu.unwrap_or(Cpu::cores(1)).slots();
    spec.conf.entry("spark.executor.cores".into()).or_insert(cores.to_string());
    spec.conf.extend(spec.name.clone().map(|name| ("spark.app.name".into(), name)));
    // Nodes run none, and dynamic allocation tracks shuffles without it.
    spec.conf.insert("spark.shuffle.service.enabled".into(), false.to_string());
    settle_executors(spec.executors, &mut spec.conf)?;
    list_files(spec)
}

/// Python's processes count against a pod's limit, so Spark's own Kubernetes backend leaves them this much.
pub fn leave_room_for_python(conf: &mut Conf) {
    conf.entry(POD_FACTOR.into()).or_insert("0.4".into());
}

/// In MiB, by Spark's rules. The adapter sizes executors by the same.
fn beside_the_heap(conf: &Conf, role: Role, heap: u64) -> Result<u64, SpecError> {
    let mebibytes = |name: &str, unit| Ok::<_, SpecError>(size(conf, name, unit)?.map(|size| size.0 >> 20));
    let factor = share(conf, &format!("spark.{role}.memoryOverheadFactor"))?.or(share(conf, POD_FACTOR)?);
    let factor = factor.unwrap_or(0.1);
    let least = mebibytes(&format!("spark.{role}.minMemoryOverhead"), "m")?.unwrap_or(384);
    let usual = least.max((heap as f64 * factor) as u64);
    let mut parts = vec![mebibytes(&format!("spark.{role}.memoryOverhead"), "m")?.unwrap_or(usual)];
    if role == Role::Executor {
        parts.extend(mebibytes("spark.executor.pyspark.memory", "m")?);
        if flag(conf, "spark.memory.offHeap.enabled")? == Some(true) {
            parts.extend(mebibytes("spark.memory.offHeap.size", "b")?);
        }
    }
    Ok(parts.into_iter().fold(0, u64::saturating_add))
}

fn settle_executors(range: ExecutorRange, conf: &mut Conf) -> Result<(), SpecError> {
    let min = range.min.unwrap_or(range.reserved());
    let fixed = range.max == Some(min);
    let dynamic = range.max != Some(0) && flag(conf, DYNAMIC)?.unwrap_or(!fixed && !conf.contains_key(INSTANCES));
    conf.insert(DYNAMIC.into(), dynamic.to_string());
    if dynamic {
        conf.insert(DYNAMIC_MIN.into(), min.to_string());
        conf.extend(range.max.map(|max| (DYNAMIC_MAX.into(), max.to_string())));
    } else if let Some(max) = range.max.filter(|max| *max > 0 && (fixed || !conf.contains_key(INSTANCES))) {
        conf.insert(INSTANCES.into(), max.to_string());
    }
    Ok(())
}

fn is_python(spec: &Spec) -> bool {
    spec.program_name().ends_with(".py")
}

/// Puts each file that no setting lists into the list that its name suggests.
fn list_files(spec: &mut Spec) -> Result<(), SpecError> {
    let is_python = is_python(spec);
    for (at, file) in spec.files.iter().enumerate() {
        let name = file.name.as_str();
        let usable = !name.contains([',', '#']) && name == name.trim() && name != ADAPTER;
        require(usable, &format!("files[{at}].name"), &format!("Spark cannot take a file called {name:?}"))?;
        if FILE_LISTS.iter().any(|list| entries(&spec.conf, list).any(|(listed, _)| listed == name)) {
            continue;
        }
        let list = match name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase()).as_deref() {
            Some("jar") => JARS,
            Some("py" | "zip" | "egg" | "whl") if is_python => PYTHON_FILES,
            _ => FILES,
        };
        append(&mut spec.conf, list, name);
    }
    Ok(())
}

/// The entries of one of the [`FILE_LISTS`], each with what follows its `#`.
pub fn entries<'a>(conf: &'a Conf, list: &str) -> impl Iterator<Item = (&'a str, Option<&'a str>)> + use<'a> {
    let entries = conf.get(list).into_iter().flat_map(|list| list.split(',')).map(str::trim);
    let split = |entry: &'a str| entry.split_once('#').map_or((entry, None), |(file, alias)| (file, Some(alias)));
    entries.filter(|entry| !entry.is_empty()).map(split)
}

pub fn append(conf: &mut Conf, list: &str, entry: &str) {
    let list = conf.entry(list.to_owned()).or_default();
    list.extend([if list.is_empty() { "" } else { "," }, entry]);
}

/// Reads an amount of memory as Spark does: every unit is binary, and a bare number is in `unit`.
pub fn parse_size(text: &str, unit: &str) -> Result<Memory, crate::ParseError> {
    let text = text.trim().to_ascii_lowercase();
    if text.ends_with(|last: char| last.is_ascii_digit()) { text + unit } else { text }.parse()
}

fn size(conf: &Conf, name: &str, unit: &str) -> Result<Option<Memory>, SpecError> {
    conf.get(name).map(|text| parse_size(text, unit).map_err(|error| fault(name, error))).transpose()
}

fn share(conf: &Conf, name: &str) -> Result<Option<f64>, SpecError> {
    match get::<f64>(conf, name)? {
        Some(share) if !share.is_finite() || share < 0.0 => Err(fault(name, "must be a number from 0 up, such as 0.4")),
        share => Ok(share),
    }
}

fn flag(conf: &Conf, name: &str) -> Result<Option<bool>, SpecError> {
    let parse = |text: &String| text.trim().to_ascii_lowercase().parse();
    conf.get(name).map(|text| parse(text).map_err(|_| fault(name, "must be true or false"))).transpose()
}

fn get<T: FromStr<Err: Display>>(conf: &Conf, name: &str) -> Result<Option<T>, SpecError> {
    conf.get(name).map(|text| text.trim().parse().map_err(|error| fault(name, error))).transpose()
}

fn fault(name: &str, problem: impl Display) -> SpecError {
    SpecError::new(format!("conf.{name}"), problem.to_string())
}
