use std::error::Error;
use std::io::{Write, stdout};
use std::path::PathBuf;

use stokehold::Context;

pub const ABOUT: &str = "Sort the lines of text files";

#[derive(clap::Parser)]
#[command(name = "sort", about = ABOUT, no_binary_name = true)]
pub struct Args {
    /// A file, a folder or a glob
    input: PathBuf,
    /// A new folder, whose part files hold the lines in byte order
    output: PathBuf,
}

pub fn main(args: Args) -> Result<(), Box<dyn Error>> {
    Context::new()?.text_file(args.input).sort().save_as_text_file(args.output)?;
    Ok(writeln!(stdout(), "sorted")?)
}
