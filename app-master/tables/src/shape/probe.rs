//! Finds a type's [`Shape`] by watching what its `Deserialize` asks for.
//!
//! A whole value cannot be built from blanks, since any type that parses a string may refuse them. So this asks about
//! one place in the type at a time, and gives up once it is there.

use std::cell::Cell;
use std::fmt;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use super::{Field, Leaf, Shape};

/// Ends the descent into a recursive type.
const MAX_DEPTH: usize = 24;
const MAX_PROBES: usize = 20_000;

impl Shape {
    pub fn of<T: DeserializeOwned>() -> Self {
        Search { probes: MAX_PROBES, deserialize: |probe| drop(T::deserialize(probe)) }.shape(&[])
    }
}

struct Search {
    probes: usize,
    deserialize: fn(Probe),
}

impl Search {
    fn ask(&mut self, route: &[usize]) -> Option<Request> {
        let request = Cell::new(None);
        if route.len() < MAX_DEPTH && self.probes > 0 {
            self.probes -= 1;
            (self.deserialize)(Probe { route: Some(route), request: &request, blank_depth: 0 });
        }
        request.take()
    }

    fn child(&mut self, route: &[usize], index: usize) -> Shape {
        self.shape(&[route, &[index]].concat())
    }

    fn shape(&mut self, route: &[usize]) -> Shape {
        match self.ask(route) {
            Some(Request::Leaf(leaf)) => Shape::Leaf(leaf),
            Some(Request::Option) => Shape::Optional(self.child(route, 0).into()),
            Some(Request::List) => Shape::List(self.child(route, 0).into()),
            Some(Request::Map) => Shape::Map(self.child(route, 0).into(), self.child(route, 1).into()),
            Some(Request::Tuple(length)) => {
                let item =
                    |at| Field { name: format!("_{}", at + 1), aliases: Vec::new(), shape: self.child(route, at) };
                Shape::Tuple((0..length).map(item).collect())
            }
            Some(Request::Struct(names)) => Shape::Struct(self.fields(route, names)),
            Some(Request::Twice(_)) | None => Shape::Unknown,
        }
    }

    /// Serde lists aliases among the fields. Given one twice, it complains with the field's own name.
    fn fields(&mut self, route: &[usize], names: &[&'static str]) -> Vec<Field> {
        let mut fields = Vec::<Field>::new();
        for (index, &listed) in names.iter().enumerate() {
            let twice = self.ask(&[route, &[names.len() + index]].concat());
            let name = if let Some(Request::Twice(name)) = twice { name } else { listed };
            let alias = Some(listed).filter(|&listed| listed != name);
            match fields.iter_mut().find(|field| field.name == name) {
                Some(field) => field.aliases.extend(alias),
                None => {
                    fields.push(Field {
                        name: name.into(),
                        aliases: Vec::from_iter(alias),
                        shape: self.child(route, index),
                    });
                }
            }
        }
        fields
    }
}

enum Request {
    Leaf(Leaf),
    Option,
    List,
    Map,
    Tuple(usize),
    Struct(&'static [&'static str]),
    Twice(&'static str),
}

/// Ends a probe. It has the name of a field that was given twice.
#[derive(Debug)]
struct Stop(Option<&'static str>);

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("no value is wanted")
    }
}

impl std::error::Error for Stop {}

impl serde::de::Error for Stop {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self(None)
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self(Some(field))
    }
}

#[derive(Clone, Copy)]
struct Probe<'a> {
    /// The children to go down through. Off the route, as before an element of a tuple, blank values are given.
    route: Option<&'a [usize]>,
    request: &'a Cell<Option<Request>>,
    blank_depth: usize,
}

impl Probe<'_> {
    /// The child that the route goes on to, if this is on it. At its end, this notes the request and fails.
    fn pass(self, request: Request) -> Result<Option<usize>, Stop> {
        match self.route {
            Some([]) => self.request.set(Some(request)),
            route if self.blank_depth < MAX_DEPTH => return Ok(route.map(|route| route[0])),
            _ => {}
        }
        Err(Stop(None))
    }

    fn child(self, index: usize) -> Self {
        let route = self.route.and_then(|route| route.strip_prefix(&[index]));
        Self { route, blank_depth: self.blank_depth + usize::from(route.is_none()), ..self }
    }

    /// A blank that the type accepts.
    fn text(self, known: Option<Leaf>) -> Result<&'static str, Stop> {
        self.pass(Request::Leaf(known.unwrap_or(Leaf::Text)))?;
        Ok(match known {
            Some(Leaf::Date | Leaf::DateTime) => "1970-01-01",
            Some(Leaf::Timestamp) => "1970-01-01T00:00Z",
            Some(Leaf::Decimal) => "0",
            Some(Leaf::Uuid) => "00000000-0000-0000-0000-000000000000",
            Some(Leaf::Json) => "null",
            _ => "",
        })
    }
}

impl IntoDeserializer<'_, Stop> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! leaves {
    ($($method:ident $visit:ident $leaf:expr,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
            self.pass(Request::Leaf($leaf))?;
            visitor.$visit(Default::default())
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Stop;

    leaves! {
        deserialize_bool visit_bool Leaf::Bool,
        deserialize_i8 visit_i8 Leaf::Signed(8),
        deserialize_i16 visit_i16 Leaf::Signed(16),
        deserialize_i32 visit_i32 Leaf::Signed(32),
        deserialize_i64 visit_i64 Leaf::Signed(64),
        deserialize_i128 visit_i128 Leaf::Signed(128),
        deserialize_u8 visit_u8 Leaf::Unsigned(8),
        deserialize_u16 visit_u16 Leaf::Unsigned(16),
        deserialize_u32 visit_u32 Leaf::Unsigned(32),
        deserialize_u64 visit_u64 Leaf::Unsigned(64),
        deserialize_u128 visit_u128 Leaf::Unsigned(128),
        deserialize_f32 visit_f32 Leaf::F32,
        deserialize_f64 visit_f64 Leaf::F64,
        deserialize_char visit_char Leaf::Char,
        deserialize_bytes visit_bytes Leaf::Bytes,
        deserialize_byte_buf visit_bytes Leaf::Bytes,
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_str(self.text(Leaf::of::<V::Value>())?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        match self.pass(Request::Option)? {
            Some(index) => visitor.visit_some(self.child(index)),
            None => visitor.visit_none(),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_seq(SeqDeserializer::new(self.pass(Request::List)?.into_iter().map(|index| self.child(index))))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let entry = self.pass(Request::Map)?.map(|_| (self.child(0), self.child(1)));
        visitor.visit_map(MapDeserializer::new(entry.into_iter()))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Stop> {
        self.pass(Request::Tuple(length))?;
        visitor.visit_seq(SeqDeserializer::new((0..length).map(|index| self.child(index))))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, length: usize, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_newtype_struct(self)
    }

    /// The children past the last name stand for giving a name twice.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        let Some(index) = self.pass(Request::Struct(names))? else {
            return visitor.visit_seq(SeqDeserializer::new(names.iter().map(|_| self.child(0))));
        };
        let (named, times) = (index % names.len(), 1 + index / names.len());
        let entries = std::iter::repeat_n((names[named], self.child(named)), times);
        visitor.visit_map(MapDeserializer::new(entries)).inspect_err(|Stop(twice)| {
            if times > 1 {
                self.request.set(twice.map(Request::Twice));
            }
        })
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, variants: &[&str], visitor: V) -> Result<V::Value, Stop> {
        self.pass(Request::Leaf(Leaf::Enum))?;
        visitor.visit_enum(variants.first().copied().unwrap_or_default().into_deserializer())
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        if Leaf::of::<V::Value>().is_some() { self.deserialize_str(visitor) } else { visitor.visit_unit() }
    }

    serde::forward_to_deserialize_any! { unit unit_struct identifier ignored_any }
}
