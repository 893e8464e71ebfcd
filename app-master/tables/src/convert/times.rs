//! Dates, instants, and times on a clock of no zone. jiff would drop the part that a type has no room for, so each is
//! checked here first.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::numbers::Exact;
use super::{Rules, misfit};
use crate::value::{Fault, TimeUnit, Value, civil, nanos_in};

/// What a value says, and no more.
struct Moment {
    clock: DateTime,
    offset: Option<Offset>,
    /// It is a number since 1970, which may count any of the three types.
    is_count: bool,
}

pub(super) fn is_past_calendar(value: &Value) -> bool {
    matches!(value, Value::Date(_) | Value::Instant(..) | Value::DateTime(..)) && stored(value).is_none()
}

fn stored(value: &Value) -> Option<Moment> {
    let (clock, offset) = match *value {
        Value::Date(days) => (civil(i64::from(days) * 86_400, TimeUnit::Seconds)?, None),
        Value::DateTime(ticks, unit) => (civil(ticks, unit)?, None),
        Value::Instant(ticks, unit) => (civil(ticks, unit)?, Some(Offset::UTC)),
        _ => return None,
    };
    Some(Moment { clock, offset, is_count: false })
}

fn standard(text: &str) -> Option<Moment> {
    let pieces = Pieces::parse(text).ok()?;
    let clock = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    spelled(text, clock, pieces.to_numeric_offset(), pieces.to_time_zone().ok()?)
}

fn formatted(format: &str, text: &str) -> Option<Moment> {
    let parts = strtime::parse(format, text).ok()?;
    let (clock, zone) = (parts.to_datetime().ok()?, parts.iana_time_zone().map(TimeZone::get).transpose().ok()?);
    // `%Y` would take `24` for the year 24.
    let is_short = clock.year().abs() < 1000 && !text.contains(&format!("{:04}", clock.year().abs()));
    spelled(text, clock, parts.offset(), zone).filter(|_| !is_short)
}

fn spelled(text: &str, clock: DateTime, offset: Option<Offset>, zone: Option<TimeZone>) -> Option<Moment> {
    let offset = match zone.filter(|_| offset.is_none()).map(|zone| zone.to_ambiguous_timestamp(clock).offset()) {
        None => offset,
        Some(AmbiguousOffset::Unambiguous { offset }) => Some(offset),
        Some(_) => return None,
    };
    let was_leap_second = clock.second() == 59 && text.contains(":60");
    (!was_leap_second).then_some(Moment { clock, offset, is_count: false })
}

fn counted(unit: TimeUnit, text: &str) -> Option<Moment> {
    let nanos = Exact::parse(text)?.rescaled(nanos_in(unit).ilog10() as i32)?;
    let clock = Offset::UTC.to_datetime(Timestamp::from_nanosecond(nanos).ok()?);
    Some(Moment { clock, offset: None, is_count: true })
}

/// `format` is the value of the option that `option` names.
fn moment(value: &Value, rules: &Rules, wanted: &str, option: &str, format: Option<&str>) -> Result<Moment, Fault> {
    let (Value::Cell(text) | Value::Number(text) | Value::Text(text)) = value else {
        return stored(value).ok_or_else(|| misfit(value, wanted));
    };
    let (text, is_typed) = (text.trim(), matches!(value, Value::Text(_)));
    let (format, epoch) = (format.filter(|_| !is_typed), rules.epoch.filter(|_| !is_typed));
    let found = match format {
        Some(format) => formatted(format, text),
        None => epoch.and_then(|unit| counted(unit, text)).or_else(|| standard(text)),
    };
    found.ok_or_else(|| match format {
        _ if is_typed || text.is_empty() => misfit(value, wanted),
        Some(format) => Fault::new(format_args!(
            "it is not a real date in the format {format:?} (`%Y` has four digits, and `%y` two)"
        )),
        None if Exact::parse(text).is_some() => Fault::new(format_args!(
            "a number does not fit {wanted}, unless the option `epoch` gives its unit; `i64` takes it"
        )),
        None => Fault::new(format_args!(
            "it is not a real date in ISO 8601, such as 2024-03-10; the option `{option}` gives another form"
        )),
    })
}

fn date_and_time(value: &Value, rules: &Rules, wanted: &str) -> Result<Moment, Fault> {
    moment(value, rules, wanted, "timestamp_format", rules.timestamp_format.as_deref())
}

#[cold]
fn would_lose(moment: &Moment, wanted: &str) -> Fault {
    let stand_in = if moment.offset.is_some() || moment.is_count { Value::Instant } else { Value::DateTime };
    misfit(&stand_in(0, TimeUnit::Seconds), wanted)
}

pub(crate) fn date(value: &Value, rules: &Rules) -> Result<Date, Fault> {
    let moment = moment(value, rules, "`Date`", "date_format", rules.date_format.as_deref())?;
    let is_a_day = moment.offset.is_none() && moment.clock.time() == Time::midnight();
    if is_a_day { Ok(moment.clock.date()) } else { Err(would_lose(&moment, "`Date`")) }
}

pub(crate) fn date_time(value: &Value, rules: &Rules) -> Result<DateTime, Fault> {
    let moment = date_and_time(value, rules, "`DateTime`")?;
    if moment.offset.is_none() { Ok(moment.clock) } else { Err(would_lose(&moment, "`DateTime`")) }
}

pub(crate) fn timestamp(value: &Value, rules: &Rules) -> Result<Timestamp, Fault> {
    let Moment { clock, offset, is_count } = date_and_time(value, rules, "`Timestamp`")?;
    let instant = match (offset.or(is_count.then_some(Offset::UTC)), rules.zone()) {
        (Some(offset), _) => offset.to_timestamp(clock),
        (None, Some(zone)) => match zone.to_ambiguous_timestamp(clock) {
            reading if reading.is_ambiguous() => {
                return Err(Fault::new("the clocks of that time zone showed it twice or never, as they were changed"));
            }
            reading => reading.unambiguous(),
        },
        (None, None) => {
            return Err(Fault::new(
                "a timestamp without a zone does not fit `Timestamp`, unless the option `time_zone` gives one; \
                 `jiff::civil::DateTime` takes it",
            ));
        }
    };
    instant.map_err(|_| Fault::new("this timestamp is past the range of `Timestamp`; `String` takes it"))
}
