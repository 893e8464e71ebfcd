//! How a record's fields and a file's columns correspond.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as PhysicalType;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;

use super::shape::Shape;

/// The columns that a record is written as. A tuple's are `_1`, `_2` and so on, as Spark's are.
pub(super) fn to_write(shape: &Shape) -> Result<Fields, String> {
    match shape {
        Shape::Struct(fields) if !fields.is_empty() => fields.iter().map(|(name, shape)| field(name, shape)).collect(),
        Shape::Tuple(items) if !items.is_empty() => {
            items.iter().zip(1..).map(|(shape, number)| field(&format!("_{number}"), shape)).collect()
        }
        _ => Err("it must be a struct or a tuple, with at least one field and without `flatten`".into()),
    }
}

fn field(name: &str, shape: &Shape) -> Result<Field, String> {
    let data_type = || match shape {
        Shape::Leaf(data_type) => Ok(data_type.clone()),
        Shape::List(item) => Ok(DataType::LargeList(field("element", item)?.into())),
        Shape::Map(key, _) if matches!(**key, Shape::Optional(_)) => Err("a map's key cannot be optional".into()),
        Shape::Map(key, value) => {
            let entry = Field::new_struct("key_value", vec![field("key", key)?, field("value", value)?], false);
            Ok(DataType::Map(entry.into(), false))
        }
        Shape::Struct(_) | Shape::Tuple(_) => to_write(shape).map(DataType::Struct),
        _ => Err("it has no fixed column type; wrap it in `stokehold::Json`".into()),
    };
    match shape {
        Shape::Optional(inner) => Ok(field(name, inner)?.with_nullable(true)),
        _ => Ok(Field::new(name, data_type().map_err(|cause| format!("in `{name}`, {cause}"))?, false)),
    }
}

/// Says of each leaf below `column`, depth first, whether a record of that shape reads it. `None` reads nothing.
pub(super) fn mark_needed(shape: Option<&Shape>, column: &DataType, leaves: &mut Vec<bool>) -> Result<(), String> {
    let whole = shape.map(|_| &Shape::Unknown);
    match (shape, column) {
        (Some(Shape::Optional(inner)), _) => mark_needed(Some(inner), column, leaves),
        (Some(Shape::Struct(fields)), DataType::Struct(columns)) => {
            check_names(&Vec::from_iter(fields.iter().map(|(name, _)| *name)), columns)?;
            columns.iter().try_for_each(|column| mark_needed(named(fields, column), column.data_type(), leaves))
        }
        (Some(Shape::List(item)), DataType::List(column)) => mark_needed(Some(item), column.data_type(), leaves),
        (_, DataType::List(inner) | DataType::Map(inner, _)) => mark_needed(whole, inner.data_type(), leaves),
        (_, DataType::Struct(columns)) => {
            columns.iter().try_for_each(|column| mark_needed(whole, column.data_type(), leaves))
        }
        _ => {
            leaves.push(shape.is_some());
            Ok(())
        }
    }
}

fn named<'a>(fields: &'a [(&str, Shape)], column: &Field) -> Option<&'a Shape> {
    fields.iter().find(|(name, _)| name == column.name()).map(|(_, shape)| shape)
}

/// Catches the two slips that would otherwise make optional fields `None` throughout.
fn check_names(fields: &[&str], columns: &Fields) -> Result<(), String> {
    let names = Vec::from_iter(columns.iter().map(|column| column.name().as_str()));
    for field in fields.iter().filter(|field| !names.contains(field)) {
        if let Some(name) = names.iter().find(|name| name.eq_ignore_ascii_case(field) && !fields.contains(name)) {
            return Err(format!("the field `{field}` needs `#[serde(rename = \"{name}\")]`"));
        }
    }
    match fields.iter().any(|field| names.contains(field)) {
        true => Ok(()),
        false => Err(format!("none of the fields {fields:?} is among the columns {names:?}")),
    }
}

/// The column, if any, that holds a null where the record has no `Option`. serde_arrow would read a null struct as
/// zeroes, and a null list as an empty one. `absent` are the rows in which an enclosing value is null.
pub(super) fn find_null(shape: &Shape, array: &dyn Array, absent: &dyn Fn(usize) -> bool) -> Option<Vec<String>> {
    let nulls = array.logical_nulls();
    let is_null = |row| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
    let inside = |shape: &Shape, (column, array): (&FieldRef, &ArrayRef)| {
        find_null(shape, array, absent).map(|path| [vec![column.name().clone()], path].concat())
    };
    let columns = array.as_struct_opt().into_iter().flat_map(|array| array.fields().iter().zip(array.columns()));
    match shape {
        Shape::Unknown => None,
        Shape::Optional(inner) => find_null(inner, array, &|row| is_null(row) || absent(row)),
        _ if nulls.is_some() && (0..array.len()).any(|row| is_null(row) && !absent(row)) => Some(Vec::new()),
        Shape::Leaf(_) => None,
        Shape::List(item) => find_null(item, array.as_list_opt::<i32>()?.values(), &|_| false),
        Shape::Struct(fields) => columns.into_iter().find_map(|column| inside(named(fields, column.0)?, column)),
        Shape::Tuple(items) => items.iter().zip(columns).find_map(|(item, column)| inside(item, column)),
        Shape::Map(_, value) => match array.as_map_opt() {
            Some(map) => find_null(value, map.values(), &|_| false),
            None => columns.into_iter().find_map(|column| inside(value, column)),
        },
    }
}

/// Arrow would read Spark's INT96 timestamps as nanoseconds, which wrap around outside the years 1677 to 2262. This
/// has them read as what Spark means by them: microseconds in UTC.
pub(super) fn reader_metadata(footer: ParquetMetaData) -> Result<ArrowReaderMetadata, ParquetError> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let plain = ArrowReaderMetadata::try_new(Arc::new(footer), options.clone())?;
    let mut is_int96 = plain.parquet_schema().columns().iter().map(|leaf| leaf.physical_type() == PhysicalType::INT96);
    if !is_int96.clone().any(|is| is) {
        return Ok(plain);
    }
    let fields: Fields = plain.schema().fields().iter().map(|field| in_micros(field, &mut is_int96)).collect();
    ArrowReaderMetadata::try_new(Arc::clone(plain.metadata()), options.with_schema(Arc::new(Schema::new(fields))))
}

/// `is_int96` has an item for each leaf, depth first.
fn in_micros(field: &FieldRef, is_int96: &mut dyn Iterator<Item = bool>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| in_micros(field, is_int96)).collect()),
        DataType::List(item) => DataType::List(in_micros(item, is_int96)),
        DataType::Map(entries, sorted) => DataType::Map(in_micros(entries, is_int96), *sorted),
        _ if is_int96.next() == Some(true) => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
