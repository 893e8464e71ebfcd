//! Which machines can run a program.

use std::collections::BTreeSet;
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

    /// Refuses a binary of this platform if there are nodes and none of them can run it.
    pub fn check_runs_on<'a>(&self, nodes: impl Iterator<Item = &'a Platform>) -> Result<(), String> {
        let nodes: BTreeSet<&Platform> = nodes.collect();
        if nodes.is_empty() || nodes.contains(self) {
            return Ok(());
        }
        let linux = nodes.iter().find(|node| node.os == "linux");
        let how = linux.map(|node| format!(": cargo zigbuild --release --target {}-unknown-linux-musl", node.arch));
        let (nodes, how) =
            (nodes.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or "), how.unwrap_or_default());
        Err(format!("the program is built for {self}, but the nodes run {nodes}; rebuild it{how}"))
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
