//! Starting and removing containers.

mod agents;

use stokehold_protocol::{ContainerId, NodeName};

pub use agents::AgentLauncher;

use crate::cluster::{App, Container};

/// Makes containers exist and cease to. Both calls return at once and may be repeated; what comes of them reaches the
/// state machine as events.
pub trait Launcher: Send + Sync {
    fn launch(&self, app: &App, container: &Container);

    /// Clears away whatever is left of a container that has ended.
    fn remove(&self, id: ContainerId, node: &NodeName);
}
