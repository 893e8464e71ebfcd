use std::cmp::Reverse;
use std::error::Error;
use std::io::{Write, stdout};
use std::num::NonZero;
use std::path::PathBuf;

use stokehold::{Context, Text};

pub const ABOUT: &str = "Count the words of text files";

#[derive(clap::Parser)]
#[command(name = "wordcount", about = ABOUT, no_binary_name = true)]
pub struct Args {
    /// A file, a folder or a glob: a local path, s3://BUCKET/KEY or hdfs://HOST:PORT/PATH
    input: PathBuf,
    /// How many input splits and reducers to use
    #[arg(long, value_name = "N")]
    partitions: Option<NonZero<usize>>,
    /// A new folder for every word's count, as WORD<TAB>COUNT
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub fn main(args: Args) -> Result<(), Box<dyn Error>> {
    let ctx = Context::builder().parallelism(args.partitions.map(NonZero::get)).build()?;
    let counts = ctx
        .text_file(&args.input)
        .flat_map_into(|line, out| out.extend(line.split_ascii_whitespace().map(Text::from)))
        .map(|word| (word, 1u64))
        .reduce_by_key(|a, b| a + b);
    if let Some(output) = args.output {
        counts.map(|(word, count)| format!("{word}\t{count}")).save_as_text_file(output)?;
    }

    let mut counts = counts.collect()?;
    let total: u64 = counts.iter().map(|(_, count)| count).sum();
    writeln!(stdout(), "distinct={} total={total}", counts.len())?;

    let commonest = |a: &(Text, u64), b: &(Text, u64)| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0));
    if counts.len() > 10 {
        counts.select_nth_unstable_by(10, commonest);
        counts.truncate(10);
    }
    counts.sort_by(commonest);
    for (word, count) in counts {
        writeln!(stdout(), "{word}\t{count}")?;
    }
    Ok(())
}
