use std::error::Error;
use std::io::{Write, stdout};
use std::path::PathBuf;

use stokehold::Context;

pub const ABOUT: &str = "Rank pages by the links between them";

#[derive(clap::Parser)]
#[command(name = "pagerank", about = ABOUT, no_binary_name = true)]
pub struct Args {
    /// A link per line, as two page numbers: FROM TO. Lines that start with # are skipped
    input: PathBuf,
    /// How many times each page passes its rank on
    iterations: u32,
    /// A new folder for every page's rank, as PAGE<TAB>RANK
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub fn main(args: Args) -> Result<(), Box<dyn Error>> {
    let lines =
        Context::new()?.text_file(args.input).filter(|line| !line.trim_ascii().is_empty() && !line.starts_with('#'));
    let links = lines.try_map(|line| parse(&line).ok_or_else(|| format!("`{line}` is not two page numbers")));
    let targets = links.group_by_key().cache();

    // Both sides of the join stay where the grouping put them, so a round shuffles only the shares.
    let mut ranks = targets.map_values(|_| 1.0);
    for _ in 0..args.iterations {
        let shares = targets.join(&ranks).flat_map(|(_, (targets, rank))| {
            let share = rank / targets.len() as f64;
            targets.into_iter().map(move |target| (target, share))
        });
        ranks = shares.reduce_by_key(|a, b| a + b).map_values(|received| 0.15 + 0.85 * received);
    }
    if let Some(output) = args.output {
        ranks.map(|(page, rank)| format!("{page}\t{rank}")).save_as_text_file(output)?;
    }
    Ok(writeln!(stdout(), "rank_sum={:.1}", ranks.values().fold(0.0, |a, b| a + b)?)?)
}

fn parse(line: &str) -> Option<(u64, u64)> {
    let mut pages = line.split_ascii_whitespace();
    let link = (pages.next()?.parse().ok()?, pages.next()?.parse().ok()?);
    pages.next().is_none().then_some(link)
}
