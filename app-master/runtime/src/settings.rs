//! What a submitter sets with `--conf`.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use stokehold_protocol::Span;

use crate::error::{Error, Result};

/// The application's settings, as a JSON object.
const CONF: &str = "STOKE_CONF";
const KEYS: [&str; 4] = [
    "stokehold.executor.idleTimeout",
    "stokehold.executor.timeout",
    "stokehold.memory.budget",
    "stokehold.speculation",
];
/// Silence is counted in the driver's own ticks, so that a pause of the driver expires nobody.
pub(crate) const MISSED_HEARTBEATS: u32 = 15;

#[derive(Default)]
pub(crate) struct Conf(BTreeMap<String, String>);

fn invalid(name: &str, problem: impl Display) -> Error {
    Error::InvalidArgument(format!("{name}: {problem}"))
}

impl Conf {
    pub fn current() -> Result<Self> {
        let Ok(json) = std::env::var(CONF) else { return Ok(Self::default()) };
        serde_json::from_str(&json).map(Self).map_err(|error| invalid(CONF, error))?.checked()
    }

    fn checked(self) -> Result<Self> {
        match self.0.keys().find(|key| key.starts_with("stokehold.") && !KEYS.contains(&key.as_str())) {
            Some(key) => Err(invalid(key, format_args!("there is no such setting; there are {}", KEYS.join(", ")))),
            None => Ok(self),
        }
    }

    pub fn get<T: FromStr<Err: Display>>(&self, key: &str) -> Result<Option<T>> {
        self.0.get(key).map(|text| text.trim().parse().map_err(|error| invalid(key, error))).transpose()
    }
}

/// The settings that mean something only on a cluster.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClusterSettings {
    pub speculation: bool,
    /// How long a spare executor is kept.
    pub idle_timeout: Duration,
    /// How long an executor may be silent.
    pub timeout: Duration,
}

impl Default for ClusterSettings {
    fn default() -> Self {
        Self { speculation: false, idle_timeout: Duration::from_secs(10), timeout: Duration::from_secs(30) }
    }
}

impl ClusterSettings {
    pub fn read(conf: &Conf) -> Result<Self> {
        let span = |key, least, default| match conf.get::<Span>(key)? {
            Some(Span(span)) if span < least => Err(invalid(key, format_args!("must be at least {}", Span(least)))),
            // A century is as good as for ever, and can still be added to the time.
            span => Ok(span.map_or(default, |Span(span)| span.min(Duration::from_hours(876_000)))),
        };
        let default = Self::default();
        Ok(Self {
            speculation: conf.get("stokehold.speculation")?.unwrap_or(default.speculation),
            idle_timeout: span("stokehold.executor.idleTimeout", Duration::from_millis(100), default.idle_timeout)?,
            timeout: span("stokehold.executor.timeout", Duration::from_secs(1), default.timeout)?,
        })
    }

    pub fn heartbeat_interval(&self) -> Duration {
        self.timeout / MISSED_HEARTBEATS
    }

    /// How long an executor's program may take to reach `Context::new`.
    pub fn start_timeout(&self) -> Duration {
        self.timeout * 4
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_key_or_value_is_refused_by_name() {
        let read =
            |key: &str, value: &str| ClusterSettings::read(&Conf([(key.into(), value.into())].into()).checked()?);
        assert_eq!(read("stokehold.executor.timeout", "1m").unwrap().heartbeat_interval(), Duration::from_secs(4));
        for (key, value) in [
            ("speculaton", "true"),
            ("speculation", "maybe"),
            ("executor.timeout", "0"),
            ("executor.idleTimeout", "soon"),
        ] {
            let key = format!("stokehold.{key}");
            assert!(read(&key, value).unwrap_err().to_string().starts_with(&key));
        }
    }
}
