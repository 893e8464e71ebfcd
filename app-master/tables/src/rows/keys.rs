//! One spelling for each value that names a folder, so that a partition is known however it was spelled.

use stokehold_storage::PartitionKey;

use crate::convert::numbers::Exact;
use crate::convert::{Rules, boolean, times};
use crate::shape::{Field, Leaf, Shape};
use crate::value::{Fault, Value};

type Normal = Result<Option<String>, String>;

pub(super) fn key(field: &Field) -> PartitionKey {
    let normal_form: fn(&str) -> Normal = match field.shape.without_option() {
        Shape::Leaf(Leaf::Signed(_) | Leaf::Unsigned(_) | Leaf::Decimal | Leaf::F32 | Leaf::F64) => number,
        Shape::Leaf(Leaf::Bool) => |text| typed(text, |value, _| boolean(value)),
        Shape::Leaf(Leaf::Date) => |text| typed(text, times::date),
        Shape::Leaf(Leaf::DateTime) => |text| typed(text, times::date_time),
        Shape::Leaf(Leaf::Timestamp) => {
            |text| typed(text, times::timestamp).map_err(|_| "it is not a timestamp with an offset".into())
        }
        Shape::Leaf(Leaf::Uuid) => |text| typed(text, |value, _| Ok(value.to_string().to_lowercase().replace('-', ""))),
        _ => |text| Ok(Some(text.to_owned())),
    };
    PartitionKey { name: field.name.clone(), normal_form }
}

/// `NULL` is DuckDB's null.
fn typed<T: ToString>(text: &str, convert: fn(&Value, &Rules) -> Result<T, Fault>) -> Normal {
    let value = (text != "NULL").then(|| convert(&Value::Text(text.into()), &Rules::default()));
    value.transpose().map(|value| value.map(|value| value.to_string())).map_err(|fault| fault.to_string())
}

fn number(text: &str) -> Normal {
    let Some(Exact { mut digits, mut scale }) = Exact::parse(text) else {
        return typed(text, |value, _| value.to_string().parse::<f64>().map_err(|_| Fault::new("it is not a number")));
    };
    while digits != 0 && digits % 10 == 0 {
        (digits, scale) = (digits / 10, scale - 1);
    }
    Ok(Some(if digits == 0 { "0".into() } else { format!("{digits}e{}", -scale) }))
}
