//! The options of an [`Output`] that only tables have.

use serde::{Deserialize, Serialize};
use stokehold_storage::Replaces;

use crate::storage::Output;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(in crate::storage) struct Options {
    pub keys: Vec<String>,
    #[cfg(feature = "csv")]
    pub dialect: stokehold_tables::csv::Dialect,
    #[cfg(feature = "parquet")]
    pub types: stokehold_tables::parquet::ColumnTypes,
}

impl Output {
    /// Writes each row into the `key=value` folders of those fields, and leaves the fields out of the files.
    ///
    /// Each task sorts its rows by folder within the memory budget, and writes one file at a time. So it makes a file
    /// for each value that it has. For fewer files, shuffle by the key first.
    ///
    /// ```
    /// use stokehold::storage::Output;
    ///
    /// #[derive(Clone, serde::Serialize, serde::Deserialize)]
    /// struct Burn { day: u32, coal: u32 }
    ///
    /// # let scratch = tempfile::tempdir()?;
    /// # let folder = scratch.path().join("burns");
    /// let ctx = stokehold::Context::local()?;
    /// let table = Output::new(&folder).partition_by(["day"]).overwrite_partitions();
    /// ctx.parallelize([Burn { day: 1, coal: 600 }, Burn { day: 2, coal: 0 }], 2).save_as_parquet(table.clone())?;
    /// ctx.parallelize([Burn { day: 2, coal: 650 }], 1).save_as_parquet(table)?;
    /// let burns = ctx.parquet_file::<Burn>(&folder).map(|burn| (burn.day, burn.coal));
    /// assert_eq!(burns.collect()?, [(1, 600), (2, 650)]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn partition_by(mut self, fields: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.table.keys = fields.into_iter().map(|field| field.as_ref().to_owned()).collect();
        self
    }

    /// Lets the folder exist, and replaces only the [partitions](Self::partition_by) that get rows. They are replaced
    /// together, once the whole job has succeeded.
    pub fn overwrite_partitions(self) -> Self {
        Self { replaces: Replaces::Partitions(Vec::new()), ..self }
    }

    /// For CSV: what stands between cells. The default is a comma.
    #[cfg(feature = "csv")]
    pub fn delimiter(mut self, delimiter: char) -> Self {
        self.table.dialect.delimiter = Some(delimiter);
        self
    }

    /// For CSV: what `None` is written as. The default is an empty cell, and an empty string is `""`.
    #[cfg(feature = "csv")]
    pub fn null_text(mut self, text: &str) -> Self {
        self.table.dialect.null_text = Some(text.to_owned());
        self
    }

    /// For Parquet: how many digits each `Decimal` has, and how many of those follow the point. The default is 38 and
    /// 18. A value that does not fit is an error, and is never rounded.
    #[cfg(feature = "parquet")]
    pub fn decimals(mut self, precision: u8, scale: u8) -> Self {
        self.table.types.decimals.push((None, precision, scale));
        self
    }

    /// The same for one column, such as `"price"` or `"items.price"`.
    #[cfg(feature = "parquet")]
    pub fn decimals_of(mut self, column: &str, precision: u8, scale: u8) -> Self {
        self.table.types.decimals.push((Some(column.to_owned()), precision, scale));
        self
    }

    /// For Parquet: writes times in nanoseconds. The default is microseconds, as in Spark. A finer time then fails a
    /// partitioned save, and makes any other warn and start again with this option.
    #[cfg(feature = "parquet")]
    pub fn nanoseconds(mut self) -> Self {
        self.table.types.has_nanoseconds = true;
        self
    }

    /// For Parquet: writes each `Uuid` as the type UUID. The default is a string, because Spark refuses that type.
    #[cfg(feature = "parquet")]
    pub fn uuid_type(mut self) -> Self {
        self.table.types.has_uuid_type = true;
        self
    }
}
