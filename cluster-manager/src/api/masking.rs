//! A spec as others than its author may see it.

use serde_json::Value;
use stokehold_protocol::Spec;
use stokehold_protocol::quoting::{Secrets, suggests_secret};

/// The stated fields. What may be a secret as a whole is null, and secrets within other text are masked.
pub fn without_secrets(spec: &Spec) -> Value {
    let (mut secrets, mut fields) = (Secrets::among(&spec.env, &spec.conf), spec.stated());
    let words = Vec::from_iter(spec.args.iter().map(|arg| String::from_utf8_lossy(arg.as_bytes())));
    secrets.look_at("", &words.join(" "));
    mask(&mut fields, &secrets);
    let is_secret = |name: &&String| suggests_secret(name) || name.to_lowercase().contains("env.");
    spec.env.keys().for_each(|name| fields["env"][name] = Value::Null);
    spec.conf.keys().filter(is_secret).for_each(|name| fields["conf"][name] = Value::Null);
    fields.get_mut("webhook").map(Value::take);
    fields
}

fn mask(value: &mut Value, secrets: &Secrets) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| mask(field, secrets)),
        Value::Array(items) => items.iter_mut().for_each(|item| mask(item, secrets)),
        Value::String(text) => *text = secrets.mask(text),
        _ => {}
    }
}
