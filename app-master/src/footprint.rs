//! Estimates the memory behind a value from what it tells serde, so that records need implement nothing else.

use std::fmt;
use std::ops::Range;

use branches::prefetch_read_data;
use serde::ser::{self, Serialize};
use stokehold_tables::Leaf;

/// The size of a `String`, a `Vec` and their like.
const HANDLE: usize = 3 * size_of::<usize>();
const CACHE_LINE: usize = 64;
pub(crate) const FIRST_LEVEL_CACHE: i32 = 0;

/// The bytes that `value` owns beyond its own `size_of`. It costs nothing for a type that owns none.
///
/// Serde shows neither spare capacity, boxes nor skipped fields, and shows a shared value as often as it is held.
#[inline]
pub(crate) fn heap_size<T: Serialize>(value: &T) -> usize {
    walk(value, false, usize::MAX)
}

/// Like [`heap_size`], but quick enough for every record: it takes a string for its length, wherever that lies, and it
/// may stop looking once it has seen `most` bytes.
#[inline]
pub(crate) fn heap_size_up_to<T: Serialize>(value: &T, most: usize) -> usize {
    walk(value, false, most)
}

/// Starts loading the strings that `value` owns, for a reader that takes values in another order than they were made.
#[inline]
pub(crate) fn prefetch_heap<T: Serialize>(value: &T) {
    walk(value, true, usize::MAX);
}

#[inline]
fn walk<T: Serialize>(value: &T, prefetches: bool, most: usize) -> usize {
    if const { !std::mem::needs_drop::<T>() } {
        return 0;
    }
    let start = std::ptr::from_ref(value).addr();
    let mut scale = Scale { own: start..start + size_of::<T>(), inline: 0, heap: 0, prefetches, most };
    // A value that cannot be serialized is reported when it has to travel.
    _ = value.serialize(&mut scale);
    scale.heap + scale.inline.saturating_sub(size_of::<T>())
}

/// With an allocator's header and rounding.
#[inline]
fn allocation(bytes: usize) -> usize {
    if bytes == 0 { 0 } else { (bytes + 8).next_multiple_of(16).max(32) }
}

struct Scale {
    /// Where the value itself lies. A string in there, like a short `Text`, is not on the heap.
    own: Range<usize>,
    /// The fields seen so far of the value, or of the collection that is being weighed.
    inline: usize,
    heap: usize,
    prefetches: bool,
    most: usize,
}

type Done = Result<(), fmt::Error>;

impl Scale {
    /// A date or a decimal would spell itself out, which takes long and says nothing of its size.
    #[inline]
    fn part<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        let is_plain = !std::mem::needs_drop::<T>() && Leaf::of::<T>().is_some();
        if is_plain { self.field(size_of_val(value)) } else { value.serialize(self) }
    }

    #[inline]
    fn field(&mut self, bytes: usize) -> Done {
        self.inline += bytes;
        Ok(())
    }

    #[inline]
    fn buffer(&mut self, bytes: &[u8]) -> Done {
        if self.most != usize::MAX {
            self.heap += bytes.len();
            return Ok(());
        }
        if self.own.contains(&bytes.as_ptr().addr()) {
            return self.field(bytes.len());
        }
        if self.prefetches {
            // All of a short string. The processor follows a longer one by itself.
            for at in [0, bytes.len().min(CACHE_LINE), bytes.len().min(2 * CACHE_LINE)] {
                prefetch_read_data::<_, FIRST_LEVEL_CACHE>(bytes.as_ptr().wrapping_add(at));
            }
        }
        self.heap += allocation(bytes.len());
        self.field(HANDLE)
    }

    #[inline]
    fn collection(&mut self, length: Option<usize>, quarters: usize) -> Result<Collection<'_>, fmt::Error> {
        // An element is taken to be a byte at least. A check for each would keep the loop from being optimised away.
        if let Some(length) = length.filter(|length| length.saturating_add(self.heap) >= self.most) {
            self.heap += length;
            return Err(fmt::Error);
        }
        Ok(Collection { outer: std::mem::take(&mut self.inline), scale: self, quarters })
    }

    #[inline]
    fn variant(&mut self) -> Result<&mut Self, fmt::Error> {
        self.field(size_of::<usize>()).map(|()| self)
    }
}

struct Collection<'a> {
    scale: &'a mut Scale,
    outer: usize,
    /// Its usual capacity, in quarters of its length.
    quarters: usize,
}

macro_rules! scalars {
    ($($method:ident($type:ty))*) => {$(
        #[inline]
        fn $method(self, _: $type) -> Done {
            self.field(size_of::<$type>())
        }
    )*};
}

impl<'a> ser::Serializer for &'a mut Scale {
    type Ok = ();
    type Error = fmt::Error;
    type SerializeSeq = Collection<'a>;
    type SerializeMap = Collection<'a>;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    scalars! {
        serialize_bool(bool) serialize_char(char) serialize_f32(f32) serialize_f64(f64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Done {
        self.buffer(text.as_bytes())
    }

    #[inline]
    fn serialize_bytes(self, bytes: &[u8]) -> Done {
        self.buffer(bytes)
    }

    #[inline]
    fn serialize_none(self) -> Done {
        self.field(2 * size_of::<usize>())
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        self.part(value)
    }

    #[inline]
    fn serialize_unit(self) -> Done {
        Ok(())
    }

    #[inline]
    fn serialize_unit_struct(self, _: &'static str) -> Done {
        Ok(())
    }

    #[inline]
    fn serialize_unit_variant(self, _: &'static str, _: u32, _: &'static str) -> Done {
        self.field(1)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Done {
        self.part(value)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, _: u32, _: &str, value: &T) -> Done {
        self.variant()?.part(value)
    }

    #[inline]
    fn serialize_seq(self, length: Option<usize>) -> Result<Collection<'a>, fmt::Error> {
        self.collection(length, 5)
    }

    #[inline]
    fn serialize_map(self, length: Option<usize>) -> Result<Collection<'a>, fmt::Error> {
        self.collection(length, 8)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self, fmt::Error> {
        Ok(self)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Self, fmt::Error> {
        Ok(self)
    }

    #[inline]
    fn serialize_tuple_variant(self, _: &'static str, _: u32, _: &'static str, _: usize) -> Result<Self, fmt::Error> {
        self.variant()
    }

    #[inline]
    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self, fmt::Error> {
        Ok(self)
    }

    #[inline]
    fn serialize_struct_variant(self, _: &'static str, _: u32, _: &'static str, _: usize) -> Result<Self, fmt::Error> {
        self.variant()
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! collections {
    ($($trait:ident { $($element:ident),* })*) => {$(
        impl ser::$trait for Collection<'_> {
            type Ok = ();
            type Error = fmt::Error;

            $(
                #[inline]
                fn $element<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
                    self.scale.part(value)
                }
            )*

            #[inline]
            fn end(self) -> Done {
                let elements = std::mem::replace(&mut self.scale.inline, self.outer + HANDLE);
                self.scale.heap += allocation(elements * self.quarters / 4);
                Ok(())
            }
        }
    )*};
}

collections! {
    SerializeSeq { serialize_element }
    SerializeMap { serialize_key, serialize_value }
}

macro_rules! compounds {
    ($($trait:ident { $element:ident($($name:ty)?) })*) => {$(
        impl ser::$trait for &mut Scale {
            type Ok = ();
            type Error = fmt::Error;

            #[inline]
            fn $element<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Done {
                self.part(value)
            }

            #[inline]
            fn end(self) -> Done {
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeStruct { serialize_field(&'static str) }
    SerializeStructVariant { serialize_field(&'static str) }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::text::Text;

    #[test]
    fn what_lies_inside_the_value_weighs_nothing() {
        assert_eq!(heap_size(&(1u64, [2.0; 8], Some('c'))), 0);
        assert_eq!(heap_size(&(Text::from("short"), 1u64, String::new())), 0);
        assert_eq!(heap_size(&(String::new(), [jiff::civil::Date::MAX; 3], Some(jiff::Timestamp::MAX))), 0);
    }

    #[test]
    fn owned_memory_is_never_underestimated_nor_more_than_doubled() {
        let within = |estimate: usize, real: usize| assert!((real..=2 * real).contains(&estimate), "{estimate} {real}");
        within(heap_size(&Text::from("x".repeat(100))), 100);
        within(heap_size(&(7u8, vec![0u64; 1000])), 8000);
        within(heap_size(&vec![vec!["x".repeat(40); 10]; 10]), 10 * 24 + 100 * (24 + 40));
        within(heap_size(&HashMap::<u64, u64>::from_iter((0..700).map(|n| (n, n)))), 1024 * 17);
        within(heap_size(&Box::new([0u64; 32])) + size_of::<usize>(), 256);
    }
}
