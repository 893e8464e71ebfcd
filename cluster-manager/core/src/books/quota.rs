//! ResourceQuotas. They bound a queue as its cap does, so admission, holds, preemption and the
//! breaking of stalls all respect them.

use stokehold_protocol::{Cpu, Memory, Needs, OverQuota};

use super::Load;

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

    /// Says that `size`, which is what an application `needs`, does not fit beside what is `booked`.
    pub fn exceeded_by(&self, needs: Needs, size: &Load, booked: &Load) -> OverQuota {
        let amounts = [self.cost(size), self.room().saturating_sub(self.cost(booked)), self.hard];
        let [cost, left, hard] = amounts.map(|amount| self.show(amount));
        OverQuota { needs, quota: self.name.clone(), item: self.item.clone(), cost, left, hard }
    }

    /// An amount of this item, in its own unit.
    fn show(&self, amount: u64) -> String {
        match self.item.rsplit('.').next() {
            Some("cpu") => Cpu(amount).to_string(),
            Some("memory" | "ephemeral-storage") => Memory(amount).to_string(),
            _ => amount.to_string(),
        }
    }
}
