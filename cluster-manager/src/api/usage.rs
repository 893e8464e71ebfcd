//! Reports on usage, as JSON and as CSV.

use axum::Json;
use axum::extract::{Query, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use jiff::civil::Date;
use serde::Deserialize;
use stokehold_protocol::{ErrorBody, Page, SpecError, Usage, UsageRow};
use utoipa::{IntoParams, ToSchema};

use super::access::User;
use super::error::ApiResult;
use super::{Shared, page_at, page_size};
use crate::control::now;
use crate::store::{UsageFilter, given, given_label};
use crate::usage::{Aspect, Question, Report, day_number};

const USUAL_DAYS: u64 = 30;
const MOST_ASPECTS: usize = 8;

/// Empty text is as good as none, as from a form's empty field.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    /// The first day in UTC, as in `2026-03-01`. By default the range has 30 days.
    pub from: Option<String>,
    /// The last day, which is today by default.
    pub to: Option<String>,
    /// Any of `day`, `queue`, `owner` and `label:NAME`, with commas between. By default `queue`.
    pub by: Option<String>,
    /// Only this queue, and those below it.
    pub queue: Option<String>,
    pub owner: Option<String>,
    /// Only applications with this label, as `NAME=VALUE`, or as `NAME` for any value.
    pub label: Option<String>,
}

impl UsageQuery {
    pub fn question(&self) -> Result<Question, SpecError> {
        let day = |field, text: &Option<String>| {
            let wrong = |_| SpecError::new(field, "must be a day such as 2026-03-01");
            given(text).map(|text| text.parse::<Date>().map(day_number).map_err(wrong)).transpose()
        };
        let to = day("to", &self.to)?.unwrap_or(now().day());
        let from = day("from", &self.from)?.unwrap_or(to.saturating_sub(USUAL_DAYS - 1));
        if from > to {
            return Err(SpecError::new("from", "is after the last day"));
        }
        let by = given(&self.by).unwrap_or("queue").split(',').map(|aspect| aspect.trim().parse());
        let by: Vec<Aspect> = by.collect::<Result<_, String>>().map_err(|problem| SpecError::new("by", problem))?;
        if by.len() > MOST_ASPECTS {
            return Err(SpecError::new("by", format!("names more than {MOST_ASPECTS} things")));
        }
        let label = given_label(&self.label).map(|(name, value)| (name.to_owned(), value.map(str::to_owned)));
        let filter = UsageFilter { days: from..=to, queue: self.queue.clone(), owner: self.owner.clone() };
        Ok(Question { filter, label, by })
    }
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = UsageFormat)]
pub enum Format {
    #[default]
    Json,
    Csv,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// CSV has all rows at once.
    format: Option<Format>,
    /// The `next` of the page before.
    after: Option<u32>,
    /// From 1 to 1000, which is the default.
    limit: Option<u32>,
}

/// Sums what applications have booked and used. A user sees their own usage, and that of the queues that they may read.
#[utoipa::path(get, path = "/api/v1/usage", params(UsageQuery, ListQuery),
    responses((status = 200, content((Page<UsageRow> = "application/json"), (String = "text/csv"))), (status = "4XX", body = ErrorBody)))]
pub async fn list_usage(
    User(user): User,
    State(services): State<Shared>,
    Query(query): Query<UsageQuery>,
    Query(list): Query<ListQuery>,
) -> ApiResult<Response> {
    let limit = page_size(list.limit, 1000)?;
    let report = services.usage.answer(user.readable(), query.question()?).await?;
    let as_file = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"usage.csv\""),
    ];
    Ok(match list.format.unwrap_or_default() {
        Format::Json => Json(page_at(report.rows().collect(), list.after, limit)).into_response(),
        Format::Csv => (as_file, as_csv(&report).map_err(std::io::Error::from)?).into_response(),
    })
}

/// The byte-order mark tells spreadsheets that it is UTF-8.
fn as_csv(report: &Report) -> csv::Result<Vec<u8>> {
    let mut table = csv::Writer::from_writer(Vec::from("\u{feff}"));
    let figures =
        ["applications", "booked_core_seconds", "used_core_seconds", "booked_gib_seconds", "used_gib_seconds"];
    table.write_record(report.by.iter().map(Aspect::to_string).chain(figures.map(str::to_owned)))?;
    for (values, sum) in &report.lines {
        let names =
            report.by.iter().zip(values).map(|(aspect, value)| match (aspect, value.clone().unwrap_or_default()) {
                (Aspect::Day, day) => day,
                (_, text) => as_text(text),
            });
        let (booked, used) = (Usage::from(sum.booked), Usage::from(sum.used));
        let figures = [
            sum.applications as f64,
            booked.core_seconds,
            used.core_seconds,
            booked.memory_gib_seconds,
            used.memory_gib_seconds,
        ];
        table.write_record(names.chain(figures.map(|figure| figure.to_string())))?;
    }
    table.into_inner().map_err(|error| error.into_error().into())
}

/// A spreadsheet would take `=1+1` for a formula, and `007` for a number. Some split cells at `;` too.
fn as_text(text: String) -> String {
    let guarded =
        |part: &str| if part.starts_with(|c: char| !c.is_alphabetic()) { format!("'{part}") } else { part.to_owned() };
    Vec::from_iter(text.split(';').map(guarded)).join(";")
}
