//! Hides the round trips of the driver's many small requests.

use std::panic::resume_unwind;
use std::thread;

const THREADS: usize = 16;

/// Maps `items` on a few threads, and keeps their order. Nothing is still running when it returns, even with an error.
pub fn map_in_parallel<T: Sync, U: Send, E: Send>(
    items: &[T],
    map: impl Fn(&T) -> Result<U, E> + Sync,
) -> Result<Vec<U>, E> {
    thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(THREADS).max(1));
        let threads: Vec<_> = shares.map(|share| scope.spawn(|| share.iter().map(&map).collect())).collect();
        let mut mapped = Vec::with_capacity(items.len());
        for thread in threads {
            let share: Result<Vec<U>, E> = thread.join().unwrap_or_else(|panic| resume_unwind(panic));
            mapped.extend(share?);
        }
        Ok(mapped)
    })
}
