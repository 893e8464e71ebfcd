//! Chaos with a real nginx between the nodes and the manager, connections that are dropped, and disks that fill up.

use std::fs;
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::process::Command;
use std::time::Duration;

use fastrand::Rng;
use nix::libc;
use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::{CONFIG, disturb, run_all};
use crate::harness::{Cluster, Process, pid_of};
use crate::isolation::{Disk, isolated};
use crate::support::eventually;

/// In the test's own network, so it is free.
const NGINX: &str = "127.0.0.1:8080";
/// While a file with that name exists, nginx answers with that status.
const OUTAGES: [u16; 6] = [200, 302, 401, 403, 404, 410];

#[test]
#[ignore = "needs root, unshare and nginx"]
fn a_job_is_exact_behind_nginx_whatever_is_dropped_or_full() {
    isolated(|| {
        let folder = TempDir::new().unwrap();
        let disks = ["manager", "one", "two"].map(|name| Disk::mount(&folder.path().join(name), "192m"));
        let mut cluster = Cluster::in_folder(folder, CONFIG);
        let (disks, mut nginx) = (disks, start_nginx(&cluster));
        cluster.proxy = Some(format!("http://{NGINX}"));
        cluster.agents.clear();
        cluster.agents = ["one", "two"].map(|name| cluster.start_agent(name)).into();

        // So little that tasks spill, and meet the full disks.
        run_all(&mut cluster, &["--conf", "stokehold.memory.budget=256Ki"], &mut |cluster, id, rng| {
            let (app, pause) = (cluster.app(id), Duration::from_millis(rng.u64(..1000)));
            match rng.u8(..8) {
                _ if app.has_ended() => eprintln!("too late for a fault"),
                0..2 => disturb(cluster, id, rng),
                2..4 => {
                    let programs = [app.running("driver"), app.running("executor")].concat();
                    let dropped: usize =
                        (0..10).filter_map(|_| rng.choice(&programs).map(|it| drop_connections(pid_of(it), rng))).sum();
                    eprintln!("{dropped} connections dropped");
                }
                4 | 5 => {
                    let outage = cluster.path(&rng.choice(OUTAGES).unwrap().to_string());
                    eprintln!("nginx restarts, and answers {}", outage.file_name().unwrap().display());
                    fs::write(&outage, "").unwrap();
                    nginx.signal(Signal::SIGKILL);
                    nginx.exit_code();
                    nginx = start_nginx(cluster);
                    std::thread::sleep(pause);
                    fs::remove_file(outage).unwrap();
                }
                _ => {
                    let disk = rng.usize(..disks.len());
                    eprintln!("disk {disk} is full");
                    disks[disk].fill();
                    std::thread::sleep(pause);
                    disks[disk].free();
                }
            }
        });
    });
}

/// With its defaults, but for its paths.
fn start_nginx(cluster: &Cluster) -> Process {
    let (here, manager) = (cluster.folder.path().display(), &cluster.url);
    let outages = OUTAGES.map(|status| format!("if (-f {here}/{status}) {{ return {status} /elsewhere; }}")).concat();
    let paths =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path {here}/{it};")).concat();
    let config = format!(
        "daemon off; master_process off; pid {here}/nginx.pid; events {{}}
         http {{ access_log off; {paths} server {{ listen {NGINX}; location / {{ {outages} proxy_pass {manager}; }} }} }}"
    );
    fs::write(cluster.path("nginx.conf"), config).unwrap();
    let mut nginx = Command::new("nginx");
    let nginx =
        Process::spawn(nginx.arg("-e").arg(cluster.path("nginx.log")).arg("-c").arg(cluster.path("nginx.conf")));
    eventually("nginx", || TcpStream::connect(NGINX).ok());
    nginx
}

/// Shuts down all of a program's TCP connections after a short while, and says how many they were.
fn drop_connections(pid: i32, rng: &mut Rng) -> usize {
    std::thread::sleep(Duration::from_millis(rng.u64(..30)));
    let own = |result: libc::c_long| {
        // SAFETY: both system calls return a new descriptor, or else a negative number.
        (result >= 0).then(|| unsafe { OwnedFd::from_raw_fd(result as i32) })
    };
    // SAFETY: it takes only numbers.
    let Some(process) = own(unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) }) else { return 0 };
    let numbers = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten();
    let numbers = numbers.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<i32>().ok());
    // SAFETY: it takes only numbers.
    let copies =
        numbers.filter_map(|fd| own(unsafe { libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), fd, 0) }));
    copies.map(TcpStream::from).filter(|it| it.peer_addr().is_ok() && it.shutdown(Shutdown::Both).is_ok()).count()
}
