//! Text in and out.

use std::fs;
use std::path::Path;

use stokehold::Context;

use crate::{assert_fails, count_call, sorted};

on_both_backends! {
    awkward_text_reads_the_same_at_every_split_size,
    bad_input_is_one_error_that_names_it,
    output_holds_each_partition_once_despite_retries,
    a_failed_job_publishes_nothing_and_an_existing_folder_is_refused,
}

fn names(folder: &Path) -> Vec<String> {
    sorted(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect())
}

fn awkward_text_reads_the_same_at_every_split_size(ctx: &Context, folder: &Path) {
    let text = b"\xef\xbb\xbfone\r\n\r\ntw\xc3\xa9\r\r\n\n\xef\xbb\xbf\xff\xe2\x82\na longer line\rlast";
    let path = folder.join("awkward.txt");
    fs::write(&path, text).unwrap();
    let whole = ctx.text_file_in(&path, 1).collect().unwrap();
    assert_eq!(whole, ["one", "", "twé", "", "", "\u{feff}\u{fffd}\u{fffd}", "a longer line", "last"]);
    for splits in 2..=text.len() {
        let lines = ctx.text_file_in(&path, splits);
        assert_eq!((lines.num_partitions().unwrap(), &lines.collect().unwrap()), (splits, &whole));
    }
}

fn bad_input_is_one_error_that_names_it(ctx: &Context, folder: &Path) {
    let path = folder.join("input.txt");
    let lines = ctx.text_file(&path);
    assert_fails(lines.count(), &["cannot read", path.to_str().unwrap(), "No such file"]);
    assert_eq!(ctx.text_file(folder).count().unwrap(), 0);

    fs::write(&path, "a\nb\n").unwrap();
    assert_eq!(lines.count().unwrap(), 2);
    fs::write(&path, "a\n").unwrap();
    assert_fails(lines.count(), &[path.to_str().unwrap(), "shrunk"]);
}

fn output_holds_each_partition_once_despite_retries(ctx: &Context, folder: &Path) {
    let output = folder.join("new/output");
    let numbers = ctx.parallelize([100_000, 0, 2], 3).flat_map(|count| 0..count);
    let flaky = numbers.with(folder.to_owned()).filter(|folder, &n| {
        assert!(n != 99_999 || count_call(folder, "try") > 1, "fails with most of its file written");
        assert!(n != 99_999 || names(&folder.join("new/output")) == ["_temporary"]);
        true
    });
    flaky.save_as_text_file(&output).unwrap();
    assert_eq!(names(&output), ["_SUCCESS", "part-00000", "part-00001", "part-00002"]);
    assert_eq!(fs::read_to_string(output.join("part-00002")).unwrap(), "0\n1\n");
    let read_back = ctx.text_file(&output).map(|line| line.parse::<i32>().unwrap());
    assert!(read_back.collect().unwrap().into_iter().eq((0..100_000).chain(0..2)));
}

fn a_failed_job_publishes_nothing_and_an_existing_folder_is_refused(ctx: &Context, folder: &Path) {
    let (numbers, output) = (ctx.parallelize(0..8, 8), folder.join("output"));
    assert_fails(numbers.map(|n| 1 / (n - 6)).save_as_text_file(&output), &["divide by zero"]);
    assert!(!output.exists());

    numbers.save_as_text_file(&output).unwrap();
    let before = names(&output);
    assert_fails(numbers.save_as_text_file(&output), &[output.to_str().unwrap(), "already exists"]);
    assert_eq!(names(&output), before);
}
