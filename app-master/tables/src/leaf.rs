//! The types of fields that have no parts.

use std::any::type_name;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Leaf {
    Bool,
    /// Of so many bits.
    Signed(u8),
    Unsigned(u8),
    F32,
    F64,
    Char,
    Text,
    Enum,
    Bytes,
    Date,
    Timestamp,
    DateTime,
    Decimal,
    Uuid,
    Json,
}

impl Leaf {
    /// Serde shows these types as mere text. They are told by name, so that this crate need not depend on theirs, and
    /// any version of them works. Once compiled, this is a constant.
    #[inline]
    pub fn of<T: ?Sized>() -> Option<Self> {
        let is = |krate: &str, name: &str| type_name::<T>().starts_with(krate) && type_name::<T>().ends_with(name);
        Some(match () {
            () if is("jiff::", "::Date") => Self::Date,
            () if is("jiff::", "::Timestamp") => Self::Timestamp,
            () if is("jiff::", "::DateTime") => Self::DateTime,
            () if is("rust_decimal::", "::Decimal") => Self::Decimal,
            () if is("uuid::", "::Uuid") => Self::Uuid,
            () if is("stokehold_tables::", "::JsonText") => Self::Json,
            () => return None,
        })
    }
}
