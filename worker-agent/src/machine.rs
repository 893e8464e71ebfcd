//! What this machine has, and how others reach it.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use futures_util::future::join_all;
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
    /// Prefers a manager on another host, since loopback means nothing to other nodes.
    pub async fn to_any(authorities: impl Iterator<Item = String>) -> io::Result<Self> {
        let routes = join_all(authorities.map(async |authority| Self::to(&authority).await)).await;
        let best = routes.into_iter().min_by_key(|route| route.as_ref().map_or(2, |it| u8::from(it.own.is_loopback())));
        best.unwrap_or(Err(io::ErrorKind::NotFound.into()))
    }

    /// Asks the kernel which address it would send from; connecting a UDP socket sends nothing.
    async fn to(authority: &str) -> io::Result<Self> {
        let addresses = tokio::net::lookup_host(authority).await?;
        let manager = addresses.min_by_key(|address| address.is_ipv6()).ok_or(io::ErrorKind::NotFound)?;
        let any: IpAddr = if manager.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind((any, 0)).await?;
        socket.connect(manager).await?;
        Ok(Self { own: socket.local_addr()?.ip(), manager: socket.peer_addr()?.ip() })
    }
}
