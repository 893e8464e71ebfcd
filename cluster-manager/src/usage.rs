//! Reports on usage: the stored days, summed by what was asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::civil::{Date, date};
use stokehold_manager_core::Amount;
use stokehold_protocol::UsageRow;

use crate::control::{Command, Control};
use crate::store::{DayUsage, Part, Reach, Records, StoreResult, UsageFilter};

/// How often the usage of applications that are still running is entered.
const PERIOD: Duration = Duration::from_secs(60);
const FIRST_DAY: Date = date(1970, 1, 1);

pub async fn keep_entering(control: &Control) -> ! {
    loop {
        tokio::time::sleep(PERIOD).await;
        drop(control.change(Command::EnterUsage).await);
    }
}

/// Counted from 1970, as [`Time::day`](stokehold_manager_core::Time::day) counts.
pub fn day_number(date: Date) -> u64 {
    u64::try_from(date.duration_since(FIRST_DAY).as_hours() / 24).unwrap_or(0)
}

pub fn date_of(day: u64) -> Date {
    FIRST_DAY.saturating_add(Duration::from_secs(day * 86_400))
}

/// Something by which a report tells usage apart.
#[derive(Debug, Clone, PartialEq)]
pub enum Aspect {
    Day,
    Queue,
    Owner,
    Label(String),
}

impl FromStr for Aspect {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text.to_ascii_lowercase().as_str(), text.split_once(':')) {
            ("day", _) => Ok(Self::Day),
            ("queue", _) => Ok(Self::Queue),
            ("owner", _) => Ok(Self::Owner),
            (_, Some((kind, name))) if kind.eq_ignore_ascii_case("label") && !name.is_empty() => {
                Ok(Self::Label(name.to_owned()))
            }
            _ => Err(format!("{text:?} is not day, queue, owner or label:NAME")),
        }
    }
}

impl fmt::Display for Aspect {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Day => f.write_str("day"),
            Self::Queue => f.write_str("queue"),
            Self::Owner => f.write_str("owner"),
            Self::Label(name) => write!(f, "label:{name}"),
        }
    }
}

impl Aspect {
    /// `None` for applications that lack the label.
    fn of(&self, usage: &DayUsage) -> Option<String> {
        match self {
            Self::Day => Some(date_of(usage.day).to_string()),
            Self::Queue => Some(usage.queue.clone()),
            Self::Owner => Some(usage.owner.clone()),
            Self::Label(name) => usage.labels.get(name).cloned(),
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Sum {
    pub applications: u64,
    pub booked: Amount,
    pub used: Amount,
}

impl std::ops::Add for Sum {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let applications = self.applications + other.applications;
        Self { applications, booked: self.booked + other.booked, used: self.used + other.used }
    }
}

pub struct Question {
    pub filter: UsageFilter,
    /// A label that the applications must have, and perhaps its value.
    pub label: Option<(String, Option<String>)>,
    pub by: Vec<Aspect>,
}

#[derive(Default)]
pub struct Report {
    pub by: Vec<Aspect>,
    /// Each with a value for each aspect.
    pub lines: BTreeMap<Vec<Option<String>>, Sum>,
    pub days: BTreeMap<u64, Sum>,
    /// The names of the labels that were met.
    pub labels: BTreeSet<String>,
}

/// Whom to ask about usage.
pub struct Reports(pub Part<Records>);

impl Reports {
    pub async fn answer(&self, reach: Reach, Question { filter, label, by }: Question) -> StoreResult<Report> {
        let has_label = move |usage: &DayUsage| {
            label.as_ref().is_none_or(|(name, wanted)| {
                usage.labels.get(name).is_some_and(|value| wanted.as_ref().is_none_or(|wanted| wanted == value))
            })
        };
        let sum = move |records: &Records| {
            let mut report = Report { by, ..Report::default() };
            records.usage(&reach, &filter, |usage| {
                if has_label(&usage) {
                    report.add(usage);
                }
            })?;
            Ok(report)
        };
        self.0.call(sum).await
    }
}

impl Report {
    fn add(&mut self, usage: DayUsage) {
        let more = Sum { applications: usage.applications, booked: usage.booked, used: usage.used };
        let line = self.lines.entry(self.by.iter().map(|aspect| aspect.of(&usage)).collect()).or_default();
        for sum in [line, self.days.entry(usage.day).or_default()] {
            *sum = *sum + more;
        }
        self.labels.extend(usage.labels.into_keys());
    }

    pub fn rows(&self) -> impl Iterator<Item = UsageRow> {
        self.lines.iter().map(|(values, Sum { applications, booked, used })| {
            let (applications, booked, used) = (*applications, (*booked).into(), (*used).into());
            let mut row = UsageRow { applications, booked, used, ..UsageRow::default() };
            for (aspect, value) in self.by.iter().zip(values.iter().cloned()) {
                match aspect {
                    Aspect::Day => row.day = value.and_then(|day| day.parse().ok()),
                    Aspect::Queue => row.queue = value,
                    Aspect::Owner => row.owner = value,
                    Aspect::Label(name) => row.labels.extend(value.map(|value| (name.clone(), value))),
                }
            }
            row
        })
    }
}
