//! Values to bytes.

use serde::ser::{self, Serialize};

use super::{CodecError, Fault, Kind, Shape};

type Done = Result<(), Fault>;

/// Encodes a run of values, which [`seal`](Self::seal) ends.
#[derive(Default)]
pub(crate) struct Encoder {
    bytes: Vec<u8>,
    shape: Shape,
}

impl Encoder {
    #[inline]
    pub fn push<T: Serialize>(&mut self, value: &T) -> Result<(), CodecError> {
        value.serialize(self).map_err(Fault::of::<T>)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    /// Takes the start of a run, which goes on in a new buffer.
    pub fn take_bytes(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }

    pub fn seal(&mut self) -> &[u8] {
        let Shape { calls, fields } = std::mem::take(&mut self.shape);
        self.bytes.extend(calls.to_le_bytes());
        self.varint(fields.into());
        &self.bytes
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    #[inline]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }

    #[inline]
    fn number(&mut self, kind: Kind, value: u64) -> Done {
        self.shape.call(kind);
        self.varint(value);
        Ok(())
    }

    #[inline]
    fn fixed<const N: usize>(&mut self, kind: Kind, bytes: [u8; N]) -> Done {
        self.shape.call(kind);
        self.bytes.extend_from_slice(&bytes);
        Ok(())
    }

    #[inline]
    fn counted(&mut self, kind: Kind, bytes: &[u8]) -> Done {
        self.number(kind, bytes.len() as u64)?;
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    /// Variants travel by name: serde numbers them differently on the two sides once one is skipped.
    #[inline]
    fn variant(&mut self, name: &str) -> Result<&mut Self, Fault> {
        self.counted(Kind::Variant, name.as_bytes()).map(|()| self)
    }

    #[inline]
    fn collection(&mut self, kind: Kind, len: Option<usize>) -> Result<&mut Self, Fault> {
        let len = len.ok_or_else(|| Fault::unsupported("it has `flatten` or a collection of unknown length"))?;
        self.number(kind, len as u64).map(|()| self)
    }
}

macro_rules! scalars {
    ($($method:ident($value:ident: $type:ty) => $write:ident($kind:ident, $encoded:expr);)*) => {$(
        #[inline]
        fn $method(self, $value: $type) -> Done {
            self.$write(Kind::$kind, $encoded)
        }
    )*};
}

#[inline]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

impl ser::Serializer for &mut Encoder {
    type Ok = ();
    type Error = Fault;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    scalars! {
        serialize_bool(v: bool) => fixed(Bool, [v.into()]);
        serialize_u8(v: u8) => fixed(Byte, [v]);
        serialize_i8(v: i8) => fixed(SignedByte, v.to_le_bytes());
        serialize_u16(v: u16) => number(Unsigned, v.into());
        serialize_u32(v: u32) => number(Unsigned, v.into());
        serialize_u64(v: u64) => number(Unsigned, v);
        serialize_i16(v: i16) => number(Signed, zigzag(v.into()));
        serialize_i32(v: i32) => number(Signed, zigzag(v.into()));
        serialize_i64(v: i64) => number(Signed, zigzag(v));
        serialize_u128(v: u128) => fixed(Wide, v.to_le_bytes());
        serialize_i128(v: i128) => fixed(SignedWide, v.to_le_bytes());
        serialize_f32(v: f32) => fixed(F32, v.to_le_bytes());
        serialize_f64(v: f64) => fixed(F64, v.to_le_bytes());
        serialize_char(v: char) => number(Char, v.into());
        serialize_str(v: &str) => counted(Str, v.as_bytes());
        serialize_bytes(v: &[u8]) => counted(Bytes, v);
    }

    #[inline]
    fn serialize_none(self) -> Done {
        self.fixed(Kind::Option, [0])
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        self.fixed(Kind::Option, [1])?;
        value.serialize(self)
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
    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Done {
        self.variant(variant).map(drop)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Done {
        value.serialize(self)
    }

    #[inline]
    fn serialize_newtype_variant<T>(self, _: &'static str, _: u32, variant: &'static str, value: &T) -> Done
    where
        T: Serialize + ?Sized,
    {
        value.serialize(self.variant(variant)?)
    }

    #[inline]
    fn serialize_seq(self, len: Option<usize>) -> Result<Self, Fault> {
        self.collection(Kind::Seq, len)
    }

    #[inline]
    fn serialize_map(self, len: Option<usize>) -> Result<Self, Fault> {
        self.collection(Kind::Map, len)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self, Fault> {
        Ok(self)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Self, Fault> {
        Ok(self)
    }

    #[inline]
    fn serialize_tuple_variant(self, _: &'static str, _: u32, variant: &'static str, _: usize) -> Result<Self, Fault> {
        self.variant(variant)
    }

    #[inline]
    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self, Fault> {
        Ok(self)
    }

    #[inline]
    fn serialize_struct_variant(self, _: &'static str, _: u32, variant: &'static str, _: usize) -> Result<Self, Fault> {
        self.variant(variant)
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! compounds {
    ($($trait:ident { $($element:ident),* $(; $named:ident)? })*) => {$(
        impl ser::$trait for &mut Encoder {
            type Ok = ();
            type Error = Fault;

            $(
                #[inline]
                fn $element<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
                    value.serialize(&mut **self)
                }
            )*

            $(
                #[inline]
                fn $named<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Done {
                    self.shape.field(name);
                    value.serialize(&mut **self)
                }

                fn skip_field(&mut self, name: &'static str) -> Done {
                    Err(Fault::unsupported(format_args!("its field `{name}` has `skip_serializing_if`")))
                }
            )?

            #[inline]
            fn end(self) -> Done {
                self.shape.call(Kind::End);
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element }
    SerializeTuple { serialize_element }
    SerializeTupleStruct { serialize_field }
    SerializeTupleVariant { serialize_field }
    SerializeMap { serialize_key, serialize_value }
    SerializeStruct { ; serialize_field }
    SerializeStructVariant { ; serialize_field }
}
