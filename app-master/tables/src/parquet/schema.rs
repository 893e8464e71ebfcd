//! The columns that a record is written as.

use arrow_schema::extension::Uuid;
use arrow_schema::{DataType, Field as Column, Fields, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::rows::Layout;
use crate::shape::{Field, Leaf, Shape};
use crate::value::shorten;

/// Spark's own choice for a decimal of which it knows nothing.
const DECIMAL: (u8, u8) = (38, 18);

/// The choices that a Rust type leaves open.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ColumnTypes {
    /// A precision and a scale, for one column or for the rest. The last that applies wins.
    pub decimals: Vec<(Option<String>, u8, u8)>,
    pub has_nanoseconds: bool,
    pub has_uuid_type: bool,
}

impl ColumnTypes {
    pub fn check(&self, layout: &Layout) -> Result<(), String> {
        self.columns(layout).map(drop)
    }

    pub(super) fn columns(&self, layout: &Layout) -> Result<Fields, String> {
        let mut mapping = Mapping { types: self, decimals: Vec::new() };
        let columns = mapping.fields("", layout.columns()?)?;
        for (column, precision, scale) in &self.decimals {
            if !(1..=38).contains(precision) || scale > precision {
                return Err(format!("a decimal has 1 to 38 digits and no larger scale, not ({precision}, {scale})"));
            } else if let Some(column) = column.as_ref().filter(|column| !mapping.decimals.contains(column)) {
                return Err(format!("`{column}` is none of its columns of decimals, {:?}", mapping.decimals));
            }
        }
        Ok(columns)
    }
}

struct Mapping<'a> {
    types: &'a ColumnTypes,
    /// The paths of the decimals so far.
    decimals: Vec<String>,
}

impl Mapping<'_> {
    fn fields(&mut self, prefix: &str, fields: &[Field]) -> Result<Fields, String> {
        fields.iter().map(|field| self.column(&format!("{prefix}{}", field.name), &field.name, &field.shape)).collect()
    }

    fn column(&mut self, path: &str, name: &str, shape: &Shape) -> Result<Column, String> {
        let refusal = |cause| Err(format!("in `{}`, {cause}", shorten(path, 60)));
        let data_type = match shape {
            Shape::Optional(inner) => return Ok(self.column(path, name, inner)?.with_nullable(true)),
            Shape::Leaf(Leaf::Uuid) if self.types.has_uuid_type => {
                return Ok(Column::new(name, DataType::FixedSizeBinary(16), false).with_extension_type(Uuid));
            }
            Shape::Leaf(leaf) if let Some(data_type) = self.leaf(path, *leaf) => data_type,
            Shape::List(item) => DataType::LargeList(self.column(path, "element", item)?.into()),
            Shape::Map(key, _) if matches!(**key, Shape::Optional(_)) => {
                return refusal("a map's key cannot be optional");
            }
            Shape::Map(key, value) => {
                let entry = vec![self.column(path, "key", key)?, self.column(path, "value", value)?];
                DataType::Map(Column::new_struct("key_value", entry, false).into(), false)
            }
            Shape::Struct(fields) | Shape::Tuple(fields) if !fields.is_empty() => {
                DataType::Struct(self.fields(&format!("{path}."), fields)?)
            }
            _ => return refusal("it has no fixed column type; wrap it in `stokehold::Json`"),
        };
        Ok(Column::new(name, data_type, false))
    }

    fn leaf(&mut self, path: &str, leaf: Leaf) -> Option<DataType> {
        let unit = if self.types.has_nanoseconds { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        Some(match leaf {
            Leaf::Bool => DataType::Boolean,
            Leaf::Signed(8) => DataType::Int8,
            Leaf::Signed(16) => DataType::Int16,
            Leaf::Signed(32) => DataType::Int32,
            Leaf::Signed(64) => DataType::Int64,
            Leaf::Unsigned(8) => DataType::UInt8,
            Leaf::Unsigned(16) => DataType::UInt16,
            Leaf::Unsigned(32) | Leaf::Char => DataType::UInt32,
            Leaf::Unsigned(64) => DataType::UInt64,
            Leaf::Signed(_) | Leaf::Unsigned(_) => return None,
            Leaf::F32 => DataType::Float32,
            Leaf::F64 => DataType::Float64,
            Leaf::Text | Leaf::Enum | Leaf::Json | Leaf::Uuid => DataType::LargeUtf8,
            Leaf::Bytes => DataType::LargeBinary,
            Leaf::Date => DataType::Date32,
            Leaf::Timestamp => DataType::Timestamp(unit, Some("UTC".into())),
            Leaf::DateTime => DataType::Timestamp(unit, None),
            Leaf::Decimal => {
                self.decimals.push(path.to_owned());
                let chosen = |column| self.types.decimals.iter().rfind(|choice| choice.0.as_deref() == column);
                let (precision, scale) =
                    chosen(Some(path)).or(chosen(None)).map_or(DECIMAL, |choice| (choice.1, choice.2));
                DataType::Decimal128(precision, scale as i8)
            }
        })
    }
}
