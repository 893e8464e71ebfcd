//! Links that change one part of a page's query and keep the rest.

use std::fmt::Display;

use super::frame::Frame;

pub struct Link {
    pub href: String,
    pub label: String,
    pub is_current: bool,
}

pub struct Pager {
    pub first: Option<String>,
    pub next: Option<String>,
}

impl Frame {
    fn query(&self) -> Vec<(String, String)> {
        serde_urlencoded::from_str(self.here.split_once('?').unwrap_or_default().1).unwrap_or_default()
    }

    /// The first page of this list, with another value for `name`, or with none.
    fn with(&self, name: &str, value: Option<&str>) -> String {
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

    pub fn pager(&self, next: Option<String>) -> Pager {
        let is_later = self.query().iter().any(|(name, _)| name == "after");
        Pager {
            first: is_later.then(|| self.with("after", None)),
            next: next.map(|next| self.with("after", Some(&next))),
        }
    }
}
