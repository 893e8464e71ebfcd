//! A SparkApplication's spec as one of ours. `docs/spark-operator.md` has the table of fields.

use std::cell::RefCell;
use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use serde_json::{Value, json};
use stokehold_manager_core::{Padding, PodTemplates};
use stokehold_protocol::spark::{self, Conf, Release};
use stokehold_protocol::{ExecutorRange, FileUrl, POD_FOLDER, Role, Runtime, Spec, SpecError};

use super::fields::{Fields, Read};
use super::pod::{Common, Pod};
use crate::controller::runs::Plan;
use crate::kubernetes::{SPARK_APPLICATION, sidecar_room};

const INSTANCES: &str = "spark.executor.instances";
const DYNAMIC: &str = "spark.dynamicAllocation.enabled";

/// Which object a spec is of.
pub struct Identity<'a> {
    pub name: &'a str,
    pub labels: &'a BTreeMap<String, String>,
    pub submission_id: &'a str,
}

/// `path` is where the spec lies in its object.
pub fn plan(path: &str, stated: &Value, identity: &Identity) -> Read<Plan> {
    if identity.name.len() > 63 {
        return Err(SpecError::new("metadata.name", "is longer than the 63 characters that its pods' labels can hold"));
    }
    let warnings = RefCell::default();
    let mut top = Fields::new(path.to_owned(), stated.clone(), &warnings)?;
    let mut spec = Spec { name: Some(identity.name.to_owned()), runtime: Some(Runtime::Spark), ..Spec::default() };
    spec.conf = top.or_default("sparkConf")?;
    read_program(&mut top, &mut spec)?;
    read_dependencies(top.part("deps")?, &mut spec.conf)?;
    let (mut driver, mut executor) = (top.part("driver")?, top.part("executor")?);
    let is_gang = !top.peek("batchScheduler").is_null();
    spec.executors =
        read_numbers(top.part("dynamicAllocation")?, executor.take("instances")?, is_gang, &mut spec.conf)?;

    let by_setting = spec.conf.remove("spark.kubernetes.driver.pod.name");
    let driver_name = driver.take("podName")?.or(by_setting).unwrap_or(format!("{}-driver", identity.name));
    let common = read_common(&mut top, &mut spec.conf)?;
    let mut pods = [
        Pod::read(Role::Driver, &mut driver, &common, &mut spec.conf)?,
        Pod::read(Role::Executor, &mut executor, &common, &mut spec.conf)?,
    ];
    let [driver_pod, executor_pod] = &mut pods;
    executor_pod.inherit(driver_pod);
    for name in common.volumes.iter().filter_map(|volume| volume["name"].as_str()) {
        if !driver_pod.has_volume(name) && !executor_pod.has_volume(name) {
            top.warn(&format!("volumes.{name}"), "no container mounts it");
        }
    }
    spec.image = driver_pod.image().or(executor_pod.image()).map(str::to_owned);
    label(driver_pod, Role::Driver, identity, &driver);
    label(executor_pod, Role::Executor, identity, &executor);
    let driver_spec = driver_pod.finish().map_err(|error| top.fault("driver", error))?;
    let executor_spec = executor_pod.finish().map_err(|error| top.fault("executor", error))?;
    [spec.driver, spec.executor] = pods.map(|pod| pod.placing);

    read_the_rest(&mut top, &mut driver, &mut executor)?;
    driver.finish().and(executor.finish()).and(top.finish())?;
    let padding =
        Padding { driver: sidecar_room(&driver_spec), executor: sidecar_room(&executor_spec), ..Padding::default() };
    let pods = PodTemplates {
        driver: json!(driver_spec),
        executor: json!(executor_spec),
        padding,
        driver_name: Some(driver_name),
    };
    Ok(Plan { spec, pods: Some(pods), warnings: warnings.into_inner() })
}

/// Names a field of our spec as a SparkApplication has it.
pub fn locate(field: &str) -> String {
    let own = match field.strip_prefix("conf.spark.").unwrap_or(field) {
        _ if field.starts_with("spec.") || field.starts_with("metadata.") => return field.to_owned(),
        "url" | "file" | "fileName" | "artifact" => "mainApplicationFile",
        "executors" | "executors.min" => "executor.instances",
        size @ ("driver.memory" | "executor.memory" | "driver.memoryOverhead" | "executor.memoryOverhead") => size,
        "driver.cpu" => "driver.cores",
        "executor.cpu" => "executor.cores",
        _ if field.starts_with("args") => return field.replacen("args", "spec.arguments", 1),
        _ if field.starts_with("driver") || field.starts_with("executor") || field == "mainClass" => field,
        _ if field.starts_with("conf.") => return field.replacen("conf", "spec.sparkConf", 1),
        _ => return format!("spec.sparkConf ({field})"),
    };
    format!("spec.{own}")
}

fn read_program(top: &mut Fields, spec: &mut Spec) -> Read<()> {
    let language: String = top.or_default("type")?;
    if language == "R" || top.or_default::<String>("pythonVersion")? == "2" {
        return Err(top.fault(
            if language == "R" { "type" } else { "pythonVersion" },
            "is not supported: only Java, Scala and Python 3 are",
        ));
    }
    let version = top.take::<String>("sparkVersion")?;
    if version.is_some_and(|version| !Release::of(&version).is_some_and(Release::is_supported)) {
        top.warn("sparkVersion", &format!("the image's Spark is used, and Stokehold runs {}", Release::SUPPORTED));
    }
    if top.take::<String>("mode")?.is_some_and(|mode| mode != "cluster") {
        top.warn("mode", "the driver always has a pod of its own");
    }
    let file: String = top.or_default("mainApplicationFile")?;
    let in_image = file.strip_prefix("file://").unwrap_or(&file);
    let url = if in_image.starts_with('/') { format!("local://{in_image}") } else { file };
    spec.url = Some(url.parse::<FileUrl>().map_err(|why| top.fault("mainApplicationFile", why))?);
    if language == "Python" {
        top.harmless(&["mainClass"], "a Python job has none");
    }
    spec.main_class = top.take("mainClass")?;
    spec.args = top.or_default("arguments")?;
    spec.env.extend(top.take("proxyUser")?.map(|user| ("HADOOP_PROXY_USER".to_owned(), user)));
    spec.conf.extend(
        top.or_default::<Conf>("hadoopConf")?.into_iter().map(|(name, value)| (format!("spark.hadoop.{name}"), value)),
    );
    // Spark on Kubernetes leaves a Python job this much beside its heap.
    let factor = top.take("memoryOverheadFactor")?.or(spec.conf.remove("spark.kubernetes.memoryOverheadFactor"));
    if let Some(factor) = factor.or((language == "Python").then(|| "0.4".to_owned())) {
        for role in Role::ALL {
            spec.conf.entry(format!("spark.{role}.memoryOverheadFactor")).or_insert(factor.clone());
        }
    }
    Ok(())
}

/// Spark gets these itself, as it does under the operator.
fn read_dependencies(mut deps: Fields, conf: &mut Conf) -> Read<()> {
    for (name, list) in [
        ("jars", spark::JARS),
        ("files", spark::FILES),
        ("pyFiles", spark::PYTHON_FILES),
        ("archives", spark::ARCHIVES),
        ("packages", "spark.jars.packages"),
        ("excludePackages", "spark.jars.excludes"),
        ("repositories", "spark.jars.repositories"),
    ] {
        for entry in deps.or_default::<Vec<String>>(name)? {
            // Executors find a Python file only if the driver serves it.
            let served =
                entry.strip_prefix("local://").filter(|_| name == "pyFiles").map(|path| format!("file://{path}"));
            spark::append(conf, list, &served.unwrap_or(entry));
        }
    }
    if conf.contains_key("spark.jars.packages") {
        // The pod's user may have no home.
        conf.entry("spark.jars.ivy".into()).or_insert(format!("{POD_FOLDER}/scratch/ivy"));
    }
    deps.finish()
}

/// An empty range leaves it to the settings: a number of instances is then a target, and the job starts with fewer.
fn read_numbers(mut dynamic: Fields, instances: Option<u32>, is_gang: bool, conf: &mut Conf) -> Read<ExecutorRange> {
    conf.extend(instances.map(|count| (INSTANCES.to_owned(), count.to_string())));
    if dynamic.or_default("enabled")? {
        conf.insert(DYNAMIC.into(), true.to_string());
        if dynamic.take("shuffleTrackingEnabled")? == Some(false) {
            dynamic.warn("shuffleTrackingEnabled", "nodes run no shuffle service, so shuffles are always tracked");
        }
        for (name, setting) in [
            ("initialExecutors", "initialExecutors"),
            ("minExecutors", "minExecutors"),
            ("maxExecutors", "maxExecutors"),
            ("shuffleTrackingTimeout", "shuffleTracking.timeout"),
        ] {
            conf.extend(
                dynamic
                    .take::<Value>(name)?
                    .map(|value| (format!("spark.dynamicAllocation.{setting}"), value.to_string())),
            );
        }
    }
    let others =
        ["initialExecutors", "minExecutors", "maxExecutors", "shuffleTrackingEnabled", "shuffleTrackingTimeout"];
    dynamic.harmless(&others, "dynamic allocation is not enabled");
    dynamic.finish()?;
    if conf.get(DYNAMIC).is_some_and(|enabled| enabled.trim().eq_ignore_ascii_case("true")) {
        return Ok(ExecutorRange::default());
    }
    let count = conf.entry(INSTANCES.into()).or_insert("1".into()).trim().parse().ok().filter(|_| is_gang);
    Ok(ExecutorRange { min: count, max: count })
}

fn read_common(top: &mut Fields, conf: &mut Conf) -> Read<Common> {
    let mut config_maps = Vec::new();
    for (name, path, variable) in [
        ("sparkConfigMap", "/etc/spark/conf", "SPARK_CONF_DIR"),
        ("hadoopConfigMap", "/etc/hadoop/conf", "HADOOP_CONF_DIR"),
    ] {
        config_maps.extend(top.take(name)?.map(|map| (map, path, variable)));
    }
    let mut setting = |name: &str| conf.remove(&format!("spark.kubernetes.container.image{name}"));
    let by_setting =
        setting(".pullSecrets").map(|list| Vec::from_iter(list.split(',').map(|name| name.trim().to_owned())));
    Ok(Common {
        image: top.take("image")?.or(setting("")),
        pull_policy: top.take("imagePullPolicy")?.or(setting(".pullPolicy")),
        pull_secrets: top.take("imagePullSecrets")?.or(by_setting).unwrap_or_default(),
        volumes: serde_json::from_value(top.take_as::<Vec<core::Volume>>("volumes")?.unwrap_or_default())
            .unwrap_or_default(),
        config_maps,
        node_selector: top.or_default("nodeSelector")?,
    })
}

/// The operator's clients find pods by these. The object's own labels pass on to its pods too.
fn label(pod: &mut Pod, role: Role, identity: &Identity, fields: &Fields) {
    let labels = &mut pod.placing.labels;
    for (name, _) in labels.extract_if(.., |name, _| Spec::reserves_label(name)) {
        fields.warn(&format!("labels.{name}"), "Stokehold knows its pods by that label");
    }
    for (name, value) in identity.labels.iter().filter(|(name, _)| !Spec::reserves_label(name)) {
        labels.entry(name.clone()).or_insert(value.clone());
    }
    let own = [
        ("spark-role", role.as_str()),
        ("spark-app-name", identity.name),
        (SPARK_APPLICATION, identity.name),
        ("sparkoperator.k8s.io/launched-by-spark-operator", "true"),
        ("sparkoperator.k8s.io/submission-id", identity.submission_id),
    ];
    labels.extend(own.map(|(name, value)| (name.to_owned(), value.to_owned())));
}

/// What the controller reads for itself, and what has no part in a run.
fn read_the_rest(top: &mut Fields, driver: &mut Fields, executor: &mut Fields) -> Read<()> {
    let mut restart = top.part("restartPolicy")?;
    let as_failure = "a pod that Kubernetes refuses counts against onFailureRetries";
    restart.harmless(&["onSubmissionFailureRetries", "onSubmissionFailureRetryInterval"], as_failure);
    restart.take::<String>("type")?;
    restart.take::<u32>("onFailureRetries")?;
    restart.take::<u64>("onFailureRetryInterval")?;
    restart.finish()?;
    top.take::<bool>("suspend")?;
    top.take::<i64>("timeToLiveSeconds")?;

    top.harmless(
        &["batchScheduler", "batchSchedulerOptions"],
        "Stokehold admits the gang itself, in the namespace's queue",
    );
    top.harmless(&["failureRetries", "retryInterval"], "as under the operator, only restartPolicy counts");
    top.harmless(&["monitoring"], "no exporter is added; use Spark's own spark.metrics settings");
    top.harmless(&["sparkUIOptions"], "no Service or Ingress is made; the UI is on the driver's port 4040");
    top.harmless(&["driverPodDisruptionBudget"], "a drain waits for the driver without one");
    top.refuse("driverIngressOptions", "make a Service that selects the driver's labels")?;
    driver.harmless(&["serviceAnnotations", "serviceLabels"], "the driver needs no Service");
    driver.harmless(&["kubernetesMaster"], "the driver does not call Kubernetes");
    if executor.take("deleteOnTermination")? == Some(false) {
        executor.warn("deleteOnTermination", "executors' pods are deleted, and `stoke logs` keeps their logs");
    }
    Ok(())
}
