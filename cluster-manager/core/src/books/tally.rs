//! Sums over an application's live containers.

use super::{Container, Load};

#[derive(Debug, Clone, Default)]
pub struct Tally {
    pub booked: Load,
    pub leaving: Load,
    pub executors: usize,
    /// The executors that are not leaving, in all and by group. There are few groups.
    pub staying: usize,
    by_group: Vec<(String, usize)>,
}

impl Tally {
    pub fn count(&mut self, container: &Container, add: bool) {
        if container.exit.is_some() {
            return;
        }
        let load = Load::one(&container.resources);
        let sum = |sum: &mut Load| if add { *sum += &load } else { *sum -= &load };
        let step = |count: &mut usize| *count = if add { *count + 1 } else { *count - 1 };
        sum(&mut self.booked);
        if container.is_leaving() {
            sum(&mut self.leaving);
        }
        if let Some(group) = &container.group {
            step(&mut self.executors);
            if !container.is_leaving() {
                step(&mut self.staying);
                let at = self.find(&group.name).unwrap_or_else(|| {
                    self.by_group.retain(|(_, count)| *count > 0);
                    self.by_group.push((group.name.clone(), 0));
                    self.by_group.len() - 1
                });
                step(&mut self.by_group[at].1);
            }
        }
    }

    pub fn staying_in(&self, group: &str) -> usize {
        self.find(group).map_or(0, |at| self.by_group[at].1)
    }

    /// Names are short, so a call of `memcmp` would take longer than the comparison.
    fn find(&self, group: &str) -> Option<usize> {
        self.by_group.iter().position(|(name, _)| name.bytes().eq(group.bytes()))
    }
}
