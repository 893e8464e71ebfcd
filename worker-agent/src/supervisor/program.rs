//! Starting, stopping and waiting for a container's program.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::Context;
use nix::libc;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use stokehold_protocol::{BOOTSTRAP_TOKEN, ContainerEnv, Exit, ExitCause, LaunchSpec, Resources, Role, Span};
use tokio::net::unix::pipe::Receiver;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::output::Pipes;
use super::runtime::{Invocation, Setup};
use super::{Options, disk, scratch_folder};
use crate::account::Account;
use crate::{cgroup, process_tree};

/// A running program, the leader of its own process group.
pub struct Program {
    pid: u32,
    cgroups: Vec<PathBuf>,
    role: Role,
    folder: PathBuf,
    limits: Resources,
    grace: Span,
}

impl Program {
    /// Call this on the main thread: the kernel kills the program when the thread that started it ends.
    pub fn start(options: &Options, setup: &Setup, invocation: Invocation) -> anyhow::Result<(Self, Pipes)> {
        let (spec, env, mut words) = (setup.spec, &setup.env, invocation.words.into_iter());
        let path = PathBuf::from(words.next().context("the command is empty")?);
        let ((stdout, stdout_end), (stderr, stderr_end)) = (io::pipe()?, io::pipe()?);
        let pipes =
            Pipes { stdout: Receiver::from_owned_fd(stdout.into())?, stderr: Receiver::from_owned_fd(stderr.into())? };

        let mut command = Command::new(&path);
        let account = options.user.as_deref().map(Account::find).transpose()?;
        if let Some(account) = &account {
            Account::let_through(&options.folder)?;
            [&env.files, &env.scratch].into_iter().try_for_each(|folder| account.hand_over(folder))?;
            account.introduce(&mut command);
        }
        command.args(words).env_remove(BOOTSTRAP_TOKEN).envs(&spec.env).envs(invocation.env).envs(env.variables());
        command.envs([ContainerEnv::naming_secrets(&spec.secret_variables)]);
        command.current_dir(options.workdir.as_ref().unwrap_or(&env.files)).process_group(0);
        command.stdin(Stdio::null()).stdout(stdout_end).stderr(stderr_end);
        let open = |folder: &PathBuf| OpenOptions::new().write(true).open(folder.join("cgroup.procs"));
        let memberships: Vec<File> = options.cgroup.iter().map(open).collect::<Result<_, _>>().context("its cgroup")?;
        let enter = move || {
            memberships.iter().try_for_each(|mut procs| procs.write_all(b"0"))?;
            account.iter().try_for_each(Account::assume)?;
            // Last, because a change of user clears it.
            #[cfg(target_os = "linux")]
            nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
            Ok(())
        };
        // SAFETY: `enter` only makes system calls; it neither allocates nor takes a lock.
        let pid = unsafe { command.pre_exec(enter) }
            .spawn()
            .map_err(|error| explain(&path, error, options.pod_ip.is_some()))?
            .id();
        let (role, folder, limits, grace) = (spec.role, options.folder.clone(), spec.resources.clone(), spec.grace);
        Ok((Self { pid, cgroups: options.limited_by(), role, folder, limits, grace }, pipes))
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Waits for the program, ending it once `stop` is asked for, and then ends whatever it left running.
    pub async fn wait(self, stop: &CancellationToken) -> Exit {
        let pid = self.pid;
        let signal = |signal: Signal| killpg(Pid::from_raw(pid as i32), signal).unwrap_or_default();
        let escalate = async {
            stop.cancelled().await;
            signal(Signal::SIGTERM);
            tokio::time::sleep(self.grace.0).await;
            process_tree::kill_process(pid as i32);
            std::future::pending().await
        };
        let mut is_over_disk = false;
        let watch_disk = async {
            disk::exceeded(&self.folder, self.limits.disk).await;
            is_over_disk = true;
            process_tree::kill_process(pid as i32);
            std::future::pending().await
        };
        let status = tokio::select! {
            status = spawn_blocking(move || process_tree::reap_until(pid)) => status,
            never = escalate => never,
            never = watch_disk => never,
        };
        signal(Signal::SIGKILL);
        drop(spawn_blocking(process_tree::end_children).await);
        match status {
            Ok(Ok(status)) if is_over_disk && !status.success() => {
                Exit { signal: status.signal(), ..Exit::out_of_disk(self.role, self.limits.disk) }
            }
            Ok(Ok(status)) => self.exit(status),
            _ => Exit::new(ExitCause::Lost, "was lost: its supervisor could not wait for it"),
        }
    }

    fn exit(&self, status: ExitStatus) -> Exit {
        let starved = !status.success() && self.cgroups.iter().any(|folder| cgroup::memory_kills(folder) > 0);
        let exit = match (starved, status.signal().or(status.code().map(|code| code - 128))) {
            (false, _) => Exit::new(ExitCause::Exited, describe(status)),
            (true, Some(libc::SIGKILL)) => Exit::out_of_memory(self.role, self.limits.memory),
            (true, _) => {
                let kill = Exit::out_of_memory(self.role, self.limits.memory);
                Exit { message: format!("{}, and one of its processes {}", describe(status), kill.message), ..kill }
            }
        };
        Exit { code: status.code(), signal: status.signal(), ..exit }
    }
}

pub fn container_env(options: &Options, url: &str, spec: &LaunchSpec) -> ContainerEnv {
    ContainerEnv {
        url: url.to_owned(),
        token: spec.token.clone(),
        secret: spec.secret.clone(),
        id: options.id,
        role: spec.role,
        node: spec.node.clone(),
        host: options.pod_ip.map_or_else(|| spec.host.clone(), |ip| ip.to_string()),
        resources: spec.resources.clone(),
        executor_resources: spec.executor_resources.clone(),
        min_executors: spec.min_executors,
        max_executors: spec.max_executors,
        files: options.files(),
        scratch: scratch_folder(&options.folder),
    }
}

/// How a process ended, worded to follow its name.
pub fn describe(status: ExitStatus) -> String {
    match (status.code(), status.signal()) {
        (Some(code), _) => format!("exited with code {code}"),
        (_, Some(number)) => {
            let name = Signal::try_from(number).map(|signal| format!(" ({signal})")).unwrap_or_default();
            format!("was killed by signal {number}{name}")
        }
        _ => "ended".to_owned(),
    }
}

/// The kernel says "no such file" also when the file is there and its interpreter is not.
fn explain(path: &Path, error: io::Error, in_pod: bool) -> anyhow::Error {
    let name = path.file_name().unwrap_or_default().display();
    let mut first_line = Vec::new();
    let read = File::open(path).and_then(|file| BufReader::new(file.take(256)).read_until(b'\n', &mut first_line));
    let place = if in_pod { "its image" } else { "its node" };
    match (error.kind(), read, first_line.strip_prefix(b"#!")) {
        (ErrorKind::NotFound, Ok(_), Some(interpreter)) => {
            anyhow::anyhow!("{name} needs {}, which {place} lacks", String::from_utf8_lossy(interpreter).trim())
        }
        (ErrorKind::NotFound, Ok(_), None) => {
            anyhow::anyhow!("{name} needs a dynamic loader that {place} lacks; link it statically")
        }
        (ErrorKind::NotFound, Err(_), _) => anyhow::anyhow!("{place} has no {}", path.display()),
        _ => anyhow::anyhow!("{name}: {error}"),
    }
}
