use std::error::Error;
use std::io::{Write, stdout};
use std::num::NonZero;

use stokehold::Context;

pub const ABOUT: &str = "Estimate pi by throwing darts at a circle";

const DARTS_PER_TASK: u64 = 1 << 20;

#[derive(clap::Parser)]
#[command(name = "pi", about = ABOUT, no_binary_name = true)]
pub struct Args {
    /// How many tasks to run, each of about a million darts
    #[arg(default_value = "100")]
    tasks: NonZero<u16>,
}

pub fn main(args: Args) -> Result<(), Box<dyn Error>> {
    let ctx = Context::new()?;
    let tasks = args.tasks.get();
    let hits = ctx
        .parallelize(0..tasks, tasks.into())
        .flat_map(|seed| {
            let mut random = fastrand::Rng::with_seed(seed.into());
            (0..DARTS_PER_TASK).map(move |_| (random.f64(), random.f64()))
        })
        .filter(|(x, y)| x * x + y * y < 1.0)
        .count()?;
    Ok(writeln!(stdout(), "pi={:.6}", 4.0 * hits as f64 / (u64::from(tasks) * DARTS_PER_TASK) as f64)?)
}
