//! A second engine on the runtime, with no records, closures or codec. Its tasks shuffle plain bytes.

use std::sync::Arc;

use bytes::Bytes;
use stokehold_runtime::{Chunk, Driver, Selection, TaskHandle, TaskResult};
use stokehold_scheduler::{
    CallSite, Dependency, Error, Input, Node, Partitions, Place, Result, Round, Shipped, Split, TaskFailure,
};

const REDUCERS: usize = 3;

/// A consumer's code is one word here.
fn engine(task: &TaskHandle) -> TaskResult<()> {
    match &*task.plan().consumer.bytes {
        b"scatter" => scatter(task),
        b"own" => gather(task, task.portion().partitions.clone()),
        b"all" => gather(task, 0..REDUCERS),
        _ => Err(TaskFailure::Fatal("no such code".into()).into()),
    }
}

/// Sends each byte of its split to the reducer that is its remainder.
fn scatter(task: &TaskHandle) -> TaskResult<()> {
    let split =
        task.split(Place { node: 0, partition: task.portion().partitions.start }).expect("a source's task has a split");
    for section in 0..task.sections() {
        let raw = Vec::from_iter(split.iter().copied().filter(|byte| usize::from(*byte) % task.sections() == section));
        if !raw.is_empty() {
            task.write(section, Chunk { raw: &raw, records: raw.len() as u16, last: true })?;
        }
    }
    Ok(())
}

/// It works on another thread, since the handle is owned and may be sent.
fn gather(task: &TaskHandle, sections: std::ops::Range<usize>) -> TaskResult<()> {
    let Input::Shuffle(shuffle) = task.plan().nodes[0].route.inputs[0] else { panic!("it reads a shuffle") };
    let (task, mut chunks) = (task.clone(), task.read_shuffle(shuffle, sections, Selection::ALL));
    let worker = std::thread::spawn(move || {
        let (mut raw, mut memory) = (Vec::new(), task.reservation());
        while let Some(chunk) = chunks.read()? {
            assert!(memory.try_cover(raw.len() + chunk.raw.len()));
            raw.extend_from_slice(chunk.raw);
        }
        task.count(|metrics| metrics.records_written += 1);
        task.check_killed()?;
        task.write(0, Chunk { raw: &raw, records: 1, last: true })
    });
    worker.join().expect("the worker does not panic")
}

fn code(word: &'static str) -> Shipped {
    Shipped { bytes: word.into(), ..Shipped::default() }
}

fn run(consumer: &'static str) -> Result<Vec<Vec<u8>>> {
    let driver = Driver::local(engine, 2, std::env::temp_dir(), None)?;
    let (jobs, site) = (driver.jobs(1 << 20), CallSite::caller("bytes"));
    let splits = || Ok([&[0, 1, 2, 3][..], &[], &[6, 4, 9]].map(Bytes::from_static).map(Split::from).to_vec());
    let source = Node::new(site, Ok(code("")), Vec::new(), Partitions::Splits(Box::new(splits)));
    let shuffled = Dependency { parent: Arc::clone(&source), shuffle: Some(jobs.new_shuffle(Ok(code("scatter")))) };
    let reducers = Node::new(site, Ok(code("")), vec![shuffled], Partitions::Fixed(REDUCERS));

    let mut results = vec![Vec::new(); REDUCERS];
    let round = Round { partitions: 0..REDUCERS, consumer: code(consumer), last: true };
    jobs.start(&reducers, site)?.run(round, |partition, mut chunks| {
        results[partition] = chunks.read().expect("it is intact").map_or(Vec::new(), |chunk| chunk.raw.to_vec());
        Ok(())
    })?;
    Ok(results)
}

#[test]
fn tasks_shuffle_plain_bytes_in_the_order_of_their_maps() {
    assert_eq!(run("own").unwrap(), [vec![0, 3, 6, 9], vec![1, 4], vec![2]]);
}

#[test]
fn a_task_reads_a_range_of_sections() {
    assert_eq!(run("all").unwrap(), [[0, 3, 6, 9, 1, 4, 2]; REDUCERS]);
}

#[test]
fn an_engines_failure_fails_the_job() {
    assert!(matches!(run("other"), Err(Error::TaskFailed { cause, .. }) if cause == "no such code"));
}
