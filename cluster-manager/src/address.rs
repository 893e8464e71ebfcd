//! Where other hosts reach this one.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

/// The first address of this host that is not loopback.
pub fn outward() -> Option<IpAddr> {
    let interfaces = if_addrs::get_if_addrs().ok()?.into_iter();
    let usable = interfaces.filter(|it| it.is_oper_up() && !it.is_loopback() && !it.is_link_local());
    usable.map(|interface| interface.ip()).min_by_key(IpAddr::is_ipv6)
}

/// The URL of a manager that listens at `address`. What is `advertised` is a host, and may have a port.
pub fn url(scheme: &str, address: SocketAddr, advertised: Option<&str>) -> anyhow::Result<String> {
    let host = match advertised.map(|host| host.parse().map_err(|_| host)) {
        None if !address.ip().is_unspecified() => Ok(address.ip()),
        None => Ok(outward().filter(|ip| ip.is_ipv4() || address.is_ipv6()).unwrap_or(Ipv4Addr::LOCALHOST.into())),
        Some(host) => host,
    };
    let host = match host {
        Ok(ip) => return Ok(format!("{scheme}://{}", SocketAddr::new(ip, address.port()))),
        Err(host) => host.strip_prefix(&format!("{scheme}://")).unwrap_or(host).trim_end_matches('/'),
    };
    let parsed = host.parse::<axum::http::uri::Authority>().ok();
    let parsed = parsed.filter(|parsed| parsed.port().is_some() || parsed.host() == host);
    let parsed = parsed.ok_or_else(|| anyhow::anyhow!("--advertise: {host:?} is not HOST or HOST:PORT"))?;
    Ok(format!("{scheme}://{}:{}", parsed.host(), parsed.port_u16().unwrap_or(address.port())))
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_is_advertised_replaces_the_host_and_may_replace_the_port() {
        let url = |advertised| super::url("http", "10.0.0.1:7337".parse().unwrap(), advertised).ok();
        for (advertised, expected) in [
            (None, Some("http://10.0.0.1:7337")),
            (Some("fd00::1"), Some("http://[fd00::1]:7337")),
            (Some("one.example"), Some("http://one.example:7337")),
            (Some("http://one.example:80/"), Some("http://one.example:80")),
            (Some("https://one.example"), None),
            (Some("one.example:x"), None),
        ] {
            assert_eq!(url(advertised).as_deref(), expected);
        }
    }
}
