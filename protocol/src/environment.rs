//! The variables that tell a program which container it is.

use std::ffi::OsString;
use std::fmt::Display;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;
use std::str::FromStr;

use crate::{ContainerId, NodeName, Resources, Role};

const URL: &str = "STOKE_URL";
const TOKEN: &str = "STOKE_TOKEN";
const SECRET: &str = "STOKE_APP_SECRET";
const APP: &str = "STOKE_APP_ID";
const CONTAINER: &str = "STOKE_CONTAINER_ID";
const ROLE: &str = "STOKE_ROLE";
const NODE: &str = "STOKE_NODE";
const HOST: &str = "STOKE_HOST";
const CPU: &str = "STOKE_CPU";
const MEMORY: &str = "STOKE_MEMORY";
const EXECUTOR_CPU: &str = "STOKE_EXECUTOR_CPU";
const EXECUTOR_MEMORY: &str = "STOKE_EXECUTOR_MEMORY";
const MIN: &str = "STOKE_MIN_EXECUTORS";
const MAX: &str = "STOKE_MAX_EXECUTORS";
const FILES: &str = "STOKE_FILES";
const SCRATCH: &str = "STOKE_SCRATCH";
const SECRET_VARIABLES: &str = "STOKE_SECRET_VARIABLES";

/// What a supervisor tells its program. It holds secrets, so it has no `Debug`.
#[derive(Clone)]
pub struct ContainerEnv {
    /// The manager.
    pub url: String,
    /// This container's credential for the manager.
    pub token: String,
    /// Shared by the driver and the executors of one attempt, and by nobody else.
    pub secret: String,
    pub id: ContainerId,
    pub role: Role,
    pub node: NodeName,
    /// The address or host name to give to other containers.
    pub host: String,
    pub resources: Resources,
    /// The size of an executor, by the spec.
    pub executor_resources: Resources,
    pub min_executors: u32,
    pub max_executors: Option<u32>,
    /// The folder that holds the program and the spec's files.
    pub files: PathBuf,
    /// An empty folder of this container's own, removed when it ends.
    pub scratch: PathBuf,
}

impl ContainerEnv {
    /// Reads this process's environment. `None` means that it does not run in a container.
    pub fn current() -> Result<Option<Self>, String> {
        if std::env::var_os(CONTAINER).is_none() {
            return Ok(None);
        }
        let folder = |name: &str| std::env::var_os(name).map(PathBuf::from).ok_or_else(|| format!("{name} is not set"));
        Ok(Some(Self {
            url: read(URL)?,
            token: read(TOKEN)?,
            secret: read(SECRET)?,
            id: read(CONTAINER)?,
            role: read(ROLE)?,
            node: read(NODE)?,
            host: read(HOST)?,
            resources: Resources::new(read(CPU)?, read(MEMORY)?),
            executor_resources: Resources::new(read(EXECUTOR_CPU)?, read(EXECUTOR_MEMORY)?),
            min_executors: read(MIN)?,
            max_executors: std::env::var_os(MAX).map(|_| read(MAX)).transpose()?,
            files: folder(FILES)?,
            scratch: folder(SCRATCH)?,
        }))
    }

    /// The variables that [`ContainerEnv::current`] reads. Memory is in bytes, for programs in any language.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        let text = |value: &dyn Display| OsString::from(value.to_string());
        let mut variables = vec![
            (URL, text(&self.url)),
            (TOKEN, text(&self.token)),
            (SECRET, text(&self.secret)),
            (APP, text(&self.id.app)),
            (CONTAINER, text(&self.id)),
            (ROLE, text(&self.role)),
            (NODE, text(&self.node)),
            (HOST, text(&self.host)),
            (CPU, text(&self.resources.cpu)),
            (MEMORY, text(&self.resources.memory.0)),
            (EXECUTOR_CPU, text(&self.executor_resources.cpu)),
            (EXECUTOR_MEMORY, text(&self.executor_resources.memory.0)),
            (MIN, text(&self.min_executors)),
            (FILES, self.files.clone().into()),
            (SCRATCH, self.scratch.clone().into()),
        ];
        variables.extend(self.max_executors.map(|max| (MAX, text(&max))));
        variables
    }

    /// The variable that tells a program which of its other variables come from Secrets.
    pub fn naming_secrets(names: &[String]) -> (&'static str, String) {
        (SECRET_VARIABLES, names.join(","))
    }

    /// The names that this process was told by [`ContainerEnv::naming_secrets`].
    pub fn secret_variables() -> Vec<String> {
        std::env::var(SECRET_VARIABLES).unwrap_or_default().split_terminator(',').map(str::to_owned).collect()
    }

    /// Whether `name` is one of these variables, which a spec may not set.
    pub fn sets(name: &str) -> bool {
        [URL, TOKEN, SECRET, APP, CONTAINER, ROLE, NODE, HOST, CPU, MEMORY].contains(&name)
            || [EXECUTOR_CPU, EXECUTOR_MEMORY, MIN, MAX, FILES, SCRATCH, SECRET_VARIABLES].contains(&name)
    }

    /// The address to listen on: loopback if the whole cluster is on one machine, else every interface.
    pub fn bind_ip(&self) -> IpAddr {
        match self.host.parse() {
            Ok(ip) if IpAddr::is_loopback(&ip) => ip,
            Ok(IpAddr::V6(_)) => Ipv6Addr::UNSPECIFIED.into(),
            _ => Ipv4Addr::UNSPECIFIED.into(),
        }
    }
}

fn read<T: FromStr<Err: Display>>(name: &str) -> Result<T, String> {
    let text = std::env::var(name).map_err(|error| format!("{name}: {error}"))?;
    text.parse().map_err(|error| format!("{name}: {error}"))
}
