//! Finding applications, and what the lists of applications, audit entries and usage have in common.

use serde::Deserialize;
use stokehold_protocol::{AppId, AppState};

use super::sql::{Lane, Parameters, Session};
use super::{Records, StoreResult};

/// What an application must match. Empty text matches all, as from a form's empty field.
#[derive(Clone, Default, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    pub state: Option<AppState>,
    /// Its queue, or one above that.
    pub queue: Option<String>,
    /// The name of the token or the person that submitted it.
    pub owner: Option<String>,
    /// One of its labels, as `NAME=VALUE`, or as `NAME` for any value.
    pub label: Option<String>,
    /// Its id, or a part of its name in any letter case.
    pub search: Option<String>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        let texts = [&self.queue, &self.owner, &self.label, &self.search];
        self.state.is_none() && texts.into_iter().all(|text| given(text).is_none())
    }

    fn rows(&self, reach: &Reach) -> Rows {
        let mut rows = Rows::of("applications", reach, "owner");
        rows.with_text("owner", &self.owner);
        rows.within(&self.queue);
        self.state.into_iter().for_each(|state| rows.and(|with| format!("state = {}", with.bind(state.as_str()))));
        if let Some((name, value)) = given_label(&self.label) {
            rows.and(|with| {
                let value = value.map(|value| format!("AND value = {}", with.bind(value))).unwrap_or_default();
                format!("EXISTS (SELECT 1 FROM labels WHERE app = id AND name = {} {value})", with.bind(name))
            });
        }
        if let Some(search) = given(&self.search).map(str::to_lowercase) {
            let id = search.parse::<AppId>().ok();
            rows.and(|with| format!("(instr(lower_name, {}) > 0 OR id = {})", with.bind(search), with.bind(id)));
        }
        rows
    }
}

/// The text of a filter's field, if it has any.
pub fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

/// The name in a filter such as `team` or `team=red`, and the value if it has one.
pub fn given_label(text: &Option<String>) -> Option<(&str, Option<&str>)> {
    given(text).map(|label| label.split_once('=').map_or((label, None), |(name, value)| (name, Some(value))))
}

/// Whose rows somebody may see.
#[derive(Debug, Clone)]
pub enum Reach {
    All,
    /// Those of this name, and everybody's in these queues and below them.
    Own(String, Vec<String>),
}

/// Where a page lies in its list.
#[derive(Debug, Default, PartialEq)]
pub struct Place {
    /// How many rows come before it.
    pub before: u64,
    pub total: u64,
    /// The cursor of the page before, unless that is the first.
    pub previous: Option<String>,
}

/// Some rows of a table. A condition that may not apply would keep the database from using its index, so each is added
/// only if it does.
#[derive(Clone)]
pub(super) struct Rows {
    /// From `FROM` to the last condition.
    pub sql: String,
    pub with: Parameters,
}

impl Rows {
    /// `whose` is the column that holds a name. The table also has the column `queue`.
    pub fn of(table: &str, reach: &Reach, whose: &str) -> Self {
        let mut rows = Self { sql: format!("FROM {table} WHERE true"), with: Parameters(Vec::new()) };
        if let Reach::Own(name, queues) = reach {
            rows.and(|with| {
                let own = format!("{whose} = {}", with.bind(name.as_str()));
                format!("({})", queues.iter().fold(own, |any, queue| format!("{any} OR {}", within(with, queue))))
            });
        }
        rows
    }

    pub fn and(&mut self, condition: impl FnOnce(&mut Parameters) -> String) {
        self.sql += &format!(" AND {}", condition(&mut self.with));
    }

    pub fn with_text(&mut self, column: &str, text: &Option<String>) {
        given(text).into_iter().for_each(|text| self.and(|with| format!("{column} = {}", with.bind(text))));
    }

    pub fn within(&mut self, queue: &Option<String>) {
        given(queue).into_iter().for_each(|queue| self.and(|with| within(with, queue)));
    }

    /// The statement for one page by falling id.
    pub fn newest(mut self, columns: &str, after: Option<u64>, limit: u32) -> (String, Parameters) {
        after.into_iter().for_each(|after| self.and(|with| format!("id < {}", with.bind(after.min(i64::MAX as u64)))));
        (format!("SELECT {columns} {} ORDER BY id DESC LIMIT {}", self.sql, self.with.bind(limit)), self.with)
    }

    /// Where that page lies. `cursor` writes an id as the list does.
    pub fn place(
        mut self,
        session: &dyn Session,
        after: Option<u64>,
        limit: u32,
        cursor: fn(u64) -> String,
    ) -> StoreResult<Place> {
        let count = |rows: &Self| session.cell(&format!("SELECT count(*) {}", rows.sql), rows.with.0.clone());
        let total = count(&self)?.unwrap_or(0);
        let Some(after) = after else { return Ok(Place { total, ..Place::default() }) };
        self.and(|with| format!("id >= {}", with.bind(after.min(i64::MAX as u64))));
        let before = count(&self)?.unwrap_or(0);
        let sql = format!("SELECT id {} ORDER BY id LIMIT 1 OFFSET {}", self.sql, self.with.bind(limit));
        Ok(Place { before, total, previous: session.cell(&sql, self.with.0)?.map(cursor) })
    }
}

fn within(with: &mut Parameters, queue: &str) -> String {
    format!("instr(queue || '.', {}) = 1", with.bind(format!("{queue}.")))
}

impl Records {
    /// The newest applications that are older than `after`.
    pub fn list(&self, reach: &Reach, filter: &Filter, after: Option<AppId>, limit: u32) -> StoreResult<Vec<AppId>> {
        let (sql, with) = filter.rows(reach).newest("id", after.map(|id| id.0), limit);
        self.database.read(Lane::Requests)?.column(&sql, with.0)
    }

    pub fn place(&self, reach: &Reach, filter: &Filter, after: Option<AppId>, limit: u32) -> StoreResult<Place> {
        let session = self.database.read(Lane::Requests)?;
        filter.rows(reach).place(&*session, after.map(|id| id.0), limit, |id| AppId(id).to_string())
    }

    /// The latest applications before this one that have its name and have ended.
    pub fn earlier_runs(&self, reach: &Reach, id: AppId, name: &str, limit: u32) -> StoreResult<Vec<AppId>> {
        let mut rows = Rows::of("applications", reach, "owner");
        rows.and(|with| format!("lower_name = {} AND ended_at IS NOT NULL", with.bind(name.to_lowercase())));
        let (sql, with) = rows.newest("id", Some(id.0), limit);
        self.database.read(Lane::Requests)?.column(&sql, with.0)
    }
}
