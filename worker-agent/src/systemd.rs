//! A systemd unit for a node's containers, apart from the agent's own.
//!
//! Inside the agent's unit they would share its fate. systemd ends them when it stops the agent, and stops the agent
//! after a memory kill among them. Before version 254 it also cannot start an agent in a cgroup that hands controllers
//! down. So the agent has systemd make a transient service in its own slice, and delegate its cgroup. That service
//! runs only `sleep`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use crate::cgroup::{self, Cgroup, at};

/// The cgroup for all that is not a program, since one that hands controllers down can hold no process itself.
const LEAF: &str = "supervisors";

pub struct ContainersUnit {
    name: String,
    folder: PathBuf,
}

impl ContainersUnit {
    /// The unit of an agent that is root in a systemd service on cgroup v2. It is started unless an earlier run left it.
    pub fn for_agent(name: &str) -> Option<io::Result<Self>> {
        let Ok(Cgroup::V2(own)) = cgroup::own_cgroup() else { return None };
        let is_service =
            own.extension().is_some_and(|kind| kind == "service") && Path::new("/run/systemd/system").exists();
        let root = own.ancestors().take_while(|folder| folder.join("cgroup.procs").exists()).last()?;
        let slice = own.parent()?;
        (is_service && nix::unistd::Uid::effective().is_root()).then(|| {
            let name = format!("{name}.service");
            // An earlier run may have been in another slice.
            let running = run(Command::new("systemctl").args(["show", "--value", "--property=ControlGroup", &name]))?;
            let folder = running.trim().strip_prefix('/').map_or_else(|| slice.join(&name), |path| root.join(path));
            let unit = Self { name, folder };
            unit.ensure_running().map(|()| unit)
        })
    }

    /// Where containers' cgroups go.
    pub fn cgroup(&self) -> Cgroup {
        Cgroup::V2(self.folder.clone())
    }

    /// The file through which a supervisor joins it. The unit is started again if somebody has stopped it.
    pub fn entrance(&self) -> io::Result<fs::File> {
        self.ensure_running()?;
        let file = self.folder.join(LEAF).join("cgroup.procs");
        at(&file, fs::OpenOptions::new().write(true).open(&file))
    }

    fn ensure_running(&self) -> io::Result<()> {
        if !self.folder.exists() {
            let properties = ["Delegate=yes", "OOMPolicy=continue", "TasksMax=infinity", "After=network.target"];
            let mut start = Command::new("systemd-run");
            start.args(["--unit", &self.name, "--description=Stokehold's containers"]);
            start.args(
                self.folder
                    .parent()
                    .and_then(Path::file_name)
                    .into_iter()
                    .flat_map(|slice| ["--slice".as_ref(), slice]),
            );
            start.args(["--quiet", "--collect", "--service-type=exec"]);
            run(start.args(properties.map(|property| format!("--property={property}"))).args(["sleep", "infinity"]))?;
        }
        cgroup::hand_down(&self.folder, LEAF)
    }

    /// Stops the unit, unless containers run in it.
    pub fn stop_if_empty(&self) {
        let groups = fs::read_dir(&self.folder).into_iter().flatten().flatten().filter(|entry| entry.path().is_dir());
        let processes = groups.filter_map(|group| fs::read_to_string(group.path().join("cgroup.procs")).ok());
        if processes.map(|pids| pids.lines().count()).sum::<usize>() == 1 {
            run(Command::new("systemctl").args(["stop", &self.name]))
                .map(drop)
                .unwrap_or_else(|error| tracing::warn!("{error}"));
        }
    }
}

fn run(command: &mut Command) -> io::Result<String> {
    let program = PathBuf::from(command.get_program());
    let output = at(&program, command.output())?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    } else {
        at(&program, Err(io::Error::other(complaint.trim())))
    }
}
