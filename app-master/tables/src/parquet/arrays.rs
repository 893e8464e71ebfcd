//! From captured values to Arrow's arrays.

use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BooleanArray, FixedSizeBinaryArray, LargeBinaryArray, LargeListArray,
    LargeStringArray, MapArray, PrimitiveArray, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, Fields, TimeUnit};
use jiff::civil::{Date, DateTime, date};

use crate::convert::binary::from_hex;
use crate::convert::numbers::Exact;
use crate::rows::{check_members, member};
use crate::value::{Fault, Value};

/// One column's values. `None` stands inside a null.
type Cells<'a> = [Option<&'a Value<'a>>];

pub const FINER_THAN_MICROS: &str = "it is finer than a microsecond; round it, or use the option `nanoseconds`";
const MISFIT: &str = "it is not of its column's type, as with an enum with data; wrap it in `stokehold::Json`";

pub(super) fn columns(fields: &Fields, rows: &Cells) -> Result<Vec<ArrayRef>, Fault> {
    rows.iter().flatten().try_for_each(|row| check_members(row, fields.len(), &|at| fields[at].name()))?;
    let column = |(at, field): (usize, &Arc<Field>)| {
        let cells = Vec::from_iter(rows.iter().map(|row| row.map(|row| member(row, at, field.name()))));
        array(field, &cells)
    };
    fields.iter().enumerate().map(column).collect()
}

fn array(field: &Field, cells: &Cells) -> Result<ArrayRef, Fault> {
    if !field.is_nullable() && cells.contains(&Some(&Value::Null)) {
        return Err(Fault::new("it was skipped, and only an `Option` may be").at(field.name(), &Value::Null));
    }
    let cells = &Vec::from_iter(cells.iter().map(|cell| cell.filter(|value| **value != Value::Null)));
    let nulls = || Some(NullBuffer::from_iter(cells.iter().map(Option::is_some)));
    let inside = |fault: Fault| fault.at(field.name(), &Value::Null);
    let leaf = Scalars { field, cells };
    Ok(match field.data_type() {
        DataType::Struct(fields) => {
            Arc::new(StructArray::new(fields.clone(), columns(fields, cells).map_err(inside)?, nulls()))
        }
        DataType::LargeList(item) => {
            let lists =
                leaf.each(MISFIT, |value| if let Value::List(items) = value { Some(&items[..]) } else { None })?;
            let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.map_or(0, <[_]>::len)));
            let items =
                array(item, &Vec::from_iter(lists.into_iter().flatten().flatten().map(Some))).map_err(inside)?;
            Arc::new(LargeListArray::new(item.clone(), offsets, items, nulls()))
        }
        DataType::Map(entry, _) if let DataType::Struct(pair) = entry.data_type() => {
            let maps =
                leaf.each(MISFIT, |value| if let Value::Map(entries) = value { Some(&entries[..]) } else { None })?;
            let offsets = OffsetBuffer::from_lengths(maps.iter().map(|map| map.map_or(0, <[_]>::len)));
            let (keys, values): (Vec<_>, Vec<_>) =
                maps.into_iter().flatten().flatten().map(|(k, v)| (Some(k), Some(v))).unzip();
            let halves = vec![array(&pair[0], &keys).map_err(inside)?, array(&pair[1], &values).map_err(inside)?];
            Arc::new(MapArray::new(
                entry.clone(),
                offsets,
                StructArray::new(pair.clone(), halves, None),
                nulls(),
                false,
            ))
        }
        _ => leaf.array()?,
    })
}

struct Scalars<'a> {
    field: &'a Field,
    cells: &'a Cells<'a>,
}

impl<'a> Scalars<'a> {
    fn each<T>(&self, cause: &str, convert: impl Fn(&'a Value) -> Option<T>) -> Result<Vec<Option<T>>, Fault> {
        let cell = |value| convert(value).ok_or_else(|| Fault::new(cause).at(self.field.name(), value));
        self.cells.iter().map(|value| value.map(cell).transpose()).collect()
    }

    fn numbers<T: ArrowPrimitiveType>(
        &self,
        cause: &str,
        convert: impl Fn(&Value) -> Option<T::Native>,
    ) -> Result<ArrayRef, Fault> {
        let numbers = PrimitiveArray::<T>::from_iter(self.each(cause, convert)?);
        Ok(Arc::new(numbers.with_data_type(self.field.data_type().clone())))
    }

    fn integers<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(&self) -> Result<ArrayRef, Fault> {
        self.numbers::<T>(MISFIT, |value| match value {
            Value::Int(number) => (*number).try_into().ok(),
            _ => i128::from(u32::from(text(value)?.parse::<char>().ok()?)).try_into().ok(),
        })
    }

    fn array(&self) -> Result<ArrayRef, Fault> {
        match self.field.data_type() {
            DataType::Boolean => Ok(Arc::new(BooleanArray::from(
                self.each(MISFIT, |value| if let Value::Bool(it) = value { Some(*it) } else { None })?,
            ))),
            DataType::Int8 => self.integers::<Int8Type>(),
            DataType::Int16 => self.integers::<Int16Type>(),
            DataType::Int32 => self.integers::<Int32Type>(),
            DataType::Int64 => self.integers::<Int64Type>(),
            DataType::UInt8 => self.integers::<UInt8Type>(),
            DataType::UInt16 => self.integers::<UInt16Type>(),
            DataType::UInt32 => self.integers::<UInt32Type>(),
            DataType::UInt64 => self.integers::<UInt64Type>(),
            DataType::Float32 => {
                self.numbers::<Float32Type>(MISFIT, |value| if let Value::F32(it) = value { Some(*it) } else { None })
            }
            DataType::Float64 => {
                self.numbers::<Float64Type>(MISFIT, |value| if let Value::F64(it) = value { Some(*it) } else { None })
            }
            DataType::LargeBinary => {
                let bytes =
                    self.each(MISFIT, |value| if let Value::Bytes(bytes) = value { Some(&**bytes) } else { None })?;
                Ok(Arc::new(LargeBinaryArray::from(bytes)))
            }
            &DataType::FixedSizeBinary(size) => {
                let uuids = self.each(MISFIT, |value| from_hex(&text(value)?.replace('-', "")))?;
                let array = FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids.into_iter(), size);
                Ok(Arc::new(array.map_err(|_| Fault::new(MISFIT))?))
            }
            DataType::Date32 => self.numbers::<Date32Type>(MISFIT, |value| {
                Some((text(value)?.parse::<Date>().ok()?.duration_since(date(1970, 1, 1)).as_hours() / 24) as i32)
            }),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => self.numbers::<TimestampNanosecondType>(
                "nanoseconds reach only from the year 1677 to 2262; leave the option `nanoseconds` out",
                |value| nanos(value)?.try_into().ok(),
            ),
            DataType::Timestamp(..) => self.numbers::<TimestampMicrosecondType>(FINER_THAN_MICROS, |value| {
                nanos(value).filter(|nanos| nanos % 1000 == 0).map(|nanos| (nanos / 1000) as i64)
            }),
            &DataType::Decimal128(precision, scale) => self.numbers::<Decimal128Type>(
                &format!(
                    "it does not fit DECIMAL({precision}, {scale}); round it, or change that with the option `decimals`"
                ),
                |value| {
                    let digits = Exact::parse(&value.to_string())?.rescaled(scale.into())?;
                    (digits.unsigned_abs() < 10u128.pow(precision.into())).then_some(digits)
                },
            ),
            _ => Ok(Arc::new(LargeStringArray::from(self.each(MISFIT, text)?))),
        }
    }
}

fn text<'a>(value: &'a Value) -> Option<&'a str> {
    if let Value::Text(text) = value { Some(text) } else { None }
}

/// Since 1970, of a `Timestamp` or a `DateTime` as jiff spells them.
fn nanos(value: &Value) -> Option<i128> {
    let clock = text(value)?.trim_end_matches('Z').parse::<DateTime>().ok()?;
    Some(clock.duration_since(date(1970, 1, 1).at(0, 0, 0, 0)).as_nanos())
}
