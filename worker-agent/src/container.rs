//! A container as its agent sees it: a folder, a cgroup and a supervisor process.
//!
//! The supervisor's standard error is a locked file in the folder. The kernel drops the lock when the supervisor
//! dies, which is how an agent that restarted can wait for a process that is not its child.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use stokehold_protocol::{BOOTSTRAP_TOKEN, ContainerId, Exit, ExitCause, LaunchOrder};
use tokio::process::{Child, Command};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::cgroup::{Cgroup, at};
use crate::process_tree::{end_strays, kill_process};
use crate::supervisor::{describe, noted_exit, scratch_folder};
use crate::systemd::ContainersUnit;

/// All that a container inherits from its agent's environment, with the `LC_` family. The rest may hold secrets.
const INHERITED: &[&str] = &["PATH", "HOME", "USER", "LOGNAME", "LANG", "TZ"];
/// Inherited too, but made absolute, since a program starts in another folder.
const PATHS: &[&str] =
    &["TMPDIR", "JAVA_HOME", "SPARK_HOME", "HADOOP_CONF_DIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "STOKE_CA_FILE"];

/// How long a supervisor that has been told of its end by the manager may take to leave by itself.
const PARTING: Duration = Duration::from_secs(1);

/// What the containers of one node have in common.
pub struct Machine {
    pub stoke: PathBuf,
    pub manager_url: String,
    pub containers: PathBuf,
    pub cache: PathBuf,
    pub cgroup: Option<Cgroup>,
    pub unit: Option<ContainersUnit>,
    pub user: Option<String>,
    pub workdir: Option<PathBuf>,
    pub lifeline: bool,
}

pub struct Container {
    folder: PathBuf,
    cgroup: Option<Cgroup>,
}

pub enum Supervisor {
    Own(Child),
    /// Started by an earlier run of this agent.
    Adopted,
}

impl Container {
    pub fn at(machine: &Machine, id: ContainerId) -> Self {
        let name = id.to_string();
        Self {
            folder: machine.containers.join(&name),
            cgroup: machine.cgroup.as_ref().map(|parent| parent.child(&name)),
        }
    }

    pub fn start(&self, machine: &Machine, order: &LaunchOrder) -> io::Result<Supervisor> {
        at(&self.folder, fs::create_dir_all(&self.folder))?;
        let log = File::create(self.log())?;
        log.lock()?;
        let mut command = Command::new(&machine.stoke);
        command.arg("supervise").arg(order.id.to_string()).args(["--url", &machine.manager_url]);
        command.arg("--folder").arg(&self.folder);
        let mut entrance = machine.unit.as_ref().map(ContainersUnit::entrance).transpose()?;
        if let Some(cgroup) = &self.cgroup {
            cgroup.create(&order.resources)?;
            command.args(cgroup.folders().into_iter().flat_map(|folder| ["--cgroup".as_ref(), folder.as_os_str()]));
        }
        match &machine.user {
            Some(user) => command.arg(format!("--user={user}")),
            None => command.arg("--cache").arg(&machine.cache),
        };
        if let Some(workdir) = &machine.workdir {
            command.arg("--workdir").arg(workdir);
        }
        if machine.lifeline {
            command.arg("--lifeline");
        } else {
            command.stdin(Stdio::null());
        }
        let inherited = |name: &str| INHERITED.contains(&name) || name.starts_with("LC_");
        command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(inherited)));
        command.envs(PATHS.iter().filter_map(|name| Some((name, std::path::absolute(std::env::var_os(name)?).ok()?))));
        command.env(BOOTSTRAP_TOKEN, &order.bootstrap_token).stdout(Stdio::null()).stderr(log);
        // Neither the agent's unit nor its terminal may signal it.
        let detach = move || {
            entrance.iter_mut().try_for_each(|procs| procs.write_all(b"0"))?;
            Ok(nix::unistd::setsid().map(drop)?)
        };
        // SAFETY: `detach` only makes system calls; it neither allocates nor takes a lock.
        unsafe { command.pre_exec(detach) };
        let child = command.spawn()?;
        if let Some(pid) = child.id() {
            fs::write(self.pid_file(), pid.to_string())?;
        }
        Ok(Supervisor::Own(child))
    }

    /// Waits for the supervisor's end, or brings it about once `unwanted`, and then clears its process tree.
    ///
    /// The exit counts only if the supervisor did not get to report a better one.
    pub async fn watch(&self, mut supervisor: Supervisor, unwanted: &CancellationToken) -> Exit {
        let session = if let Supervisor::Own(child) = &supervisor { child.id() } else { None };
        let status = {
            let mut end = std::pin::pin!(self.wait(&mut supervisor));
            let overdue = async {
                unwanted.cancelled().await;
                tokio::time::sleep(PARTING).await;
            };
            tokio::select! {
                biased;
                status = &mut end => status,
                () = overdue => {
                    let pid = fs::read_to_string(self.pid_file()).ok().and_then(|pid| pid.parse().ok());
                    pid.into_iter().for_each(kill_process);
                    end.await
                }
            }
        };
        self.clear_tree(status.is_some_and(|status| status.success()), session).await;
        let how = status.map_or_else(|| "ended".to_owned(), describe);
        let log = fs::read_to_string(self.log()).unwrap_or_default();
        let detail = log.lines().last().map(|line| format!(": {line}")).unwrap_or_default();
        let lost = || Exit::new(ExitCause::Lost, format!("was lost: its supervisor {how}{detail}"));
        noted_exit(&self.folder).unwrap_or_else(lost)
    }

    pub async fn remove(self) {
        let remove = move || {
            self.cgroup.iter().try_for_each(Cgroup::destroy)?;
            fs::remove_dir_all(&self.folder)
                .or_else(|_| make_writable(&self.folder).and_then(|()| fs::remove_dir_all(&self.folder)))
        };
        if let Ok(Err(error)) = spawn_blocking(remove).await {
            tracing::warn!("cannot remove what a container left: {error}");
        }
    }

    async fn wait(&self, supervisor: &mut Supervisor) -> Option<ExitStatus> {
        if let Supervisor::Own(child) = supervisor {
            return child.wait().await.ok();
        }
        let (log, (released, wait)) = (self.log(), tokio::sync::oneshot::channel());
        std::thread::spawn(move || released.send(File::open(log).and_then(|log| log.lock())));
        drop(wait.await);
        None
    }

    /// A supervisor that exits with 0 has done this itself.
    async fn clear_tree(&self, cleared: bool, session: Option<u32>) {
        let mut marker = OsString::from("STOKE_SCRATCH=");
        marker.push(scratch_folder(&self.folder));
        let cgroup = self.cgroup.clone();
        let clear = move || match cgroup {
            Some(cgroup) => cgroup.destroy().unwrap_or_else(|error| tracing::warn!("cannot clear a cgroup: {error}")),
            None if cleared => {}
            None => end_strays(session, &marker),
        };
        drop(spawn_blocking(clear).await);
    }

    fn log(&self) -> PathBuf {
        self.folder.join("supervisor.log")
    }

    fn pid_file(&self) -> PathBuf {
        self.folder.join("supervisor.pid")
    }
}

/// Programs leave read-only folders, which only root can empty as they are.
fn make_writable(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            make_writable(&entry.path())?;
        }
    }
    Ok(())
}
