//! The driver's or the executors' part of a SparkApplication, as a PodSpec and as Spark's settings.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use serde::Deserialize;
use serde_json::{Value, json};
use stokehold_protocol::spark::{self, Conf};
use stokehold_protocol::{ContainerSpec, POD_FOLDER, Role, Toleration};

use super::fields::{Fields, Read};

type Texts = BTreeMap<String, String>;

/// What the top of the spec says for both roles.
pub struct Common {
    pub image: Option<String>,
    pub pull_policy: Option<String>,
    pub pull_secrets: Vec<String>,
    pub volumes: Vec<Value>,
    /// Each with where it is mounted, and the variable that names that folder.
    pub config_maps: Vec<(String, &'static str, &'static str)>,
    pub node_selector: Texts,
}

#[derive(Default)]
pub struct Pod {
    /// A PodSpec without its containers.
    spec: Value,
    main: Value,
    limits: Texts,
    sidecars: Vec<Value>,
    /// What the manager's own scheduler needs to know.
    pub placing: ContainerSpec,
}

#[derive(Deserialize)]
struct Mounted {
    name: String,
    path: String,
    #[serde(rename = "secretType", default)]
    secret_type: String,
}

fn append(list: &mut Value, items: impl IntoIterator<Item = Value>) {
    let all = Vec::from_iter(items_of(list.take()).into_iter().chain(items));
    *list = if all.is_empty() { Value::Null } else { all.into() };
}

fn items_of(list: Value) -> Vec<Value> {
    if let Value::Array(items) = list { items } else { Vec::new() }
}

fn set(field: &mut Value, value: Option<impl Into<Value>>) {
    value.into_iter().for_each(|value| *field = value.into());
}

impl Pod {
    /// The role's own fields go over its template, as under the operator.
    pub fn read(role: Role, fields: &mut Fields, common: &Common, conf: &mut Conf) -> Read<Self> {
        let mut pod = Self { spec: json!({}), main: json!({}), ..Self::default() };
        pod.read_template(role, fields.part("template")?, conf)?;
        pod.main["name"] = format!("spark-kubernetes-{role}").into();
        let by_setting = conf.remove(&format!("spark.kubernetes.{role}.container.image"));
        set(&mut pod.main["image"], fields.take::<String>("image")?.or(by_setting).or(common.image.clone()));
        set(&mut pod.main["imagePullPolicy"], common.pull_policy.clone());
        append(&mut pod.spec["imagePullSecrets"], common.pull_secrets.iter().map(|name| json!({"name": name})));
        pod.read_size(role, fields, conf)?;
        pod.read_environment(fields)?;
        pod.read_placement(fields, common)?;
        let account = conf.remove(&format!("spark.kubernetes.authenticate.{role}.serviceAccountName"));
        set(&mut pod.spec["serviceAccountName"], account);
        pod.read_surroundings(fields)?;
        pod.read_volumes(fields, common)?;
        pod.check_names(fields).map(|()| pod)
    }

    pub fn image(&self) -> Option<&str> {
        self.main["image"].as_str()
    }

    pub fn has_volume(&self, name: &str) -> bool {
        self.spec["volumes"].as_array().is_some_and(|volumes| volumes.iter().any(|volume| volume["name"] == name))
    }

    /// As in Spark, executors have the driver's service account unless they name one.
    pub fn inherit(&mut self, driver: &Self) {
        if self.spec["serviceAccountName"].is_null() {
            self.spec["serviceAccountName"] = driver.spec["serviceAccountName"].clone();
        }
    }

    /// Sidecars are of Kubernetes' own kind, which ends with the program, so that the pod finishes.
    pub fn finish(&mut self) -> serde_json::Result<core::PodSpec> {
        let mut spec = self.spec.take();
        self.sidecars.iter_mut().for_each(|sidecar| sidecar["restartPolicy"] = "Always".into());
        append(&mut spec["initContainers"], std::mem::take(&mut self.sidecars));
        if spec["serviceAccountName"].is_string() && spec["automountServiceAccountToken"].is_null() {
            spec["automountServiceAccountToken"] = true.into();
        }
        spec["containers"] = json!([self.main]);
        // The chart's default would keep such a container from starting.
        let allow_root = |owner: &mut Value| {
            if owner["securityContext"]["runAsUser"] == 0 && owner["securityContext"]["runAsNonRoot"].is_null() {
                owner["securityContext"]["runAsNonRoot"] = false.into();
            }
        };
        allow_root(&mut spec);
        for list in ["containers", "initContainers"] {
            spec[list].as_array_mut().into_iter().flatten().for_each(allow_root);
        }
        serde_json::from_value(spec)
    }

    fn read_template(&mut self, role: Role, mut template: Fields, conf: &mut Conf) -> Read<()> {
        let (mut metadata, mut spec) = (template.part("metadata")?, template.part("spec")?);
        (self.placing.labels, self.placing.annotations) =
            (metadata.or_default("labels")?, metadata.or_default("annotations")?);
        metadata.harmless(&["name", "namespace", "generateName", "creationTimestamp"], "Stokehold names the pods");
        template.harmless(&["apiVersion", "kind"], "a template is always a pod's");
        metadata.finish().and(template.finish())?;

        let named = conf.remove(&format!("spark.kubernetes.{role}.podTemplateContainerName"));
        let (named, containers) = (named.unwrap_or(format!("spark-kubernetes-{role}")), spec.parts("containers")?);
        let main = containers.iter().position(|container| *container.peek("name") == named).unwrap_or(0);
        for (at, mut container) in containers.into_iter().enumerate() {
            if at != main {
                self.sidecars.push(container.rest_as::<core::Container>()?);
                continue;
            }
            container.harmless(&["command", "args", "workingDir"], "Stokehold starts Spark itself");
            self.read_template_resources(container.part("resources")?)?;
            self.main = container.rest_as::<core::Container>()?;
        }
        (self.placing.node_selector, self.placing.tolerations) =
            (spec.or_default("nodeSelector")?, tolerations(&mut spec)?);
        spec.refuse("nodeName", "use a nodeSelector on kubernetes.io/hostname")?;
        spec.refuse("resources", "the role's cores and memory set the size")?;
        spec.refuse("schedulingGates", "the queue decides when pods start")?;
        spec.harmless(&["restartPolicy", "schedulerName"], "Stokehold places and restarts the pods");
        let account = spec.take::<String>("serviceAccount")?;
        self.spec = spec.rest_as::<core::PodSpec>()?;
        if self.spec["serviceAccountName"].is_null() {
            set(&mut self.spec["serviceAccountName"], account);
        }
        Ok(())
    }

    fn read_template_resources(&mut self, mut resources: Fields) -> Read<()> {
        for side in ["requests", "limits"] {
            for (name, amount) in resources.or_default::<BTreeMap<String, Value>>(side)? {
                let (path, amount) =
                    (format!("{side}.{name}"), amount.as_str().map_or(amount.to_string(), str::to_owned));
                match name.as_str() {
                    "cpu" if side == "limits" => _ = self.limits.insert(name, amount),
                    "cpu" | "memory" => resources.warn(&path, "as in Spark, the role's cores and memory set the size"),
                    "ephemeral-storage" => {
                        self.placing.disk = Some(amount.parse().map_err(|why| resources.fault(&path, why))?)
                    }
                    _ => {
                        _ = self
                            .placing
                            .extended
                            .insert(name, amount.parse().map_err(|why| resources.fault(&path, why))?)
                    }
                }
            }
        }
        resources.finish()
    }

    fn read_size(&mut self, role: Role, fields: &mut Fields, conf: &mut Conf) -> Read<()> {
        conf.extend(fields.take::<u32>("cores")?.map(|cores| (format!("spark.{role}.cores"), cores.to_string())));
        for (name, setting) in
            [("memory", "memory"), ("memoryOverhead", "memoryOverhead"), ("javaOptions", "extraJavaOptions")]
        {
            conf.extend(fields.take(name)?.map(|value| (format!("spark.{role}.{setting}"), value)));
        }
        self.placing.cpu = fields.take("coreRequest")?;
        let by_setting = conf.remove(&format!("spark.kubernetes.{role}.limit.cores"));
        self.limits.extend(fields.take("coreLimit")?.or(by_setting).map(|limit| ("cpu".to_owned(), limit)));
        if let Some(limit) = fields.take::<String>("memoryLimit")? {
            let limit = spark::parse_size(&limit, "m").map_err(|why| fields.fault("memoryLimit", why))?;
            self.limits.insert("memory".to_owned(), limit.0.to_string());
        }
        self.main["resources"] = json!({"limits": self.limits});
        let mut gpu = fields.part("gpu")?;
        self.placing.extended.extend(gpu.take("name")?.zip(gpu.take::<u64>("quantity")?));
        gpu.finish()
    }

    fn read_environment(&mut self, fields: &mut Fields) -> Read<()> {
        let plain = fields
            .or_default::<Texts>("envVars")?
            .into_iter()
            .map(|(name, value)| json!({"name": name, "value": value}));
        let secret = fields.or_default::<BTreeMap<String, Value>>("envSecretKeyRefs")?.into_iter();
        let secret = secret.map(|(name, source)| json!({"name": name, "valueFrom": {"secretKeyRef": source}}));
        append(&mut self.main["env"], plain.chain(secret));
        append(&mut self.main["env"], fields.take_as::<Vec<core::EnvVar>>("env")?.into_iter().flat_map(items_of));
        append(
            &mut self.main["envFrom"],
            fields.take_as::<Vec<core::EnvFromSource>>("envFrom")?.into_iter().flat_map(items_of),
        );
        Ok(())
    }

    fn read_placement(&mut self, fields: &mut Fields, common: &Common) -> Read<()> {
        self.placing
            .node_selector
            .extend(common.node_selector.clone().into_iter().chain(fields.or_default::<Texts>("nodeSelector")?));
        self.placing.tolerations.extend(tolerations(fields)?);
        self.placing.labels.extend(fields.or_default::<Texts>("labels")?);
        self.placing.annotations.extend(fields.or_default::<Texts>("annotations")?);
        set(&mut self.spec["affinity"], fields.take_as::<core::Affinity>("affinity")?);
        set(&mut self.spec["priorityClassName"], fields.take::<String>("priorityClassName")?);
        fields.harmless(&["schedulerName"], "Stokehold places the pods");
        Ok(())
    }

    fn read_surroundings(&mut self, fields: &mut Fields) -> Read<()> {
        set(&mut self.spec["serviceAccountName"], fields.take::<String>("serviceAccount")?);
        set(&mut self.spec["securityContext"], fields.take_as::<core::PodSecurityContext>("podSecurityContext")?);
        set(&mut self.main["securityContext"], fields.take_as::<core::SecurityContext>("securityContext")?);
        set(&mut self.main["lifecycle"], fields.take_as::<core::Lifecycle>("lifecycle")?);
        set(&mut self.spec["dnsConfig"], fields.take_as::<core::PodDNSConfig>("dnsConfig")?);
        set(&mut self.spec["shareProcessNamespace"], fields.take::<bool>("shareProcessNamespace")?);
        set(&mut self.spec["terminationGracePeriodSeconds"], fields.take::<i64>("terminationGracePeriodSeconds")?);
        let is_on_host = fields.take::<bool>("hostNetwork")?;
        set(&mut self.spec["hostNetwork"], is_on_host);
        set(&mut self.spec["dnsPolicy"], (is_on_host == Some(true)).then_some("ClusterFirstWithHostNet"));
        let list = |found: Option<Value>| found.into_iter().flat_map(items_of);
        append(&mut self.spec["hostAliases"], list(fields.take_as::<Vec<core::HostAlias>>("hostAliases")?));
        append(&mut self.main["ports"], list(fields.take_as::<Vec<core::ContainerPort>>("ports")?));
        append(&mut self.spec["initContainers"], list(fields.take_as::<Vec<core::Container>>("initContainers")?));
        self.sidecars.extend(list(fields.take_as::<Vec<core::Container>>("sidecars")?));
        Ok(())
    }

    fn read_volumes(&mut self, fields: &mut Fields, common: &Common) -> Read<()> {
        append(
            &mut self.main["volumeMounts"],
            fields.take_as::<Vec<core::VolumeMount>>("volumeMounts")?.into_iter().flat_map(items_of),
        );
        let mounts_of = |container: &Value| items_of(container["volumeMounts"].clone());
        let others = items_of(self.spec["initContainers"].clone()).into_iter().chain(self.sidecars.clone());
        let uses = |container: Value| [mounts_of(&container), items_of(container["volumeDevices"].clone())].concat();
        let mounts = Vec::from_iter(others.chain([self.main.clone()]).flat_map(uses));
        let used = common.volumes.iter().filter(|volume| mounts.iter().any(|mount| mount["name"] == volume["name"]));
        append(&mut self.spec["volumes"], used.cloned());

        let is_scratch =
            |mount: &Value| mount["name"].as_str().is_some_and(|name| name.starts_with("spark-local-dir-"));
        let scratch = Vec::from_iter(mounts_of(&self.main).into_iter().filter(is_scratch));
        if !scratch.is_empty() {
            self.set_variable(
                "SPARK_LOCAL_DIRS",
                &Vec::from_iter(scratch.iter().filter_map(|it| it["mountPath"].as_str())).join(","),
            );
        }
        for (name, path, variable) in &common.config_maps {
            self.mount(json!({"configMap": {"name": name}}), path);
            self.set_variable(variable, path);
        }
        for Mounted { name, path, .. } in fields.or_default::<Vec<_>>("configMaps")? {
            self.mount(json!({"configMap": {"name": name}}), &path);
        }
        for Mounted { name, path, secret_type } in fields.or_default::<Vec<_>>("secrets")? {
            self.mount(json!({"secret": {"secretName": name}}), &path);
            match secret_type.as_str() {
                "GCPServiceAccount" => self.set_variable("GOOGLE_APPLICATION_CREDENTIALS", &format!("{path}/key.json")),
                "HadoopDelegationToken" => {
                    self.set_variable("HADOOP_TOKEN_FILE_LOCATION", &format!("{path}/hadoop.token"))
                }
                "" | "Generic" => {}
                other => fields.warn(&format!("secrets.{name}.secretType"), &format!("{other} sets no variable")),
            }
        }
        Ok(())
    }

    fn mount(&mut self, mut volume: Value, path: &str) {
        volume["name"] = format!("mounted-{}", self.main["volumeMounts"].as_array().map_or(0, Vec::len)).into();
        append(&mut self.main["volumeMounts"], [json!({"name": volume["name"], "mountPath": path})]);
        append(&mut self.spec["volumes"], [volume]);
    }

    fn set_variable(&mut self, name: &str, value: &str) {
        append(&mut self.main["env"], [json!({"name": name, "value": value})]);
    }

    /// What has one of the manager's own names would take its place in the pod.
    fn check_names(&self, fields: &Fields) -> Read<()> {
        let texts = |list: &Value, field: &str| {
            Vec::from_iter(
                list.as_array().into_iter().flatten().filter_map(|item| Some(item[field].as_str()?.to_owned())),
            )
        };
        let containers =
            [texts(&self.spec["initContainers"], "name"), texts(&self.sidecars.clone().into(), "name")].concat();
        let taken = [
            ("env", texts(&self.main["env"], "name").into_iter().find(|name| name.starts_with("STOKE_"))),
            (
                "volumeMounts",
                texts(&self.main["volumeMounts"], "mountPath")
                    .into_iter()
                    .find(|it| std::path::Path::new(it).starts_with(POD_FOLDER)),
            ),
            (
                "volumeMounts",
                texts(&self.spec["volumes"], "name")
                    .into_iter()
                    .find(|name| ["stokehold", "stokehold-ca"].contains(&&**name)),
            ),
            ("initContainers", containers.into_iter().find(|name| name == "supervisor")),
        ];
        let mut faults = taken
            .into_iter()
            .filter_map(|(field, name)| Some(fields.fault(field, format!("{} is Stokehold's own", name?))));
        faults.next().map_or(Ok(()), Err)
    }
}

fn tolerations(fields: &mut Fields) -> Read<Vec<Toleration>> {
    let read = |mut one: Fields| {
        let (key, operator, value) = (one.or_default("key")?, one.or_default("operator")?, one.or_default("value")?);
        let toleration = Toleration {
            key,
            operator,
            value,
            effect: one.take("effect")?,
            toleration_seconds: one.take("tolerationSeconds")?,
        };
        one.finish().map(|()| toleration)
    };
    fields.parts("tolerations")?.into_iter().map(read).collect()
}
