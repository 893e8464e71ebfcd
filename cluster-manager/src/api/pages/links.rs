//! Links that change one part of a page's query and keep the rest.

use std::fmt::Display;

use stokehold_protocol::Page;

use super::figures::Figure;
use super::frame::Frame;
use crate::store::Place;

pub struct Link {
    pub href: String,
    pub label: String,
    pub is_current: bool,
}

pub struct Pager {
    /// Which rows these are, of how many.
    pub count: String,
    pub first: Option<String>,
    pub previous: Option<String>,
    pub next: Option<String>,
}

impl Frame {
    fn query(&self) -> Vec<(String, String)> {
        serde_urlencoded::from_str(self.here.split_once('?').unwrap_or_default().1).unwrap_or_default()
    }

    /// The first page of this list, with another value for `name`, or with none.
    pub fn with(&self, name: &str, value: Option<&str>) -> String {
        let mut query = self.query();
        query.retain(|(other, _)| other != name && other != "after");
        query.extend(value.map(|value| (name.to_owned(), value.to_owned())));
        let (path, query) = (self.here.split('?').next(), serde_urlencoded::to_string(query).unwrap_or_default());
        format!("{}{}{query}", path.unwrap_or_default(), if query.is_empty() { "" } else { "?" })
    }

    /// A link labelled `unset` that leaves `name` out, and then one for each value.
    pub fn choices(&self, name: &str, unset: &str, values: impl IntoIterator<Item: Display>) -> Vec<Link> {
        let current = self.query().into_iter().find(|(other, _)| other == name).map(|(_, value)| value);
        let link = |value: Option<String>| Link {
            href: self.with(name, value.as_deref()),
            is_current: value == current,
            label: value.unwrap_or_else(|| unset.to_owned()),
        };
        [None].into_iter().chain(values.into_iter().map(|value| Some(value.to_string()))).map(link).collect()
    }

    pub fn pager<T>(&self, page: &Page<T>, Place { before, total, previous }: Place) -> Pager {
        let (to, last) = (|cursor: Option<&str>| self.with("after", cursor), before + page.items.len() as u64);
        Pager {
            count: match page.items.len() {
                0 => String::new(),
                _ => format!("{}–{} of {}", (before + 1).exact(), last.exact(), total.max(last).exact()),
            },
            first: previous.is_some().then(|| to(None)),
            previous: (before > 0).then(|| to(previous.as_deref())),
            next: page.next.as_deref().map(|next| to(Some(next))),
        }
    }

    /// The parts of the query that a form must carry on, since it has no field for them.
    pub fn carried(&self, fields: &[&str]) -> Vec<(String, String)> {
        let is_carried =
            |(name, value): &(String, String)| !value.is_empty() && name != "after" && !fields.contains(&&**name);
        self.query().into_iter().filter(is_carried).collect()
    }
}
