//! The times that a cron expression means in a time zone.

use croner::Cron;
use croner::errors::CronError;
use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use stokehold_protocol::{Span, SpecError};

use crate::time::Time;

const LONGEST_EXPRESSION: usize = 1000;

#[derive(Debug, Clone)]
pub enum Calendar {
    Cron(Box<Cron>, TimeZone),
    /// Each multiple of so many milliseconds since 1970.
    Every(u64),
}

impl Calendar {
    /// Time zones come with the binary, so all managers agree on them, whatever their hosts or images have.
    pub fn new(expression: &str, zone: Option<&str>) -> Result<Self, SpecError> {
        let (expression, zone) = (expression.trim(), zone.map(str::trim).filter(|zone| !zone.is_empty()));
        let unknown = |name| SpecError::new("timeZone", format!("{name:?} is not a name such as Europe/Berlin or UTC"));
        let zone =
            zone.map_or(Ok(TimeZone::UTC), |name| TimeZoneDatabase::bundled().get(name).map_err(|_| unknown(name)))?;
        if expression.len() > LONGEST_EXPRESSION {
            return Err(SpecError::new("cron", "is longer than 1,000 characters"));
        }
        let wrong = |why: &dyn std::fmt::Display| SpecError::new("cron", format!("{expression:?} will not do: {why}"));
        if let Some(period) = expression.strip_prefix("@every ") {
            let Span(period) = period.trim().parse().map_err(|error| wrong(&error))?;
            return if period.as_secs() > 0 && period.subsec_nanos() == 0 {
                Ok(Self::Every(period.as_secs().saturating_mul(1000)))
            } else {
                Err(wrong(&"the period must be whole seconds, and at least 1s"))
            };
        }
        let parser = CronParser::builder().year(Year::Disallowed).sloppy_ranges(true);
        let cron = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(expression);
        let calendar = Self::Cron(cron.map_err(|error| wrong(&explain(expression, error)))?.into(), zone);
        calendar.after(Time(0)).map(|_| calendar).ok_or_else(|| wrong(&"no day matches it"))
    }

    /// The first due time after this one.
    pub fn after(&self, time: Time) -> Option<Time> {
        match self {
            Self::Every(period) => (time.0 / period + 1).checked_mul(*period).map(Time),
            Self::Cron(cron, zone) => {
                let start = Time(time.0 / 1000 * 1000).timestamp().to_zoned_datetime(zone.clone());
                Some(Time::from(cron.find_next_occurrence(&start, false).ok()?.timestamp()))
            }
        }
    }

    /// The due times from this one on.
    pub fn from(&self, time: Time) -> impl Iterator<Item = Time> {
        std::iter::successors(self.after(Time(time.0.saturating_sub(1))), |due| self.after(*due))
    }
}

/// The library's own words name its types and options.
fn explain(expression: &str, error: CronError) -> String {
    const FORMS: &str = "give five fields (minute, hour, day, month, weekday), six with the seconds first, \
                         a word such as @daily, or a period as in @every 10m";
    match error {
        _ if !(5..=6).contains(&expression.split_whitespace().count()) => FORMS.to_owned(),
        CronError::ComponentError(why) | CronError::InvalidPattern(why) | CronError::IllegalCharacters(why) => {
            why.replace("CronPattern", "it").trim_end_matches('.').to_lowercase()
        }
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(cron: &str, from: &str, count: usize) -> String {
        let from = Time::from(from.parse::<jiff::Timestamp>().unwrap());
        let calendar = Calendar::new(cron, Some("europe/berlin")).unwrap();
        Vec::from_iter(calendar.from(from).take(count).map(|due| due.timestamp().strftime("%d.%H:%M").to_string()))
            .join(" ")
    }

    #[test]
    fn a_fixed_time_fires_once_on_the_days_when_the_clocks_change_and_an_interval_keeps_its_pace() {
        assert_eq!(times("30 2 * * *", "2026-03-28T00:00Z", 3), "28.01:30 29.01:00 30.00:30");
        assert_eq!(times("30 2 * * *", "2026-10-24T00:00Z", 3), "24.00:30 25.00:30 26.01:30");
        assert_eq!(times("30 2,14 * * *", "2026-10-25T00:00Z", 2), "25.00:30 25.13:30");
        assert_eq!(times("30 * * * *", "2026-03-29T00:00Z", 3), "29.00:30 29.01:30 29.02:30");
        assert_eq!(times("30 * * * *", "2026-10-25T00:00Z", 3), "25.00:30 25.01:30 25.02:30");
    }

    #[test]
    fn the_usual_forms_are_read_and_a_wrong_one_is_named() {
        assert_eq!(times(" 0 0 9 * * mon-FRI\r\n", "2026-01-02T08:00Z", 2), "02.08:00 05.08:00");
        assert_eq!(times("0/20 * * * *", "2026-01-02T08:00:00.001Z", 2), "02.08:20 02.08:40");
        assert_eq!(times("@daily", "2026-01-02T08:00Z", 1), "02.23:00");
        assert_eq!(times("@every 90m", "2026-01-02T00:00Z", 2), "02.00:00 02.01:30");
        for cron in ["", "* * *", "61 * * * *", "0 0 30 2 *", "@every 0s", "@every often", "0 0 0 1 1 * 2030"] {
            assert_eq!(Calendar::new(cron, None).unwrap_err().field, "cron", "{cron}");
        }
        assert_eq!(Calendar::new("@daily", Some("Berlin")).unwrap_err().field, "timeZone");
    }
}
