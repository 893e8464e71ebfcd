//! Where the manager reaches a driver. Only the port is the program's to choose, or it could have the manager call any
//! host in the manager's own network.

use axum::http::{HeaderValue, StatusCode};
use stokehold_protocol::{Application, Container, ContainerState, Role};

use super::error::{ApiError, ApiResult};
use super::{Services, launch_spec};
use crate::control::Query;
use crate::tokens;

pub fn live_driver(app: &Application) -> Option<&Container> {
    app.containers.iter().rfind(|it| it.role == Role::Driver).filter(|driver| driver.state != ContainerState::Ended)
}

/// An http URL with no path. A driver outside the cluster has none.
pub async fn url_of(services: &Services, app: &Application, driver: &Container, port: u16) -> ApiResult<String> {
    let unknown = |why| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, format!("cannot find {}: {why}", driver.id));
    let host = match (&services.pod_addresses, &driver.pod) {
        (Some(pods), Some(pod)) => {
            pods.of(driver.id, app.namespace.as_deref(), pod).await.map_err(|error| unknown(format!("{error:#}")))?
        }
        _ => {
            let node = services.control.ask(|reply| Query::Node(driver.node.clone(), reply)).await?;
            let mut host = node.map(|node| node.address);
            launch_spec::make_reachable(services, host.iter_mut().collect()).await.map(|()| host)?
        }
    };
    let host = host.ok_or_else(|| unknown("it has no address in the cluster".to_owned()))?;
    let is_bare_ipv6 = host.contains(':') && !host.starts_with('[');
    Ok(if is_bare_ipv6 { format!("http://[{host}]:{port}") } else { format!("http://{host}:{port}") })
}

/// The `Authorization` that a Spark Connect server demands, for calls and for its pages. It works out the same.
pub fn server_pass(services: &Services, driver: &Container) -> HeaderValue {
    let token = tokens::hash(&format!("connect {}", services.tokens.app_secret(driver.id)));
    HeaderValue::try_from(format!("Bearer {token}")).expect("it is hex")
}
