//! Which machines can run a program.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::SpecError;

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

    /// Refuses a binary of this platform if there are nodes and none of them can run it.
    pub fn check_runs_on<'a>(&self, nodes: impl Iterator<Item = &'a Platform>) -> Result<(), SpecError> {
        let nodes: BTreeSet<&Platform> = nodes.collect();
        if nodes.is_empty() || nodes.contains(self) {
            return Ok(());
        }
        let linux = nodes.iter().find(|node| node.os == "linux");
        let how = linux.map(|node| format!(": cargo zigbuild --release --target {}-unknown-linux-musl", node.arch));
        let (nodes, how) =
            (nodes.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or "), how.unwrap_or_default());
        Err(SpecError::new(
            "file",
            format!("the program is built for {self}, but the nodes run {nodes}; rebuild it{how}"),
        ))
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
    /// It is named by a URL, so only its containers will see it.
    Unseen,
    /// Nothing that a kernel would start; the text says why, to follow the file's name.
    Unrunnable(&'static str),
}

impl ProgramFormat {
    /// How much of a file is looked at.
    const HEAD: usize = 256;

    pub fn of_file(path: &Path) -> io::Result<Self> {
        let mut head = Vec::new();
        File::open(path)?.take(Self::HEAD as u64).read_to_end(&mut head)?;
        Ok(Self::of(&head))
    }

    fn of(head: &[u8]) -> Self {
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
        let format = ProgramFormat::of_file(&std::env::current_exe().unwrap()).unwrap();
        assert_eq!(format, ProgramFormat::Binary(Platform::current()));
    }

    #[test]
    fn a_script_saved_on_windows_is_explained() {
        assert_eq!(ProgramFormat::of(b"#!/bin/sh\necho\r\n"), ProgramFormat::Portable);
        for (script, word) in [(&b"#!/bin/sh\r\n"[..], "CRLF"), (b"\xef\xbb\xbf#!/bin/sh\n", "byte-order mark")] {
            assert!(matches!(ProgramFormat::of(script), ProgramFormat::Unrunnable(why) if why.contains(word)));
        }
    }
}
