//! A driver's wish for executors.

use std::collections::BTreeSet;

use stokehold_protocol::{ContainerId, Role, Spec, SpecError, Wish};

use super::Events;
use crate::books::Refusal;

const MAX_GROUPS: usize = 100;

impl Events<'_> {
    pub fn wish(&mut self, driver: ContainerId, wish: Wish) -> Result<(), Refusal> {
        self.books.live_container(driver)?;
        validate(&wish)?;
        let id = driver.app;
        let app = &self.books[id];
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

        if wish.sequence > app.record.wish_sequence || wish.groups != app.groups() || !acknowledged.is_empty() {
            let record = self.books.record_mut(id);
            record.wish_sequence = wish.sequence;
            record.unacknowledged.retain(|index| !acknowledged.contains(index));
            self.books.set_groups(id, wish.groups);
        }
        for executor in wish.release {
            self.stop_container(executor, "its driver released it");
        }
        Ok(())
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
