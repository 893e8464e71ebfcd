//! Ending every process that a container started, however it tried to get away.

use std::ffi::OsStr;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

/// Has orphaned descendants become this process's children, where [`end_children`] finds them.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_child_subreaper(true);
}

/// Keeps other processes of the same user from reading this one's environment and memory.
pub fn hide_secrets() {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_dumpable(false);
}

/// nix's own `waitpid` loses the status of a child that a real-time signal ended.
fn wait(pid: i32, flags: i32) -> Result<(i32, ExitStatus), Errno> {
    loop {
        let mut status = 0;
        // SAFETY: `status` is a valid place for the call to write to.
        match Errno::result(unsafe { libc::waitpid(pid, &mut status, flags) }) {
            Err(Errno::EINTR) => {}
            waited => return waited.map(|pid| (pid, ExitStatus::from_raw(status))),
        }
    }
}

/// Blocks until the child `pid` ends, reaping adopted orphans on the way.
pub fn reap_until(pid: u32) -> Result<ExitStatus, Errno> {
    loop {
        let (ended, status) = wait(-1, 0)?;
        if ended == pid as i32 {
            return Ok(status);
        }
    }
}

/// Kills this process's children, then those that they leave to it, until it has none.
pub fn end_children() {
    let own = sysinfo::Pid::from_u32(std::process::id());
    while let Ok((reaped, _)) = wait(-1, libc::WNOHANG) {
        if reaped == 0 {
            let children = kill_where(ProcessRefreshKind::nothing(), |process| process.parent() == Some(own));
            // With no view of the children, as without /proc, all that is left is to wait for them.
            let awaited = if children.is_empty() { vec![-1] } else { children };
            for child in awaited {
                let _ = wait(child, 0);
            }
        }
    }
}

/// Kills what a dead supervisor left: the processes in its session, or with `marker` in their environment.
pub fn end_strays(session: Option<u32>, marker: &OsStr) {
    let belongs = |process: &Process| {
        process.status() != ProcessStatus::Zombie
            && (session.is_some() && process.session_id().map(sysinfo::Pid::as_u32) == session
                || process.environ().iter().any(|entry| entry == marker))
    };
    // A process can fork between the listing and its death, so look again; but one stuck in the kernel never goes.
    for _ in 0..100 {
        if kill_where(ProcessRefreshKind::nothing().with_environ(UpdateKind::Always), belongs).is_empty() {
            return;
        }
    }
}

pub fn kill_process(pid: i32) {
    // To `kill`, zero and negative numbers mean whole groups.
    if pid > 0 {
        let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
    }
}

fn kill_where(details: ProcessRefreshKind, matches: impl Fn(&Process) -> bool) -> Vec<i32> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    system.refresh_processes_specifics(ProcessesToUpdate::All, false, details.without_tasks());
    let found = system.processes().values().filter(|process| matches(process));
    found.map(|process| process.pid().as_u32() as i32).inspect(|pid| kill_process(*pid)).collect()
}

/// The living processes below this one.
#[cfg(target_os = "linux")]
pub fn descendants() -> Vec<procfs::process::Process> {
    use procfs::process::Process;

    let children = |parent: &Process| {
        let threads = parent.tasks().into_iter().flatten().flatten();
        let pids = threads.flat_map(|thread| thread.children().unwrap_or_default());
        Vec::from_iter(pids.filter_map(|pid| Process::new(pid as i32).ok()))
    };
    let (mut unseen, mut all) = (Process::myself().map(|own| children(&own)).unwrap_or_default(), Vec::new());
    while let Some(process) = unseen.pop() {
        unseen.extend(children(&process));
        all.push(process);
    }
    all
}
