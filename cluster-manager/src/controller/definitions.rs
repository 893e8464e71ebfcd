//! The CustomResourceDefinitions of our own kinds, made from the same types as the REST API's document.

use std::collections::HashMap;

use serde_json::{Value, json};
use stokehold_protocol::{ScheduleRequest, Spec};
use utoipa::ToSchema;

use super::application::ApplicationStatus;
use super::object::Kind;
use super::schedule::ScheduleStatus;

const OPEN: &str = "x-kubernetes-preserve-unknown-fields";
/// The types that are written as text or as a number.
const QUANTITIES: [&str; 3] = ["Cpu", "Memory", "Span"];

/// Both definitions, as YAML documents.
pub fn definitions() -> String {
    let column = |name: &str, path: &str, priority: u8| json!({"name": name, "type": "string", "jsonPath": path, "priority": priority});
    let application = vec![
        column("State", ".status.state", 0),
        column("Id", ".status.application", 0),
        column("Queue", ".status.queue", 0),
        column("Reason", ".status.reason", 1),
    ];
    let schedule = vec![
        column("Cron", ".spec.cron", 0),
        column("State", ".status.state", 0),
        column("Next run", ".status.nextRun", 0),
        column("Last state", ".status.lastState", 0),
        column("Reason", ".status.reason", 1),
    ];
    let application = definition::<Spec, ApplicationStatus>(Kind::Application, "stokeapp", application);
    let schedule = definition::<ScheduleRequest, ScheduleStatus>(Kind::Schedule, "stokeschedule", schedule);
    format!("---\n{application:#}\n---\n{schedule:#}\n")
}

fn definition<S: ToSchema, T: ToSchema>(kind: Kind, short_name: &str, mut columns: Vec<Value>) -> Value {
    let resource = kind.resource();
    columns.push(json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}));
    let schema = json!({"type": "object", "properties": {"spec": schema_of::<S>(), "status": schema_of::<T>()}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", resource.plural, resource.group)},
        "spec": {
            "group": resource.group,
            "scope": "Namespaced",
            "names": {"kind": resource.kind, "plural": resource.plural, "shortNames": [short_name], "categories": ["stokehold"]},
            "versions": [{
                "name": resource.version, "served": true, "storage": true, "subresources": {"status": {}},
                "additionalPrinterColumns": columns, "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

fn schema_of<T: ToSchema>() -> Value {
    let mut named = Vec::new();
    T::schemas(&mut named);
    structural(&json!(T::schema()), &named.into_iter().map(|(name, schema)| (name, json!(schema))).collect())
}

/// Kubernetes takes no references and no alternatives. Nor is it told what is required, unknown or out of range: it
/// would drop a misspelt field in silence, while the controller names it in the object's status.
fn structural(schema: &Value, named: &HashMap<String, Value>) -> Value {
    let choices = Vec::from_iter(
        ["oneOf", "anyOf", "allOf"]
            .iter()
            .filter_map(|it| schema[it].as_array())
            .flatten()
            .filter(|it| it["type"] != "null"),
    );
    let kind = schema["type"]
        .as_str()
        .or_else(|| schema["type"].as_array()?.iter().filter_map(Value::as_str).find(|it| *it != "null"));
    let mut made = match (schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()), &choices[..], kind) {
        (Some(name), ..) if !QUANTITIES.contains(&name) => structural(&named[name], named),
        (None, [only], _) => structural(only, named),
        (None, [], Some("array")) => json!({"type": "array", "items": structural(&schema["items"], named)}),
        (None, [], Some("object")) => match schema["properties"].as_object() {
            Some(fields) => {
                let fields =
                    Value::from_iter(fields.iter().map(|(name, field)| (name.clone(), structural(field, named))));
                json!({"type": "object", "properties": fields, OPEN: true})
            }
            None => {
                json!({"type": "object", "additionalProperties": structural(&schema["additionalProperties"], named)})
            }
        },
        (None, [], Some(kind)) => json!({"type": kind}),
        _ => json!({OPEN: true}),
    };
    if schema["description"].is_string() {
        made["description"] = schema["description"].clone();
    }
    made
}
