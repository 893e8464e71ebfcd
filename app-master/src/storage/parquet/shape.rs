//! The structure of a record type, found by watching what its `Deserialize` asks for.
//!
//! serde_arrow has a tracer too, but it must build a whole value from blanks, which any type that parses a string
//! refuses: a date, a UUID, a `Json`. This asks about one place in the type at a time, and gives up once it is there.

use std::cell::Cell;

use arrow_schema::DataType;
use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};

/// Ends the descent into a recursive type.
const MAX_DEPTH: usize = 24;
const MAX_PROBES: usize = 20_000;

#[derive(Debug)]
pub(super) enum Shape {
    Leaf(DataType),
    Optional(Box<Shape>),
    List(Box<Shape>),
    Map(Box<Shape>, Box<Shape>),
    Struct(Vec<(&'static str, Shape)>),
    Tuple(Vec<Shape>),
    /// It takes whatever the data holds, or cannot be told.
    Unknown,
}

impl Shape {
    pub fn of<T: DeserializeOwned>() -> Self {
        Self::at(&[], &mut { MAX_PROBES }, |probe| drop(T::deserialize(probe)))
    }

    fn at(route: &[usize], probes: &mut usize, deserialize: fn(Probe)) -> Self {
        let request = Cell::new(None);
        if route.len() < MAX_DEPTH && *probes > 0 {
            *probes -= 1;
            deserialize(Probe { route: Some(route), request: &request, blank_depth: 0 });
        }
        let mut child = |index| Self::at(&[route, &[index]].concat(), probes, deserialize);
        match request.take() {
            None => Self::Unknown,
            Some(Request::Leaf(data_type)) => Self::Leaf(data_type),
            Some(Request::Option) => Self::Optional(child(0).into()),
            Some(Request::List) => Self::List(child(0).into()),
            Some(Request::Map) => Self::Map(child(0).into(), child(1).into()),
            Some(Request::Tuple(len)) => Self::Tuple((0..len).map(child).collect()),
            Some(Request::Struct(names)) => Self::Struct(names.iter().copied().zip((0..).map(child)).collect()),
        }
    }
}

enum Request {
    Leaf(DataType),
    Option,
    List,
    Map,
    Tuple(usize),
    Struct(&'static [&'static str]),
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
    fn pass(self, request: Request) -> Result<Option<usize>, Error> {
        match self.route {
            Some([]) => self.request.set(Some(request)),
            route if self.blank_depth < MAX_DEPTH => return Ok(route.map(|route| route[0])),
            _ => {}
        }
        Err(Error::custom("no value is wanted"))
    }

    fn child(self, index: usize) -> Self {
        let route = self.route.and_then(|route| route.strip_prefix(&[index]));
        Self { route, blank_depth: self.blank_depth + usize::from(route.is_none()), ..self }
    }
}

impl IntoDeserializer<'_> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! leaves {
    ($($method:ident $visit:ident $data_type:ident,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.pass(Request::Leaf(DataType::$data_type))?;
            visitor.$visit(Default::default())
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    leaves! {
        deserialize_bool visit_bool Boolean,
        deserialize_i8 visit_i8 Int8,
        deserialize_i16 visit_i16 Int16,
        deserialize_i32 visit_i32 Int32,
        deserialize_i64 visit_i64 Int64,
        deserialize_u8 visit_u8 UInt8,
        deserialize_u16 visit_u16 UInt16,
        deserialize_u32 visit_u32 UInt32,
        deserialize_u64 visit_u64 UInt64,
        deserialize_f32 visit_f32 Float32,
        deserialize_f64 visit_f64 Float64,
        deserialize_char visit_char UInt32,
        deserialize_str visit_str LargeUtf8,
        deserialize_string visit_str LargeUtf8,
        deserialize_bytes visit_bytes LargeBinary,
        deserialize_byte_buf visit_bytes LargeBinary,
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.pass(Request::Option)? {
            Some(index) => visitor.visit_some(self.child(index)),
            None => visitor.visit_none(),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new(self.pass(Request::List)?.into_iter().map(|index| self.child(index))))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let entry = self.pass(Request::Map)?.map(|_| (self.child(0), self.child(1)));
        visitor.visit_map(MapDeserializer::new(entry.into_iter()))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        self.pass(Request::Tuple(len))?;
        visitor.visit_seq(SeqDeserializer::new((0..len).map(|index| self.child(index))))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, len: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.pass(Request::Struct(names))? {
            Some(index) => visitor.visit_map(MapDeserializer::new([(names[index], self.child(index))].into_iter())),
            None => visitor.visit_seq(SeqDeserializer::new(names.iter().map(|_| self.child(0)))),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, variants: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.pass(Request::Leaf(DataType::LargeUtf8))?;
        visitor.visit_enum(variants.first().copied().unwrap_or_default().into_deserializer())
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! { unit unit_struct identifier ignored_any }
}
