//! Records that are skipped, counted and saved.

use std::path::Path;

use stokehold::Context;
use stokehold::storage::{BadRecord, Csv, JsonLines, Parquet};

use super::write;
use crate::{assert_fails, count_call};

on_both_backends!(bad_records_are_counted_once_and_saved_whole);

records! {
    struct Reading { n: u8 }
}

fn bad_records_are_counted_once_and_saved_whole(ctx: &Context, folder: &Path) {
    let lines =
        (0..2000).map(|n| if n % 500 == 7 { "high,\"a\r\nb\"\r\n".into() } else { format!("{},\r\n", n % 200) });
    write(&folder.join("a.csv"), format!("n,note\r\n{}", String::from_iter(lines)).as_bytes());
    write(&folder.join("b.json.gz"), b"{\"n\": 1}\n{\"n\": \"\xe9\"}\n");
    ctx.parallelize([(1,), (256,)], 1).save_as_parquet(folder.join("c")).unwrap();

    let bad = ctx.bad_records();
    let csv = ctx.read(Csv::<Reading>::new(folder.join("a.csv")).partitions(9).skip_bad_records(&bad));
    assert_eq!((csv.take(1).unwrap().len(), bad.count().unwrap()), (1, 4));
    let flaky = csv.with(folder.to_owned()).map_partitions_with_index(|folder, index, records| {
        let count = records.count();
        assert!(count_call(&folder, &index.to_string()) > 1, "not yet");
        [count]
    });
    assert_eq!((flaky.sum().unwrap(), csv.count().unwrap(), bad.count().unwrap()), (1996, 1996, 4));
    assert_eq!(
        ctx.read(JsonLines::<Reading>::new(folder.join("b.json.gz")).skip_bad_records(&bad)).count().unwrap(),
        1
    );
    assert_eq!(ctx.read(Parquet::<(u8,)>::new(folder.join("c")).skip_bad_records(&bad)).count().unwrap(), 1);

    bad.save(folder.join("bad")).unwrap();
    let saved = ctx.json_file::<BadRecord>(folder.join("bad")).collect().unwrap();
    let high = "high,\"a\r\nb\"";
    let expected = [(9, high), (510, high), (1011, high), (1512, high), (2, "{\"n\": \"\\xe9\"}"), (2, "{\"_1\":256}")];
    assert_eq!(Vec::from_iter(saved.iter().map(|bad| (bad.line, bad.text.as_str()))), expected);
    assert_eq!((saved[0].column.as_deref(), saved[0].value.as_deref()), (Some("n"), Some("high")));
    assert!(saved[0].file.ends_with("/a.csv") && bad.count().unwrap() == 6);

    // It would set every row aside.
    let wrong = ctx.read(Parquet::<Reading>::new(folder.join("c")).skip_bad_records(&ctx.bad_records()));
    assert_fails(wrong.count(), &["none of the fields"]);
}
