//! Bytes to values.

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Visitor};
use stokehold_tables::Leaf;

use super::{Fault, Kind, Shape};

pub(super) struct Decoder<'de> {
    bytes: &'de [u8],
    shape: Shape,
    /// Serde lists a struct's aliases among its fields, and then the names cannot be compared.
    saw_aliases: bool,
}

impl<'de> Decoder<'de> {
    pub fn new(bytes: &'de [u8]) -> Self {
        Self { bytes, shape: Shape::default(), saw_aliases: false }
    }

    /// Checks the seal that ends a run.
    pub fn finish(&mut self) -> Result<(), Fault> {
        let calls = u32::from_le_bytes(self.array()?);
        let same_fields = self.varint()? == u64::from(self.shape.fields) || self.saw_aliases;
        if calls == self.shape.calls && same_fields && self.bytes.is_empty() { Ok(()) } else { Err(Fault::mismatch()) }
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let (array, rest) = self.bytes.split_first_chunk().ok_or_else(Fault::mismatch)?;
        self.bytes = rest;
        Ok(*array)
    }

    #[inline]
    fn varint(&mut self) -> Result<u64, Fault> {
        // A number of up to eight bytes is read without a branch for each.
        if let Some(word) = self.bytes.first_chunk().map(|&word| u64::from_le_bytes(word))
            && let ends @ 1.. = !word & 0x8080_8080_8080_8080
        {
            self.bytes = &self.bytes[ends.trailing_zeros() as usize / 8 + 1..];
            let groups = word & (ends ^ (ends - 1)) & 0x7f7f_7f7f_7f7f_7f7f;
            let pairs = groups & 0x007f_007f_007f_007f | (groups & 0x7f00_7f00_7f00_7f00) >> 1;
            let fours = pairs & 0x0000_3fff_0000_3fff | (pairs & 0x3fff_0000_3fff_0000) >> 2;
            return Ok(fours & 0x0fff_ffff | fours >> 32 << 28);
        }
        self.varint_by_bytes()
    }

    fn varint_by_bytes(&mut self) -> Result<u64, Fault> {
        let mut value = 0;
        for group in 0..10 {
            let [byte] = self.array()?;
            value |= u64::from(byte & 0x7f) << (7 * group);
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Fault::mismatch())
    }

    #[inline]
    fn fixed<const N: usize>(&mut self, kind: Kind) -> Result<[u8; N], Fault> {
        self.shape.call(kind);
        self.array()
    }

    #[inline]
    fn unsigned<T: TryFrom<u64>>(&mut self, kind: Kind) -> Result<T, Fault> {
        self.shape.call(kind);
        T::try_from(self.varint()?).map_err(|_| Fault::mismatch())
    }

    #[inline]
    fn signed<T: TryFrom<i64>>(&mut self) -> Result<T, Fault> {
        let zigzag: u64 = self.unsigned(Kind::Signed)?;
        T::try_from((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)).map_err(|_| Fault::mismatch())
    }

    #[inline]
    fn counted(&mut self, kind: Kind) -> Result<&'de [u8], Fault> {
        let len: usize = self.unsigned(kind)?;
        self.bytes.split_off(..len).ok_or_else(Fault::mismatch)
    }

    #[inline]
    fn str(&mut self, kind: Kind) -> Result<&'de str, Fault> {
        str::from_utf8(self.counted(kind)?).map_err(|_| Fault::mismatch())
    }

    #[inline]
    fn elements<V: Visitor<'de>>(&mut self, len: usize, names: &[&str], visitor: V) -> Result<V::Value, Fault> {
        let mut elements = Elements { decoder: self, left: len, names };
        let value = visitor.visit_seq(&mut elements)?;
        self.saw_aliases |= !elements.names.is_empty();
        self.shape.call(Kind::End);
        Ok(value)
    }
}

macro_rules! scalars {
    ($($method:ident => $visit:ident(|$decoder:ident| $value:expr);)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            let $decoder = self;
            visitor.$visit($value)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &mut Decoder<'de> {
    type Error = Fault;

    scalars! {
        deserialize_bool => visit_bool(|d| d.fixed(Kind::Bool)? != [0]);
        deserialize_u8 => visit_u8(|d| u8::from_le_bytes(d.fixed(Kind::Byte)?));
        deserialize_i8 => visit_i8(|d| i8::from_le_bytes(d.fixed(Kind::SignedByte)?));
        deserialize_u16 => visit_u16(|d| d.unsigned(Kind::Unsigned)?);
        deserialize_u32 => visit_u32(|d| d.unsigned(Kind::Unsigned)?);
        deserialize_u64 => visit_u64(|d| d.unsigned(Kind::Unsigned)?);
        deserialize_i16 => visit_i16(|d| d.signed()?);
        deserialize_i32 => visit_i32(|d| d.signed()?);
        deserialize_i64 => visit_i64(|d| d.signed()?);
        deserialize_u128 => visit_u128(|d| u128::from_le_bytes(d.fixed(Kind::Wide)?));
        deserialize_i128 => visit_i128(|d| i128::from_le_bytes(d.fixed(Kind::SignedWide)?));
        deserialize_f32 => visit_f32(|d| f32::from_le_bytes(d.fixed(Kind::F32)?));
        deserialize_f64 => visit_f64(|d| f64::from_le_bytes(d.fixed(Kind::F64)?));
        deserialize_char => visit_char(|d| char::from_u32(d.unsigned(Kind::Char)?).ok_or_else(Fault::mismatch)?);
        deserialize_str => visit_borrowed_str(|d| d.str(Kind::Str)?);
        deserialize_string => visit_borrowed_str(|d| d.str(Kind::Str)?);
        deserialize_bytes => visit_borrowed_bytes(|d| d.counted(Kind::Bytes)?);
        deserialize_byte_buf => visit_borrowed_bytes(|d| d.counted(Kind::Bytes)?);
    }

    serde::forward_to_deserialize_any!(identifier ignored_any);

    /// `rust_decimal::Decimal` asks for anything, and has written a string.
    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if Leaf::of::<V::Value>() == Some(Leaf::Decimal) {
            return self.deserialize_str(visitor);
        }
        Err(Fault::unsupported("it needs a self-describing format, as `serde_json::Value`, `untagged` and `tag` do"))
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.fixed(Kind::Option)? == [0] { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    #[inline]
    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let len = self.unsigned(Kind::Seq)?;
        self.elements(len, &[], visitor)
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Fault> {
        self.elements(len, &[], visitor)
    }

    #[inline]
    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &'static str, len: usize, v: V) -> Result<V::Value, Fault> {
        self.elements(len, &[], v)
    }

    #[inline]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let left = self.unsigned(Kind::Map)?;
        let value = visitor.visit_map(Elements { decoder: self, left, names: &[] })?;
        self.shape.call(Kind::End);
        Ok(value)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(self, _: &'static str, fields: &[&str], v: V) -> Result<V::Value, Fault> {
        self.elements(fields.len(), fields, v)
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(self, _: &'static str, _: &[&str], visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_enum(self)
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        false
    }
}

struct Elements<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    left: usize,
    names: &'a [&'a str],
}

impl<'de> de::SeqAccess<'de> for Elements<'_, 'de> {
    type Error = Fault;

    #[inline]
    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Fault> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        if let Some(name) = self.names.split_off_first() {
            self.decoder.shape.field(name);
        }
        seed.deserialize(&mut *self.decoder).map(Some)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.left.min(self.decoder.bytes.len()))
    }
}

impl<'de> de::MapAccess<'de> for Elements<'_, 'de> {
    type Error = Fault;

    #[inline]
    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Fault> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    #[inline]
    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Fault> {
        seed.deserialize(&mut *self.decoder)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        de::SeqAccess::size_hint(self)
    }
}

impl<'de> de::EnumAccess<'de> for &mut Decoder<'de> {
    type Error = Fault;
    type Variant = Self;

    #[inline]
    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Result<(V::Value, Self), Fault> {
        let variant = seed.deserialize(StrDeserializer::<Fault>::new(self.str(Kind::Variant)?))?;
        Ok((variant, self))
    }
}

impl<'de> de::VariantAccess<'de> for &mut Decoder<'de> {
    type Error = Fault;

    #[inline]
    fn unit_variant(self) -> Result<(), Fault> {
        Ok(())
    }

    #[inline]
    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value, Fault> {
        seed.deserialize(self)
    }

    #[inline]
    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Fault> {
        self.elements(len, &[], visitor)
    }

    #[inline]
    fn struct_variant<V: Visitor<'de>>(self, fields: &'static [&'static str], visitor: V) -> Result<V::Value, Fault> {
        self.elements(fields.len(), fields, visitor)
    }
}
