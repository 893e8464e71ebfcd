//! The unprivileged user as whom a root agent runs programs.

use std::os::unix::fs::{PermissionsExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use anyhow::{Context, ensure};
use nix::errno::Errno;
use nix::libc;
use nix::unistd::{Uid, User, setgid, setuid};

pub struct Account(User);

impl Account {
    pub fn find(name: &str) -> anyhow::Result<Self> {
        ensure!(Uid::effective().is_root(), "only an agent that is root can run programs as {name:?}");
        let user = User::from_name(name)?
            .with_context(|| format!("there is no user {name:?} on this host; it must be in /etc/passwd"))?;
        Ok(Self(user))
    }

    /// Refuses a folder that lies below one that this user cannot enter.
    pub fn check_reach(&self, folder: &Path) -> anyhow::Result<()> {
        let mut probe = Command::new("/bin/sh");
        probe.args(["-c", r#"cd "$0""#]).arg(folder).uid(self.0.uid.as_raw()).gid(self.0.gid.as_raw());
        let (name, folder) = (&self.0.name, folder.display());
        ensure!(probe.output()?.status.success(), "the user {name} cannot enter {folder}; give another with --data");
        Ok(())
    }

    /// Lets others through a folder, to what is theirs below it.
    pub fn let_through(folder: &Path) -> io::Result<()> {
        fs::set_permissions(folder, fs::Permissions::from_mode(0o711))
    }

    /// Gives it a folder that no program has had yet, with all that is in it.
    pub fn hand_over(&self, path: &Path) -> io::Result<()> {
        if fs::symlink_metadata(path)?.is_dir() {
            fs::read_dir(path)?.try_for_each(|entry| self.hand_over(&entry?.path()))?;
            fs::set_permissions(path, fs::Permissions::from_mode(0o700))?;
        }
        lchown(path, Some(self.0.uid.as_raw()), Some(self.0.gid.as_raw()))
    }

    pub fn introduce(&self, command: &mut Command) {
        command.env("HOME", &self.0.dir).env("USER", &self.0.name).env("LOGNAME", &self.0.name);
    }

    /// Makes the calling process this user's for good. It only makes system calls, so it may run after a fork.
    pub fn assume(&self) -> io::Result<()> {
        // SAFETY: with a count of zero, the list is not read.
        Errno::result(unsafe { libc::setgroups(0, std::ptr::null()) })?;
        Ok(setgid(self.0.gid).and_then(|()| setuid(self.0.uid))?)
    }
}
