//! From Arrow's arrays to values.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrowPrimitiveType};
use arrow_schema::{DataType, TimeUnit as ArrowUnit};
use parquet::basic::{LogicalType, Type as PhysicalType};
use parquet::schema::types::ColumnDescPtr;

use super::legacy::Calendar;
use crate::value::{TimeUnit, Value};

/// Arrow does not tell a UUID or an INT96 from its likes, so this follows the leaves that were read, depth first.
pub(super) struct Decoder<'a> {
    pub leaves: std::slice::Iter<'a, ColumnDescPtr>,
    pub calendar: Calendar,
}

impl Decoder<'_> {
    pub fn values<'a>(&mut self, array: &'a dyn Array) -> Vec<Value<'a>> {
        let mut values = match array.data_type() {
            DataType::Struct(fields) => {
                let mut rows = Vec::from_iter((0..array.len()).map(|_| Vec::with_capacity(fields.len())));
                for (field, column) in fields.iter().zip(array.as_struct().columns()) {
                    rows.iter_mut()
                        .zip(self.values(column))
                        .for_each(|(row, value)| row.push((field.name().into(), value)));
                }
                rows.into_iter().map(Value::Struct).collect()
            }
            DataType::List(_) => {
                let lists = array.as_list::<i32>();
                runs(self.values(lists.values()), lists.value_offsets(), Value::List)
            }
            DataType::Map(..) => {
                let maps = array.as_map();
                let entries = self.values(maps.keys()).into_iter().zip(self.values(maps.values()));
                runs(entries.collect(), maps.value_offsets(), Value::Map)
            }
            _ => self.scalars(array),
        };
        if let Some(nulls) = array.logical_nulls() {
            values.iter_mut().zip(&nulls).filter(|(_, is_valid)| !is_valid).for_each(|(value, _)| *value = Value::Null);
        }
        values
    }

    fn scalars<'a>(&mut self, array: &'a dyn Array) -> Vec<Value<'a>> {
        let (leaf, calendar) = (self.leaves.next().expect("each array of scalars is a leaf"), self.calendar);
        let each = |value: &dyn Fn(usize) -> Value<'a>| (0..array.len()).map(value).collect();
        match array.data_type() {
            DataType::Boolean => array.as_boolean().values().iter().map(Value::Bool).collect(),
            DataType::Int8 => numbers::<Int8Type>(array, integer),
            DataType::Int16 => numbers::<Int16Type>(array, integer),
            DataType::Int32 => numbers::<Int32Type>(array, integer),
            DataType::Int64 => numbers::<Int64Type>(array, integer),
            DataType::UInt8 => numbers::<UInt8Type>(array, integer),
            DataType::UInt16 => numbers::<UInt16Type>(array, integer),
            DataType::UInt32 => numbers::<UInt32Type>(array, integer),
            DataType::UInt64 => numbers::<UInt64Type>(array, integer),
            DataType::Float16 => numbers::<Float16Type>(array, |half| Value::F32(half.to_f32())),
            DataType::Float32 => numbers::<Float32Type>(array, Value::F32),
            DataType::Float64 => numbers::<Float64Type>(array, Value::F64),
            &DataType::Decimal128(_, scale) => {
                numbers::<Decimal128Type>(array, |digits| Value::Decimal(digits, scale.into()))
            }
            DataType::Decimal256(..) => {
                each(&|row| Value::Number(array.as_primitive::<Decimal256Type>().value_as_string(row).into()))
            }
            DataType::Utf8 => {
                array.as_string::<i32>().iter().map(|text| Value::Text(text.unwrap_or("").into())).collect()
            }
            DataType::Binary => each(&|row| Value::Bytes(array.as_binary::<i32>().value(row).into())),
            DataType::FixedSizeBinary(_) => each(&|row| {
                let bytes = array.as_fixed_size_binary().value(row);
                let uuid = bytes.try_into().ok().filter(|_| leaf.logical_type_ref() == Some(&LogicalType::Uuid));
                uuid.map_or(Value::Bytes(bytes.into()), Value::Uuid)
            }),
            DataType::Date32 => numbers::<Date32Type>(array, |days| calendar.date(days)),
            DataType::Time32(ArrowUnit::Millisecond) => {
                numbers::<Time32MillisecondType>(array, |ticks| Value::Time(ticks.into(), TimeUnit::Milliseconds))
            }
            DataType::Time64(ArrowUnit::Microsecond) => {
                numbers::<Time64MicrosecondType>(array, |ticks| Value::Time(ticks, TimeUnit::Microseconds))
            }
            DataType::Time64(_) => {
                numbers::<Time64NanosecondType>(array, |ticks| Value::Time(ticks, TimeUnit::Nanoseconds))
            }
            DataType::Timestamp(unit, zone) => {
                let value = |ticks, unit| match zone {
                    Some(_) => calendar.instant(ticks, unit, leaf.physical_type() == PhysicalType::INT96),
                    None => Value::DateTime(ticks, unit),
                };
                match unit {
                    ArrowUnit::Second => numbers::<TimestampSecondType>(array, |n| value(n, TimeUnit::Seconds)),
                    ArrowUnit::Millisecond => {
                        numbers::<TimestampMillisecondType>(array, |n| value(n, TimeUnit::Milliseconds))
                    }
                    ArrowUnit::Microsecond => {
                        numbers::<TimestampMicrosecondType>(array, |n| value(n, TimeUnit::Microseconds))
                    }
                    ArrowUnit::Nanosecond => {
                        numbers::<TimestampNanosecondType>(array, |n| value(n, TimeUnit::Nanoseconds))
                    }
                }
            }
            _ => each(&|_| Value::Unreadable("its type, such as an interval, is not supported; leave the field out")),
        }
    }
}

fn integer(number: impl Into<i128>) -> Value<'static> {
    Value::Int(number.into())
}

fn numbers<'a, T: ArrowPrimitiveType>(
    array: &dyn Array,
    value: impl Fn(T::Native) -> Value<'static>,
) -> Vec<Value<'a>> {
    array.as_primitive::<T>().values().iter().map(|&number| value(number)).collect()
}

fn runs<'a, T>(items: Vec<T>, offsets: &[i32], value: fn(Vec<T>) -> Value<'a>) -> Vec<Value<'a>> {
    let mut items = items.into_iter().skip(offsets[0] as usize);
    offsets.windows(2).map(|ends| value(items.by_ref().take((ends[1] - ends[0]) as usize).collect())).collect()
}
