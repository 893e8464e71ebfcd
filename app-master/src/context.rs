//! The entry point: where RDDs come from and where jobs are run.

use std::fmt;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use stokehold_protocol::{ContainerEnv, Role};

use crate::backend::{cluster, local};
use crate::data::Data;
use crate::error::{Error, Result};
use crate::executor;
use crate::plan::{Shipped, Shuffle, Sink, Site};
use crate::rdd::Rdd;
use crate::report::Reporter;
use crate::scheduler::{Driver, Event, Jobs};
use crate::settings::{ClusterSettings, Conf};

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
        self.driver.events.send(Event::AllJobsCancelled);
    }

    pub(crate) fn jobs(&self) -> Jobs {
        Jobs { events: self.driver.events.clone(), max_result_size: self.max_result_size }
    }

    pub(crate) fn chosen_parallelism(&self) -> Option<usize> {
        self.chosen_parallelism
    }

    pub(crate) fn new_shuffle(&self, writer: Result<Shipped>) -> Arc<Shuffle> {
        let events = self.driver.events.clone();
        Shuffle::new(writer, move |shuffle| events.send(Event::ShuffleDropped(shuffle)))
    }

    /// Feeds every partition of `rdd` to `sink`, and returns the `U`s that it wrote for each.
    pub(crate) fn run_job<T: Data, U: Data>(
        &self,
        rdd: &Rdd<T>,
        site: Site,
        sink: impl Sink<In = T>,
    ) -> Result<Vec<Vec<U>>> {
        self.jobs().start(&rdd.node, site)?.finish(0..rdd.node.partition_count(), &sink)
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
    /// evicts. By default it is 60% of what an executor has beyond 32 MiB, or a quarter of the machine for local threads.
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
        let site = Site::caller("parallelism");
        let chosen_parallelism = self.parallelism.map(|count| site.check_partitions(count)).transpose()?;
        if self.threads == Some(0) {
            return Err(Error::InvalidArgument("a context needs at least 1 thread".into()));
        }
        if self.max_result_size == Some(0) {
            return Err(Error::InvalidArgument("max_result_size cannot be 0; for no limit, use `usize::MAX`".into()));
        }
        let memory_budget = crate::memory::chosen_budget(self.memory_budget)?;
        if !self.local
            && let Some(env) = ContainerEnv::current().map_err(Error::Driver)?
        {
            let executors = env.max_executors.unwrap_or(env.min_executors);
            let slots = (u64::from(executors) * env.executor_resources.cpu.slots()).clamp(2, MAX_DEFAULT_PARALLELISM);
            return Ok(Context {
                driver: join_cluster(&env, memory_budget)?,
                slots: slots as usize,
                chosen_parallelism,
                max_result_size: self.max_result_size.unwrap_or(MAX_RESULT_SIZE.min(env.resources.memory.0 / 2)),
            });
        }
        let slots = self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get));
        let scratch = self.scratch.unwrap_or_else(std::env::temp_dir);
        let driver = Arc::new(Driver::start(Reporter::to_terminal, |events| {
            local::start(events, slots, scratch, memory_budget)
        })?);
        Ok(Context {
            driver,
            slots,
            chosen_parallelism,
            max_result_size: self.max_result_size.unwrap_or(MAX_RESULT_SIZE),
        })
    }
}

/// An application has one set of executors, so its contexts share one driver, which lasts as long as the process.
fn join_cluster(env: &ContainerEnv, memory_budget: Option<usize>) -> Result<Arc<Driver>> {
    static DRIVER: Mutex<Option<Arc<Driver>>> = Mutex::new(None);
    let settings = ClusterSettings::read(&Conf::current()?)?;
    if env.role == Role::Executor {
        static STARTED: AtomicBool = AtomicBool::new(false);
        if STARTED.swap(true, Ordering::Relaxed) {
            return Err(Error::Driver("this process is already an executor; a task cannot start jobs".into()));
        }
        executor::process::run(env, settings, memory_budget);
    }
    match &mut *DRIVER.lock() {
        Some(driver) => Ok(Arc::clone(driver)),
        none => Ok(Arc::clone(none.insert(Arc::new(Driver::start(
            || Reporter::to_manager(env),
            |events| cluster::start(events, env, settings),
        )?)))),
    }
}

#[cfg(test)]
mod tests {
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
}
