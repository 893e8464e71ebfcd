use std::error::Error;
use std::io::{Write, stdout};
use std::num::NonZero;
use std::path::PathBuf;

use stokehold::Context;

pub const ABOUT: &str = "Cluster points around K centres";

#[derive(clap::Parser)]
#[command(name = "kmeans", about = ABOUT, no_binary_name = true)]
pub struct Args {
    /// A point per line, as numbers with spaces or commas between
    input: PathBuf,
    /// How many centres to find
    k: NonZero<usize>,
    /// How many times to move the centres at most
    iterations: u32,
}

type Point = Vec<f64>;

pub fn main(args: Args) -> Result<(), Box<dyn Error>> {
    let ctx = Context::new()?;
    let lines = ctx.text_file(&args.input).filter(|line| !line.trim().is_empty());
    let first = parse(&lines.first()?.ok_or("the input has no points")?, None)?;
    let points = lines.with(first.len()).try_map(|&dimensions, line| parse(&line, Some(dimensions))).cache();

    // Each further centre starts at the point that is furthest from those chosen so far.
    let mut centres = vec![first];
    while centres.len() < args.k.get() {
        let distances = points.with(centres.clone()).map(|centres, point| (nearest(centres, &point).1, point));
        let furthest = distances.top_by(1, |a, b| a.0.total_cmp(&b.0))?.pop().filter(|(distance, _)| *distance > 0.0);
        centres.push(furthest.ok_or_else(|| format!("the input has fewer than {} distinct points", args.k))?.1);
    }

    for _ in 0..args.iterations {
        let before = centres.clone();
        let sums = points
            .with(before.clone())
            .map(|centres, point| (nearest(centres, &point).0, (point, 1.0)))
            .reduce_by_key(|(a, m), (b, n)| (a.into_iter().zip(b).map(|(a, b)| a + b).collect(), m + n));
        for (centre, (sum, count)) in sums.collect()? {
            centres[centre] = sum.iter().map(|x| x / count).collect();
        }
        if centres == before {
            break;
        }
    }

    let cost = points.with(centres.clone()).map(|centres, point| nearest(centres, &point).1).sum()?;
    writeln!(stdout(), "cost={cost:.3}")?;
    for centre in centres {
        writeln!(stdout(), "{}", centre.iter().map(|x| format!("{x:.3}")).collect::<Vec<_>>().join(" "))?;
    }
    Ok(())
}

fn parse(line: &str, dimensions: Option<usize>) -> Result<Point, String> {
    let cells = line.split([' ', '\t', ',']).filter(|cell| !cell.is_empty());
    let point: Option<Point> = cells.map(|cell| cell.parse().ok().filter(|x: &f64| x.is_finite())).collect();
    let point = point.filter(|point| !point.is_empty()).ok_or_else(|| format!("`{line}` is not a list of numbers"))?;
    match dimensions {
        Some(wanted) if point.len() != wanted => {
            Err(format!("`{line}` does not have {wanted} numbers like the first line"))
        }
        _ => Ok(point),
    }
}

/// The index of the nearest centre, and the square of the distance to it.
fn nearest(centres: &[Point], point: &Point) -> (usize, f64) {
    let distances = centres.iter().map(|centre| centre.iter().zip(point).map(|(a, b)| (a - b) * (a - b)).sum::<f64>());
    distances.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).expect("there is at least one centre")
}
