//! The deserializer. It is compiled again for each of a user's types, so the work is done in functions that are not.

use std::any::type_name;
use std::borrow::Cow;

use serde::de::value::StrDeserializer;
use serde::de::{self, Deserializer, Visitor};

use super::parts::{Parts, Wanted};
use super::{Rules, binary, boolean, character, misfit, nested, numbers, parse_json, text, times};
use crate::shape::Leaf;
use crate::value::{Fault, Value};

/// Gives one value to a record's `Deserialize`.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    value: &'a Value<'a>,
    rules: &'a Rules,
}

type Outcome<'de, V> = Result<<V as Visitor<'de>>::Value, Fault>;

impl<'a> Reader<'a> {
    pub fn new(value: &'a Value<'a>, rules: &'a Rules) -> Self {
        Self { value, rules }
    }

    /// The value, opened if it is JSON.
    #[inline]
    pub(super) fn opened(self) -> Result<Cow<'a, Value<'a>>, Fault> {
        if let Value::Json(json) = self.value {
            nested::open(json).map(Cow::Owned)
        } else {
            Ok(Cow::Borrowed(self.value))
        }
    }

    fn convert<T>(self, convert: fn(&Value, &Rules) -> Result<T, Fault>) -> Result<T, Fault> {
        convert(&*self.opened()?, self.rules)
    }

    /// Calls `visit` once, with the text that a type parses.
    fn with_text(
        self,
        known: Option<Leaf>,
        name: &str,
        visit: &mut dyn FnMut(&str) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (value, rules, wanted) = (self.opened()?, self.rules, || format!("`{}`", short(name)));
        let spelled = match (known, self.value) {
            (Some(Leaf::Json), Value::Cell(json) | Value::Text(json)) => Cow::Borrowed(&**json),
            (Some(Leaf::Json), any) => any.as_json().to_string().into(),
            (Some(Leaf::Date), _) => times::date(&value, rules)?.to_string().into(),
            (Some(Leaf::Timestamp), _) => times::timestamp(&value, rules)?.to_string().into(),
            (Some(Leaf::DateTime), _) => times::date_time(&value, rules)?.to_string().into(),
            (Some(Leaf::Decimal), _) => numbers::decimal(&value, rules)?.to_string().into(),
            _ => text(&value).ok_or_else(|| misfit(&value, &wanted()))?,
        };
        visit(&spelled).map_err(|fault| match known {
            Some(Leaf::Json) if *value == Value::Null => misfit(&value, ""),
            Some(Leaf::Json) => Fault::new(format_args!("its JSON does not fit the field's type: {fault}")),
            Some(_) => misfit(&value, &wanted()),
            None => Fault::new(format_args!("it does not fit {}: {fault}", wanted())),
        })
    }

    /// Calls `visit` once, with the parts of a list, a map or a struct. A cell of text spells those as JSON.
    fn with_parts(self, wanted: Wanted, visit: &mut dyn FnMut(&mut Parts) -> Result<(), Fault>) -> Result<(), Fault> {
        let mut visit_value = |value: &Value| {
            let mut parts = Parts::of(value, wanted, self.rules)?;
            visit(&mut parts).and_then(|()| parts.check_none_is_left())
        };
        match self.value {
            Value::Cell(json) if json.trim_start().starts_with(['[', '{']) => parse_json(json, &mut visit_value),
            _ => visit_value(&*self.opened()?),
        }
    }

    fn parts<'de, V: Visitor<'de>>(
        self,
        wanted: Wanted,
        visitor: V,
        visit: fn(V, &mut Parts) -> Outcome<'de, V>,
    ) -> Outcome<'de, V> {
        let mut slot = Once::new(visitor);
        self.with_parts(wanted, &mut |parts| slot.run(|visitor| visit(visitor, parts)))?;
        Ok(slot.outcome())
    }

    /// What the value is by itself, for a type that takes any.
    fn natural(self) -> Result<Natural, Fault> {
        Ok(match &*self.opened()? {
            Value::Null => Natural::Null,
            Value::Bool(value) => Natural::Bool(*value),
            Value::Number(text) if text.contains(['.', 'e', 'E']) => Natural::Float(self.convert(numbers::double)?),
            Value::F32(_) | Value::F64(_) => Natural::Float(self.convert(numbers::double)?),
            Value::Int(_)
            | Value::Number(_)
            | Value::Date(_)
            | Value::Time(..)
            | Value::Instant(..)
            | Value::DateTime(..) => {
                let unsigned = self.convert(numbers::integer).map(Natural::Unsigned);
                unsigned.or_else(|_| self.convert(numbers::integer).map(Natural::Signed))?
            }
            Value::Bytes(_) => Natural::Bytes,
            Value::List(_) => Natural::List,
            Value::Map(_) | Value::Struct(_) => Natural::Map,
            _ => Natural::Text,
        })
    }

    /// Whether it spells a variant with data, as an object with one member.
    fn is_object(self) -> bool {
        matches!(self.value, Value::Struct(_))
            || matches!(self.value, Value::Json(json) if json.starts_with('{'))
            || matches!(self.value, Value::Cell(json) if json.starts_with("{\""))
    }

    /// Whether it is binary that is spelled as text, which a `Vec<u8>` takes as well as a list of numbers.
    fn is_spelled_binary(self) -> bool {
        match self.value {
            Value::Cell(text) => !text.starts_with('[') || self.rules.binary == binary::BinaryText::Hex,
            Value::Json(json) => json.starts_with('"'),
            value => matches!(value, Value::Text(_)),
        }
    }
}

/// A type's name without its modules.
fn short(name: &str) -> &str {
    name.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or(name)
}

enum Natural {
    Null,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Text,
    Bytes,
    List,
    Map,
}

/// Lets a visitor, which works once and returns a value, be called through a `dyn FnMut`.
struct Once<V, T>(Option<V>, Option<T>);

impl<V, T> Once<V, T> {
    fn new(visitor: V) -> Self {
        Self(Some(visitor), None)
    }

    fn run(&mut self, visit: impl FnOnce(V) -> Result<T, Fault>) -> Result<(), Fault> {
        self.1 = self.0.take().map(visit).transpose()?;
        Ok(())
    }

    fn outcome(self) -> T {
        self.1.expect("the visitor has run")
    }
}

macro_rules! scalars {
    ($($method:ident $visit:ident $convert:expr,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
            visitor.$visit(self.convert($convert)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Fault;

    scalars! {
        deserialize_bool visit_bool |value, _| boolean(value),
        deserialize_char visit_char |value, _| character(value),
        deserialize_i8 visit_i8 numbers::integer,
        deserialize_i16 visit_i16 numbers::integer,
        deserialize_i32 visit_i32 numbers::integer,
        deserialize_i64 visit_i64 numbers::integer,
        deserialize_i128 visit_i128 numbers::integer,
        deserialize_u8 visit_u8 numbers::integer,
        deserialize_u16 visit_u16 numbers::integer,
        deserialize_u32 visit_u32 numbers::integer,
        deserialize_u64 visit_u64 numbers::integer,
        deserialize_u128 visit_u128 numbers::integer,
        deserialize_f32 visit_f32 numbers::single,
        deserialize_f64 visit_f64 numbers::double,
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        let (known, mut slot) = (Leaf::of::<V::Value>(), Once::new(visitor));
        self.with_text(known, type_name::<V::Value>(), &mut |text| slot.run(|visitor| visitor.visit_str(text)))?;
        Ok(slot.outcome())
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        let value = self.opened()?;
        visitor.visit_str(&text(&value).ok_or_else(|| misfit(&value, "an enum"))?)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        match &*self.opened()? {
            Value::List(_) => self.deserialize_seq(visitor),
            value => visitor.visit_bytes(&binary::bytes(value, self.rules)?),
        }
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        if matches!(self.value, Value::Null | Value::Json("null")) {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        visitor.visit_unit()
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Outcome<'de, V> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Outcome<'de, V> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        let (opened, decoded);
        let mut list = self;
        if type_name::<V::Value>() == type_name::<Vec<u8>>() && self.is_spelled_binary() {
            opened = self.opened()?;
            decoded = Value::Bytes(binary::bytes(&opened, self.rules)?);
            list = Reader::new(&decoded, self.rules);
        }
        list.parts(Wanted::List, visitor, |visitor, parts| visitor.visit_seq(parts))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Outcome<'de, V> {
        self.parts(Wanted::Tuple, visitor, |visitor, parts| visitor.visit_seq(parts))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, length: usize, visitor: V) -> Outcome<'de, V> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        self.parts(Wanted::Map, visitor, |visitor, parts| visitor.visit_map(parts))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Outcome<'de, V> {
        self.parts(Wanted::Struct(fields), visitor, |visitor, parts| visitor.visit_map(parts))
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Outcome<'de, V> {
        if self.is_object() {
            return self.parts(Wanted::Map, visitor, |visitor, parts| {
                parts.check_is_variant()?;
                visitor.visit_enum(de::value::MapAccessDeserializer::new(parts))
            });
        }
        let value = self.opened()?;
        visitor.visit_enum(StrDeserializer::new(&text(&value).ok_or_else(|| misfit(&value, "an enum"))?))
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        match if Leaf::of::<V::Value>().is_some() { Natural::Text } else { self.natural()? } {
            Natural::Null => visitor.visit_unit(),
            Natural::Bool(value) => visitor.visit_bool(value),
            Natural::Unsigned(number) => visitor.visit_u64(number),
            Natural::Signed(number) => visitor.visit_i64(number),
            Natural::Float(number) => visitor.visit_f64(number),
            Natural::Text => self.deserialize_str(visitor),
            Natural::Bytes => self.deserialize_bytes(visitor),
            Natural::List => self.deserialize_seq(visitor),
            Natural::Map => self.deserialize_map(visitor),
        }
    }

    /// A type that has a compact form, such as a UUID, takes bytes only in that.
    fn is_human_readable(&self) -> bool {
        !matches!(self.value, Value::Bytes(_) | Value::Int(_) | Value::List(_) | Value::Struct(_))
    }
}
