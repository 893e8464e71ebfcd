//! Numbers and names as people read them. These are methods because templates pass values by reference.

use std::borrow::Borrow;

use jiff::Timestamp;
use stokehold_protocol::history::{Counts, Spread, Stage};
use stokehold_protocol::{Cpu, Memory};

/// A stage whose longest task is shorter than this has no skew worth a look.
const NOTABLE_MICROS: u64 = 1_000_000;
const NOTABLE_SKEW: f64 = 3.0;
/// Among tasks shorter than this, the ratio of two times is noise.
const MEASURABLE_MICROS: u64 = 50_000;

pub trait Figure: Copy {
    fn value(self) -> u64;

    /// `1,234,567`
    fn exact(self) -> String {
        let digits = self.value().to_string();
        let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
        groups.join(",")
    }

    /// `1.23M`, but exact while that is as short.
    fn brief(self) -> String {
        if self.value() < 100_000 { self.exact() } else { scaled(self.value(), 1000.0, &["", "k", "M", "G", "T", "P"]) }
    }

    fn size(self) -> String {
        scaled(self.value(), 1024.0, &[" B", " KiB", " MiB", " GiB", " TiB", " PiB"])
    }

    /// Of microseconds.
    fn time(self) -> String {
        match self.value() / 1_000_000 {
            _ if self.value() == 0 => "0 s".to_owned(),
            ..60 => scaled(self.value(), 1000.0, &[" µs", " ms", " s"]),
            seconds @ ..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
            seconds @ ..86_400 => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
            seconds => format!("{} d {} h", seconds / 86_400, seconds / 3600 % 24),
        }
    }

    /// From 0 to 100.
    fn percent_of(self, whole: impl Figure) -> f64 {
        (self.value() as f64 / whole.value().max(1) as f64 * 1e4).round().min(1e4) / 100.0
    }
}

impl Figure for u64 {
    fn value(self) -> u64 {
        self
    }
}

impl Figure for Memory {
    fn value(self) -> u64 {
        self.0
    }
}

impl Figure for Cpu {
    fn value(self) -> u64 {
        self.0
    }

    fn size(self) -> String {
        (self.0 as f64 / 1000.0).to_string()
    }
}

impl<F: Figure> Figure for &F {
    fn value(self) -> u64 {
        (*self).value()
    }

    fn size(self) -> String {
        (*self).size()
    }
}

/// Three digits, in the largest unit that leaves a whole one.
fn scaled(value: u64, step: f64, units: &[&str]) -> String {
    let (mut value, mut unit) = (value as f64, 0);
    while value >= step - 0.5 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = [99.95, 9.995].iter().filter(|limit| value < **limit).count();
    let digits = format!("{value:.decimals$}");
    let digits = if decimals > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    format!("{digits}{}", units[unit])
}

/// For core-seconds and GiB-seconds.
pub trait Hours {
    /// As hours, with three digits or more.
    fn hours(&self) -> String;
    /// From 0 upwards.
    fn share_of(&self, whole: impl Borrow<f64>) -> f64;
}

impl Hours for f64 {
    fn hours(&self) -> String {
        match self / 3600.0 {
            0.0 => "0".to_owned(),
            ..0.000_05 => "<\u{a0}0.0001".to_owned(),
            hours @ ..100.0 => {
                format!("{hours:.*}", [0.1, 1.0, 10.0, 100.0].iter().filter(|limit| hours < **limit).count())
            }
            hours => (hours.round() as u64).exact(),
        }
    }

    fn share_of(&self, whole: impl Borrow<f64>) -> f64 {
        if *whole.borrow() > 0.0 { (100.0 * self / whole.borrow()).round() } else { 0.0 }
    }
}

pub trait Moment {
    fn micros_to(&self, end: impl Borrow<Timestamp>) -> u64;

    /// Microseconds from this to `end`, or to now.
    fn until_end(&self, end: impl Borrow<Option<Timestamp>>) -> u64 {
        self.micros_to(end.borrow().unwrap_or_else(Timestamp::now))
    }
}

impl Moment for Timestamp {
    fn micros_to(&self, end: impl Borrow<Timestamp>) -> u64 {
        end.borrow().duration_since(*self).as_micros().try_into().unwrap_or(0)
    }
}

/// The parts of a name such as `map at src/main.rs:12`.
pub trait WorkName {
    fn operator(&self) -> &str;
    /// The line, with no more of its path than the file's folder.
    fn line(&self) -> &str;
}

impl WorkName for str {
    fn operator(&self) -> &str {
        self.split_once(" at ").map_or(self, |(operator, _)| operator)
    }

    fn line(&self) -> &str {
        let line = self.split_once(" at ").map_or("", |(_, line)| line);
        line.rmatch_indices('/').nth(1).map_or(line, |(slash, _)| &line[slash + 1..])
    }
}

pub trait StageFigures {
    fn micros(&self) -> Option<u64>;
    /// The longest task's time over the median's.
    fn skew(&self) -> Option<f64>;
    fn is_skewed(&self) -> bool;
    /// Whether a task that takes so long stands out from those that have ended.
    fn stands_out(&self, micros: u64) -> bool;
    /// One of the style sheet's colours for stages.
    fn hue(&self) -> u64;
}

pub fn hue(stage: u64) -> u64 {
    stage % 6
}

impl StageFigures for Stage {
    fn micros(&self) -> Option<u64> {
        self.started_at.map(|start| start.until_end(self.ended_at))
    }

    fn skew(&self) -> Option<f64> {
        let Spread { median, max, .. } =
            self.task_micros.filter(|time| self.tasks.succeeded > 1 && time.max >= MEASURABLE_MICROS)?;
        Some(max as f64 / median.max(1) as f64)
    }

    fn is_skewed(&self) -> bool {
        self.task_micros.is_some_and(|time| self.stands_out(time.max))
    }

    fn stands_out(&self, micros: u64) -> bool {
        let is_far_out = |time: Spread| micros as f64 >= time.median as f64 * NOTABLE_SKEW;
        micros >= NOTABLE_MICROS && self.task_micros.is_some_and(is_far_out)
    }

    fn hue(&self) -> u64 {
        hue(self.id)
    }
}

pub trait Advance {
    fn done(&self) -> f64;
    /// With those that are running.
    fn begun(&self) -> f64;
}

impl Advance for Counts {
    fn done(&self) -> f64 {
        self.succeeded.percent_of(self.total)
    }

    fn begun(&self) -> f64 {
        self.succeeded.saturating_add(self.running).percent_of(self.total)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_round_into_the_next_unit() {
        assert_eq!([0, 999, 99_999, 100_000, 999_999].map(u64::brief), ["0", "999", "99,999", "100k", "1M"]);
        assert_eq!([100, 1023, 1536, (1 << 30) - 1].map(u64::size), ["100 B", "1023 B", "1.5 KiB", "1 GiB"]);
        let times = [20, 12_340, 999_999, 61_000_000, 7_260_000_000, u64::MAX].map(u64::time);
        assert_eq!(times, ["20 µs", "12.3 ms", "1 s", "1 min 1 s", "2 h 1 min", "213503982 d 8 h"]);
        assert_eq!(
            [(1, 3), (5, 0), (0, 0)].map(|(part, whole): (u64, u64)| part.percent_of(whole)),
            [33.33, 100.0, 0.0]
        );
    }
}
