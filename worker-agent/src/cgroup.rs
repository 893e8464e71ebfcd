//! Memory limits and CPU shares, through cgroups v1 or v2.
//!
//! Only a container's program enters its cgroup. The supervisor stays outside, so it survives a memory kill and
//! reports it.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use stokehold_protocol::Resources;

use crate::process_tree::kill_process;

/// One cgroup: a folder in each hierarchy that has a controller of ours.
#[derive(Debug, Clone, PartialEq)]
pub enum Cgroup {
    V1 { memory: PathBuf, cpu: PathBuf },
    V2(PathBuf),
}

impl Cgroup {
    /// Makes the cgroup under which an agent keeps its containers, inside its own where that is possible.
    pub fn for_agent(name: &str) -> io::Result<Self> {
        let group = match own_cgroup()? {
            Self::V2(own) => Self::V2(v2_parent(&own)?.join(name)),
            own => own.child(name),
        };
        for folder in group.folders() {
            at(folder, fs::create_dir_all(folder))?;
        }
        if let Self::V2(folder) = &group {
            enable_controllers(folder)?;
        }
        Ok(group)
    }

    pub fn child(&self, name: &str) -> Self {
        match self {
            Self::V1 { memory, cpu } => Self::V1 { memory: memory.join(name), cpu: cpu.join(name) },
            Self::V2(folder) => Self::V2(folder.join(name)),
        }
    }

    pub fn folders(&self) -> Vec<&Path> {
        match self {
            Self::V1 { memory, cpu } => vec![memory, cpu],
            Self::V2(folder) => vec![folder],
        }
    }

    /// Creates the cgroup with a hard limit on memory, swap included, and a share of CPU.
    pub fn create(&self, size: &Resources) -> io::Result<()> {
        for folder in self.folders() {
            at(folder, fs::create_dir_all(folder))?;
        }
        let (bytes, millis) = (size.memory.0, size.cpu.0);
        // Kernels without swap accounting have no file for it, and a v2 parent may not hand the CPU controller down.
        let if_present = |file: PathBuf, value: u64| if file.exists() { write(&file, value) } else { Ok(()) };
        match self {
            Self::V1 { memory, cpu } => {
                write(&memory.join("memory.limit_in_bytes"), bytes)?;
                if_present(memory.join("memory.memsw.limit_in_bytes"), bytes)?;
                write(&cpu.join("cpu.shares"), (millis.saturating_mul(1024) / 1000).clamp(2, 262_144))
            }
            Self::V2(folder) => {
                write(&folder.join("memory.max"), bytes)?;
                if_present(folder.join("memory.swap.max"), 0)?;
                if_present(folder.join("cpu.weight"), (millis / 10).clamp(1, 10_000))
            }
        }
    }

    /// Kills whatever is inside and removes the cgroup.
    pub fn destroy(&self) -> io::Result<()> {
        self.folders().into_iter().try_for_each(|folder| at(folder, empty_and_remove(folder)))
    }

    /// Removes the cgroup if nothing is in it.
    pub fn remove_if_empty(&self) {
        self.folders().into_iter().for_each(|folder| drop(fs::remove_dir(folder)));
    }
}

/// How many processes the kernel has killed at the memory limit of the cgroup in `folder`.
pub fn memory_kills(folder: &Path) -> u64 {
    let events = ["memory.events", "memory.oom_control"].map(|file| fs::read_to_string(folder.join(file)));
    let mut lines = events.iter().flatten().flat_map(|text| text.lines());
    lines.find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).unwrap_or(0)
}

/// v1 cannot announce that a cgroup has emptied, so this looks again, for up to ten seconds.
fn empty_and_remove(folder: &Path) -> io::Result<()> {
    for _ in 0..1000 {
        match fs::remove_dir(folder) {
            Err(error) if error.kind() == ErrorKind::ResourceBusy => {}
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            removed => return removed,
        }
        let members = fs::read_to_string(folder.join("cgroup.procs"))?;
        members.lines().filter_map(|pid| pid.parse().ok()).for_each(kill_process);
        std::thread::sleep(Duration::from_millis(10));
    }
    Err(ErrorKind::ResourceBusy.into())
}

/// In v2 a cgroup holds processes or hands controllers down, not both. An agent that is alone in its cgroup moves into
/// a leaf of it; one that shares it, as with a login shell, uses the nearest ancestor that hands memory down.
fn v2_parent(own: &Path) -> io::Result<PathBuf> {
    let pid = std::process::id();
    if fs::read_to_string(own.join("cgroup.procs")).is_ok_and(|members| members.trim() == pid.to_string()) {
        drop(hand_down(own, "stokehold-agent"));
    }
    let usable = |folder: &&Path| {
        fs::OpenOptions::new().write(true).open(folder.join("cgroup.procs")).is_ok()
            && enable_controllers(folder).is_ok()
    };
    let found = own.ancestors().take_while(|folder| folder.join("cgroup.procs").exists()).find(usable);
    found.map(Path::to_owned).ok_or_else(|| {
        io::Error::other(format!("no cgroup at or above {} is writable and has the memory controller", own.display()))
    })
}

/// Moves the processes of a v2 cgroup into its child `leaf`, so that its other children can have limits.
pub fn hand_down(folder: &Path, leaf: &str) -> io::Result<()> {
    let (leaf, members) = (folder.join(leaf), folder.join("cgroup.procs"));
    at(&leaf, fs::create_dir_all(&leaf))?;
    at(&members, fs::read_to_string(&members))?.lines().try_for_each(|pid| write(&leaf.join("cgroup.procs"), pid))?;
    enable_controllers(folder)
}

fn enable_controllers(folder: &Path) -> io::Result<()> {
    let file = folder.join("cgroup.subtree_control");
    write(&file, "+memory")?;
    drop(write(&file, "+cpu"));
    Ok(())
}

#[cfg(target_os = "linux")]
pub fn own_cgroup() -> io::Result<Cgroup> {
    let process = procfs::process::Process::myself().map_err(io::Error::other)?;
    locate(&process.mountinfo().map_err(io::Error::other)?.0, &process.cgroups().map_err(io::Error::other)?.0)
        .ok_or_else(|| io::Error::other("no cgroup hierarchy with the memory controller is mounted"))
}

#[cfg(not(target_os = "linux"))]
pub fn own_cgroup() -> io::Result<Cgroup> {
    Err(io::Error::other("this system has no cgroups"))
}

/// Finds a process's cgroup. On a hybrid system the controllers are in v1, and the v2 tree has none.
#[cfg(target_os = "linux")]
fn locate(mounts: &[procfs::process::MountInfo], memberships: &[procfs::ProcessCGroup]) -> Option<Cgroup> {
    let folder = |controller: Option<&str>| {
        let own = memberships.iter().find(|own| match controller {
            Some(name) => own.controllers.iter().any(|controller| controller == name),
            None => own.hierarchy == 0,
        })?;
        let is_its_tree = |mount: &&procfs::process::MountInfo| match controller {
            Some(name) => mount.fs_type == "cgroup" && mount.super_options.contains_key(name),
            None => mount.fs_type == "cgroup2",
        };
        let mount = mounts.iter().rfind(is_its_tree)?;
        Some(mount.mount_point.join(Path::new(&own.pathname).strip_prefix(&mount.root).ok()?))
    };
    match (folder(Some("memory")), folder(Some("cpu"))) {
        (Some(memory), Some(cpu)) => Some(Cgroup::V1 { memory, cpu }),
        _ => folder(None).map(Cgroup::V2),
    }
}

fn write(file: &Path, value: impl ToString) -> io::Result<()> {
    at(file, fs::write(file, value.to_string()))
}

/// Names the path in an error.
pub fn at<T>(path: &Path, result: io::Result<T>) -> io::Result<T> {
    result.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use procfs::process::MountInfo;
    use procfs::{FromRead, ProcessCGroups};
    use stokehold_protocol::{Cpu, Memory};

    use super::*;

    fn located(mounts: &[&str], memberships: &str) -> Option<Cgroup> {
        let mounts: Vec<_> = mounts.iter().map(|line| MountInfo::from_line(line).unwrap()).collect();
        locate(&mounts, &ProcessCGroups::from_read(memberships.as_bytes()).unwrap().0)
    }

    #[test]
    fn a_hybrid_system_uses_v1_even_when_only_a_subtree_is_mounted() {
        let mounts = [
            "30 20 0:25 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw",
            "31 20 0:26 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory",
            "32 20 0:27 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct",
        ];
        let found = located(&mounts, "4:memory:/docker/abc/job\n2:cpu,cpuacct:/\n0::/\n");
        let (memory, cpu) = ("/sys/fs/cgroup/memory/job".into(), "/sys/fs/cgroup/cpu,cpuacct".into());
        assert_eq!(found, Some(Cgroup::V1 { memory, cpu }));
    }

    #[test]
    fn a_unified_system_uses_v2() {
        let found = located(&["30 20 0:25 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw"], "0::/system.slice/a.service\n");
        assert_eq!(found, Some(Cgroup::V2("/sys/fs/cgroup/system.slice/a.service".into())));
        assert_eq!(located(&[], "0::/\n"), None);
    }

    #[test]
    fn v2_gets_a_hard_limit_no_swap_and_a_weight() {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: &str| folder.path().join(name);
        for (name, text) in
            [("memory.swap.max", "max"), ("cpu.weight", "100"), ("memory.events", "oom 3\noom_kill 2\n")]
        {
            fs::write(file(name), text).unwrap();
        }
        Cgroup::V2(folder.path().into()).create(&Resources::new(Cpu(250), Memory::mebibytes(64))).unwrap();
        let values =
            ["memory.max", "memory.swap.max", "cpu.weight"].map(|name| fs::read_to_string(file(name)).unwrap());
        assert_eq!(values, ["67108864", "0", "25"]);
        assert_eq!(memory_kills(folder.path()), 2);
    }
}
