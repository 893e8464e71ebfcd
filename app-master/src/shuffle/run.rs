//! A sorted run in a spill file: a block's chunks, each behind its length and seeded with its offset.

use std::ops::Range;
use std::rc::Rc;

use crate::block::{ChunkError, Framer, SectionReader, fills_a_chunk};
use crate::codec::Encoder;
use crate::data::Data;
use crate::memory::{SpillFile, heap_size};
use crate::plan::TaskContext;
use crate::scheduler::TaskResult;

/// A merge holds one decoded chunk of each run, so chunks are cut for this many to fit in the operator's memory.
const CHUNKS_THAT_FIT: usize = 128;
const LEAST_CHUNK: usize = 2 << 10;

pub(super) struct Run<'a> {
    pub file: Rc<SpillFile<'a>>,
    unread: Range<u64>,
    /// The memory that its largest chunk takes when decoded.
    pub heaviest_chunk: usize,
}

pub(super) struct RunWriter<'a> {
    task: &'a TaskContext<'a>,
    run: Run<'a>,
    encoder: Encoder,
    framer: Framer,
    records: u16,
    weight: usize,
    chunk_weight: usize,
}

impl<'a> RunWriter<'a> {
    pub fn new(task: &'a TaskContext<'a>, file: Rc<SpillFile<'a>>, allowance: usize) -> Self {
        let run = Run { unread: file.len()..file.len(), file, heaviest_chunk: 0 };
        let chunk_weight = (allowance / CHUNKS_THAT_FIT).max(LEAST_CHUNK);
        Self { task, run, encoder: Encoder::default(), framer: Framer::default(), records: 0, weight: 0, chunk_weight }
    }

    #[inline]
    pub fn push<T: Data>(&mut self, record: &T) -> TaskResult<()> {
        if self.weight >= self.chunk_weight || fills_a_chunk(self.records, self.encoder.len()) {
            self.write_chunk()?;
        }
        self.records += 1;
        self.weight += size_of::<T>() + heap_size(record);
        Ok(self.encoder.push(record)?)
    }

    fn write_chunk(&mut self) -> TaskResult<()> {
        self.task.check_killed()?;
        let run = &mut self.run;
        let chunk = self.framer.frame(self.encoder.seal(), self.records, false, run.unread.end)?;
        run.file.append(&(chunk.len() as u64).to_le_bytes())?;
        run.file.append(chunk)?;
        run.unread.end = run.file.len();
        run.heaviest_chunk = run.heaviest_chunk.max(self.weight);
        self.encoder.clear();
        (self.records, self.weight) = (0, 0);
        Ok(())
    }

    /// At least one record must have been pushed.
    pub fn finish(mut self) -> TaskResult<Run<'a>> {
        self.write_chunk().map(|()| self.run)
    }
}

/// The buffers that all the runs of one merge are read through.
#[derive(Default)]
pub(super) struct RunReader {
    chunk: Vec<u8>,
    decoder: SectionReader,
}

impl RunReader {
    /// Appends the records of the run's next chunk, or nothing at its end.
    pub fn read_chunk<T: Data>(&mut self, run: &mut Run, out: &mut Vec<T>) -> TaskResult<()> {
        let Range { start, end } = run.unread;
        if start == end {
            return Ok(());
        }
        let mut len = [0; 8];
        run.file.read_at(&mut len, start)?;
        let (body, len) = (start + len.len() as u64, u64::from_le_bytes(len));
        run.unread.start = body.checked_add(len).filter(|&next| next <= end).ok_or_else(|| run.file.damaged())?;
        self.chunk.resize(len as usize, 0);
        run.file.read_at(&mut self.chunk, body)?;
        let mut chunk = self.chunk.as_slice();
        match self.decoder.read_seeded(start, &mut chunk, out) {
            Ok(_) if chunk.is_empty() => Ok(()),
            Ok(_) | Err(ChunkError::Damaged(_)) => Err(run.file.damaged()),
            Err(ChunkError::Codec(error)) => Err(error.into()),
        }
    }
}
