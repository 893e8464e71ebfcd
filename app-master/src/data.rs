//! The bounds on records, keys and closures.

use std::hash::Hash;
use std::ops::{Deref, DerefMut};

use serde::de::{DeserializeOwned, Error as _};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use stokehold_tables::JsonText;

/// A record, or any other value that travels between processes. Derive `Clone`, `Serialize` and `Deserialize`.
pub trait Data: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + Clone + Send + Sync + 'static> Data for T {}

/// What records are grouped by. Its `Hash` must depend on its value alone, never on an address or a random seed.
pub trait Key: Data + Hash + Eq {}

impl<T: Data + Hash + Eq> Key for T {}

/// A function or closure that can run on an executor. It must also capture nothing: see
/// [`Rdd::with`](crate::Rdd::with).
#[diagnostic::on_unimplemented(
    message = "a closure that runs on executors cannot capture variables",
    note = "pass the value instead: `rdd.with(limit).filter(|limit, n| n > limit)`"
)]
pub trait Closure: Copy + Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<F: Copy + Send + Sync + 'static> Closure for F {}

/// Carries a value as JSON, for the serde shapes that the compact encoding refuses: `serde_json::Value`, `flatten`,
/// `untagged`, `tag` and `skip_serializing_if`.
///
/// JSON's own limits apply: it has no NaN or infinity, and `Some(None)` reads back as `None`.
///
/// ```
/// use serde_json::json;
/// use stokehold::{Context, Json};
///
/// let events = Context::local()?.parallelize([Json(json!({"user": "ada"}))], 1);
/// assert_eq!(events.collect()?[0]["user"], "ada");
/// # Ok::<(), stokehold::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Json<T>(pub T);

impl<T> Deref for Json<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Json<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: Serialize> Serialize for Json<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&serde_json::to_string(&self.0).map_err(S::Error::custom)?)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Json<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_json::from_str(&JsonText::deserialize(deserializer)?.0).map(Json).map_err(D::Error::custom)
    }
}
