//! Usage by day, queue, owner and labels, which outlives the applications that caused it.

use std::ops::RangeInclusive;

use stokehold_manager_core::{Amount, App, UsageEntry};
use stokehold_protocol::Labels;

use super::search::Rows;
use super::sql::{Cells, Lane, Statement, values};
use super::{Reach, Records, StoreResult};

pub(super) const COLUMNS: &str =
    "day, queue, owner, labels, applications, booked_cpu, booked_memory, used_cpu, used_memory";
pub(super) const ADD_USAGE: &str = "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) \
    ON CONFLICT (day, queue, owner, labels) DO UPDATE SET applications = usage.applications + excluded.applications, \
    booked_cpu = usage.booked_cpu + excluded.booked_cpu, booked_memory = usage.booked_memory + excluded.booked_memory, \
    used_cpu = usage.used_cpu + excluded.used_cpu, used_memory = usage.used_memory + excluded.used_memory";

pub struct UsageFilter {
    /// Counted from 1970.
    pub days: RangeInclusive<u64>,
    pub queue: Option<String>,
    pub owner: Option<String>,
}

pub struct DayUsage {
    pub day: u64,
    pub queue: String,
    pub owner: String,
    pub labels: Labels,
    pub applications: u64,
    pub booked: Amount,
    pub used: Amount,
}

pub(super) fn addition(app: &App, entry: &UsageEntry) -> StoreResult<Statement<'static>> {
    let (UsageEntry { day, has_ended, booked, used, .. }, labels) = (entry, serde_json::to_string(&app.spec().labels)?);
    let mut row = values![*day, app.queue_name(), app.submission.owner.as_str(), labels, u64::from(*has_ended)];
    row.extend([booked, used].into_iter().flat_map(|it| values![it.core_milliseconds, it.mebibyte_milliseconds]));
    Ok((ADD_USAGE, row))
}

impl Records {
    /// Shows `visit` each row, since a long range may have more than should be held at once.
    pub fn usage(&self, reach: &Reach, filter: &UsageFilter, mut visit: impl FnMut(DayUsage)) -> StoreResult<()> {
        let (mut rows, days) = (Rows::of("usage", reach, "owner"), &filter.days);
        rows.and(|with| format!("day BETWEEN {} AND {}", with.bind(*days.start()), with.bind(*days.end())));
        rows.with_text("owner", &filter.owner);
        rows.within(&filter.queue);
        let amount = |row: &mut Cells| {
            StoreResult::Ok(Amount { core_milliseconds: row.take()?, mebibyte_milliseconds: row.take()? })
        };
        self.database.read(Lane::Requests)?.each(
            &format!("SELECT {COLUMNS} {}", rows.sql),
            rows.with.0,
            &mut |mut row| {
                let (day, queue, owner, labels, applications) =
                    (row.take()?, row.take()?, row.take()?, row.json()?, row.take()?);
                visit(DayUsage {
                    day,
                    queue,
                    owner,
                    labels,
                    applications,
                    booked: amount(&mut row)?,
                    used: amount(&mut row)?,
                });
                Ok(())
            },
        )
    }

    pub fn trim_usage(&self, first_day: u64) -> StoreResult<()> {
        self.trim("usage", "day", first_day)
    }
}
