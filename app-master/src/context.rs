//! The entry point: where RDDs come from and where jobs are run.

use std::fmt;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;

use stokehold_protocol::ContainerEnv;
use stokehold_runtime::{Driver, Jobs, chosen_budget};
use stokehold_scheduler::{CallSite, Error, Result};

use crate::task::run_task;

/// A generous `executors.max` should not shred small inputs.
const MAX_DEFAULT_PARALLELISM: u64 = 1024;
const MAX_RESULT_SIZE: u64 = 1 << 30;

/// An application's connection to its executors. Clones share it.
///
/// A local context stops its threads and deletes its scratch files when it and all its RDDs have been dropped.
#[derive(Clone)]
pub struct Context {
    driver: Arc<Driver>,
    /// How many tasks the application can expect to run at once.
    slots: usize,
    chosen_parallelism: Option<usize>,
    max_result_size: u64,
}

impl Context {
    /// Joins the cluster if this program was submitted to one, and otherwise uses a thread per core.
    ///
    /// **In an executor this never returns**: it runs tasks until the application ends. So call it early, since
    /// whatever comes before it runs in every executor too.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Uses a thread per core of this machine, even inside a submitted program.
    pub fn local() -> Result<Self> {
        Self::builder().local().build()
    }

    /// Starts from the settings of [`Context::new`].
    ///
    /// ```
    /// let ctx = stokehold::Context::builder().local().threads(2).parallelism(8).build()?;
    /// assert_eq!(ctx.default_parallelism(), 8);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    pub fn builder() -> ContextBuilder {
        ContextBuilder::default()
    }

    /// The [`parallelism`](ContextBuilder::parallelism) if that was set, and otherwise the number of task slots:
    /// the local threads, or the slots of the application's maximum executors (its minimum, if it has no maximum),
    /// kept between 2 and 1,024.
    pub fn default_parallelism(&self) -> usize {
        self.chosen_parallelism.unwrap_or(self.slots)
    }

    /// Makes every running job fail with [`Error::Cancelled`], and leaves later ones alone. On a cluster, that is the
    /// jobs of all the application's contexts. A [`JobGroup`](crate::JobGroup) cancels only some.
    pub fn cancel_all_jobs(&self) {
        self.jobs().cancel_all();
    }

    pub(crate) fn jobs(&self) -> Jobs {
        self.driver.jobs(self.max_result_size)
    }

    pub(crate) fn chosen_parallelism(&self) -> Option<usize> {
        self.chosen_parallelism
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("default_parallelism", &self.default_parallelism()).finish_non_exhaustive()
    }
}

/// Settings for a [`Context`].
#[derive(Clone, Debug, Default)]
#[must_use = "call `build` to get a context"]
pub struct ContextBuilder {
    local: bool,
    threads: Option<usize>,
    scratch: Option<PathBuf>,
    parallelism: Option<usize>,
    memory_budget: Option<usize>,
    max_result_size: Option<u64>,
}

impl ContextBuilder {
    /// Uses local threads even inside a submitted program.
    pub fn local(self) -> Self {
        Self { local: true, ..self }
    }

    /// How many tasks run at once on local threads; by default, one per core. A cluster ignores it.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Where local threads keep shuffle files; by default, the system's temporary folder. A cluster ignores it.
    pub fn scratch_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { scratch: Some(folder.into()), ..self }
    }

    /// How many splits text input is cut into at least, and how many partitions a shuffle makes. `None` leaves both
    /// to the engine.
    pub fn parallelism(self, partitions: impl Into<Option<usize>>) -> Self {
        Self { parallelism: partitions.into(), ..self }
    }

    /// How many bytes each executor's tasks and cache may hold together. Beyond it, tasks spill to disk and the cache
    /// evicts. By default it is 60% of what an executor has beyond 32 MiB, or a quarter of the machine for local
    /// threads.
    ///
    /// ```
    /// let ctx = stokehold::Context::builder().local().memory_budget(256 << 10).build()?;
    /// assert_eq!(ctx.parallelize(0..50_000, 2).map(|n| (n, 1)).reduce_by_key(|a, b| a + b).count()?, 50_000);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    pub fn memory_budget(self, bytes: usize) -> Self {
        Self { memory_budget: Some(bytes), ..self }
    }

    /// How many bytes one action may bring to the driver, encoded but not compressed. By default it is 1 GiB, or half
    /// of a submitted driver's memory if that is less.
    ///
    /// ```
    /// let ctx = stokehold::Context::builder().local().max_result_size(1 << 10).build()?;
    /// let error = ctx.parallelize(0..10_000, 4).collect().unwrap_err();
    /// assert!(error.to_string().contains("max_result_size (1Ki)"));
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    pub fn max_result_size(self, bytes: usize) -> Self {
        Self { max_result_size: Some(bytes as u64), ..self }
    }

    /// Starts the context. In an executor this never returns, unless [`local`](Self::local) was set.
    #[track_caller]
    pub fn build(self) -> Result<Context> {
        let site = CallSite::caller("parallelism");
        let chosen_parallelism = self.parallelism.map(|count| site.check_partitions(count)).transpose()?;
        if self.threads == Some(0) {
            return Err(Error::InvalidArgument("a context needs at least 1 thread".into()));
        }
        if self.max_result_size == Some(0) {
            return Err(Error::InvalidArgument("max_result_size cannot be 0; for no limit, use `usize::MAX`".into()));
        }
        let memory_budget = chosen_budget(self.memory_budget)?;
        if !self.local
            && let Some(env) = ContainerEnv::current().map_err(Error::Driver)?
        {
            let executors = env.max_executors.unwrap_or(env.min_executors);
            let slots = (u64::from(executors) * env.executor_resources.cpu.slots()).clamp(2, MAX_DEFAULT_PARALLELISM);
            return Ok(Context {
                driver: Driver::of_application(run_task, &env, memory_budget)?,
                slots: slots as usize,
                chosen_parallelism,
                max_result_size: self.max_result_size.unwrap_or(MAX_RESULT_SIZE.min(env.resources.memory.0 / 2)),
            });
        }
        let slots = self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get));
        let scratch = self.scratch.unwrap_or_else(std::env::temp_dir);
        Ok(Context {
            driver: Driver::local(run_task, slots, scratch, memory_budget)?,
            slots,
            chosen_parallelism,
            max_result_size: self.max_result_size.unwrap_or(MAX_RESULT_SIZE),
        })
    }
}

#[cfg(test)]
mod tests {
    use stokehold_scheduler::{Node, Partitions, Shipped};

    use super::*;

    #[tokio::test]
    async fn a_context_starts_runs_and_stops_inside_a_runtime() {
        assert_eq!(Context::local().unwrap().parallelize(0..10, 3).count().unwrap(), 10);
    }

    #[test]
    fn zero_threads_and_zero_partitions_are_refused() {
        for builder in [Context::builder().threads(0), Context::builder().parallelism(0)] {
            assert!(matches!(builder.local().build(), Err(Error::InvalidArgument(_))));
        }
    }

    #[test]
    fn an_unusable_scratch_folder_is_named() {
        let ctx = Context::builder().local().scratch_dir("/no/such/folder").build().unwrap();
        let too_large_for_memory = ctx.parallelize([()], 1).map(|()| {
            let mut noise = vec![0u8; 5 << 20];
            getrandom::fill(&mut noise).unwrap();
            bytes::Bytes::from(noise)
        });
        let error = too_large_for_memory.collect().unwrap_err().to_string();
        assert!(error.contains("cannot write a scratch file in /no/such/folder"), "{error}");
    }

    #[test]
    fn scenario_28_the_scheduler_survives_user_code_that_panics_on_the_driver() {
        #[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
        struct Unmergeable(u8);
        impl crate::Accumulate for Unmergeable {
            fn merge(&mut self, _: Self) {
                assert!(std::thread::current().name().is_some_and(|name| name.starts_with("stokehold-task")));
            }
        }

        let ctx = Context::local().unwrap();
        let (numbers, total) = (ctx.parallelize(0..4, 4), ctx.accumulator::<Unmergeable>());
        numbers.with(total.clone()).for_each(|total, _| total.add(Unmergeable(1))).unwrap();
        let unlistable = Node::new(
            CallSite::caller("source"),
            Ok(Shipped::default()),
            Vec::new(),
            Partitions::Splits(Box::new(|| panic!())),
        );
        let mishaps: [&dyn Fn(); 3] =
            [&|| _ = numbers.map(|_| 1).reduce(|_, _| panic!("merging results")), &|| _ = total.value(), &|| {
                _ = ctx.jobs().start(&unlistable, CallSite::caller("action"))
            }];
        for mishap in mishaps {
            assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(mishap)).is_err());
            assert_eq!(numbers.count().unwrap(), 4);
        }
    }
}
