//! Files in and out, and a user's own source and sink.

mod connectors;

use std::fs;
use std::path::Path;

use stokehold::Context;
use stokehold::storage::{Compression, Output};

use crate::{assert_fails, count_call, sorted};

on_both_backends! {
    awkward_text_reads_the_same_at_every_split_size,
    bad_input_is_one_error_that_names_it,
    output_holds_each_partition_once_despite_retries,
    a_failed_job_publishes_nothing_and_an_existing_folder_is_refused,
    an_overwrite_replaces_everything_but_only_when_it_succeeds,
    compressed_and_plain_files_mix_and_damage_is_named,
    what_is_not_utf8_text_is_refused_at_every_split_size,
    whole_files_and_raw_records_keep_every_byte,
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
    fs::remove_file(&path).unwrap();
    assert_fails(lines.count(), &[path.to_str().unwrap(), "this executor's node", "does not share it"]);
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

fn an_overwrite_replaces_everything_but_only_when_it_succeeds(ctx: &Context, folder: &Path) {
    let output = folder.join("output");
    let overwrite = Output::new(&output).overwrite();
    ctx.parallelize(0..3, 3).save_as_text_file(overwrite.clone()).unwrap();
    let before = names(&output);

    let numbers = ctx.text_file_in(&output, 1).map(|line| line.parse::<i32>().unwrap());
    assert_fails(numbers.map(|n| 1 / (n - 2)).save_as_text_file(overwrite.clone()), &["divide by zero"]);
    assert_eq!((names(&output), numbers.collect().unwrap()), (before, vec![0, 1, 2]));

    numbers.map(|n| n + 10).save_as_text_file(overwrite.clone()).unwrap();
    assert_eq!(ctx.text_file(&output).collect().unwrap(), ["10", "11", "12"]);
    assert_fails(numbers.count(), &["replaced since it was listed"]);

    fs::create_dir(output.join("stray")).unwrap();
    ctx.parallelize([7], 1).save_as_text_file(overwrite).unwrap();
    assert_eq!(names(&output), ["_SUCCESS", "part-00000"]);
}

fn compressed_and_plain_files_mix_and_damage_is_named(ctx: &Context, folder: &Path) {
    let input = folder.join("input");
    fs::create_dir(&input).unwrap();
    fs::write(input.join("empty.gz"), "").unwrap();
    let formats = [("a.GZ", Compression::Gzip), ("b.bz2", Compression::Bzip2), ("c.zst", Compression::Zstd)];
    for (name, compression) in formats.into_iter().chain([("d.txt", Compression::None)]) {
        let parts = folder.join(name);
        let lines = ctx.parallelize(["\u{feff}one\r".to_owned(), "two".to_owned()], 3);
        lines.save_as_text_file(Output::new(&parts).compression(compression)).unwrap();
        assert_eq!(ctx.text_file(&parts).collect().unwrap(), ["one", "two"]);
        let members = names(&parts).into_iter().flat_map(|part| fs::read(parts.join(part)).unwrap());
        fs::write(input.join(name), Vec::from_iter(members)).unwrap();
    }
    assert_eq!(ctx.text_file_in(&input, 50).collect().unwrap(), ["one", "two"].repeat(4));
    assert_eq!(ctx.whole_text_files(input.join("*.zst")).collect().unwrap()[0].1, "one\r\ntwo\n");

    for (name, _) in formats {
        let whole = fs::read(input.join(name)).unwrap();
        fs::write(input.join(name), &whole[..whole.len() - 3]).unwrap();
        assert_fails(ctx.text_file(input.join(name)).count(), &[name, "decompressing it as"]);
    }
    fs::copy(input.join("a.GZ"), input.join("unnamed")).unwrap();
    assert_fails(ctx.text_file(input.join("unnamed")).count(), &["unnamed", "gzip data"]);
    fs::write(input.join("e.xz"), "anything").unwrap();
    assert_fails(ctx.text_file(&input).num_partitions(), &["e.xz", "not supported"]);
}

fn what_is_not_utf8_text_is_refused_at_every_split_size(ctx: &Context, folder: &Path) {
    let path = folder.join("wide.txt");
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        fs::write(&path, Vec::from_iter("\u{feff}1\r\n2\r\n3".encode_utf16().flat_map(order))).unwrap();
        for splits in [1, 2, 16] {
            let numbers = ctx.text_file_in(&path, splits).map(|line| line.parse::<u8>().unwrap());
            assert_fails(numbers.count(), &["wide.txt", "UTF-16"]);
        }
        assert_fails(ctx.whole_text_files(&path).count(), &["wide.txt", "UTF-16"]);
    }
}

fn whole_files_and_raw_records_keep_every_byte(ctx: &Context, folder: &Path) {
    let files = Vec::from_iter((0..40u8).map(|n| (format!("{}/{n:02}.gz", folder.display()), vec![n; n as usize * 3])));
    files.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
    let whole = ctx.binary_files(folder);
    assert_eq!((whole.num_partitions().unwrap(), &whole.collect().unwrap()), (ctx.default_parallelism(), &files));

    let records = Vec::from_iter(files.iter().flat_map(|(_, bytes)| bytes.chunks(3)));
    assert_eq!(ctx.binary_records(folder, 3).collect().unwrap(), records);
    assert_eq!(ctx.binary_records(folder.join("39.gz"), 13).collect().unwrap(), [[39; 13]; 9]);
    assert_fails(ctx.binary_records(folder, 2).count(), &["01.gz", "3 bytes are not whole records of 2"]);
    assert_fails(ctx.binary_records(folder, 0).count(), &["at least 1"]);

    fs::File::create(folder.join("sparse")).unwrap().set_len((1 << 30) + 1).unwrap();
    assert_fails(ctx.binary_files(folder).num_partitions(), &["sparse", "limit of 1 GiB"]);
}
