//! From a record to its [`Value`].

use serde::ser::{self, Serialize};

use super::{Fault, Value};

type Captured = Result<Value<'static>, Fault>;

/// Dates, decimals and their like come out as text, since that is all that serde is told of them.
pub fn capture<T: Serialize + ?Sized>(record: &T) -> Captured {
    record.serialize(Capture)
}

struct Capture;

/// A value that is being filled, and the variant that holds it, if any.
struct Open(Value<'static>, Option<&'static str>);

impl Open {
    fn list(length: usize, variant: Option<&'static str>) -> Result<Self, Fault> {
        Ok(Self(Value::List(Vec::with_capacity(length)), variant))
    }

    fn fields(length: usize, variant: Option<&'static str>) -> Result<Self, Fault> {
        Ok(Self(Value::Struct(Vec::with_capacity(length)), variant))
    }

    fn push(&mut self, name: &'static str, item: Captured) -> Result<(), Fault> {
        match &mut self.0 {
            Value::Struct(fields) => fields.push((name.into(), item.map_err(|fault| fault.at(&name, &Value::Null))?)),
            Value::Map(entries) => entries.push((item?, Value::Null)),
            Value::List(items) => items.push(item?),
            _ => unreachable!("it was opened as one of those"),
        }
        Ok(())
    }

    fn close(self) -> Captured {
        Ok(match self {
            Self(value, Some(variant)) => Value::Struct(vec![(variant.into(), value)]),
            Self(value, None) => value,
        })
    }
}

macro_rules! scalars {
    ($($method:ident($($argument:tt: $type:ty),*) => $value:expr;)*) => {$(
        #[inline]
        fn $method(self, $($argument: $type),*) -> Captured {
            Ok($value)
        }
    )*};
}

impl ser::Serializer for Capture {
    type Ok = Value<'static>;
    type Error = Fault;
    type SerializeSeq = Open;
    type SerializeTuple = Open;
    type SerializeTupleStruct = Open;
    type SerializeTupleVariant = Open;
    type SerializeMap = Open;
    type SerializeStruct = Open;
    type SerializeStructVariant = Open;

    scalars! {
        serialize_bool(v: bool) => Value::Bool(v);
        serialize_i8(v: i8) => Value::Int(v.into());
        serialize_i16(v: i16) => Value::Int(v.into());
        serialize_i32(v: i32) => Value::Int(v.into());
        serialize_i64(v: i64) => Value::Int(v.into());
        serialize_i128(v: i128) => Value::Int(v);
        serialize_u8(v: u8) => Value::Int(v.into());
        serialize_u16(v: u16) => Value::Int(v.into());
        serialize_u32(v: u32) => Value::Int(v.into());
        serialize_u64(v: u64) => Value::Int(v.into());
        serialize_u128(v: u128) => Value::Number(v.to_string().into());
        serialize_f32(v: f32) => Value::F32(v);
        serialize_f64(v: f64) => Value::F64(v);
        serialize_char(v: char) => Value::Text(v.to_string().into());
        serialize_str(v: &str) => Value::Text(v.to_owned().into());
        serialize_bytes(v: &[u8]) => Value::Bytes(v.to_owned().into());
        serialize_none() => Value::Null;
        serialize_unit() => Value::Null;
        serialize_unit_struct(_: &'static str) => Value::Null;
        serialize_unit_variant(_: &'static str, _: u32, variant: &'static str) => Value::Text(variant.into());
    }

    fn collect_str<T: std::fmt::Display + ?Sized>(self, value: &T) -> Captured {
        Ok(Value::Text(value.to_string().into()))
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Captured {
        capture(value)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Captured {
        capture(value)
    }

    fn serialize_newtype_variant<T>(self, _: &'static str, _: u32, variant: &'static str, value: &T) -> Captured
    where
        T: Serialize + ?Sized,
    {
        Open(capture(value)?, Some(variant)).close()
    }

    fn serialize_seq(self, length: Option<usize>) -> Result<Open, Fault> {
        Open::list(length.unwrap_or(0), None)
    }

    fn serialize_tuple(self, length: usize) -> Result<Open, Fault> {
        Open::list(length, None)
    }

    fn serialize_tuple_struct(self, _: &'static str, length: usize) -> Result<Open, Fault> {
        Open::list(length, None)
    }

    fn serialize_tuple_variant(self, _: &'static str, _: u32, name: &'static str, n: usize) -> Result<Open, Fault> {
        Open::list(n, Some(name))
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Open, Fault> {
        Ok(Open(Value::Map(Vec::with_capacity(length.unwrap_or(0))), None))
    }

    fn serialize_struct(self, _: &'static str, length: usize) -> Result<Open, Fault> {
        Open::fields(length, None)
    }

    fn serialize_struct_variant(self, _: &'static str, _: u32, name: &'static str, n: usize) -> Result<Open, Fault> {
        Open::fields(n, Some(name))
    }
}

macro_rules! compounds {
    ($($trait:ident::$method:ident($($name:ident)?);)*) => {$(
        impl ser::$trait for Open {
            type Ok = Value<'static>;
            type Error = Fault;

            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Result<(), Fault> {
                self.push([$($name,)? ""][0], capture(value))
            }

            fn end(self) -> Captured {
                self.close()
            }
        }
    )*};
}

compounds! {
    SerializeSeq::serialize_element();
    SerializeTuple::serialize_element();
    SerializeTupleStruct::serialize_field();
    SerializeTupleVariant::serialize_field();
    SerializeStruct::serialize_field(name);
    SerializeStructVariant::serialize_field(name);
}

impl ser::SerializeMap for Open {
    type Ok = Value<'static>;
    type Error = Fault;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Fault> {
        self.push("", capture(key))
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Fault> {
        if let Value::Map(entries) = &mut self.0
            && let Some((_, last)) = entries.last_mut()
        {
            *last = capture(value)?;
        }
        Ok(())
    }

    fn end(self) -> Captured {
        self.close()
    }
}
