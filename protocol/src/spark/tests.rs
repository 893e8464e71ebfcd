use serde_json::{Value, json};

use super::*;

fn adopted(spec: Value) -> Result<Spec, SpecError> {
    let mut spec = serde_json::from_value(spec).unwrap();
    adopt(&mut spec).map(|()| spec)
}

fn settled(spec: Value) -> Result<Spec, SpecError> {
    let mut spec = adopted(spec)?;
    settle(&mut spec).map(|()| spec)
}

#[test]
fn memory_is_the_heap_and_sparks_overhead_comes_on_top() {
    let off_heap = json!({"spark.memory.offHeap.enabled": " True", "spark.memory.offHeap.size": "1073741824",
        "spark.executor.pyspark.memory": "100", "spark.executor.memoryOverhead": "1G"});
    for (spec, heap, booked) in [
        (json!({}), "1024m", 1408),
        (json!({"executor": {"memory": "512m"}, "conf": {"spark.executor.memory": "2g"}}), "512m", 896),
        (json!({"conf": {"spark.executor.memory": "10G"}}), "10240m", 11264),
        (
            json!({"conf": {"spark.executor.memory": "2000", "spark.executor.memoryOverheadFactor": "0.4"}}),
            "2000m",
            2800,
        ),
        (json!({"conf": off_heap}), "1024m", 3172),
    ] {
        let spec = settled(spec).unwrap();
        assert_eq!(spec.conf["spark.executor.memory"], heap);
        assert_eq!(spec.executor_resources().memory, Memory::mebibytes(booked));
        assert_eq!(spec.driver_resources().memory, Memory::mebibytes(1408));
    }
}

#[test]
fn python_on_pods_gets_the_overhead_that_sparks_kubernetes_backend_gives_it() {
    let own = "spark.executor.memoryOverheadFactor";
    for (file, image, conf, booked, told) in [
        ("job.py", Some("spark"), json!({}), [1433, 1433], Some("0.4")),
        ("job.py", None, json!({"spark.kubernetes.container.image": "spark"}), [1433, 1433], Some("0.4")),
        ("job.py", None, json!({}), [1408, 1408], None),
        ("job.jar", Some("spark"), json!({}), [1408, 1408], None),
        ("job.jar", Some("spark"), json!({POD_FACTOR: "1"}), [2048, 2048], Some("1")),
        ("job.py", Some("spark"), json!({POD_FACTOR: "0"}), [1408, 1408], Some("0")),
        ("job.py", Some("spark"), json!({POD_FACTOR: "1", own: "0.5"}), [2048, 1536], Some("1")),
        ("job.py", Some("spark"), json!({"spark.driver.memoryOverhead": "100"}), [1124, 1433], Some("0.4")),
    ] {
        let spec = settled(json!({"fileName": file, "image": image, "conf": conf})).unwrap();
        assert_eq!(
            [Role::Driver, Role::Executor].map(|role| spec.resources_of(role).memory),
            booked.map(Memory::mebibytes),
            "{conf}"
        );
        assert_eq!(spec.conf.get(POD_FACTOR).map(String::as_str), told);
    }
}

#[test]
fn spark_3_5_and_every_spark_4_are_supported() {
    let supported = |version| Release::of(version).is_some_and(Release::is_supported);
    assert!(["3.5", "3.5.10", "3.5.1-amzn-0", "4", "4.0.0-preview2", "4.3.0"].into_iter().all(supported));
    assert!(!["2.4.8", "3", "3.4.4", "3.50.0", "5.0.0", "40.0", "latest", ""].into_iter().any(supported));
}

#[test]
fn a_range_is_dynamic_allocation_and_a_number_is_not() {
    for (spec, range, settings) in [
        (json!({}), (None, None), "true 1 - -"),
        (json!({"executors": {"min": 0, "max": 8}}), (Some(0), Some(8)), "true 0 8 -"),
        (json!({"executors": {"min": 3, "max": 3}, "conf": {INSTANCES: "9"}}), (Some(3), Some(3)), "false - - 3"),
        (json!({"conf": {INSTANCES: "9"}}), (None, Some(9)), "false - - 9"),
        (json!({"conf": {INSTANCES: "2", DYNAMIC: "true", DYNAMIC_MAX: "5"}}), (None, Some(5)), "true 1 5 2"),
        (json!({"executors": {"max": 4}, "conf": {DYNAMIC: "false"}}), (None, Some(4)), "false - - 4"),
        (json!({"executors": {"max": 0}}), (None, Some(0)), "false - - -"),
    ] {
        let spec = settled(spec).unwrap();
        let found = [DYNAMIC, DYNAMIC_MIN, DYNAMIC_MAX, INSTANCES].map(|name| spec.conf.get(name).map_or("-", |v| v));
        assert_eq!(((spec.executors.min, spec.executors.max), found.join(" ").as_str()), (range, settings));
    }
}

#[test]
fn a_file_joins_the_list_that_its_name_suggests_unless_one_has_it() {
    let names = ["lib.JAR", "deps.zip", "data.csv", "env.zip"];
    let files = names.map(|name| json!({"name": name, "url": "s3://bucket/file"}));
    let conf = json!({ARCHIVES: "env.zip#env", JARS: "s3a://bucket/other.jar"});
    let spec = settled(json!({"fileName": "job.py", "files": files, "conf": conf})).unwrap();
    let lists = FILE_LISTS.map(|list| spec.conf[list].as_str());
    assert_eq!(lists, ["s3a://bucket/other.jar,lib.JAR", "deps.zip", "data.csv", "env.zip#env"]);
}

#[test]
fn kubernetes_settings_become_fields_once_and_the_rest_stay() {
    let spec = adopted(json!({"conf": {
        "spark.kubernetes.container.image": "spark:4",
        "spark.kubernetes.authenticate.driver.serviceAccountName": "etl",
        "spark.kubernetes.node.selector.example.com/pool": "batch",
        "spark.kubernetes.executor.node.selector.example.com/pool": "spot",
        "spark.kubernetes.driver.secrets.keys": "/keys",
        "spark.kubernetes.executor.secrets.keys": "/keys",
        "spark.kubernetes.executor.secretKeyRef.PASSWORD": "db:password",
        "spark.kubernetes.executor.request.cores": "500m",
        "spark.kubernetes.driver.label.team": "data",
        "spark.kubernetes.namespace": "spark",
    }}))
    .unwrap();
    let expected = json!({
        "image": "spark:4",
        "serviceAccount": "etl",
        "driver": {"nodeSelector": {"example.com/pool": "batch"}, "labels": {"team": "data"}},
        "executor": {"nodeSelector": {"example.com/pool": "spot"}, "cpu": "500m"},
        "volumes": [{"mountPath": "/keys", "secret": "keys"}],
        "secretEnv": [{"secret": "db", "key": "password", "name": "PASSWORD"}],
        "conf": {"spark.kubernetes.namespace": "spark"},
    });
    assert_eq!(spec.stated(), expected);
    assert_eq!(adopted(expected).unwrap(), spec);
}

#[test]
fn every_fault_names_its_setting() {
    let images =
        json!({"spark.kubernetes.driver.container.image": "a", "spark.kubernetes.executor.container.image": "b"});
    for (spec, start) in [
        (json!({"conf": {"spark.driver.memory": "lots"}}), "conf.spark.driver.memory: \"lots\" is not"),
        (json!({"conf": {INSTANCES: "-1"}}), "conf.spark.executor.instances: "),
        (json!({"conf": {DYNAMIC: "yes"}}), "conf.spark.dynamicAllocation.enabled: must be true or false"),
        (json!({"conf": {POD_FACTOR: "-1"}}), "conf.spark.kubernetes.memoryOverheadFactor: must be a number"),
        (json!({"conf": images}), "conf.spark.kubernetes.executor.container.image: differs"),
        (json!({"executor": {"memory": "256Mi"}}), "executor.memory: is Spark's heap, and 256Mi is below"),
        (json!({"files": [{"name": "a,b", "url": "s3://bucket/file"}]}), "files[0].name: Spark cannot take"),
    ] {
        let fault = settled(spec).unwrap_err().to_string();
        assert!(fault.starts_with(start), "{fault}");
    }
}
