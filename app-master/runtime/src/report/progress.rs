//! Running stages on standard error: a bar for each on a terminal, and a line now and then elsewhere.
//!
//! It lives here because `stoke run` and a program on local threads both show it.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use stokehold_protocol::history::{Counts, Stage};

/// Work that is over sooner than this shows nothing.
const FIRST_BAR: Duration = Duration::from_millis(200);
const FIRST_LINE: Duration = Duration::from_secs(2);
const BETWEEN_LINES: Duration = Duration::from_secs(10);
const MAX_STAGES: usize = 8;
const NAME_CHARS: usize = 60;

pub struct Progress {
    /// `None` unless standard error is a terminal that can redraw.
    screen: Option<MultiProgress>,
    bars: BTreeMap<u64, ProgressBar>,
    /// When to show something next, while stages are running.
    due: Option<Instant>,
}

impl Progress {
    /// `None` if `STOKE_PROGRESS` is `off`.
    pub fn to_stderr() -> Option<Self> {
        let is_off = std::env::var_os("STOKE_PROGRESS").is_some_and(|value| value.eq_ignore_ascii_case("off"));
        let screen = std::io::stderr().is_terminal().then(MultiProgress::new).filter(|screen| !screen.is_hidden());
        (!is_off).then(|| Self { screen, bars: BTreeMap::new(), due: None })
    }

    /// How often [`show`](Self::show) is worth calling.
    pub fn interval(&self) -> Duration {
        Duration::from_millis(if self.screen.is_some() { 200 } else { 1000 })
    }

    pub fn show(&mut self, running: &[Stage]) {
        let (now, running) = (Instant::now(), &running[..running.len().min(MAX_STAGES)]);
        if running.is_empty() {
            self.due = None;
            return self.clear();
        }
        if now < *self.due.get_or_insert(now + if self.screen.is_some() { FIRST_BAR } else { FIRST_LINE }) {
            return;
        }
        let Some(screen) = &self.screen else {
            self.due = Some(now + BETWEEN_LINES);
            let lines = running.iter().map(|stage| format!("stoke: {}\n", describe(stage)));
            return drop(std::io::stderr().write_all(lines.collect::<String>().as_bytes()));
        };
        for (_, bar) in self.bars.extract_if(.., |id, _| running.iter().all(|stage| stage.id != *id)) {
            bar.finish_and_clear();
            screen.remove(&bar);
        }
        for stage in running {
            let bar = self.bars.entry(stage.id).or_insert_with(|| screen.add(new_bar()));
            bar.update(|bar| {
                bar.set_len(stage.tasks.total);
                bar.set_pos(stage.tasks.succeeded);
            });
            bar.set_message(describe(stage));
        }
    }

    /// Takes the bars off the screen, so that other output can follow.
    pub fn clear(&mut self) {
        while let Some((_, bar)) = self.bars.pop_first() {
            bar.finish_and_clear();
            self.screen.iter().for_each(|screen| screen.remove(&bar));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:16.cyan/dim} {wide_msg}").expect("the template is well formed");
    ProgressBar::hidden().with_style(style.progress_chars("━╸─"))
}

/// The name comes last, where a narrow terminal cuts. It is a user's text, and must not command the terminal.
fn describe(Stage { id, name, tasks: Counts { total, running, succeeded, failed }, .. }: &Stage) -> String {
    let name: String = name.chars().take(NAME_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect();
    let failed = if *failed > 0 { format!(", {failed} failed") } else { String::new() };
    format!("stage {id}: {succeeded}/{total} tasks, {running} running{failed}: {name}")
}
