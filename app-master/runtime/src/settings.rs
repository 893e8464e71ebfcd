//! What a submitter sets with `--conf`.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use stokehold_protocol::{Memory, Span};
use stokehold_scheduler::{ClusterSettings, Error, Result};

/// The application's settings, as a JSON object.
const CONF: &str = "STOKE_CONF";
const IDLE_TIMEOUT: &str = "stokehold.executor.idleTimeout";
const TIMEOUT: &str = "stokehold.executor.timeout";
const MEMORY_BUDGET: &str = "stokehold.memory.budget";
const SPECULATION: &str = "stokehold.speculation";
const KEYS: [&str; 4] = [IDLE_TIMEOUT, TIMEOUT, MEMORY_BUDGET, SPECULATION];
const LEAST_BUDGET: Memory = Memory(16 << 10);

#[derive(Default)]
pub struct Conf(BTreeMap<String, String>);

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

    fn get<T: FromStr<Err: Display>>(&self, key: &str) -> Result<Option<T>> {
        self.0.get(key).map(|text| text.trim().parse().map_err(|error| invalid(key, error))).transpose()
    }

    pub fn cluster_settings(&self) -> Result<ClusterSettings> {
        let span = |key, least, default| match self.get::<Span>(key)? {
            Some(Span(span)) if span < least => Err(invalid(key, format_args!("must be at least {}", Span(least)))),
            // A century is as good as for ever, and can still be added to the time.
            span => Ok(span.map_or(default, |Span(span)| span.min(Duration::from_hours(876_000)))),
        };
        let default = ClusterSettings::default();
        Ok(ClusterSettings {
            speculation: self.get(SPECULATION)?.unwrap_or(default.speculation),
            idle_timeout: span(IDLE_TIMEOUT, Duration::from_millis(100), default.idle_timeout)?,
            timeout: span(TIMEOUT, Duration::from_secs(1), default.timeout)?,
        })
    }
}

/// The memory budget that the program has `set`, or else the one that its submitter has.
pub fn chosen_budget(set: Option<usize>) -> Result<Option<usize>> {
    let chosen = match set {
        Some(bytes) => Some(Memory(bytes as u64)),
        None => Conf::current()?.get(MEMORY_BUDGET)?,
    };
    match chosen {
        Some(Memory(bytes)) if bytes < LEAST_BUDGET.0 => {
            Err(Error::InvalidArgument(format!("the memory budget must be at least {LEAST_BUDGET}, not {bytes} bytes")))
        }
        _ => Ok(chosen.map(|bytes| bytes.0 as usize)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_key_or_value_is_refused_by_name() {
        let read = |key: &str, value: &str| Conf([(key.into(), value.into())].into()).checked()?.cluster_settings();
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
