//! What a pod takes beyond the size that its spec states.

use serde::{Deserialize, Serialize};
use stokehold_protocol::{Needs, Resources, Role, Spec};

use super::Load;

/// It is booked with each container, but the program does not get it. Off Kubernetes there is none.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Padding {
    /// The least that a LimitRange lets a container request.
    pub least: Resources,
    /// The sidecars and the runtime's overhead of a driver's pod.
    pub driver: Resources,
    /// The same of an executor's.
    pub executor: Resources,
}

impl Padding {
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }

    /// The larger of each amount.
    #[must_use]
    pub fn each_max(&self, other: &Self) -> Self {
        Self {
            least: self.least.clone().each_max(&other.least),
            driver: self.driver.clone().each_max(&other.driver),
            executor: self.executor.clone().each_max(&other.executor),
        }
    }

    pub fn extra(&self, role: Role) -> &Resources {
        match role {
            Role::Driver => &self.driver,
            Role::Executor => &self.executor,
        }
    }

    /// What is booked for a container of this size. A driver outside the cluster has no size and no pod.
    pub fn around(&self, role: Role, size: Resources) -> Resources {
        if size.is_zero() { size } else { size.each_max(&self.least) + self.extra(role) }
    }

    pub fn size(&self, spec: &Spec, role: Role) -> Resources {
        self.around(role, spec.resources_of(role))
    }

    /// The driver with the executors whose room is reserved.
    pub fn minimum(&self, spec: &Spec) -> Load {
        Load::one(&self.size(spec, Role::Driver))
            + Load::of(&self.size(spec, Role::Executor), spec.executors.reserved().into())
    }

    /// The same, as a reason states it.
    pub fn needs(&self, spec: &Spec) -> Needs {
        Needs {
            driver: Some(self.size(spec, Role::Driver)),
            executor: self.size(spec, Role::Executor),
            executors: Some(spec.executors.reserved().into()),
            padded: self.minimum(spec).size != spec.minimum(),
        }
    }
}
