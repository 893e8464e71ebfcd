//! Cutting lists into pages.

use stokehold_protocol::{Page, SpecError};

use crate::store::Place;

/// How many items a page may hold.
pub fn page_size(limit: Option<u32>, default: u32) -> Result<u32, SpecError> {
    let limit = limit.unwrap_or(default);
    if (1..=1000).contains(&limit) { Ok(limit) } else { Err(SpecError::new("limit", "must be from 1 to 1000")) }
}

/// Makes a page of up to `limit` items. One more than that shows that a next page exists.
pub fn page<T>(mut items: Vec<T>, limit: u32, cursor: impl Fn(&T) -> String) -> Page<T> {
    let more = items.len() > limit as usize;
    items.truncate(limit as usize);
    Page { next: items.last().filter(|_| more).map(cursor), items }
}

/// Makes a page of a whole list. Its cursor is how many items come before the next.
pub fn page_at<T>(items: Vec<T>, after: Option<u32>, limit: u32) -> Page<T> {
    let skipped = after.unwrap_or(0);
    page(items.into_iter().skip(skipped as usize).collect(), limit, |_| (skipped + limit).to_string())
}

/// Where that page lies.
pub fn place_at(total: usize, after: Option<u32>, limit: u32) -> Place {
    let before = after.unwrap_or(0);
    let previous = (before > limit).then(|| (before - limit).to_string());
    Place { before: before.into(), total: total as u64, previous }
}

/// Makes a page of a whole list that is in the order of its names. Its cursor is the last name.
pub fn page_after<T>(
    mut items: Vec<T>,
    after: Option<String>,
    limit: u32,
    name: impl Fn(&T) -> String,
) -> (Page<T>, Place) {
    let before = items.partition_point(|item| Some(name(item)) <= after);
    let previous = before.checked_sub(limit as usize + 1).map(|at| name(&items[at]));
    let place = Place { before: before as u64, total: items.len() as u64, previous };
    (page(items.split_off(before), limit, name), place)
}
