//! Scratch disks that lose data or fill up.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use stokehold::{Context, ContextBuilder, Rdd};
use tempfile::TempDir;

use crate::{FOLDER, assert_fails, count_call, succeeded, tiny_budget};

/// Two map tasks, which count their runs in `folder`. The blocks are too large to stay in memory.
fn shuffled(ctx: &Context, folder: &Path) -> Rdd<(u64, Vec<u128>)> {
    let pairs = ctx.parallelize([0, 1u64], 2).with(folder.to_owned()).flat_map(|folder, part| {
        count_call(folder, "map");
        let mut noise = u128::from(part);
        (0..600).map(move |key| {
            let words = std::iter::repeat_with(|| {
                noise = noise.wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645).wrapping_add(1);
                noise
            });
            (key, words.take(512).collect())
        })
    });
    pairs.partition_by(3)
}

fn digest(pairs: &Rdd<(u64, Vec<u128>)>) -> stokehold::Result<u128> {
    pairs.flat_map(|(_, words)| words).fold(0, u128::wrapping_add)
}

fn local(builder: ContextBuilder, scratch: &Path) -> Context {
    builder.local().threads(2).scratch_dir(scratch).build().unwrap()
}

fn block_files(scratch: &Path) -> Vec<PathBuf> {
    let entries = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries(scratch).filter(|path| path.is_dir()).flat_map(|folder| entries(&folder)).collect()
}

#[test]
fn a_corrupt_short_or_missing_block_is_computed_again() {
    type Damage = fn(&Path, Vec<u8>) -> std::io::Result<()>;
    let damages: [Damage; 3] = [
        |file, mut bytes| {
            bytes[3 << 20] ^= 1;
            fs::write(file, bytes)
        },
        |file, bytes| fs::write(file, &bytes[..bytes.len() - 1]),
        |file, _| fs::remove_file(file),
    ];
    for damage in damages {
        let (folder, scratch) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        let pairs = shuffled(&local(Context::builder(), scratch.path()), folder.path());
        let intact = digest(&pairs).unwrap();
        let file = &block_files(scratch.path())[0];
        damage(file, fs::read(file).unwrap()).unwrap();
        assert_eq!(digest(&pairs).unwrap(), intact);
        assert!(count_call(folder.path(), "map") > 2 + 1, "a map task ran again");
    }
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_full_disk_fails_only_the_tasks_that_meet_it() {
    let Some(disk) = env::var_os(FOLDER).map(PathBuf::from) else {
        let (disk, mut command) = (TempDir::new().unwrap(), Command::new("unshare"));
        command.args(["--mount", "sh", "-c", &format!(r#"mount -t tmpfs -o size=32m small "${FOLDER}" && exec "$@""#)]);
        command.arg("sh").arg(env::current_exe().unwrap()).env(FOLDER, disk.path());
        command.args(["--ignored", "--exact", "disks::a_full_disk_fails_only_the_tasks_that_meet_it"]);
        return assert!(succeeded(command.output().unwrap()).contains("1 passed"));
    };
    let (folder, ballast) = (TempDir::new().unwrap(), disk.join("ballast"));
    for (builder, file) in [(tiny_budget(), "spill"), (Context::builder(), "scratch")] {
        let ctx = local(builder, &disk);
        let pairs = shuffled(&ctx, folder.path());
        fs::write(&ballast, vec![1; 31 << 20]).unwrap();
        let cause = format!("cannot write a {file} file in {}: No space left on device", disk.display());
        assert_fails(pairs.count(), &["stage ", "partition ", &cause]);
        assert_eq!(ctx.parallelize("aba".chars(), 2).distinct().count().unwrap(), 2);

        fs::remove_file(&ballast).unwrap();
        assert_eq!(pairs.count().unwrap(), 1200);
        assert_eq!(block_files(&disk).len(), 2, "the failed attempts left nothing");
    }
}
