//! Starting and removing containers.

mod agents;

use stokehold_protocol::{ContainerId, NodeName};

pub use agents::AgentLauncher;

use stokehold_manager_core::{App, Container, Placeholder};

/// Makes containers exist and cease to. Both calls return at once and may be repeated; what comes of them reaches the
/// state machine as events.
pub trait Launcher: Send + Sync {
    fn launch(&self, app: &App, container: &Container);

    /// Clears away whatever is left of a container that has ended.
    fn remove(&self, id: ContainerId, node: &NodeName);

    /// Tells whoever adds nodes what waits for one, if there is a way to.
    fn show_demand(&self, _: Vec<Placeholder>) {}
}
