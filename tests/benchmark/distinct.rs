//! `distinct` over a folder of text files. It prints the count, and then what all executors have used so far: their CPU
//! time in hundredths of a second, and the bytes that they wrote to files and sockets.
//!
//! It uses only what the first release has, so that any later version can be compared with that.

use std::collections::HashMap;
use std::time::Duration;
use std::{fs, io, thread};

use stokehold::Context;

fn own_use() -> io::Result<(u32, [u64; 2])> {
    let (stat, io) = (fs::read_to_string("/proc/self/stat")?, fs::read_to_string("/proc/self/io")?);
    let times = stat.rsplit(") ").take(1).flat_map(|fields| fields.split(' ').skip(11).take(2));
    let written = io.lines().filter_map(|line| line.strip_prefix("wchar: "));
    Ok((std::process::id(), [times.flat_map(str::parse::<u64>).sum(), written.flat_map(str::parse::<u64>).sum()]))
}

fn main() -> stokehold::Result<()> {
    let ctx = Context::new()?;
    println!("{}", ctx.text_file(std::env::args().nth(1).unwrap_or_default()).distinct().count()?);
    // Slow tasks, so that every executor gets one.
    let uses = ctx.parallelize(0..16, 16).try_map(|_| {
        thread::sleep(Duration::from_millis(50));
        own_use()
    });
    let uses: HashMap<_, _> = uses.collect()?.into_iter().collect();
    for column in 0..2 {
        println!("{}", uses.values().map(|each| each[column]).sum::<u64>());
    }
    Ok(())
}
