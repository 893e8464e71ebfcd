//! The page about usage: what was booked against what was used, by the day and in a table.

use std::cmp::Reverse;

use askama::Template;
use axum::extract::{Query, State};
use axum::response::Response;
use jiff::civil::Date;
use stokehold_manager_core::Amount;
use stokehold_protocol::Usage;

use super::cluster::After;
use super::figures::{Figure, Hours};
use super::frame::{Frame, render};
use super::links::{Link, Pager};
use crate::api::access::User;
use crate::api::error::ApiResult;
use crate::api::usage::UsageQuery;
use crate::api::{Shared, page_at, place_at};
use crate::store::{Reach, given};
use crate::usage::{Aspect, Report, Sum, date_of};

const LINES_PER_PAGE: u32 = 100;
/// A longer range has several days in each bar.
const MOST_BARS: u64 = 92;
const MOST_LABELS_OFFERED: usize = 12;

#[derive(Template)]
#[template(path = "usage.html")]
struct UsagePage {
    frame: Frame,
    query: UsageQuery,
    reach: Reach,
    from: Date,
    to: Date,
    aspects: Vec<Link>,
    by: Vec<Aspect>,
    total: Line,
    charts: [Chart; 2],
    lines: Vec<Line>,
    pages: Pager,
    /// The same report in the REST API.
    source: String,
}

struct Line {
    /// Each with a link to its own usage, if it can have one.
    names: Vec<(Option<String>, Option<String>)>,
    applications: u64,
    booked: Usage,
    used: Usage,
}

impl Line {
    fn new(names: Vec<(Option<String>, Option<String>)>, sum: Sum) -> Self {
        Self { names, applications: sum.applications, booked: sum.booked.into(), used: sum.used.into() }
    }
}

struct Chart {
    title: &'static str,
    unit: &'static str,
    /// The seconds that the full height stands for.
    top: f64,
    bars: Vec<Bar>,
}

/// Places and sizes are in percent.
struct Bar {
    days: String,
    x: f64,
    width: f64,
    booked: f64,
    used: f64,
}

impl Chart {
    fn new(
        title: &'static str,
        unit: &'static str,
        report: &Report,
        (from, to): (u64, u64),
        of: fn(Usage) -> f64,
    ) -> Self {
        let step = (to - from + 1).div_ceil(MOST_BARS);
        let slot = 100.0 / (to - from + 1).div_ceil(step) as f64;
        let bar = |(at, first): (usize, u64)| {
            let (last, seconds) = ((first + step - 1).min(to), |amount: Amount| of(amount.into()));
            let sum = report.days.range(first..=last).fold(Sum::default(), |all, (_, day)| all + *day);
            let days = if first == last {
                date_of(first).to_string()
            } else {
                format!("{} to {}", date_of(first), date_of(last))
            };
            Bar {
                days,
                x: (at as f64 + 0.1) * slot,
                width: 0.8 * slot,
                booked: seconds(sum.booked),
                used: seconds(sum.used),
            }
        };
        let mut bars = Vec::from_iter((from..=to).step_by(step as usize).enumerate().map(bar));
        bars.retain(|bar| bar.booked + bar.used > 0.0);
        Self { title, unit, top: bars.iter().map(|bar| bar.booked.max(bar.used)).fold(0.0, f64::max), bars }
    }

    fn height(&self, seconds: &f64) -> f64 {
        100.0 * seconds / self.top
    }
}

pub async fn show(
    frame: Frame,
    User(user): User,
    State(services): State<Shared>,
    Query(query): Query<UsageQuery>,
    Query(After { after }): Query<After<u32>>,
) -> ApiResult<Response> {
    let (reach, question) = (user.readable(), query.question()?);
    let days = question.filter.days.clone().into_inner();
    let report = services.usage.answer(reach.clone(), question).await?;
    let charts = [
        Chart::new("CPU", "core-hours", &report, days, |usage| usage.core_seconds),
        Chart::new("Memory", "GiB-hours", &report, days, |usage| usage.memory_gib_seconds),
    ];
    let labels = report.labels.iter().take(MOST_LABELS_OFFERED).cloned().map(Aspect::Label);
    let aspects = frame.choices("by", "queue", [Aspect::Owner, Aspect::Day].into_iter().chain(labels));
    let total = Line::new(Vec::new(), report.days.values().fold(Sum::default(), |all, day| all + *day));

    let mut sums = Vec::from_iter(report.lines);
    if report.by.first() != Some(&Aspect::Day) {
        sums.sort_by_key(|(_, sum)| Reverse(sum.booked.core_milliseconds));
    }
    let (place, shown) = (place_at(sums.len(), after, LINES_PER_PAGE), page_at(sums, after, LINES_PER_PAGE));
    let pages = frame.pager(&shown, place);
    let name = |(aspect, value): (&Aspect, Option<String>)| {
        let link = value.as_deref().and_then(|value| match aspect {
            Aspect::Day => None,
            Aspect::Label(name) => Some(frame.with("label", Some(&format!("{name}={value}")))),
            _ => Some(frame.with(&aspect.to_string(), Some(value))),
        });
        (value, link)
    };
    let line = |(values, sum)| Line::new(report.by.iter().zip::<Vec<_>>(values).map(name).collect(), sum);
    let lines = shown.items.into_iter().map(line).collect();
    let source = frame.with("format", Some("json")).replacen("./", "api/v1/", 1);
    let (frame, from, to) = (Frame { live: false, ..frame }, date_of(days.0), date_of(days.1));
    render(&UsagePage { frame, query, reach, from, to, aspects, by: report.by, total, charts, lines, pages, source })
}
