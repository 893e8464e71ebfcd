//! One message on the wire: `length:u32 checksum:u64 payload`.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use stokehold_scheduler::MAX_PAYLOAD;
use tokio::io::{AsyncRead, AsyncReadExt};
use twox_hash::XxHash3_64;

const MAX_FRAME: usize = MAX_PAYLOAD + (1 << 20);
/// A length is believed only this far before its bytes have come.
const RESERVE: usize = 1 << 20;

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

fn check_length(len: usize) -> io::Result<usize> {
    match len {
        0..=MAX_FRAME => Ok(len),
        _ => Err(invalid(format_args!("a frame of {len} bytes is over the limit of {MAX_FRAME}"))),
    }
}

pub fn write_frame(out: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let payload = postcard::to_allocvec(message).map_err(invalid)?;
    out.write_all(&(check_length(payload.len())? as u32).to_le_bytes())?;
    out.write_all(&XxHash3_64::oneshot(&payload).to_le_bytes())?;
    out.write_all(&payload)
}

struct Header {
    len: usize,
    checksum: u64,
}

impl Header {
    fn parse([a, b, c, d, checksum @ ..]: [u8; 12]) -> io::Result<Self> {
        Ok(Self {
            len: check_length(u32::from_le_bytes([a, b, c, d]) as usize)?,
            checksum: u64::from_le_bytes(checksum),
        })
    }

    fn open<T: DeserializeOwned>(&self, payload: &[u8]) -> io::Result<T> {
        if payload.len() < self.len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if XxHash3_64::oneshot(payload) != self.checksum {
            return Err(invalid("a frame's checksum is wrong"));
        }
        postcard::from_bytes(payload).map_err(invalid)
    }
}

pub fn read_frame<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<T> {
    let mut header = [0; 12];
    from.read_exact(&mut header)?;
    let header = Header::parse(header)?;
    let mut payload = Vec::with_capacity(header.len.min(RESERVE));
    from.take(header.len as u64).read_to_end(&mut payload)?;
    header.open(&payload)
}

pub async fn read_frame_async<T: DeserializeOwned>(from: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let mut header = [0; 12];
    from.read_exact(&mut header).await?;
    let header = Header::parse(header)?;
    let mut payload = Vec::with_capacity(header.len.min(RESERVE));
    from.take(header.len as u64).read_to_end(&mut payload).await?;
    header.open(&payload)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;
    use stokehold_scheduler::{
        Keeper, OutputId, Register, ResultTask, ShuffleId, StageId, StatusUpdate, TaskDescription, TaskId, TaskKind,
        TaskSetId, ToDriver, ToExecutor,
    };

    use super::*;

    fn frame() -> Vec<u8> {
        let mut frame = Vec::new();
        write_frame(&mut frame, &"more steam").unwrap();
        frame
    }

    #[test]
    fn a_frame_reads_back() {
        assert_eq!(read_frame::<String>(&mut &frame()[..]).unwrap(), "more steam");
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_refused() {
        for bit in 0..frame().len() * 8 {
            let mut frame = frame();
            assert!(read_frame::<String>(&mut &frame[..bit / 8]).is_err());
            frame[bit / 8] ^= 1 << (bit % 8);
            assert!(read_frame::<String>(&mut &frame[..]).is_err());
        }
    }

    #[test]
    fn an_oversized_frame_is_refused_from_its_header() {
        let error = read_frame::<String>(&mut io::repeat(0xff)).unwrap_err();
        assert!(error.to_string().contains("over the limit"), "{error}");
    }

    /// The checksum would hide the decoder from random bytes, so they are also tried with a right one.
    fn parse_every_way(bytes: &[u8]) {
        let header = [&(bytes.len() as u32).to_le_bytes()[..], &XxHash3_64::oneshot(bytes).to_le_bytes()].concat();
        for frame in [bytes, &[&header, bytes].concat()] {
            _ = read_frame::<ToExecutor>(&mut &frame[..]);
            _ = read_frame::<ToDriver>(&mut &frame[..]);
            _ = read_frame::<Register>(&mut &frame[..]);
        }
    }

    fn real_payloads() -> [Vec<u8>; 4] {
        let (id, set) = (TaskId(7), TaskSetId { stage: StageId(1), attempt: 0 });
        let task = TaskDescription {
            id,
            set,
            kind: TaskKind::Result(ResultTask),
            portion: stokehold_scheduler::Portion::whole(0..1),
            inputs: Default::default(),
        };
        let outputs = vec![OutputId { shuffle: ShuffleId(2), task: id }];
        [
            postcard::to_allocvec(&ToExecutor::Launch(task)),
            postcard::to_allocvec(&ToExecutor::Plan(set, "a plan".into())),
            postcard::to_allocvec(&ToExecutor::HandOver(Keeper { address: "node:1".into(), key: [7; 32] }, outputs)),
            postcard::to_allocvec(&ToDriver::Status(vec![StatusUpdate::unstarted(id)])),
        ]
        .map(Result::unwrap)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn arbitrary_bytes_never_panic(bytes: Vec<u8>) {
            parse_every_way(&bytes);
        }

        #[test]
        fn real_messages_with_bytes_replaced_never_panic(which in 0..4usize, edits in vec(any::<(Index, u8, Vec<u8>)>(), 1..4)) {
            let mut bytes = real_payloads()[which].clone();
            for (at, shape, noise) in edits {
                let at = at.index(bytes.len() + 1);
                let end = (at + usize::from(shape % 4)).min(bytes.len());
                bytes.splice(at..end, noise.into_iter().take(usize::from(shape / 4 % 12)));
            }
            parse_every_way(&bytes);
        }
    }
}
