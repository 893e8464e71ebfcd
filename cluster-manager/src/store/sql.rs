//! The little of SQL that SQLite and PostgreSQL share, so that each query is written once.
//!
//! Parameters are written `?1`, `?2` and so on. Every statement is prepared and kept, so its text must hold no value.

use serde::de::DeserializeOwned;
use stokehold_protocol::AppId;

use super::{StoreError, StoreResult, Trouble};

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Null,
    Int(i64),
    Text(String),
    Bytes(Vec<u8>),
}

macro_rules! values {
    ($($value:expr),* $(,)?) => { Vec::<$crate::store::sql::Value>::from([$($value.into()),*]) };
}
pub(super) use values;

pub type Statement<'a> = (&'a str, Vec<Value>);

/// One connection, for as long as one piece of work takes. A transaction that is dropped is rolled back.
pub trait Session {
    /// Shows `visit` each row as it arrives.
    fn each(&self, sql: &str, values: Vec<Value>, visit: &mut dyn FnMut(Cells) -> StoreResult<()>) -> StoreResult<()>;
    /// Runs statements in order, in one round trip.
    fn run(&self, statements: Vec<Statement>) -> StoreResult<()>;
    fn commit(&self) -> StoreResult<()>;
}

impl dyn Session + '_ {
    pub fn rows<T>(
        &self,
        sql: &str,
        values: Vec<Value>,
        read: impl Fn(&mut Cells) -> StoreResult<T>,
    ) -> StoreResult<Vec<T>> {
        let mut rows = Vec::new();
        self.each(sql, values, &mut |mut cells| read(&mut cells).map(|row| rows.push(row))).map(|()| rows)
    }

    /// The first cell of each row.
    pub fn column<T: FromValue>(&self, sql: &str, values: Vec<Value>) -> StoreResult<Vec<T>> {
        self.rows(sql, values, Cells::take)
    }

    /// The one cell of a query that gives at most one row.
    pub fn cell<T: FromValue>(&self, sql: &str, values: Vec<Value>) -> StoreResult<Option<T>> {
        Ok(self.column(sql, values)?.pop())
    }

    /// Runs an `insert` here for each row that a `select` gives in another session.
    pub fn copy(&self, insert: &str, from: &dyn Session, (select, values): Statement) -> StoreResult<()> {
        const BATCH_BYTES: usize = 1 << 20;
        let (mut batch, mut bytes) = (Vec::new(), 0);
        from.each(select, values, &mut |Cells(cells)| {
            bytes += cells.as_slice().iter().map(Value::size).sum::<usize>();
            batch.push((insert, cells.collect()));
            if bytes >= BATCH_BYTES {
                bytes = 0;
                self.run(std::mem::take(&mut batch))?;
            }
            Ok(())
        })?;
        self.run(batch)
    }
}

/// Whose work it is. Each lane has connections of its own, so that none waits for another's.
#[derive(Debug, Clone, Copy)]
pub enum Lane {
    /// The control loop's.
    Control,
    Requests,
    /// Work whose time grows with a file's size.
    Bulk,
}

pub trait Database: Send + Sync {
    /// A session in which each statement stands alone.
    fn read(&self, lane: Lane) -> StoreResult<Box<dyn Session + '_>>;
    /// A transaction, which commits only while this manager leads.
    fn write(&self, lane: Lane) -> StoreResult<Box<dyn Session + '_>>;
    /// The table whose row `applications` holds the highest id that an application ever had, as `seq`.
    fn sequences(&self) -> &'static str;
}

/// The values of a statement that is put together from parts.
#[derive(Clone)]
pub struct Parameters(pub Vec<Value>);

impl Parameters {
    /// Returns what stands for the value in the statement.
    pub fn bind(&mut self, value: impl Into<Value>) -> String {
        self.0.push(value.into());
        format!("?{}", self.0.len())
    }
}

/// A row, which is read from left to right.
pub struct Cells(pub std::vec::IntoIter<Value>);

impl Cells {
    pub fn take<T: FromValue>(&mut self) -> StoreResult<T> {
        let wrong = || StoreError::new(Trouble::Lasting, format!("a column is not {}", std::any::type_name::<T>()));
        self.0.next().and_then(T::from_value).ok_or_else(wrong)
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> StoreResult<T> {
        Ok(serde_json::from_str(&self.take::<String>()?)?)
    }
}

pub trait FromValue: Sized {
    fn from_value(value: Value) -> Option<Self>;
}

impl Value {
    fn size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Null | Self::Int(_) => 0,
                Self::Text(text) => text.len(),
                Self::Bytes(bytes) => bytes.len(),
            }
    }
}

macro_rules! conversions {
    ($($type:ty: $variant:ident, |$own:ident| $into:expr, |$stored:ident| $from:expr;)*) => {$(
        impl From<$type> for Value {
            fn from($own: $type) -> Self {
                Self::$variant($into)
            }
        }

        impl FromValue for $type {
            fn from_value(value: Value) -> Option<Self> {
                if let Value::$variant($stored) = value { Some($from) } else { None }
            }
        }
    )*};
}

conversions! {
    i64: Int, |number| number, |number| number;
    u64: Int, |number| number.cast_signed(), |number| number.cast_unsigned();
    u32: Int, |number| number.into(), |number| number.try_into().ok()?;
    AppId: Int, |id| id.0.cast_signed(), |number| AppId(number.cast_unsigned());
    String: Text, |text| text, |text| text;
    Vec<u8>: Bytes, |bytes| bytes, |bytes| bytes;
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, T::into)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value) -> Option<Self> {
        if value == Value::Null { Some(None) } else { T::from_value(value).map(Some) }
    }
}
