//! The first records as a table, for people to read.

use stokehold_scheduler::{CallSite, Error, Result};
use stokehold_tables::{Fault, Value, capture, grid};

use crate::data::Data;
use crate::rdd::Rdd;

impl<T: Data> Rdd<T> {
    /// Prints the first `count` records as a table, with a column for each field.
    #[track_caller]
    pub fn show(&self, count: usize) -> Result<()> {
        self.show_string(count).map(|table| print!("{table}"))
    }

    /// The table that [`show`](Self::show) prints. A cell is cut at 40 characters.
    ///
    /// ```
    /// #[derive(Clone, serde::Serialize, serde::Deserialize)]
    /// struct Ship { name: String, boilers: Option<u32> }
    ///
    /// let ships = [("Olympic", Some(29)), ("Cutty Sark", None), ("Nomadic", Some(2))];
    /// let ships = ships.map(|(name, boilers)| Ship { name: name.into(), boilers });
    /// let table = stokehold::Context::local()?.parallelize(ships, 2).show_string(2)?;
    /// assert_eq!(Vec::from_iter(table.lines()), [
    ///     "name        boilers",
    ///     "----------  -------",
    ///     "Olympic          29",
    ///     "Cutty Sark     null",
    ///     "(more rows follow)",
    /// ]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn show_string(&self, count: usize) -> Result<String> {
        let records = self.take_at(CallSite::caller("show"), count.saturating_add(1))?;
        table(records.iter().map(capture).collect(), count)
    }
}

fn table(rows: Result<Vec<Value>, Fault>, count: usize) -> Result<String> {
    let rows = rows.map_err(|fault| Error::Encoding(format!("a record cannot be shown: {fault}")))?;
    let ending = match rows.len() {
        0 => "(no rows)\n",
        taken if taken > count => "(more rows follow)\n",
        _ => "",
    };
    Ok(grid(&rows[..count.min(rows.len())]) + ending)
}
