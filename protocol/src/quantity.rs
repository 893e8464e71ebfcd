//! Amounts of CPU, memory and time.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::ParseError;

/// Splits `1.5Gi` into its number and its unit.
fn split_unit(text: &str) -> (&str, &str) {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    (number, unit.trim_start())
}

/// Multiplies a decimal number by `scale` without floating point, rounding up.
fn scaled(number: &str, scale: u64) -> Option<u64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    digits.checked_mul(scale.into())?.div_ceil(divisor).try_into().ok()
}

/// A share of processor time, in thousandths of a core.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cpu(pub u64);

impl Cpu {
    pub const fn cores(cores: u64) -> Self {
        Self(cores * 1000)
    }

    /// How many tasks an executor of this size runs at once: one per whole core, and at least one.
    pub fn slots(self) -> u64 {
        (self.0 / 1000).max(1)
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.0.is_multiple_of(1000) { write!(f, "{}", self.0 / 1000) } else { write!(f, "{}m", self.0) }
    }
}

impl FromStr for Cpu {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let millis = match split_unit(text) {
            (number, "") => scaled(number, 1000),
            (number, "m") => scaled(number, 1),
            _ => None,
        };
        millis.map(Self).ok_or_else(|| ParseError::new(text, "an amount of CPU such as 2, 0.5 or 250m"))
    }
}

text_on_the_wire!(Cpu, "250m");

/// An amount of memory or of disk, in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Memory(pub u64);

impl Memory {
    pub const fn mebibytes(count: u64) -> Self {
        Self(count << 20)
    }

    pub fn is_zero(&self) -> bool {
        self.0 == 0
    }
}

impl fmt::Display for Memory {
    /// Exact, in the largest unit that divides the amount.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const UNITS: [(u64, &str); 7] = [
            (1 << 40, "Ti"),
            (1_000_000_000_000, "T"),
            (1 << 30, "Gi"),
            (1_000_000_000, "G"),
            (1 << 20, "Mi"),
            (1_000_000, "M"),
            (1 << 10, "Ki"),
        ];
        let divides = |(size, _): &(u64, &str)| self.0 >= *size && self.0.is_multiple_of(*size);
        let (size, unit) = UNITS.into_iter().find(divides).unwrap_or((1, ""));
        write!(f, "{}{unit}", self.0 / size)
    }
}

impl FromStr for Memory {
    type Err = ParseError;

    /// A lone capital is decimal, as in Kubernetes (`1G`). Every other spelling is binary, as in Spark (`512m`, `2GB`).
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parse = || {
            let (number, unit) = split_unit(text);
            let lower = unit.to_ascii_lowercase();
            if matches!(lower.as_str(), "" | "b") {
                return scaled(number, 1);
            }
            let (prefix, suffix) = lower.split_at_checked(1)?;
            let power = "kmgtp".find(prefix)? as u32 + 1;
            let base: u64 = match suffix {
                "" if unit != lower => 1000,
                "" | "i" | "b" | "ib" => 1024,
                _ => return None,
            };
            scaled(number, base.pow(power))
        };
        parse().map(Self).ok_or_else(|| ParseError::new(text, "an amount of memory such as 512Mi, 1G or 2g"))
    }
}

text_on_the_wire!(Memory, "512Mi");

/// A length of time: `90s`, `15m`, `2h 30m`, or a number of seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl FromStr for Span {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let duration = match split_unit(text) {
            (seconds, "") => scaled(seconds, 1000).map(Duration::from_millis),
            _ => humantime::parse_duration(text).ok(),
        };
        duration.map(Self).ok_or_else(|| ParseError::new(text, "a length of time such as 90s, 15m or 2h"))
    }
}

text_on_the_wire!(Span, "15m");

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn memory_reads_kubernetes_and_spark_spellings() {
        for (text, bytes) in [
            ("512Mi", 512 << 20),
            ("512m", 512 << 20),
            ("512M", 512_000_000),
            ("1G", 1_000_000_000),
            ("2g", 2 << 30),
            ("2GB", 2 << 30),
            ("1.5Gi", 1536 << 20),
            (" 4 GiB ", 4 << 30),
            ("0.1Ki", 103),
            ("4096", 4096),
        ] {
            assert_eq!(text.parse(), Ok(Memory(bytes)), "{text}");
        }
        for text in ["", "Gi", "-1Gi", "1.2.3Gi", "1x", "1Gx", "1é", "99999999999Pi"] {
            assert!(text.parse::<Memory>().is_err(), "{text}");
        }
    }

    #[test]
    fn cpu_reads_strings_and_numbers() {
        let cpus: Vec<Cpu> = serde_json::from_str(r#"["250m", 1, 0.5, "1.5"]"#).unwrap();
        assert_eq!(cpus, [Cpu(250), Cpu(1000), Cpu(500), Cpu(1500)]);
        assert_eq!(cpus.iter().map(|cpu| cpu.slots()).collect::<Vec<_>>(), [1, 1, 1, 1]);
        assert!(serde_json::from_str::<Cpu>("-1").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn quantities_read_back_exactly(amount in 0..u32::MAX as u64, shift in 0..31u32) {
            let amount = amount << shift;
            prop_assert_eq!(Memory(amount).to_string().parse(), Ok(Memory(amount)));
            prop_assert_eq!(Cpu(amount).to_string().parse(), Ok(Cpu(amount)));
        }

        #[test]
        fn arbitrary_bytes_are_refused_or_read_back_the_same(bytes: Vec<u8>) {
            let text = String::from_utf8_lossy(&bytes);
            text.parse::<Memory>().into_iter().for_each(|memory| assert_eq!(memory.to_string().parse(), Ok(memory)));
            text.parse::<Cpu>().into_iter().for_each(|cpu| assert_eq!(cpu.to_string().parse(), Ok(cpu)));
            text.parse::<Span>().into_iter().for_each(|span| assert_eq!(span.to_string().parse(), Ok(span)));
        }

        #[test]
        fn what_parses_reads_back_the_same(text in "[0-9.]{0,45}[ kKmMGibé]{0,3}") {
            if let Ok(memory) = text.parse::<Memory>() {
                prop_assert_eq!(memory.to_string().parse(), Ok(memory));
            }
        }
    }
}
