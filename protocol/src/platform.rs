//! Which machines can run a program.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An operating system and a CPU architecture, under Rust's names for them.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub struct Platform {
    pub os: String,
    pub arch: String,
}

impl Platform {
    pub fn new(os: &str, arch: &str) -> Self {
        Self { os: os.to_owned(), arch: arch.to_owned() }
    }

    pub fn current() -> Self {
        Self::new(std::env::consts::OS, std::env::consts::ARCH)
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.os, self.arch)
    }
}

/// What a file's first bytes say about running it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ProgramFormat {
    /// Machine code for one platform.
    Binary(Platform),
    /// A script with a `#!` line, or a binary that holds code for several CPUs.
    Portable,
    /// Nothing that a kernel would start; the text says why, to follow the file's name.
    Unrunnable(&'static str),
}

impl ProgramFormat {
    /// How much of a file [`ProgramFormat::of`] looks at.
    pub const HEAD: usize = 256;

    pub fn of(head: &[u8]) -> Self {
        let first_line = head.split(|byte| *byte == b'\n').next().unwrap_or_default();
        match head {
            [0x7f, b'E', b'L', b'F', ..] if head.len() >= 20 => Self::Binary(Platform::new("linux", &elf_arch(head))),
            [0xcf, 0xfa, 0xed, 0xfe, 0x07, ..] => Self::Binary(Platform::new("macos", "x86_64")),
            [0xcf, 0xfa, 0xed, 0xfe, 0x0c, ..] => Self::Binary(Platform::new("macos", "aarch64")),
            [0xca, 0xfe, 0xba, 0xbe, ..] => Self::Portable,
            [b'#', b'!', ..] if first_line.ends_with(b"\r") => {
                Self::Unrunnable("has Windows line ends (CRLF), which break its #! line; save it with LF")
            }
            [b'#', b'!', ..] => Self::Portable,
            [0xef, 0xbb, 0xbf, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                Self::Unrunnable("starts with a byte-order mark, which hides its #! line; save it as plain UTF-8")
            }
            [b'M', b'Z', ..] => Self::Unrunnable("is a Windows program; build it for Linux"),
            [b'P', b'K', ..] => Self::Unrunnable("is an archive; if it is a jar, set runtime to jar"),
            [] => Self::Unrunnable("is empty"),
            _ => Self::Unrunnable("is neither a binary nor a script whose first line starts with #!"),
        }
    }
}

fn elf_arch(header: &[u8]) -> String {
    let (big_endian, bytes) = (header[5] == 2, [header[18], header[19]]);
    match if big_endian { u16::from_be_bytes(bytes) } else { u16::from_le_bytes(bytes) } {
        3 => "x86".into(),
        21 => "powerpc64".into(),
        22 => "s390x".into(),
        40 => "arm".into(),
        62 => "x86_64".into(),
        183 => "aarch64".into(),
        243 => "riscv64".into(),
        258 => "loongarch64".into(),
        other => format!("machine-{other}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_binary_is_for_this_platform() {
        let binary = std::fs::read(std::env::current_exe().unwrap()).unwrap();
        assert_eq!(ProgramFormat::of(&binary[..ProgramFormat::HEAD]), ProgramFormat::Binary(Platform::current()));
    }

    #[test]
    fn a_script_saved_on_windows_is_explained() {
        assert_eq!(ProgramFormat::of(b"#!/bin/sh\necho\r\n"), ProgramFormat::Portable);
        for (script, word) in [(&b"#!/bin/sh\r\n"[..], "CRLF"), (b"\xef\xbb\xbf#!/bin/sh\n", "byte-order mark")] {
            assert!(matches!(ProgramFormat::of(script), ProgramFormat::Unrunnable(why) if why.contains(word)));
        }
    }
}
