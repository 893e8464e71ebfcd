//! The conversation between a driver and one executor. It outlasts any one connection: the executor dials again, and
//! both ends go on where they were.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use stokehold_scheduler::{Envelope, Sequencer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tokio_util::io::InspectReader;

use super::frame::{read_frame_async, write_frame};

/// Messages that have queued up are written together, up to about this many bytes.
const WRITE_SIZE: usize = 256 << 10;

/// Why a connection carries no more.
#[derive(Debug)]
pub enum Break {
    /// One end has ended the conversation.
    Farewell,
    /// The peer has missed too many heartbeats.
    Silence,
    Dropped(io::Error),
    /// A message that no connection could carry.
    Unsendable(io::Error),
}

/// One end, which sends `T`s. On the wire, `None` in the place of an envelope is a farewell.
pub struct Link<T> {
    outgoing: mpsc::UnboundedReceiver<T>,
    sequencer: Mutex<Sequencer<T>>,
    interval: Duration,
}

impl<T: Serialize> Link<T> {
    /// Dropping the sender ends the conversation. A heartbeat goes out every `interval`.
    pub fn new(interval: Duration) -> (mpsc::UnboundedSender<T>, Self) {
        let (sender, outgoing) = mpsc::unbounded_channel();
        (sender, Self { outgoing, sequencer: Mutex::default(), interval })
    }

    pub fn is_ended(&self) -> bool {
        self.outgoing.is_closed()
    }

    /// Talks over one connection until it breaks, or no byte has come for `patience` heartbeats. Those are counted as
    /// they are sent, so a pause of this process expires nobody. Dropping the future loses nothing.
    pub async fn carry<U: DeserializeOwned>(
        &mut self,
        stream: impl AsyncRead + AsyncWrite,
        patience: u32,
        mut deliver: impl FnMut(U),
    ) -> Break {
        let (Self { outgoing, sequencer, interval }, missed) = (self, AtomicU32::new(0));
        sequencer.get_mut().rewind();
        let (sequencer, (reader, writer)) = (&*sequencer, tokio::io::split(stream));
        let listen = async {
            let mut reader = InspectReader::new(reader, |_: &[u8]| missed.store(0, Ordering::Relaxed));
            while let Some(envelope) = read_frame_async::<Option<Envelope<U>>>(&mut reader).await? {
                let message = sequencer.lock().open(envelope);
                message.into_iter().for_each(&mut deliver);
            }
            Ok(Break::Farewell)
        };
        let count_silence = async {
            let mut ticks = ticks(*interval);
            while missed.fetch_add(1, Ordering::Relaxed) < patience {
                ticks.tick().await;
            }
            Ok(Break::Silence)
        };
        let end = tokio::select! {
            biased;
            end = listen => end,
            end = talk(writer, outgoing, sequencer, *interval) => end,
            end = count_silence => end,
        };
        end.unwrap_or_else(Break::Dropped)
    }
}

fn ticks(interval: Duration) -> tokio::time::Interval {
    let mut ticks = interval_at(Instant::now() + interval, interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

async fn talk<T: Serialize>(
    mut writer: impl AsyncWrite + Unpin,
    outgoing: &mut mpsc::UnboundedReceiver<T>,
    sequencer: &Mutex<Sequencer<T>>,
    interval: Duration,
) -> io::Result<Break> {
    let (mut ticks, mut beat) = (ticks(interval), true);
    loop {
        let (mut frames, is_ended) = (Vec::new(), outgoing.is_closed());
        let framed = match is_ended {
            true => write_frame(&mut frames, &None::<()>),
            false => gather(&mut frames, outgoing, &mut sequencer.lock(), std::mem::take(&mut beat)),
        };
        if let Err(error) = framed {
            return Ok(Break::Unsendable(error));
        }
        writer.write_all(&frames).await?;
        writer.flush().await?;
        if is_ended {
            return Ok(Break::Farewell);
        }
        if frames.len() < WRITE_SIZE {
            tokio::select! {
                message = outgoing.recv() => message.into_iter().for_each(|message| sequencer.lock().push(message)),
                _ = ticks.tick() => beat = true,
            }
        }
    }
}

fn gather<T: Serialize>(
    frames: &mut Vec<u8>,
    outgoing: &mut mpsc::UnboundedReceiver<T>,
    sequencer: &mut Sequencer<T>,
    beat: bool,
) -> io::Result<()> {
    if beat {
        write_frame(frames, &Some(sequencer.heartbeat()))?;
    }
    while let Ok(message) = outgoing.try_recv() {
        sequencer.push(message);
    }
    while frames.len() < WRITE_SIZE
        && let Some(envelope) = sequencer.next_to_write()
    {
        write_frame(frames, &Some(envelope))?;
    }
    Ok(())
}
