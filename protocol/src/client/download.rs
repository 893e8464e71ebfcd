//! Bodies that are read piece by piece, and whose end is never inferred from a closed connection.

use bytes::{Bytes, BytesMut};
use reqwest::Response;

use super::ClientError;
use super::urls::Callee;
use crate::{Digest, Hasher};

/// A request with this header asks for [`end_mark`] of its value after a log or a backup that is whole. The reply
/// repeats the header if the mark will come.
pub const END_HEADER: &str = "stokehold-end";

/// It starts with a byte that text lacks, so that a reader need not hold a line back in case the mark begins there.
pub fn end_mark(header: &[u8]) -> Bytes {
    [b"\0", header].concat().into()
}

enum Proof {
    /// The server states none, so the protocol's own framing has to do.
    Framing,
    /// With what has come that may be the mark's beginning.
    Mark(Bytes, BytesMut),
    Digest(Digest, Hasher),
}

pub struct Download {
    response: Response,
    callee: Callee,
    proof: Proof,
}

impl Download {
    pub(super) fn new((response, callee): (Response, Callee)) -> Self {
        let mark = response.headers().get(END_HEADER).map(|header| end_mark(header.as_bytes()));
        Self { response, callee, proof: mark.map_or(Proof::Framing, |mark| Proof::Mark(mark, BytesMut::new())) }
    }

    /// Has it end only if its content hashes to `id`.
    #[must_use]
    pub fn checked_against(self, id: Digest) -> Self {
        Self { proof: Proof::Digest(id, Hasher::default()), ..self }
    }

    /// `None` means that all of it has come.
    pub async fn next_piece(&mut self) -> Result<Option<Bytes>, ClientError> {
        while let Some(mut piece) = self.callee.attend(self.response.chunk()).await? {
            match &mut self.proof {
                Proof::Framing => {}
                Proof::Digest(_, hasher) => hasher.update(&piece),
                Proof::Mark(mark, held) => {
                    held.extend_from_slice(&piece);
                    let doubtful = (1..=mark.len()).rfind(|length| held.ends_with(&mark[..*length])).unwrap_or(0);
                    piece = held.split_to(held.len() - doubtful).freeze();
                }
            }
            if !piece.is_empty() {
                return Ok(Some(piece));
            }
        }
        let is_whole = match &mut self.proof {
            Proof::Framing => true,
            Proof::Mark(mark, held) => held == mark,
            Proof::Digest(id, hasher) => std::mem::take(hasher).finish() == *id,
        };
        if is_whole { Ok(None) } else { Err(self.callee.unreachable("its answer was cut off or damaged".to_owned())) }
    }
}
