//! Lays tasks out in time, a band for each executor and a lane for each task that ran beside another.
//!
//! Tasks too narrow to tell apart share a bar, so the drawing stays small however many there are.

use std::collections::BTreeMap;

use stokehold_protocol::history::WorkState;

use super::figures::{Figure, hue};
use crate::store::TaskSpan;

const MAX_BANDS: usize = 64;
const MAX_LANES: usize = 128;
/// About how many bars there are at most, in all and in one lane.
const BARS: usize = 3000;
const BARS_PER_LANE: usize = 500;
const MAX_TICKS: u64 = 8;

pub struct Timeline {
    pub bands: Vec<Band>,
    pub hidden_bands: usize,
    pub ticks: Vec<Tick>,
    pub lane_height: usize,
    /// How many tasks it shows.
    pub tasks: u64,
    /// How many of those compute lost output again.
    pub redone: u64,
}

pub struct Band {
    /// The index of the executor's container.
    pub executor: u32,
    pub lanes: usize,
    pub bars: Vec<Bar>,
}

/// Across the page, places are percentages.
pub struct Bar {
    pub x: f64,
    pub width: f64,
    pub lane: usize,
    pub span: TaskSpan,
}

pub struct Tick {
    pub x: f64,
    pub label: String,
}

impl Band {
    pub fn has_redone(&self) -> bool {
        self.bars.iter().any(|bar| bar.span.redone > 0)
    }
}

impl Bar {
    pub fn hue(&self) -> u64 {
        hue(self.span.stage)
    }

    pub fn micros(&self) -> u64 {
        self.span.end.abs_diff(self.span.start)
    }
}

impl Timeline {
    /// `None` if there are no tasks.
    pub fn of(mut spans: Vec<TaskSpan>) -> Option<Self> {
        spans.sort_unstable_by_key(|span| span.start);
        let origin = spans.first()?.start;
        let length = spans.iter().map(|span| span.end).max()?.abs_diff(origin).max(1);
        let mut executors = BTreeMap::<u32, Vec<Vec<TaskSpan>>>::new();
        for span in spans {
            add_to_a_lane(executors.entry(span.executor).or_default(), span);
        }
        let hidden_bands = executors.len().saturating_sub(MAX_BANDS);
        let lanes: usize = executors.values().take(MAX_BANDS).map(Vec::len).sum();
        let grain = length / (BARS / lanes).clamp(1, BARS_PER_LANE) as u64;
        let percent = |micros: u64| (micros as f64 / length as f64 * 1e5).round() / 1e3;

        let band = |(executor, lanes): (u32, Vec<Vec<TaskSpan>>)| {
            let bars = lanes.iter().enumerate().flat_map(|(lane, spans)| {
                merged(spans, grain).into_iter().map(move |span| Bar {
                    x: percent(span.start.abs_diff(origin)).min(99.9),
                    width: percent(span.end.abs_diff(span.start)).max(0.1),
                    lane,
                    span,
                })
            });
            Band { executor, lanes: lanes.len(), bars: bars.collect() }
        };
        let bands: Vec<Band> = executors.into_iter().take(MAX_BANDS).map(band).collect();
        let spans = || bands.iter().flat_map(|band| &band.bars).map(|bar| bar.span);
        let tasks = spans().map(|span| span.tasks).fold(0, u64::saturating_add);
        let redone = spans().map(|span| span.redone).fold(0, u64::saturating_add);
        let tick = |micros: u64| Tick { x: percent(micros), label: micros.time() };
        let ticks = (0..length - length / 20).step_by(tick_step(length) as usize).map(tick).collect();
        Some(Self { bands, hidden_bands, ticks, lane_height: (320 / lanes).clamp(4, 26), tasks, redone })
    }

    /// The states, other than success, that its legend must explain.
    pub fn odd_states(&self) -> Vec<WorkState> {
        let is_drawn = |state: &_| self.bands.iter().flat_map(|band| &band.bars).any(|bar| bar.span.state == *state);
        [WorkState::Running, WorkState::Failed, WorkState::Stopped].into_iter().filter(is_drawn).collect()
    }
}

fn add_to_a_lane(lanes: &mut Vec<Vec<TaskSpan>>, span: TaskSpan) {
    let free_at = |lane: &Vec<TaskSpan>| lane.last().map_or(i64::MIN, |last| last.end);
    match lanes.iter().position(|lane| free_at(lane) <= span.start) {
        Some(free) => lanes[free].push(span),
        None if lanes.len() < MAX_LANES => lanes.push(vec![span]),
        None => lanes.iter_mut().min_by_key(|lane| free_at(lane)).into_iter().for_each(|lane| lane.push(span)),
    }
}

/// Joins neighbours that together take no more than `grain`. A failure or redone work among them stays in sight.
fn merged(lane: &[TaskSpan], grain: u64) -> Vec<TaskSpan> {
    let mut bars: Vec<TaskSpan> = Vec::new();
    for &span in lane {
        match bars.last_mut().filter(|bar| span.end.abs_diff(bar.start) <= grain || span.start < bar.end) {
            Some(bar) => {
                (bar.end, bar.tasks) = (bar.end.max(span.end), bar.tasks.saturating_add(span.tasks));
                bar.redone = bar.redone.saturating_add(span.redone);
                if span.state == WorkState::Failed {
                    (bar.state, bar.stage) = (span.state, span.stage);
                }
            }
            None => bars.push(span),
        }
    }
    bars
}

/// The smallest round time that leaves few enough ticks.
fn tick_step(length: u64) -> u64 {
    let below_a_second = (0..6).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
    let seconds = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200];
    let days = (0..24).map(|power| 86_400 << power);
    let mut steps = below_a_second.chain(seconds.into_iter().chain(days).map(|seconds: u64| seconds * 1_000_000));
    steps.find(|step| length / step < MAX_TICKS).unwrap_or(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(executor: u32, start: i64, end: i64) -> TaskSpan {
        TaskSpan { executor, stage: 0, state: WorkState::Succeeded, start, end, tasks: 1, redone: 0 }
    }

    #[test]
    fn tasks_that_overlap_take_separate_lanes() {
        let timeline = Timeline::of(vec![span(1, 0, 50), span(1, 25, 100), span(1, 50, 75), span(2, 0, 1)]).unwrap();
        let bars = Vec::from_iter(timeline.bands[0].bars.iter().map(|bar| (bar.lane, bar.x, bar.width)));
        assert_eq!(bars, [(0, 0.0, 50.0), (0, 50.0, 25.0), (1, 25.0, 75.0)]);
        assert_eq!(Vec::from_iter(timeline.ticks.iter().map(|tick| tick.x)), [0.0, 20.0, 40.0, 60.0, 80.0]);
    }

    #[test]
    fn a_large_executor_shows_each_of_its_tasks() {
        let timeline = Timeline::of(Vec::from_iter((0..96).map(|n| span(1, n, 1000)))).unwrap();
        assert_eq!((timeline.bands[0].lanes, timeline.bands[0].bars.len()), (96, 96));
    }

    #[test]
    fn a_crowd_of_tasks_becomes_few_bars_that_lose_neither_the_count_nor_a_failure_nor_redone_work() {
        let mut spans = Vec::from_iter((0..25_000).map(|n| span(n as u32 % 20, n, n + 20)));
        spans[12_345].state = WorkState::Failed;
        spans[20_001].redone = 1;
        let timeline = Timeline::of(spans).unwrap();
        let bars = Vec::from_iter(timeline.bands.iter().flat_map(|band| &band.bars));
        assert!(bars.len() < 2 * BARS, "{}", bars.len());
        assert_eq!((timeline.tasks, timeline.redone, timeline.odd_states()), (25_000, 1, vec![WorkState::Failed]));
        assert_eq!(bars.iter().filter(|bar| bar.span.state == WorkState::Failed).count(), 1);
    }
}
