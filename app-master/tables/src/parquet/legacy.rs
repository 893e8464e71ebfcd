//! Spark 2, and later versions when told to, count days before 15 October 1582 in the Julian calendar. Their instants
//! before 1900 also have the offsets of Java's old time zones.

use jiff::civil::{Date, date};
use parquet::file::metadata::FileMetaData;

use crate::value::{TimeUnit, Value, nanos_in};

/// 15 October 1582 and 1 January 1900, in days since 1970.
const REFORM: i64 = -141_427;
const MODERN_ZONES: i64 = -25_567;

const UNKNOWN_OFFSET: &str = "Spark wrote this instant before 1900 in its legacy calendar and not in UTC, so its \
                              offset is not known; write it again with \
                              `spark.sql.parquet.datetimeRebaseModeInWrite` and `int96RebaseModeInWrite` set to \
                              CORRECTED";

#[derive(Clone, Copy)]
pub(super) struct Calendar {
    is_legacy: bool,
    is_int96_legacy: bool,
    is_utc: bool,
}

impl Calendar {
    pub fn of(footer: &FileMetaData) -> Self {
        let find = |name: &str| {
            let mut pairs = footer.key_value_metadata().into_iter().flatten();
            let pair = pairs.find(|pair| pair.key.strip_prefix("org.apache.spark.") == Some(name))?;
            Some(pair.value.as_deref().unwrap_or_default())
        };
        let is_before = |release: [u32; 2]| {
            find("version").is_some_and(|own| own.split('.').map(|part| part.parse().unwrap_or(0)).take(2).lt(release))
        };
        Self {
            is_legacy: find("legacyDateTime").is_some() || is_before([3, 0]),
            is_int96_legacy: find("legacyINT96").is_some() || is_before([3, 1]),
            is_utc: matches!(find("timeZone"), Some("UTC" | "Etc/UTC" | "GMT" | "Etc/GMT" | "Z" | "+00:00")),
        }
    }

    pub fn date(self, days: i32) -> Value<'static> {
        Value::Date(if self.is_legacy { rebase(days.into()) as i32 } else { days })
    }

    pub fn instant(self, ticks: i64, unit: TimeUnit, is_int96: bool) -> Value<'static> {
        if !(if is_int96 { self.is_int96_legacy } else { self.is_legacy }) {
            return Value::Instant(ticks, unit);
        }
        let day = (86_400_000_000_000 / nanos_in(unit)) as i64;
        match ticks.div_euclid(day) {
            MODERN_ZONES.. => Value::Instant(ticks, unit),
            days if self.is_utc => Value::Instant(ticks.saturating_add((rebase(days) - days) * day), unit),
            _ => Value::Unreadable(UNKNOWN_OFFSET),
        }
    }
}

/// The day that has the same year, month and day in the Gregorian calendar. A 29 February that it lacks is 1 March.
fn rebase(days: i64) -> i64 {
    if days >= REFORM {
        return days;
    }
    // Years that start on 1 March end with their leap day. 1 March of the year 0 is day -719,470.
    let since = 4 * (days + 719_470) + 3;
    let (year, day_of_year) = (since.div_euclid(1461), since.rem_euclid(1461) / 4);
    let march = i16::try_from(year).ok().and_then(|year| Date::new(year, 3, 1).ok());
    march.map_or(days, |march| march.duration_since(date(1970, 1, 1)).as_hours() / 24 + day_of_year)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_julian_day_keeps_its_name() {
        let named = |days: i64| Value::Date(rebase(days) as i32).to_string();
        let cases =
            [(-719_164, "0001-01-01"), (-171_489, "1500-06-15"), (-171_596, "1500-03-01"), (REFORM - 1, "1582-10-04")];
        for (days, name) in cases.into_iter().chain([(REFORM, "1582-10-15"), (-171_597, "1500-02-28")]) {
            assert_eq!(named(days), name);
        }
    }
}
