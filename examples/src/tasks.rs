use std::error::Error;
use std::io::{Write, stdout};
use std::num::NonZero;

use stokehold::Context;

pub const ABOUT: &str = "Run jobs of empty tasks, to measure the scheduler";

#[derive(clap::Parser)]
#[command(name = "tasks", about = ABOUT, no_binary_name = true)]
pub struct Args {
    /// How many jobs to run, one after another
    jobs: u64,
    /// How many tasks each job has
    tasks_per_job: NonZero<usize>,
}

pub fn main(args: Args) -> Result<(), Box<dyn Error>> {
    let ctx = Context::new()?;
    let tasks = args.tasks_per_job.get();
    let mut count = 0;
    for _ in 0..args.jobs {
        count += ctx.parallelize(vec![(); tasks], tasks).count()?;
    }
    Ok(writeln!(stdout(), "tasks={count}")?)
}
