//! The deserializer over typed columns. It is compiled for each of a user's types, and inlined into one loop.

use std::any::{TypeId, type_name};
use std::fmt;
use std::ops::Range;

use serde::de::value::{StrDeserializer, UnitDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Visitor};

use super::Columns;
use super::column::{Cells, Column, Gap};
use crate::shape::Leaf;

impl Columns {
    /// Makes records of `rows`, up to the first that `T` refuses. Returns that row, or else the end.
    pub fn fill<T: DeserializeOwned>(&self, rows: Range<usize>, out: &mut Vec<T>) -> usize {
        out.reserve(rows.len());
        HAS_REFUSED.set(false);
        for row in rows.clone() {
            match T::deserialize(Row { columns: self, row }) {
                Ok(record) if !HAS_REFUSED.get() => out.push(record),
                _ => return row,
            }
        }
        rows.end
    }
}

/// It has no size, so that a result is laid out as its value is.
#[derive(Debug)]
struct Refusal;

thread_local! {
    /// A lenient `deserialize_with` may swallow a refusal, of a cell that it would have been given as a value.
    static HAS_REFUSED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

#[cold]
fn refuse() -> Refusal {
    HAS_REFUSED.set(true);
    Refusal
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the row must be read as a value")
    }
}

impl std::error::Error for Refusal {}

impl de::Error for Refusal {
    #[inline]
    fn custom<T: fmt::Display>(_: T) -> Self {
        refuse()
    }
}

type Outcome<'de, V> = Result<<V as Visitor<'de>>::Value, Refusal>;

/// Two words, which are passed in registers.
#[derive(Clone, Copy)]
struct Row<'a> {
    columns: &'a Columns,
    row: usize,
}

impl<'de> Deserializer<'de> for Row<'_> {
    type Error = Refusal;

    /// Only serde's own derive is known to take fields in the order in which it names them.
    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Outcome<'de, V> {
        let is_derived = *self.columns.is_derived.get_or_init(|| type_name::<V>().contains("::deserialize::__Visitor"));
        if is_derived { self.deserialize_tuple(0, visitor) } else { Err(refuse()) }
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Outcome<'de, V> {
        let fields = Fields { of: self, next: 0 };
        visitor.visit_seq(fields).inspect_err(|_| {
            // No cell was refused, so the visitor missed the field.
            let missed = self.columns.left_out.take();
            missed.into_iter().for_each(|field| self.columns.fields[field].has_no_default.set(true));
        })
    }

    #[inline]
    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, length: usize, visitor: V) -> Outcome<'de, V> {
        self.deserialize_tuple(length, visitor)
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Outcome<'de, V> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Outcome<'de, V> {
        Err(refuse())
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct seq
        map enum identifier ignored_any
    }
}

struct Fields<'a> {
    of: Row<'a>,
    next: usize,
}

impl<'de> de::SeqAccess<'de> for Fields<'_> {
    type Error = Refusal;

    /// An `Option` that is absent is left out, so that it gets its default. If the visitor has none, it is `None`.
    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Refusal> {
        let (Row { columns, row }, field) = (self.of, self.next);
        self.next += 1;
        let is_option = type_name::<S::Value>().starts_with("core::option::Option<");
        let value = match columns.fields.get(field) {
            Some(column) if !is_option || column.gaps.get(row) != Some(&Some(Gap::Absent)) => {
                seed.deserialize(Cell { column, row })
            }
            Some(column) if column.has_no_default.get() => seed.deserialize(UnitDeserializer::new()),
            Some(_) => {
                columns.left_out.set(Some(field));
                return Ok(None);
            }
            None => Err(refuse()),
        };
        value.map(Some).inspect_err(|_| columns.left_out.set(None))
    }

    #[inline(always)]
    fn next_element<T: de::Deserialize<'de>>(&mut self) -> Result<Option<T>, Refusal> {
        self.next_element_seed(std::marker::PhantomData)
    }
}

#[derive(Clone, Copy)]
struct Cell<'a> {
    column: &'a Column,
    row: usize,
}

macro_rules! cell {
    ($cell:expr, $kind:ident) => {
        match &$cell.column.cells {
            Cells::$kind(cells) => cells.get($cell.row).copied().ok_or_else(refuse),
            _ => Err(refuse()),
        }
    };
}

impl<'a> Cell<'a> {
    #[inline(always)]
    fn text(self) -> Result<&'a str, Refusal> {
        let Cells::Texts(ends, all) = &self.column.cells else { return Err(refuse()) };
        let start = ends.get(self.row.wrapping_sub(1)).copied().unwrap_or(0);
        ends.get(self.row).and_then(|&end| all.get(start..end)).ok_or_else(refuse)
    }
}

/// Stands in for the type's own visitor, which would parse `value` from its text. It refuses any other visitor, and
/// another version's type.
#[inline(always)]
fn as_made_by<'de, V: Visitor<'de>, T: Copy + 'static>(value: T) -> Outcome<'de, V> {
    let is_own = type_name::<V>().starts_with("<jiff::") || type_name::<V>().starts_with("rust_decimal::");
    if !is_own || typeid::of::<V::Value>() != TypeId::of::<T>() {
        return Err(refuse());
    }
    // SAFETY: the two types are one, which is `Copy`. `typeid` ignores only lifetimes, and no `T` here has any.
    Ok(unsafe { std::mem::transmute_copy(&value) })
}

macro_rules! scalars {
    ($($method:ident $visit:ident $kind:ident,)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
            visitor.$visit(cell!(self, $kind)?.try_into().map_err(|_| refuse())?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Cell<'_> {
    type Error = Refusal;

    scalars! {
        deserialize_bool visit_bool Bools,
        deserialize_char visit_char Chars,
        deserialize_i8 visit_i8 Integers,
        deserialize_i16 visit_i16 Integers,
        deserialize_i32 visit_i32 Integers,
        deserialize_i64 visit_i64 Integers,
        deserialize_i128 visit_i128 Integers,
        deserialize_u8 visit_u8 Integers,
        deserialize_u16 visit_u16 Integers,
        deserialize_u32 visit_u32 Integers,
        deserialize_u64 visit_u64 Integers,
        deserialize_u128 visit_u128 Integers,
        deserialize_f32 visit_f32 Singles,
        deserialize_f64 visit_f64 Doubles,
    }

    #[inline(always)]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        match Leaf::of::<V::Value>() {
            Some(Leaf::Date) => as_made_by::<V, _>(cell!(self, Dates)?),
            Some(Leaf::Timestamp) => as_made_by::<V, _>(cell!(self, Timestamps)?),
            Some(Leaf::DateTime) => as_made_by::<V, _>(cell!(self, DateTimes)?),
            Some(Leaf::Decimal) => as_made_by::<V, _>(cell!(self, Decimals)?),
            _ => visitor.visit_str(self.text()?),
        }
    }

    #[inline(always)]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        self.deserialize_str(visitor)
    }

    #[inline(always)]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        if Leaf::of::<V::Value>().is_some() { self.deserialize_str(visitor) } else { Err(refuse()) }
    }

    #[inline(always)]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Outcome<'de, V> {
        match self.column.gaps.get(self.row) {
            Some(Some(Gap::Null)) => visitor.visit_none(),
            Some(Some(Gap::Absent)) => Err(refuse()),
            _ => visitor.visit_some(self),
        }
    }

    #[inline(always)]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Outcome<'de, V> {
        visitor.visit_newtype_struct(self)
    }

    /// Text that starts with a brace may spell a variant with data.
    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Outcome<'de, V> {
        let text = self.text()?;
        if text.starts_with('{') { Err(refuse()) } else { visitor.visit_enum(StrDeserializer::new(text)) }
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        !self.column.is_compact
    }

    serde::forward_to_deserialize_any! {
        bytes byte_buf unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}
