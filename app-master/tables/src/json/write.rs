//! Rows as lines of JSON.

use std::borrow::Cow;
use std::io::{self, Write};

use crate::rows::{Layout, RowWriter};
use crate::shape::{Leaf, Shape};
use crate::value::Value;

pub fn writer<'a>(layout: &'a Layout, out: &'a mut dyn Write) -> Box<dyn RowWriter + 'a> {
    Box::new(JsonWriter { shape: &layout.row, out })
}

struct JsonWriter<'a> {
    shape: &'a Shape,
    out: &'a mut dyn Write,
}

impl RowWriter for JsonWriter<'_> {
    fn write(&mut self, rows: &[Value]) -> io::Result<()> {
        rows.iter().try_for_each(|row| writeln!(self.out, "{}", with_types(self.shape, row).as_json()))
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

/// Makes decimals numbers again, and the text of a `Json` its value.
pub(crate) fn with_types<'a>(shape: &Shape, value: &'a Value) -> Value<'a> {
    let of_field = |at: usize, name: Option<&str>| {
        let fields = shape.fields().unwrap_or_default();
        let mut candidates = fields.get(at).into_iter().chain(fields);
        candidates
            .find(|field| name.is_none_or(|name| field.name == name))
            .map_or(&Shape::Unknown, |field| &field.shape)
    };
    match (shape.without_option(), value) {
        (Shape::Leaf(Leaf::Decimal | Leaf::Json), Value::Text(text)) => Value::Json(text),
        (_, Value::Text(text)) => Value::Text(Cow::Borrowed(text)),
        (Shape::List(each), Value::List(items)) => {
            Value::List(items.iter().map(|item| with_types(each, item)).collect())
        }
        (Shape::Tuple(_), Value::List(items)) => {
            Value::List(items.iter().enumerate().map(|(at, item)| with_types(of_field(at, None), item)).collect())
        }
        (Shape::Map(_, each), Value::Map(entries)) => {
            Value::Map(entries.iter().map(|(key, value)| (key.clone(), with_types(each, value))).collect())
        }
        (Shape::Struct(_), Value::Struct(members)) => {
            let typed = |(at, (name, value)): (usize, &'a (Cow<str>, Value))| {
                (Cow::Borrowed(&**name), with_types(of_field(at, Some(name)), value))
            };
            Value::Struct(members.iter().enumerate().map(typed).collect())
        }
        _ => value.clone(),
    }
}
