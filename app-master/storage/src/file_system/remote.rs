//! Blocking calls and reads over the asynchronous clients of S3 and HDFS.

use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::sync::LazyLock;

use bytes::{Buf, Bytes};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::runtime::{Builder, Runtime};

/// What is asked for first past a split's end, where usually only the rest of one line is needed.
const FIRST_EXTRA: u64 = 64 << 10;

/// Drives the connections, so that they make progress while a task computes.
pub(super) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    let runtime = Builder::new_multi_thread().worker_threads(threads).thread_name("stokehold-io").enable_all().build();
    runtime.expect("cannot start the threads that talk to storage")
});

/// Unlike `Runtime::block_on`, it may be called from inside the user's own runtime.
pub(super) fn wait<F: Future>(future: F) -> F::Output {
    let _entered = RUNTIME.enter();
    pollster::block_on(tokio::task::unconstrained(future))
}

pub(super) type Chunks = BoxStream<'static, io::Result<Bytes>>;

/// Reads a file through ranged requests. The clients retry a request; this resumes one that broke after it had made
/// progress, as when a server hangs up on a slow task.
pub(super) struct RangeReader<F> {
    request: F,
    chunks: Option<Chunks>,
    chunk: Bytes,
    /// From the end of `chunk` to the end of what has been asked for.
    pending: Range<u64>,
    extra: u64,
    file_len: u64,
}

impl<F: FnMut(Range<u64>) -> io::Result<Chunks>> RangeReader<F> {
    pub fn new(range: Range<u64>, file_len: u64, request: F) -> Self {
        Self { request, chunks: None, chunk: Bytes::new(), pending: range, extra: FIRST_EXTRA, file_len }
    }

    fn next_chunk(&mut self) -> io::Result<Bytes> {
        if self.pending.is_empty() {
            self.pending.end = self.file_len.min(self.pending.end + self.extra);
            self.extra *= 4;
        }
        let fresh = self.chunks.is_none();
        let mut chunks = self.chunks.take().map_or_else(|| (self.request)(self.pending.clone()), Ok)?;
        match wait(chunks.next()).unwrap_or_else(|| Err(io::Error::other("the server sent less than was asked for"))) {
            Ok(chunk) => {
                self.pending.start += chunk.len() as u64;
                self.chunks = Some(chunks).filter(|_| !self.pending.is_empty());
                Ok(chunk)
            }
            Err(error) if fresh => Err(error),
            Err(error) => {
                tracing::debug!(%error, offset = self.pending.start, "resuming a read");
                Ok(Bytes::new())
            }
        }
    }
}

impl<F: FnMut(Range<u64>) -> io::Result<Chunks>> BufRead for RangeReader<F> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.chunk.is_empty() && self.pending.start < self.file_len {
            self.chunk = self.next_chunk()?;
        }
        Ok(&self.chunk)
    }

    fn consume(&mut self, len: usize) {
        self.chunk.advance(len);
    }
}

impl<F: FnMut(Range<u64>) -> io::Result<Chunks>> Read for RangeReader<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.fill_buf()?.read(buffer)?;
        self.consume(read);
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::stream;

    use super::*;

    #[test]
    fn it_asks_past_its_range_only_on_demand_and_in_growing_steps() {
        let asked = std::cell::RefCell::new(Vec::new());
        let mut reader = RangeReader::new(10..20, 200_000, |range: Range<u64>| {
            asked.borrow_mut().push((range.start, range.end));
            Ok(stream::iter([Ok(vec![0; range.count()].into())]).boxed())
        });
        reader.read_exact(&mut [0; 10]).unwrap();
        assert_eq!(*asked.borrow(), [(10, 20)]);
        assert_eq!(reader.read_to_end(&mut Vec::new()).unwrap(), 199_980);
        assert_eq!(*asked.borrow(), [(10, 20), (20, 20 + FIRST_EXTRA), (20 + FIRST_EXTRA, 200_000)]);
    }

    #[tokio::test]
    async fn a_broken_stream_is_resumed_for_as_long_as_that_makes_progress() {
        let read = |reachable: &'static [u8]| {
            io::read_to_string(RangeReader::new(0..5, 5, |range: Range<u64>| {
                let first = reachable.get(range.start as usize).map(|&byte| Ok(vec![byte].into()));
                Ok(stream::iter(first.into_iter().chain([Err(io::Error::other("reset"))])).boxed())
            }))
        };
        assert_eq!(read(b"steam").unwrap(), "steam");
        assert_eq!(read(b"st").unwrap_err().to_string(), "reset");
    }
}
