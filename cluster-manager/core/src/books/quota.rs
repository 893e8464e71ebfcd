//! ResourceQuotas. They bound the root queue as a cap bounds any other, so admission, holds, preemption and the
//! breaking of stalls all respect them.

use stokehold_protocol::{Cpu, Memory, NoticeCause};

use super::Load;
use crate::cluster::{Cluster, Outlook, Time};

/// One item of a ResourceQuota that covers applications' pods.
#[derive(Debug, Clone, PartialEq)]
pub struct Quota {
    /// The ResourceQuota's name.
    pub name: String,
    /// The item, as the ResourceQuota writes it: `pods` or `limits.cpu`.
    pub item: String,
    pub hard: u64,
    /// What pods use of it beyond what is booked here.
    pub others: u64,
    /// The part of a container's size that counts, if any does.
    pub measure: Option<Measure>,
    /// What each pod adds to that, whatever its size.
    pub per_pod: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Measure {
    Cpu,
    Memory,
    Disk,
    Extended(String),
}

impl Quota {
    /// What applications can have.
    pub fn room(&self) -> u64 {
        self.hard.saturating_sub(self.others)
    }

    pub fn cost(&self, Load { size, containers }: &Load) -> u64 {
        let measured = match &self.measure {
            None => 0,
            Some(Measure::Cpu) => size.cpu.0,
            Some(Measure::Memory) => size.memory.0,
            Some(Measure::Disk) => size.disk.0,
            Some(Measure::Extended(name)) => size.extended.get(name).copied().unwrap_or(0),
        };
        measured.saturating_add(self.per_pod.saturating_mul(*containers))
    }

    pub fn holds(&self, load: &Load) -> bool {
        self.cost(load) <= self.room()
    }

    /// An amount of this item, in its own unit.
    pub fn show(&self, amount: u64) -> String {
        match self.item.rsplit('.').next() {
            Some("cpu") => Cpu(amount).to_string(),
            Some("memory" | "ephemeral-storage") => Memory(amount).to_string(),
            _ => amount.to_string(),
        }
    }
}

impl Cluster {
    /// Gives up booked room that has no pod, last in rank first, until the rest is within the quotas.
    ///
    /// Kubernetes knows nothing of that room, so a lowered quota or another tenant can take it. Applications then wait
    /// below their minimum, where a stall is noticed and broken.
    pub(in crate::cluster) fn fit_quotas(&mut self, now: Time) {
        let exceeded = |cluster: &mut Self| {
            cluster.post_all(now);
            let root = cluster.queues.root();
            let quota = root.exceeded_quota(&(&root.account.used - &root.account.leaving))?;
            Some(format!("the ResourceQuota {} has no room for it", quota.name))
        };
        if exceeded(self).is_none() {
            return;
        }
        let mut ranks: Vec<_> = self.apps.values().filter(|app| app.is_active()).map(|app| app.rank()).collect();
        ranks.sort_unstable();
        for id in ranks.into_iter().rev().map(|rank| rank.1) {
            while let Some(why) = exceeded(self) {
                let app = &self.apps[&id];
                let refused = app.live().filter(|container| container.outlook() == Some(Outlook::OverQuota));
                match (app.record.reserved.last().cloned(), refused.last().map(|container| container.id)) {
                    (Some(node), _) => self.unreserve(id, &node),
                    (None, Some(container)) => self.dismiss(container, NoticeCause::Preempted, &why, now),
                    (None, None) => break,
                }
                self.needs_pass = true;
            }
        }
    }
}
