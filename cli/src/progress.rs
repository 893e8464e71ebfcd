//! An application's running stages on standard error, kept out of the way of its own output.

use std::convert::Infallible;
use std::sync::{Mutex, MutexGuard, PoisonError};

use stokehold_protocol::{AppId, Client};
use stokehold_runtime::Progress;

/// There is one terminal, and everything that writes to it must first take the bars off.
static SCREEN: Mutex<Screen> = Mutex::new(Screen { progress: None, writers: 0, is_mid_line: false });

struct Screen {
    progress: Option<Progress>,
    writers: usize,
    /// A bar would overwrite the line that the application has begun.
    is_mid_line: bool,
}

fn screen() -> MutexGuard<'static, Screen> {
    SCREEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Shows progress for as long as `work` takes.
pub async fn during<T>(client: &Client, id: AppId, work: impl Future<Output = T>) -> T {
    let Some(progress) = Progress::to_stderr() else { return work.await };
    let interval = progress.interval();
    screen().progress = Some(progress);
    let _shown = Shown;
    let poll = async {
        loop {
            tokio::time::sleep(interval).await;
            // Whoever follows the application itself tells of a manager that is away.
            let running = client.history(id).await.map(|history| history.running).unwrap_or_default();
            if let Screen { progress: Some(progress), writers: 0, is_mid_line: false } = &mut *screen() {
                progress.show(&running);
            }
        }
    };
    tokio::select! {
        value = work => value,
        never = poll => match never as Infallible {},
    }
}

struct Shown;

impl Drop for Shown {
    fn drop(&mut self) {
        screen().progress = None;
    }
}

/// Keeps progress off the screen while it lives.
pub struct Writing;

impl Writing {
    /// `text` is about to go where progress goes.
    pub fn begin(text: &[u8]) -> Self {
        let mut screen = screen();
        screen.progress.iter_mut().for_each(Progress::clear);
        screen.writers += 1;
        screen.is_mid_line = text.last().map_or(screen.is_mid_line, |last| *last != b'\n');
        Self
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        screen().writers -= 1;
    }
}
