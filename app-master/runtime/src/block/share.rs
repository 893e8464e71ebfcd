//! The part of one fetch that one executor holds. It is read as one stream, whatever happens to its connection.

use std::collections::VecDeque;
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::Instant;

use stokehold_protocol::Backoff;
use stokehold_scheduler::BlockLocation;

use super::client::BlockClient;
use super::kept::KeptSections;
use super::{FetchReply, FetchRequest, Heading, SectionId};
use crate::net::{self, Connection};

pub(super) struct Share {
    client: Arc<BlockClient>,
    location: BlockLocation,
    /// Those that have not been read to their end.
    sections: VecDeque<SectionId>,
    /// Once the first of them has begun: its heading, and how many of its bytes have been read.
    progress: Option<(Heading, u64)>,
    peer: Option<Peer>,
}

/// Who streams the blocks.
enum Peer {
    Executor(Box<Connection>),
    Keeper(Box<KeptSections>),
}

impl Peer {
    fn heading(&mut self) -> io::Result<Heading> {
        match self {
            Self::Executor(it) => net::read_frame::<FetchReply>(it)?.map_err(missing),
            Self::Keeper(it) => Ok(Heading { length: it.lengths.next().ok_or(ErrorKind::UnexpectedEof)?, edition: 0 }),
        }
    }

    fn reader(&mut self) -> &mut dyn BufRead {
        match self {
            Self::Executor(it) => it,
            Self::Keeper(it) => &mut it.reader,
        }
    }
}

/// A failure that no other try would mend.
pub(super) fn missing(cause: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::NotFound, cause.into())
}

pub(super) fn is_final(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied)
}

impl Share {
    /// Asks at once, so that the bytes come ahead of the reader. A failure shows when they are read.
    pub fn request(client: Arc<BlockClient>, location: &BlockLocation, sections: Vec<SectionId>) -> Self {
        let (location, sections) = (location.clone(), sections.into());
        let mut share = Self { client, location, sections, progress: None, peer: None };
        share.peer = share.dial().ok();
        share
    }

    /// Starts the next section, once the last has been read whole, and returns its length.
    pub fn next_section(&mut self) -> io::Result<u64> {
        if self.progress.take().is_some() {
            self.sections.pop_front();
        }
        let heading = self.persist(Peer::heading)?;
        self.progress = Some((heading, 0));
        Ok(heading.length)
    }

    /// Only a connection that was read to the end can be used again.
    pub fn release(self) {
        if let Some(Peer::Executor(connection)) = self.peer {
            self.client.keep_idle(self.location.executor, *connection);
        }
    }

    /// Asks for all that has not been read, of whoever has it now.
    fn dial(&mut self) -> io::Result<Peer> {
        let (client, skip) = (&self.client, self.progress.map_or(0, |(_, read)| read));
        let sections = Vec::from(self.sections.clone());
        let kept = client.keepers.as_ref().and_then(|it| it.fetch(self.location.executor, &sections, skip));
        let mut peer = match kept {
            Some(kept) => Peer::Keeper(kept?.into()),
            None => {
                let (mut connection, mut request) = (client.connection_to(&self.location)?, Vec::new());
                net::write_frame(&mut request, &FetchRequest { sections, skip })?;
                connection.write_all(&request)?;
                connection.flush()?;
                Peer::Executor(connection.into())
            }
        };
        match self.progress {
            Some((heading, _)) if peer.heading()? != heading => {
                Err(missing("the block was replaced while it was read"))
            }
            _ => Ok(peer),
        }
    }

    /// Takes one step, on as many connections as it needs. Patience starts anew with each step.
    fn persist<R>(&mut self, step: impl Fn(&mut Peer) -> io::Result<R>) -> io::Result<R> {
        let mut trouble = None;
        loop {
            let outcome = match &mut self.peer {
                Some(peer) => step(peer),
                None => self.dial().and_then(|peer| step(self.peer.insert(peer))),
            };
            let Err(error) = &outcome else { return outcome };
            self.peer = None;
            self.client.drop_idle(self.location.executor);
            let (since, backoff) = trouble.get_or_insert_with(|| (Instant::now(), Backoff::default()));
            if is_final(error) || since.elapsed() >= self.client.patience {
                return outcome;
            }
            tracing::debug!(executor = %self.location.executor, %error, "dialling again");
            backoff.sleep();
        }
    }
}

impl BufRead for Share {
    /// It never ends by itself: the reader knows each section's length.
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.persist(|peer| match peer.reader().fill_buf()? {
            [] => Err(io::Error::new(ErrorKind::UnexpectedEof, "the connection was closed")),
            _ => Ok(()),
        })?;
        self.peer.as_mut().expect("it has just been read from").reader().fill_buf()
    }

    fn consume(&mut self, count: usize) {
        if let (Some(peer), Some((_, read))) = (&mut self.peer, &mut self.progress) {
            peer.reader().consume(count);
            *read += count as u64;
        }
    }
}

impl Read for Share {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(out).inspect(|&count| self.consume(count))
    }
}
