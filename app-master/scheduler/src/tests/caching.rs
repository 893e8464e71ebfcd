//! Persisted RDDs: cutting plans short, placing tasks, and losing blocks.

use super::*;
use crate::blocks::{CacheNews, StorageLevel};
use crate::tasks::task_set_manager::LOCALITY_WAIT;

impl Rig {
    /// Persists `rdd`, and has its partitions reported on those executors.
    fn cache(&mut self, rdd: &Arc<Node>, holders: &[ExecutorId]) -> CacheId {
        self.tell(DagEvent::Persisted(rdd.id, Arc::downgrade(rdd), StorageLevel::Memory));
        let cache = CacheId { rdd: rdd.id, version: 1 };
        for (partition, &executor) in holders.iter().enumerate() {
            self.hear(executor, CacheNews::Stored { cache, partition, size: 100 });
        }
        cache
    }

    fn hear(&mut self, executor: ExecutorId, news: CacheNews) {
        self.tell(DagEvent::CacheChanged(BlockLocation { executor, address: None }, vec![news]));
    }

    fn miss(&mut self, launch: &Launch, rdd: &Node) {
        let (rdd, partition) = (rdd.id, launch.task.portion.partitions.start);
        self.fail(launch, TaskFailure::CacheLost { rdd, partition, cause: "evicted".into() });
    }
}

#[test]
fn scenario_03_the_stages_before_a_fully_cached_rdd_are_skipped() {
    let (mut rig, rdd) = (Rig::default(), shuffled(&source(5), 2));
    rig.cache(&rdd, &[A, A]);
    rig.submit(&zipped(&[&rdd]));
    rig.run::<2>(&[A]);
    rig.assert_all_succeeded();
}

#[test]
fn a_plan_over_a_cached_rdd_does_not_grow_with_its_lineage() {
    let plan_size = |depth| {
        let (mut rig, rdd) = (Rig::default(), (0..depth).fold(source(1), |rdd, _| zipped(&[&rdd])));
        rig.cache(&rdd, &[A]);
        rig.submit(&rdd);
        rig.launch::<1>(&[A])[0].plan.bytes.len()
    };
    assert!(plan_size(5000) < plan_size(1) + 16);
}

#[test]
fn scenario_13_an_evicted_block_or_a_lost_executor_brings_the_lineage_back() {
    for evicted in [true, false] {
        let (mut rig, rdd) = (Rig::default(), shuffled(&source(5), 2));
        let cache = rig.cache(&rdd, &[A, B]);
        match evicted {
            true => rig.hear(A, CacheNews::Dropped { cache, partition: 0 }),
            false => rig.lose(A, true),
        }
        rig.submit(&rdd);
        rig.run::<5>(&[B]);
        rig.run::<2>(&[B]);
        rig.assert_all_succeeded();
    }
}

#[test]
fn a_task_waits_briefly_for_its_blocks_executor_and_then_fetches_the_block() {
    let (mut rig, rdd) = (Rig::default(), source(3));
    rig.cache(&rdd, &[B, A, B]);
    rig.submit(&rdd);
    let placed: Vec<_> =
        rig.offer(&[(A, 5), (B, 1)]).iter().map(|it| (it.task.portion.partitions.start, it.executor)).collect();
    assert_eq!(placed, [(1, A), (0, B)]);
    assert_eq!(rig.tasks.next_deadline(), rig.start.map(|start| start + LOCALITY_WAIT));
    rig.elapsed = LOCALITY_WAIT;
    let [elsewhere] = rig.launch(&[A]);
    assert!(elsewhere.task.inputs.cached.values().map(|block| block.location.executor).eq([B]));
    assert_eq!(rig.tasks.next_deadline(), None);
}

#[test]
fn no_task_waits_for_an_executor_that_is_lost() {
    let (mut rig, rdd) = (Rig::default(), source(1));
    rig.cache(&rdd, &[B]);
    rig.submit(&rdd);
    let [] = rig.launch(&[A]);
    rig.lose(B, true);
    rig.launch::<1>(&[A]);
}

#[test]
fn a_miss_plans_the_stage_again_with_its_lineage_even_if_the_block_is_back() {
    let (mut rig, rdd) = (Rig::default(), shuffled(&source(5), 2));
    let cache = rig.cache(&rdd, &[A, A]);
    rig.submit(&rdd);
    let [missed, hit] = rig.launch(&[A]);
    rig.succeed(&hit);
    rig.miss(&missed, &rdd);
    rig.hear(A, CacheNews::Stored { cache, partition: 0, size: 100 });
    rig.run::<5>(&[A]);
    let [retry] = rig.launch(&[A]);
    assert!(retry.task.inputs.cached.is_empty());
    rig.succeed(&retry);
    rig.assert_all_succeeded();
}

#[test]
fn blocks_that_keep_failing_end_the_job() {
    let (mut rig, rdd) = (Rig::default(), source(1));
    rig.cache(&rdd, &[A]);
    let job = rig.submit(&rdd);
    for _ in 0..5 {
        let [task] = rig.launch(&[A]);
        rig.miss(&task, &rdd);
    }
    rig.assert_failed(job, "cannot read cached partition 0");
    rig.assert_idle();
}

#[test]
fn a_rerun_that_differs_voids_the_blocks_computed_from_it_and_those_stored_late() {
    let (mut rig, rdd) = (Rig::default(), shuffled(&source(1), 2));
    rig.submit(&rdd);
    rig.run::<1>(&[A]);
    rig.run::<2>(&[A]);
    let cache = rig.cache(&rdd, &[B, A]);
    rig.lose(A, true);
    rig.submit(&rdd);
    let [rerun] = rig.launch(&[B]);
    rig.succeed_with_digest(&rerun, 7);
    rig.hear(B, CacheNews::Stored { cache, partition: 1, size: 100 });
    assert_eq!(rig.dropped_caches, [cache, cache]);
    assert!(rig.launch::<2>(&[B]).iter().all(|launch| launch.task.inputs.cached.is_empty()));
}
