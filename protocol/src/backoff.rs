//! Trying a call again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::ClientError;

/// The pauses between tries. They double from 20 ms to half a second, and chance makes each up to twice as long, so that
/// callers who failed together do not return together.
#[derive(Debug)]
pub struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        let bounds = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(20))
            .with_max_delay(Duration::from_millis(500));
        Self(bounds.with_jitter().without_max_times().build())
    }
}

impl Backoff {
    pub async fn pause(&mut self) {
        tokio::time::sleep(self.next_pause()).await;
    }

    /// [`pause`](Self::pause) for a thread that may block.
    pub fn sleep(&mut self) {
        std::thread::sleep(self.next_pause());
    }

    fn next_pause(&mut self) -> Duration {
        self.0.next().expect("there is no limit on tries")
    }

    /// Repeats `call` until the server gives an answer, good or bad.
    pub async fn until_answered<T, F>(call: impl FnMut() -> F) -> Result<T, ClientError>
    where
        F: Future<Output = Result<T, ClientError>>,
    {
        Self::as_long_as(call, |_| true).await
    }

    /// The same, but it returns the first passing failure for which `goes_on` is false.
    pub async fn as_long_as<T, F>(
        mut call: impl FnMut() -> F,
        mut goes_on: impl FnMut(&ClientError) -> bool,
    ) -> Result<T, ClientError>
    where
        F: Future<Output = Result<T, ClientError>>,
    {
        let mut backoff = Self::default();
        loop {
            match call().await {
                Err(error) if error.is_transient() && goes_on(&error) => backoff.pause().await,
                answer => return answer,
            }
        }
    }
}
