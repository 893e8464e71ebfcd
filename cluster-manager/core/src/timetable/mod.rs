//! Schedules. A due time first becomes a run that waits. Whoever owns the cluster makes a submission of that, under the
//! settings of that moment, and hands it to [`Timetable::start`]. Each of those steps is stored together with what it
//! causes, so a due time fires once, wherever the manager is stopped.

mod calendar;
mod schedule;

use std::collections::BTreeMap;
use std::sync::Arc;

use stokehold_protocol::{Backfill, RunOutcome, SpecError, Trigger};

pub use calendar::Calendar;
use schedule::MAX_WAITING;
pub use schedule::{Definition, Due, Progress, Schedule};

use crate::books::{App, Refusal, Submission};
use crate::lifecycle::Events;
use crate::time::Time;
use crate::timers::Timers;

const MAX_SCHEDULES: usize = 10_000;

/// What can be done to a schedule.
pub enum Edit {
    /// Makes it, or replaces its definition. That must have the same owner.
    Put(Box<Definition>),
    Pause(bool),
    /// Adds a run for now, or for each due time in a range. It comes with an idempotency key.
    Run(Option<Backfill>, Option<String>),
    /// With whether its applications are cancelled too.
    Remove(bool),
}

/// A run that may be submitted.
#[derive(Clone)]
pub struct ReadyRun {
    pub schedule: String,
    pub definition: Arc<Definition>,
    pub due: Due,
}

#[derive(Default)]
pub struct Timetable {
    schedules: BTreeMap<String, Schedule>,
    timers: Timers<String>,
    changed: BTreeMap<String, bool>,
}

impl Timetable {
    pub(crate) fn restore(schedules: BTreeMap<String, Schedule>) -> Self {
        let mut timers = Timers::default();
        for (name, schedule) in &schedules {
            schedule.progress.next.into_iter().for_each(|next| timers.set(name.clone(), next));
        }
        Self { schedules, timers, changed: BTreeMap::new() }
    }

    pub fn schedules(&self) -> &BTreeMap<String, Schedule> {
        &self.schedules
    }

    /// The first runs of each schedule that may be submitted.
    pub fn ready(&self) -> impl Iterator<Item = ReadyRun> {
        self.schedules.iter().flat_map(|(name, it)| {
            it.ready().take(32).map(|due| ReadyRun {
                schedule: name.clone(),
                definition: it.definition.clone(),
                due: *due,
            })
        })
    }

    /// An edit of a schedule that does not exist changes nothing.
    pub(crate) fn edit(&mut self, name: &str, edit: Edit, events: &mut Events, now: Time) -> Result<(), Refusal> {
        let is_put = matches!(edit, Edit::Put(_));
        match (edit, self.schedules.get_mut(name)) {
            (Edit::Put(definition), _) => self.put(name, *definition, now)?,
            (_, None) => return Ok(()),
            (Edit::Pause(paused), Some(schedule)) => schedule.pause(paused, now),
            (Edit::Run(_, key), Some(schedule)) if schedule.has_seen(key.as_ref()) => {}
            (Edit::Run(range, key), Some(schedule)) => {
                let times =
                    range.map_or(Ok(vec![Time(now.0 / 1000 * 1000)]), |range| times_in(range, schedule, now))?;
                if schedule.progress.waiting.len() + times.len() > MAX_WAITING {
                    return Err(Refusal::Conflict(format!(
                        "at most 1,000 runs of {name} can wait; ask for fewer at a time"
                    )));
                }
                times.into_iter().for_each(|at| schedule.add(at, range.map_or(Trigger::Manual, |_| Trigger::Backfill)));
                schedule.remember(key);
            }
            (Edit::Remove(cancels), Some(schedule)) => {
                let active = schedule.progress.active.iter().filter(|_| cancels);
                active.for_each(|id| events.cancel(*id, &schedule.definition.owner));
                self.schedules.remove(name);
            }
        }
        self.touch(name, is_put);
        Ok(())
    }

    fn put(&mut self, name: &str, definition: Definition, now: Time) -> Result<(), Refusal> {
        definition.calendar()?;
        let earlier = self.schedules.get(name).map(|it| (it.definition.clone(), it.progress.clone()));
        match &earlier {
            Some((earlier, _)) if earlier.owner != definition.owner => {
                return Err(Refusal::Conflict(format!("the schedule {name} belongs to {}", earlier.owner)));
            }
            None if self.schedules.len() >= MAX_SCHEDULES => {
                return Err(Refusal::Conflict("there are 10,000 schedules, which is the limit".to_owned()));
            }
            _ => {}
        }
        let times = |of: &Definition| (of.request.cron.clone(), of.time_zone().to_owned());
        let has_new_times = earlier.as_ref().is_none_or(|(earlier, _)| times(earlier) != times(&definition));
        let mut schedule = Schedule::new(definition, earlier.map(|(_, progress)| progress).unwrap_or_default());
        if has_new_times {
            schedule.start_over(now);
        }
        schedule.definition.request.paused.into_iter().for_each(|paused| schedule.pause(paused, now));
        self.schedules.insert(name.to_owned(), schedule);
        Ok(())
    }

    /// Submits a run, or notes why it was refused. Nothing happens if the schedule has changed since the run was ready.
    /// If its queue is full, it goes on waiting.
    pub(crate) fn start(
        &mut self,
        run: &ReadyRun,
        submission: Result<Submission, String>,
        events: &mut Events,
    ) -> Result<(), Refusal> {
        let is_current =
            |it: &&mut Schedule| Arc::ptr_eq(&it.definition, &run.definition) && it.ready().any(|due| *due == run.due);
        let Some(schedule) = self.schedules.get_mut(&run.schedule).filter(is_current) else { return Ok(()) };
        let submitted = submission.map(|mut submission| {
            submission.origin.schedule = Some(run.schedule.clone());
            submission.origin.scheduled_at = Some(run.due.at);
            events.submit(submission)
        });
        match submitted {
            Ok(Ok(id)) => schedule.note(run.due, RunOutcome::Submitted, Some(id), None),
            Ok(Err(full @ Refusal::Full(_))) => return Err(full),
            Ok(Err(refusal)) => schedule.note(run.due, RunOutcome::Refused, None, Some(refusal.to_string())),
            Err(why) => schedule.note(run.due, RunOutcome::Refused, None, Some(why)),
        }
        self.touch(&run.schedule, false);
        Ok(())
    }

    /// For a store from a backup: what was due since then may have run, and must not run again.
    pub(crate) fn abandon_all(&mut self, now: Time) {
        const WHY: &str = "came before the manager was restored from a backup";
        for name in Vec::from_iter(self.schedules.keys().cloned()) {
            let Some(schedule) = self.schedules.get_mut(&name) else { continue };
            schedule.drop_waiting(RunOutcome::Missed, &format!("it {WHY}"), |_| true);
            schedule.miss_until(now, WHY);
            self.touch(&name, false);
        }
    }

    pub(crate) fn fire(&mut self, events: &mut Events, now: Time) {
        for name in Vec::from_iter(std::iter::from_fn(|| self.timers.pop_due(now))) {
            let replaced = self.schedules.get_mut(&name).into_iter().flat_map(|it| it.fire(now));
            replaced.for_each(|id| events.cancel(id, &format!("the schedule {name}")));
            self.touch(&name, false);
        }
    }

    pub(crate) fn note_end(&mut self, app: &App) {
        let Some(name) = app.submission.origin.schedule.as_ref().filter(|_| app.state().is_final()) else { return };
        if let Some(Schedule { progress, .. }) = self.schedules.get_mut(name)
            && progress.active.remove(&app.id)
        {
            progress
                .runs
                .iter_mut()
                .filter(|run| run.application == Some(app.id))
                .for_each(|run| run.state = Some(app.state()));
            self.touch(name, false);
        }
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.timers.next()
    }

    pub(crate) fn take_changed(&mut self) -> BTreeMap<String, bool> {
        std::mem::take(&mut self.changed)
    }

    fn touch(&mut self, name: &str, is_redefined: bool) {
        *self.changed.entry(name.to_owned()).or_default() |= is_redefined;
        match self.schedules.get(name).and_then(|schedule| schedule.progress.next) {
            Some(next) => self.timers.set(name.to_owned(), next),
            None => self.timers.cancel(&name.to_owned()),
        }
    }
}

fn times_in(Backfill { from, to }: Backfill, schedule: &Schedule, now: Time) -> Result<Vec<Time>, SpecError> {
    let to = to.min(now.timestamp());
    let all = schedule.calendar.iter().flat_map(|calendar| calendar.from(from.into()));
    let times = Vec::from_iter(all.take_while(|due| *due <= to.into()).take(MAX_WAITING + 1));
    if times.is_empty() {
        Err(SpecError::new("from", format!("no past due time lies from {from} to {to}")))
    } else {
        Ok(times)
    }
}
