//! Tests that mount disks or listen to a network, each in namespaces of its own. They need root and `unshare`.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::stdout_of;

/// Set once the test runs in its namespaces.
const ISOLATED: &str = "CLUSTER_TEST_ISOLATED";

/// Runs the calling test again in a new mount namespace and a new network, and `body` there.
pub fn isolated(body: impl FnOnce()) {
    if std::env::var_os(ISOLATED).is_some() {
        stdout_of(Command::new("ip").args(["link", "set", "lo", "up"]));
        return body();
    }
    let mut again = Command::new("unshare");
    again.args(["--mount", "--net"]).arg(std::env::current_exe().unwrap()).env(ISOLATED, "yes");
    again.args(["--ignored", "--nocapture", "--exact", std::thread::current().name().unwrap()]);
    assert!(stdout_of(again.stderr(std::process::Stdio::inherit())).contains("1 passed"));
}

/// A small disk of its own for one folder.
pub struct Disk(PathBuf);

impl Disk {
    pub fn mount(folder: &Path, size: &str) -> Self {
        fs::create_dir(folder).unwrap();
        stdout_of(Command::new("mount").args(["-t", "tmpfs", "-o", &format!("size={size}"), "small"]).arg(folder));
        Self(folder.to_owned())
    }

    /// To its last byte.
    pub fn fill(&self) {
        let mut ballast = File::create(self.0.join("ballast")).unwrap();
        while ballast.write_all(&[1; 64 << 10]).is_ok() {}
    }

    pub fn free(&self) {
        fs::remove_file(self.0.join("ballast")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        drop(Command::new("umount").arg("--lazy").arg(&self.0).status());
    }
}
