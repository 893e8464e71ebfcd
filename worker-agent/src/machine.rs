//! What this machine has, and how others reach it.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use stokehold_protocol::{Cpu, Memory, Resources};
use tokio::net::UdpSocket;

/// The cores that this process may use, and the machine's memory in whole mebibytes.
pub fn machine_capacity() -> Resources {
    let mut system = sysinfo::System::new().expect("Linux and macOS are supported");
    system.refresh_memory();
    let bytes = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Resources::new(Cpu::cores(cores as u64), Memory::mebibytes(bytes >> 20))
}

pub fn host_name() -> io::Result<String> {
    Ok(nix::unistd::gethostname()?.to_string_lossy().into_owned())
}

/// The two ends of the route to the manager.
#[derive(Clone, Copy)]
pub struct Route {
    pub own: IpAddr,
    pub manager: IpAddr,
}

impl Route {
    /// Asks the kernel which address it would send from; connecting a UDP socket sends nothing.
    pub async fn to(authority: &str) -> io::Result<Self> {
        let addresses = tokio::net::lookup_host(authority).await?;
        let manager = addresses.min_by_key(|address| address.is_ipv6()).ok_or(io::ErrorKind::NotFound)?;
        let any: IpAddr = if manager.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind((any, 0)).await?;
        socket.connect(manager).await?;
        Ok(Self { own: socket.local_addr()?.ip(), manager: socket.peer_addr()?.ip() })
    }
}
