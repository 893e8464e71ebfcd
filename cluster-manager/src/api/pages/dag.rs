//! Lays a job's stages out from left to right, each as late as its readers allow.
//!
//! An edge that skips columns runs along a rail, which takes a place in each of them so that it crosses no card.

use std::collections::{BTreeMap, BTreeSet};

use stokehold_protocol::history::Stage;

use super::figures::WorkName;

const WIDTH: usize = 196;
const HEIGHT: usize = 104;
const COLUMN_GAP: usize = 44;
const ROW_GAP: usize = 14;
const MARGIN: usize = 4;

pub struct Dag {
    pub width: usize,
    pub height: usize,
    pub cards: Vec<Card>,
    pub edges: Vec<Edge>,
}

pub struct Card {
    pub stage: Stage,
    pub x: usize,
    pub y: usize,
}

pub struct Edge {
    /// An SVG path.
    pub path: String,
    pub ends_at_a_card: bool,
}

impl Card {
    pub fn title(&self) -> String {
        start_of(self.stage.name.operator(), 20)
    }

    /// The end of the path says most.
    pub fn line(&self) -> String {
        let (line, fits) = (self.stage.name.line(), 26);
        let line = if line.chars().count() > fits { line.rsplit('/').next().unwrap_or(line) } else { line };
        start_of(&line.chars().rev().collect::<String>(), fits).chars().rev().collect()
    }

    pub fn pipeline(&self) -> String {
        start_of(&Vec::from_iter(self.stage.operators.iter().map(|name| name.operator())).join(" › "), 27)
    }
}

fn start_of(text: &str, chars: usize) -> String {
    if text.chars().count() <= chars { text.to_owned() } else { text.chars().take(chars - 1).chain(['…']).collect() }
}

impl Dag {
    pub fn of(stages: Vec<Stage>) -> Self {
        let mut stages: BTreeMap<u64, Stage> = stages.into_iter().map(|stage| (stage.id, stage)).collect();
        let columns = columns(&stages);
        let feeds = |id: u64| -> Vec<u64> {
            let parents = stages[&id].parents.iter().copied();
            parents.filter(|parent| columns.get(parent).is_some_and(|column| *column < columns[&id])).collect()
        };
        let mut last_read = BTreeMap::<u64, usize>::new();
        for (&id, &column) in &columns {
            for parent in feeds(id) {
                last_read.entry(parent).and_modify(|last| *last = column.max(*last)).or_insert(column);
            }
        }

        let count = columns.values().max().map_or(0, |last| last + 1);
        let (mut places, mut edges, mut height) = (Vec::new(), Vec::new(), 0);
        // Where each stage's output leaves the column before: from its card or along its rail.
        let mut outlets = BTreeMap::<u64, usize>::new();
        for column in 0..count {
            let x = MARGIN + column * (WIDTH + COLUMN_GAP);
            let cards = columns.iter().filter(|(_, at)| **at == column).map(|(&id, _)| (false, id, feeds(id)));
            let rails = outlets.keys().filter(|id| last_read.get(id) > Some(&column)).map(|&id| (true, id, vec![id]));
            let mut items: Vec<_> = cards.chain(rails).collect();
            let level = |inputs: &[u64]| inputs.iter().map(|input| outlets[input]).min();
            items.sort_by_key(|(is_rail, _, inputs)| (level(inputs).unwrap_or(usize::MAX), *is_rail));

            let (mut next_outlets, mut top) = (BTreeMap::new(), MARGIN);
            for (is_rail, id, inputs) in items {
                let half = if is_rail { 0 } else { HEIGHT / 2 };
                let middle = level(&inputs).unwrap_or(0).max(top + half);
                for input in inputs {
                    let (left, bend, from) = (x - COLUMN_GAP, x - COLUMN_GAP / 2, outlets[&input]);
                    let end = if is_rail { x + WIDTH } else { x - 2 };
                    let path = format!("M{left} {from}C{bend} {from} {0} {middle} {1} {middle}H{end}", bend - 4, x - 8);
                    edges.push(Edge { path, ends_at_a_card: !is_rail });
                }
                places.extend((!is_rail).then_some((id, x, middle - half)));
                next_outlets.insert(id, middle);
                (top, height) = (middle + half + ROW_GAP, height.max(middle + half + MARGIN));
            }
            outlets = next_outlets;
        }
        let cards = places.into_iter().filter_map(|(id, x, y)| Some(Card { stage: stages.remove(&id)?, x, y }));
        let width = (count * (WIDTH + COLUMN_GAP) + 2 * MARGIN).saturating_sub(COLUMN_GAP);
        Self { width, height, cards: cards.collect(), edges }
    }
}

/// Peels off the stages that nothing reads, last column first. Stages reported in a cycle share the first.
fn columns(stages: &BTreeMap<u64, Stage>) -> BTreeMap<u64, usize> {
    let (mut left, mut layers) = (BTreeSet::from_iter(stages.keys().copied()), Vec::new());
    while !left.is_empty() {
        let read: BTreeSet<u64> = left.iter().flat_map(|id| &stages[id].parents).copied().collect();
        let unread: Vec<u64> = left.extract_if(.., |id| !read.contains(id)).collect();
        layers.push(if unread.is_empty() { std::mem::take(&mut left).into_iter().collect() } else { unread });
    }
    let layers = layers.into_iter().rev().enumerate();
    layers.flat_map(|(column, layer)| layer.into_iter().map(move |id| (id, column))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dag(parents: impl IntoIterator<Item = Vec<u64>>) -> Dag {
        let stage = |(id, parents): (usize, Vec<u64>)| {
            let stage = serde_json::json!({"id": id, "job": 0, "name": "", "state": "waiting", "parents": parents});
            serde_json::from_value(stage).unwrap()
        };
        Dag::of(parents.into_iter().enumerate().map(stage).collect())
    }

    #[test]
    fn a_loop_over_one_input_is_a_straight_line_beside_one_rail() {
        let dag = dag((0..10).map(|id| if id < 2 { Vec::from_iter(0..id) } else { vec![0, id - 1] }));
        assert!(dag.cards.iter().all(|card| card.y == MARGIN));
        assert_eq!(dag.edges.iter().filter(|edge| !edge.ends_at_a_card).count(), 8);
    }

    #[test]
    fn any_graph_is_drawn_whole_without_overlap_even_with_cycles_and_unknown_parents() {
        let mut random = fastrand::Rng::with_seed(8);
        for round in 0..200 {
            let (count, acyclic) = (random.u64(0..15), round % 2 == 0);
            let mut parents = |id| Vec::from_iter((0..if acyclic { id } else { 20 }).filter(|_| random.u8(..4) == 0));
            let Dag { cards, width, height, .. } = dag((0..count).map(&mut parents));
            assert_eq!(cards.len() as u64, count);
            for (a, b) in cards.iter().flat_map(|a| cards.iter().map(move |b| (a, b))) {
                assert!(a.x + WIDTH < width && a.y + HEIGHT < height);
                assert!(a.stage.id == b.stage.id || a.x != b.x || a.y.abs_diff(b.y) > HEIGHT);
                assert!(!(acyclic && b.stage.parents.contains(&a.stage.id)) || a.x < b.x);
            }
        }
    }
}
