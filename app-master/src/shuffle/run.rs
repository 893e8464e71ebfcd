//! A sorted run in a spill file: a block's chunks, each behind its length and seeded with its offset.

use std::ops::Range;
use std::rc::Rc;

use stokehold_runtime::{Chunk, Framer, SpillFile, TaskResult, Verifier};

use crate::batch::{DataBatch, fills_a_chunk};
use crate::codec::Encoder;

/// A merge holds one decoded chunk of each run, so chunks are cut for this many to fit in the operator's memory.
const CHUNKS_THAT_FIT: usize = 128;
const LEAST_CHUNK: usize = 2 << 10;

pub(super) struct Run {
    pub file: Rc<SpillFile>,
    unread: Range<u64>,
    /// The memory that its largest chunk takes in a merge.
    pub heaviest_chunk: usize,
}

pub(super) struct RunWriter {
    run: Run,
    encoder: Encoder,
    framer: Framer,
    records: u16,
    weight: usize,
    chunk_weight: usize,
    /// What a record takes in a merge, beyond its own weight.
    overhead: usize,
}

impl RunWriter {
    pub fn new(file: Rc<SpillFile>, allowance: usize, overhead: usize) -> Self {
        let run = Run { unread: file.size()..file.size(), file, heaviest_chunk: 0 };
        let chunk_weight = (allowance / CHUNKS_THAT_FIT).max(LEAST_CHUNK);
        Self {
            run,
            encoder: Encoder::default(),
            framer: Framer::default(),
            records: 0,
            weight: 0,
            chunk_weight,
            overhead,
        }
    }

    pub fn push(&mut self, batch: &dyn DataBatch) -> TaskResult<()> {
        for record in 0..batch.len() {
            if self.weight >= self.chunk_weight || fills_a_chunk(self.records, self.encoder.len()) {
                self.write_chunk()?;
            }
            self.records += 1;
            self.weight += batch.weight(record..record + 1) + self.overhead;
            batch.encode(record, &mut self.encoder)?;
        }
        Ok(())
    }

    fn write_chunk(&mut self) -> TaskResult<()> {
        let (run, chunk) = (&mut self.run, Chunk { raw: self.encoder.seal(), records: self.records, last: false });
        let chunk = self.framer.frame(chunk, run.unread.end)?;
        run.file.append(&(chunk.len() as u64).to_le_bytes())?;
        run.file.append(chunk)?;
        run.unread.end = run.file.size();
        run.heaviest_chunk = run.heaviest_chunk.max(self.weight);
        self.encoder.clear();
        (self.records, self.weight) = (0, 0);
        Ok(())
    }

    /// At least one record must have been pushed.
    pub fn finish(mut self) -> TaskResult<Run> {
        self.write_chunk().map(|()| self.run)
    }
}

/// The buffers that all the runs of one merge are read through.
#[derive(Default)]
pub(super) struct RunReader {
    chunk: Vec<u8>,
    verifier: Verifier,
}

impl RunReader {
    /// Appends the records of the run's next chunk, or nothing at its end.
    pub fn read_chunk(&mut self, run: &mut Run, out: &mut dyn DataBatch) -> TaskResult<()> {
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
        let mut framed = self.chunk.as_slice();
        match self.verifier.read(start, &mut framed) {
            Ok(chunk) if framed.is_empty() => Ok(out.decode(chunk)?),
            _ => Err(run.file.damaged()),
        }
    }
}
