//! Sums over an application's live containers.

use super::{Container, Load};

#[derive(Debug, Clone, Default)]
pub struct Tally {
    pub booked: Load,
    pub leaving: Load,
    pub executors: usize,
    /// The executors that are not leaving, in all and by group.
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
                let at = self.find(&group.name).unwrap_or_else(|at| {
                    self.by_group.insert(at, (group.name.clone(), 0));
                    at
                });
                step(&mut self.by_group[at].1);
                if self.by_group[at].1 == 0 {
                    self.by_group.remove(at);
                }
            }
        }
    }

    pub fn staying_in(&self, group: &str) -> usize {
        self.find(group).map_or(0, |at| self.by_group[at].1)
    }

    fn find(&self, group: &str) -> Result<usize, usize> {
        self.by_group.binary_search_by(|(name, _)| name.as_str().cmp(group))
    }
}
