//! What must hold of the index and of chunks for any bytes. Property tests and the fuzzer both check it.

use std::ops::Range;

use twox_hash::XxHash3_64;

use super::chunk::{Chunk, Framer, Verifier};
use super::index;

pub(super) fn check(bytes: &[u8]) {
    sections_lie_inside_the_block(bytes);
    an_index_reads_back(bytes);
    a_chunk_with_a_right_checksum_is_still_not_trusted(bytes);
    a_chunk_reads_back_only_if_it_is_intact_and_in_its_place(bytes);
}

fn locate(block: &[u8], section: usize) -> Option<Range<u64>> {
    let read_at = |out: &mut [u8], at| {
        out.copy_from_slice(&block[at as usize..][..out.len()]);
        Ok(())
    };
    index::locate(block.len() as u64, section, read_at).ok()
}

fn sections_lie_inside_the_block(block: &[u8]) {
    for section in (0..block.len() / 8 + 2).chain([usize::MAX / 8, usize::MAX]) {
        if let Some(Range { start, end }) = locate(block, section) {
            assert!(start <= end && end as usize + 8 * (section + 2) <= block.len());
            assert!(Verifier::default().read(0, &mut &block[start as usize..end as usize]).is_err());
        }
    }
}

fn an_index_reads_back(lengths: &[u8]) {
    let (mut block, mut boundaries) = (Vec::new(), vec![0]);
    for &len in lengths {
        block.resize(block.len() + usize::from(len), len);
        boundaries.push(block.len() as u64);
    }
    block.extend(index::encode(&boundaries));
    for (section, &[start, end]) in boundaries.array_windows().enumerate() {
        assert_eq!(locate(&block, section), Some(start..end));
    }
}

/// The first bytes give the header's other fields, and the rest is the payload.
fn a_chunk_with_a_right_checksum_is_still_not_trusted(bytes: &[u8]) {
    let Some((&[low, high, records, last], payload)) = bytes.split_first_chunk() else { return };
    let body = [&(payload.len() as u32).to_le_bytes()[..], &[low, high, 0, 0, records, 0, last], payload].concat();
    let framed = [&XxHash3_64::oneshot_with_seed(0, &body).to_le_bytes()[..], &body].concat();
    if let Ok(chunk) = Verifier::default().read(0, &mut &framed[..]) {
        assert!(chunk.records > 0 && chunk.raw.len() == usize::from(u16::from_le_bytes([low, high])));
    }
}

fn a_chunk_reads_back_only_if_it_is_intact_and_in_its_place(raw: &[u8]) {
    let seed = XxHash3_64::oneshot(raw);
    let mut framed =
        Framer::default().frame(Chunk { raw, records: 7, last: true }, seed).expect("it is small").to_vec();
    let mut verifier = Verifier::default();
    assert_eq!(verifier.read(seed, &mut &framed[..]).ok(), Some(Chunk { raw, records: 7, last: true }));
    assert!(verifier.read(!seed, &mut &framed[..]).is_err());
    let at = seed as usize % framed.len();
    assert!(verifier.read(seed, &mut &framed[..at]).is_err());
    framed[at] ^= 1 << (seed >> 61);
    assert!(verifier.read(seed, &mut &framed[..]).is_err());
}
