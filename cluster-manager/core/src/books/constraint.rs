//! Which nodes will have a container, however much room they have. `scheduling/placement.rs` chooses among those.
//!
//! A rule here depends only on the node itself, and not on what runs there, because applications share pools.
//! A new one is a field of [`Constraint`], an [`Objection`], and the test between them in `Node::mismatch`.
//! The pools and the reasons follow from those.

use std::collections::BTreeMap;
use std::fmt;

use stokehold_protocol::{Cpu, Memory, Platform, Resources, Role, TaintEffect, Toleration, TolerationOperator};

use super::{App, Node, Tenancy};

/// What a container asks of its node, beside CPU and memory.
#[derive(Debug, Clone, PartialEq)]
pub struct Constraint {
    pub platform: Option<Platform>,
    pub selector: BTreeMap<String, String>,
    pub tolerations: Vec<Toleration>,
    /// All of a container's size that the index does not know of.
    pub extras: Resources,
}

impl Constraint {
    pub(super) fn of(app: &App, role: Role, size: Resources) -> Self {
        let (wishes, platform) = (app.spec().of(role), app.submission.platform.clone());
        let (selector, tolerations) = (wishes.node_selector.clone(), wishes.tolerations.clone());
        Self { platform, selector, tolerations, extras: Resources { cpu: Cpu(0), memory: Memory(0), ..size } }
    }
}

/// Why a node will not have a container, however much room it has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Objection<'a> {
    Silent,
    NotReady,
    Cordoned,
    Draining,
    ShortOfDisk,
    Platform(&'a Platform),
    Label(&'a str, &'a str),
    Taint(&'a Taint),
}

impl fmt::Display for Objection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Silent => write!(f, "has a silent agent"),
            Self::NotReady => write!(f, "is not ready"),
            Self::Cordoned => write!(f, "is cordoned"),
            Self::Draining => write!(f, "is draining"),
            Self::ShortOfDisk => write!(f, "is short of disk"),
            Self::Platform(platform) => write!(f, "runs {platform}"),
            Self::Label(name, value) => write!(f, "lacks the label {name}={value}"),
            Self::Taint(taint) => write!(f, "has the taint {taint}"),
        }
    }
}

impl Node {
    /// Why it takes no container at all.
    pub fn closure(&self) -> Option<Objection<'_>> {
        match &self.tenancy {
            Some(Tenancy { ready: false, .. }) => Some(Objection::NotReady),
            _ if self.record.lost => Some(Objection::Silent),
            _ if self.record.draining => Some(Objection::Draining),
            _ if self.record.short_of_disk => Some(Objection::ShortOfDisk),
            Some(Tenancy { cordoned: true, .. }) => Some(Objection::Cordoned),
            _ => None,
        }
    }

    pub fn objection<'a>(&'a self, wishes: &'a Constraint) -> Option<Objection<'a>> {
        self.closure().or_else(|| self.mismatch(wishes))
    }

    /// Whether it is closed for upkeep, which may include a reboot, and would suit once it opens. Such nodes are
    /// tainted too.
    pub fn would_suit_later(&self, wishes: &Constraint, size: &Resources) -> bool {
        let is_cordoned = self.tenancy.as_ref().is_some_and(|tenancy| tenancy.cordoned);
        (self.record.draining || self.record.short_of_disk || is_cordoned)
            && matches!(self.mismatch(wishes), None | Some(Objection::Taint(_)))
            && self.capacity().holds(size)
    }

    fn mismatch<'a>(&'a self, wishes: &'a Constraint) -> Option<Objection<'a>> {
        // There the pod itself carries the wishes.
        if self.is_whole_namespace() {
            return None;
        }
        let labels = self.tenancy.as_ref().map_or(&self.record.labels, |tenancy| &tenancy.labels);
        let foreign = wishes.platform.as_ref().is_some_and(|own| *own != self.record.platform);
        let lacking = wishes.selector.iter().find(|(name, value)| labels.get(*name) != Some(value));
        let mut taints = self.tenancy.iter().flat_map(|tenancy| &tenancy.taints);
        let taint = taints.find(|taint| !wishes.tolerations.iter().any(|toleration| taint.yields_to(toleration)));
        foreign
            .then_some(Objection::Platform(&self.record.platform))
            .or(lacking.map(|(name, value)| Objection::Label(name, value)))
            .or(taint.map(Objection::Taint))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: TaintEffect,
}

impl Taint {
    pub fn yields_to(&self, toleration: &Toleration) -> bool {
        let matches = match toleration.operator {
            TolerationOperator::Exists => toleration.key.is_empty() || toleration.key == self.key,
            TolerationOperator::Equal => toleration.key == self.key && toleration.value == self.value,
        };
        matches && toleration.effect.is_none_or(|effect| effect == self.effect)
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}
