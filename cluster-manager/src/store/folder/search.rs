//! Finding applications.

use rusqlite::ToSql;
use serde::Deserialize;
use stokehold_protocol::{AppId, AppState};

use super::{Store, StoreError, key};

/// What an application must match. Empty text matches all, as from a form's empty field.
#[derive(Clone, Default, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    pub state: Option<AppState>,
    /// Its queue, or one above that.
    pub queue: Option<String>,
    /// The name of the token that submitted it.
    pub owner: Option<String>,
    /// Its id, or a part of its name in any letter case.
    pub search: Option<String>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.state.is_none() && [&self.queue, &self.owner, &self.search].into_iter().all(|text| given(text).is_none())
    }
}

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

impl Store {
    /// The newest applications that are older than `after`, of all owners or only `confined_to`.
    pub fn list(
        &self,
        confined_to: Option<&str>,
        filter: &Filter,
        after: Option<AppId>,
        limit: u32,
    ) -> Result<Vec<AppId>, StoreError> {
        let search = given(&filter.search).map(str::to_lowercase);
        let by_id = search.as_deref().and_then(|id| id.parse().ok()).map_or(0, key);
        let by_search = format!("(instr(lower_name, ?) OR id = {by_id})");
        // A condition that may not apply would keep SQLite from using its index.
        let conditions = [
            ("owner = ?", confined_to),
            ("owner = ?", given(&filter.owner)),
            ("state = ?", filter.state.map(AppState::as_str)),
            ("instr(queue || '.', ? || '.') = 1", given(&filter.queue)),
            (&by_search, search.as_deref()),
        ];
        let (mut sql, after) = ("SELECT id FROM applications WHERE id < ?".to_owned(), after.map_or(i64::MAX, key));
        let mut values: Vec<&dyn ToSql> = vec![&after];
        for (condition, value) in conditions.iter().filter(|(_, value)| value.is_some()) {
            sql += &format!(" AND {condition}");
            values.push(value);
        }
        self.ids(&format!("{sql} ORDER BY id DESC LIMIT {limit}"), &*values)
    }
}
