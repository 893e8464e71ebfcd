//! What must hold on S3 and on HDFS alike.

use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use stokehold::Context;
use stokehold::storage::{Compression, Output};

use crate::{assert_fails, context, setting};

/// Makes the tests `NAME::s3` and `NAME::hdfs`, each with a folder of its own that does not exist yet.
macro_rules! on_both_stores {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn s3() {
                super::run("STORAGE_TEST_S3", stringify!($name), super::$name);
            }

            #[test]
            fn hdfs() {
                super::run("STORAGE_TEST_HDFS", stringify!($name), super::$name);
            }
        }
    )*};
}

on_both_stores! {
    awkward_text_reads_the_same_at_every_split_size,
    folders_globs_and_lists_name_the_visible_files,
    a_large_part_is_written_once_despite_a_retry,
    a_failed_job_publishes_nothing_and_an_existing_folder_is_refused,
    an_overwrite_replaces_everything_but_only_when_it_succeeds,
    compressed_text_and_parquet_come_back,
    only_the_partitions_that_get_rows_are_replaced,
}

fn run(root: &str, name: &str, body: fn(&Context, &str)) {
    body(&context(), &format!("{}/{name}", setting(root)));
}

fn lines(ctx: &Context, input: &str) -> Vec<String> {
    ctx.text_file(input).collect().unwrap()
}

fn awkward_text_reads_the_same_at_every_split_size(ctx: &Context, folder: &str) {
    ctx.parallelize(["\u{feff}one\r\n\r\ntwé\r\rlast".to_owned()], 1).save_as_text_file(folder).unwrap();
    for splits in 1..=21 {
        assert_eq!(ctx.text_file_in(folder, splits).collect().unwrap(), ["one", "", "twé", "", "last"]);
    }
    let long = vec!["x".repeat(1 << 20), "short".to_owned()];
    ctx.parallelize(long.clone(), 1).save_as_text_file(format!("{folder}/long")).unwrap();
    assert!(ctx.text_file_in(format!("{folder}/long"), 5).collect().unwrap() == long);
}

fn folders_globs_and_lists_name_the_visible_files(ctx: &Context, folder: &str) {
    for name in ["a", "ab", "b c+é%20", "_hidden"] {
        ctx.parallelize([1, 2].map(|n| format!("{name}{n}")), 2).save_as_text_file(format!("{folder}/{name}")).unwrap();
    }
    let read = |input: &str| lines(ctx, &input.replace('~', folder)).join(" ");
    assert_eq!(read("~/a/"), "a1 a2");
    assert_eq!(read("~/*"), "a1 a2 ab1 ab2 b c+é%201 b c+é%202");
    assert_eq!(read("~/{a,ab,gone}/part-????[1]"), "a2 ab2");
    assert_eq!(read("~/ab/part-00001,~/a"), "ab2 a1 a2");
    assert_eq!(read("~/a/_SUCCESS"), "");
    let whole = ctx.whole_text_files(format!("{folder}/a/*0")).collect().unwrap();
    assert_eq!(whole, [(format!("{folder}/a/part-00000"), "a1\n".to_owned())]);

    assert_fails(ctx.text_file(format!("{folder}/gone")).count(), &[&format!("{folder}/gone: no such")]);
    assert_fails(ctx.text_file(format!("{folder}/z*")).count(), &["no file matches"]);
    assert_fails(ctx.text_file(folder).count(), &[&format!("{folder}/a: it is a folder")]);
}

fn a_large_part_is_written_once_despite_a_retry(ctx: &Context, folder: &str) {
    static FAILED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
    let numbers = ctx.parallelize([20_000, 0], 2).flat_map(|count| 0..count);
    let flaky = numbers.with(usize::from(folder.starts_with("s3"))).map(|store, n| {
        assert!(n < 19_999 || FAILED[*store].swap(true, Ordering::Relaxed), "fails with most of its file sent");
        format!("{n:1000}")
    });
    flaky.save_as_text_file(folder).unwrap();
    let read_back = ctx.text_file(folder).map(|line| line.trim().parse::<i32>().unwrap());
    assert!(read_back.collect().unwrap().into_iter().eq(0..20_000));
    assert_eq!(ctx.binary_files(folder).map(|(_, bytes)| bytes.len()).collect().unwrap(), [20_020_000, 0]);
}

fn a_failed_job_publishes_nothing_and_an_existing_folder_is_refused(ctx: &Context, folder: &str) {
    let numbers = ctx.parallelize(0..4, 4);
    assert_fails(numbers.map(|n| 1 / (n - 3)).save_as_text_file(folder), &["divide by zero"]);
    assert_fails(ctx.text_file(folder).count(), &["no such"]);

    numbers.save_as_text_file(folder).unwrap();
    assert_fails(numbers.map(|n| n + 1).save_as_text_file(folder), &[folder, "already exists"]);
    assert_eq!(lines(ctx, folder), ["0", "1", "2", "3"]);
}

fn an_overwrite_replaces_everything_but_only_when_it_succeeds(ctx: &Context, folder: &str) {
    let overwrite = Output::new(folder).overwrite();
    ctx.parallelize([100, 200, 300], 3).save_as_text_file(overwrite.clone()).unwrap();
    let numbers = ctx.text_file(folder).map(|line| line.parse::<i32>().unwrap());
    assert_fails(numbers.map(|n| 1 / (n - 300)).save_as_text_file(overwrite.clone()), &["divide by zero"]);
    assert_eq!(lines(ctx, &format!("{folder},{folder}/_SUCCESS")), ["100", "200", "300"]);

    numbers.map(|n| n * 10).save_as_text_file(overwrite.clone()).unwrap();
    assert_eq!(lines(ctx, folder), ["1000", "2000", "3000"]);
    assert_fails(numbers.count(), &["cannot read", folder]);

    ctx.parallelize([1], 1).save_as_text_file(format!("{folder}/stray")).unwrap();
    ctx.parallelize([7], 1).save_as_text_file(overwrite).unwrap();
    assert_eq!(lines(ctx, &format!("{folder},{folder}/_SUCCESS")), ["7"]);
}

fn compressed_text_and_parquet_come_back(ctx: &Context, folder: &str) {
    #[derive(Clone, Serialize, Deserialize)]
    struct Row {
        text: String,
        id: i32,
    }
    let numbers = ctx.parallelize(0..50_000, 2);
    numbers.save_as_text_file(Output::new(format!("{folder}/text")).compression(Compression::Zstd)).unwrap();
    let rows = ctx.text_file(format!("{folder}/text/*.zst")).map(|text| Row { id: text.parse().unwrap(), text });
    rows.save_as_parquet(format!("{folder}/rows")).unwrap();
    let ids = ctx.parquet_file::<Row>(format!("{folder}/rows")).map(|row| row.id);
    assert!(ids.collect().unwrap().into_iter().eq(0..50_000));
}

#[test]
fn hadoop_conf_dir_names_the_default_file_system() {
    let ctx = context();
    ctx.parallelize([1], 1).save_as_text_file("hdfs:///default").unwrap();
    assert_eq!(lines(&ctx, &format!("{}/default", setting("STORAGE_TEST_HDFS"))), ["1"]);
}

fn only_the_partitions_that_get_rows_are_replaced(ctx: &Context, folder: &str) {
    let save = |rows: &[(&str, u8, u32)], output: Output| {
        let rows = ctx.parallelize(rows.iter().map(|&(day, hour, n)| (day.to_owned(), hour, n)), 2);
        rows.map(|(day, hour, n)| (day, hour, 100 / n)).save_as_csv(output.partition_by(["_1", "_2"]))
    };
    let table = || Output::new(folder).overwrite_partitions();
    let read = |input: &str| {
        let rows = ctx.csv_file::<(String, u8, u32)>(format!("{folder}{input}"));
        rows.map(|(day, hour, n)| format!("{day} {hour} {n}")).collect().unwrap()
    };
    save(&[("a/é 5%", 1, 1), ("b", 1, 2), ("b", 1, 4), ("b", 2, 5)], table()).unwrap();
    save(&[("b", 1, 10), ("c", 1, 20)], table()).unwrap();
    assert_fails(save(&[("b", 2, 1), ("c", 1, 0)], table()), &["divide by zero"]);
    assert_eq!(read(""), ["a/é 5% 1 100", "b 1 10", "b 2 20", "c 1 5"]);
    assert_eq!(read("/**/*.csv"), read(""));
    save(&[("b", 2, 50)], Output::new(folder).overwrite()).unwrap();
    assert_eq!(read(""), ["b 2 2"]);
}
