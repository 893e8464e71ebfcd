//! A driver's wish, and the grant that answers it.

use std::collections::BTreeSet;

use stokehold_protocol::{
    ContainerId, ExecutorExit, Grant, GrantedExecutor, KeeperAddress, NodeName, Notice, NoticeCause, Role, Spec,
    SpecError, Wish,
};

use super::view::version_of;
use super::{Cluster, Container, Node, Refusal, Time};

const MAX_GROUPS: usize = 100;

impl Cluster {
    pub fn wish(&mut self, driver: ContainerId, wish: Wish, now: Time) -> Result<(), Refusal> {
        self.live_container(driver)?;
        validate(&wish)?;
        let id = driver.app;
        let app = &self.apps[&id];
        let has_no_program = app.spec().artifact.is_none() && app.spec().url.is_none() && app.is_external();
        if let Some(at) = wish.groups.iter().position(|group| group.command.is_none()).filter(|_| has_no_program) {
            return Err(SpecError::new(format!("groups[{at}].command"), "is needed: the spec names no program").into());
        }
        if !app.is_active() || wish.sequence < app.record.wish_sequence {
            return Ok(());
        }
        let is_own =
            |id: &ContainerId| app.has_unlisted(*id) || app.container(*id).is_some_and(|c| c.role() == Role::Executor);
        if let Some(stranger) = wish.release.iter().find(|executor| !is_own(executor)) {
            return Err(SpecError::new("release", format!("{stranger} is not an executor of {id}")).into());
        }
        let acknowledged: BTreeSet<u32> =
            app.unacknowledged().filter(|ended| wish.acknowledge.contains(&ended.id)).map(|c| c.id.index).collect();

        if wish.sequence > app.record.wish_sequence || wish.groups != app.record.groups || !acknowledged.is_empty() {
            let record = &mut self.app_mut(id).record;
            (record.wish_sequence, record.groups) = (wish.sequence, wish.groups);
            record.unacknowledged.retain(|index| !acknowledged.contains(index));
            self.assign_pools(id);
            self.needs_pass = true;
        }
        for executor in wish.release {
            self.stop_container(executor, "its driver released it", now);
        }
        Ok(())
    }

    pub fn grant(&self, driver: ContainerId) -> Result<Grant, Refusal> {
        self.live_container(driver)?;
        let app = &self.apps[&driver.app];
        let executors = app.live_executors().map(|executor| GrantedExecutor {
            id: executor.id,
            group: executor.group_name().to_owned(),
            node: executor.place().clone(),
            resources: executor.program_size(),
            state: executor.state(),
            notice: executor.notice.as_ref().map(|notice| Notice { cause: notice.cause, grace: notice.grace }),
            keepers: self.keepers(executor),
        });
        let exits = app.unacknowledged().filter_map(|executor| {
            let (group, node) = (executor.group_name().to_owned(), executor.place().clone());
            Some(ExecutorExit { id: executor.id, group, node, exit: executor.exit.clone()? })
        });
        let grant = Grant { version: String::new(), executors: executors.collect(), exits: exits.collect() };
        Ok(Grant { version: version_of(&grant), ..grant })
    }

    /// Its own node's keeper; and when it has notice, another node's, which goes first if its own node may go too.
    fn keepers(&self, executor: &Container) -> Vec<KeeperAddress> {
        let address = |(name, node): (&NodeName, &Node)| {
            let port = node.record.keeper_port.filter(|_| !node.record.lost && !node.record.short_of_disk)?;
            Some(KeeperAddress {
                node: name.clone(),
                host: node.record.host.clone(),
                port,
                key: node.record.keeper_key,
            })
        };
        let own = self.nodes.get_key_value(&executor.node).and_then(address);
        let Some(notice) = &executor.notice else { return own.into_iter().collect() };
        let onwards = self.nodes.range(&executor.node..).skip(1).chain(self.nodes.range(..&executor.node));
        let other = onwards.filter(|(_, node)| node.closure().is_none()).find_map(address);
        let both = if notice.cause == NoticeCause::Preempted { [own, other] } else { [other, own] };
        both.into_iter().flatten().collect()
    }
}

fn validate(wish: &Wish) -> Result<(), SpecError> {
    if wish.groups.len() > MAX_GROUPS {
        return Err(SpecError::new("groups", format!("there are more than the limit of {MAX_GROUPS}")));
    }
    for (at, group) in wish.groups.iter().enumerate() {
        let field = format!("groups[{at}]");
        if wish.groups[..at].iter().any(|earlier| earlier.name == group.name) {
            return Err(SpecError::new(format!("{field}.name"), format!("two groups are called {:?}", group.name)));
        }
        if group.command.as_ref().is_some_and(Vec::is_empty) {
            return Err(SpecError::new(format!("{field}.command"), "is empty; leave it out to run the driver's own"));
        }
        group
            .resources
            .as_ref()
            .map_or(Ok(()), |size| Spec::validate_resources(&format!("{field}.resources"), size))?;
        Spec::validate_command(&format!("{field}.command"), group.command.as_deref().unwrap_or_default(), &group.env)?;
    }
    Ok(())
}
