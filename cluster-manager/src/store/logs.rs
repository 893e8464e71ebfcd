//! Containers' output, which outlives them.

use stokehold_protocol::{AppId, ContainerId, LOG_CUT, Memory, Stream};

use super::StoreResult;

/// About how much one read returns.
pub(super) const READ_SIZE: usize = 256 << 10;

pub trait Logs: Send + Sync {
    /// Adds to a log that was `length` long. If another call has added the same meanwhile, that changes nothing.
    fn extend(&self, id: ContainerId, stream: Stream, length: u64, bytes: &[u8]) -> StoreResult<()>;
    /// Makes a container's logs durable.
    fn seal(&self, id: ContainerId) -> StoreResult<()>;
    /// The next bytes from `offset`; none if there are no more yet.
    fn read(&self, id: ContainerId, stream: Stream, offset: u64) -> StoreResult<Vec<u8>>;
    fn length(&self, id: ContainerId, stream: Stream) -> StoreResult<u64>;
    /// The applications that have logs or a history. `size` and `remove` also cover both.
    fn applications(&self) -> StoreResult<Vec<AppId>>;
    fn size(&self, id: AppId) -> StoreResult<u64>;
    fn remove(&self, id: AppId) -> StoreResult<()>;
}

impl dyn Logs {
    /// Writes a piece at its offset and returns the log's length. A repeated piece changes nothing, and one that
    /// would leave a gap is dropped; the length tells the sender where to go on. Past `limit`, pieces are dropped and
    /// counted as written.
    pub fn append(
        &self,
        id: ContainerId,
        stream: Stream,
        offset: u64,
        piece: &[u8],
        limit: Memory,
    ) -> StoreResult<u64> {
        let length = self.length(id, stream)?;
        let end = offset.saturating_add(piece.len() as u64);
        if length >= limit.0 && self.read(id, stream, length.saturating_sub(LOG_CUT.len() as u64))? == LOG_CUT {
            return Ok(end);
        }
        let known = length.checked_sub(offset).and_then(|known| usize::try_from(known).ok());
        let new = known.and_then(|known| piece.get(known..)).unwrap_or_default();
        let room = usize::try_from(limit.0.saturating_sub(length)).unwrap_or(usize::MAX);
        if new.len() > room {
            return self.extend(id, stream, length, &[&new[..room], LOG_CUT].concat()).map(|()| end);
        }
        if !new.is_empty() {
            self.extend(id, stream, length, new)?;
        }
        Ok(length + new.len() as u64)
    }
}

/// What a log is called among its application's.
pub(super) fn log_name(id: ContainerId, stream: Stream) -> String {
    format!("{id}.{stream}")
}

pub(super) fn parse_log_name(name: &str) -> Option<(ContainerId, Stream)> {
    let (id, stream) = name.split_once('.')?;
    id.parse().ok().zip(stream.parse().ok())
}
