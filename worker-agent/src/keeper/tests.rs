use stokehold_protocol::{AppId, KeptRange, KeptShuffle, Memory};
use tempfile::TempDir;

use super::files::Files;

const SHUFFLE: KeptShuffle = KeptShuffle { app: AppId(1), attempt: 1, shuffle: 5 };

fn open(folder: &TempDir) -> Files {
    Files::open(folder.path().into(), Memory(1 << 20)).unwrap()
}

fn keep(files: &Files, shuffle: KeptShuffle, name: u64, bytes: &[u8]) -> std::io::Result<()> {
    let (incoming, mut file) = files.receive(bytes.len() as u64)?;
    std::io::Write::write_all(&mut file, bytes)?;
    files.keep(shuffle, name, incoming)
}

fn read(files: &Files, ranges: &[(u64, i64, u64)]) -> std::io::Result<Vec<u8>> {
    let ranges: Vec<_> = ranges.iter().map(|&(file, start, length)| KeptRange { file, start, length }).collect();
    let mut reading = files.read(SHUFFLE, &ranges)?;
    Ok(std::iter::from_fn(|| reading.next_piece().unwrap()).flatten().collect())
}

#[test]
fn ranges_are_read_in_order_and_refused_outside_their_file() {
    let folder = TempDir::new().unwrap();
    let (files, long) = (open(&folder), Vec::from_iter((0..700_000).map(|n: u32| (n % 251) as u8)));
    keep(&files, SHUFFLE, 1, b"stokehold").unwrap();
    keep(&files, SHUFFLE, 2, &long).unwrap();
    let ranges = [(1, -4, 4), (1, 3, 0), (2, 1, 699_999), (1, 0, 5)];
    assert_eq!(read(&files, &ranges).unwrap(), [b"hold", &long[1..], b"stoke"].concat());
    for range in [(3, 0, 1), (1, 0, 10), (1, -10, 1), (1, i64::MIN, 1), (1, 1, u64::MAX)] {
        assert!(read(&files, &[range]).is_err(), "{range:?}");
    }
}

#[test]
fn the_limit_counts_uploads_in_progress_and_is_freed_by_every_kind_of_removal() {
    let folder = TempDir::new().unwrap();
    let (files, third) = (open(&folder), vec![0; 340 << 10]);
    let unfinished = files.receive(third.len() as u64).unwrap();
    for name in [1, 1, 2] {
        keep(&files, SHUFFLE, name, &third).unwrap();
    }
    assert!(keep(&files, SHUFFLE, 3, &third).unwrap_err().to_string().contains("--shuffle-limit (1Mi)"));
    drop((unfinished, files.take(|shuffle| shuffle == SHUFFLE)));
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
    files.receive(1 << 20).unwrap();
}

#[test]
fn a_restart_keeps_whole_files_and_removes_half_written_ones() {
    let folder = TempDir::new().unwrap();
    let before = open(&folder);
    keep(&before, SHUFFLE, 1, b"coal").unwrap();
    keep(&before, KeptShuffle { app: AppId(2), ..SHUFFLE }, 1, b"coke").unwrap();
    std::mem::forget(before.receive(10).unwrap());
    drop(before);
    let after = open(&folder);
    assert_eq!((read(&after, &[(1, 0, 4)]).unwrap(), after.applications()), (b"coal".into(), vec![AppId(1), AppId(2)]));
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 2);
}
