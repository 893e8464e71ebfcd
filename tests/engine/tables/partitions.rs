//! Tables in `key=value` folders.

use std::fs;
use std::path::Path;

use jiff::civil::Date;
use stokehold::Context;
use stokehold::storage::{Csv, Output};

use super::{Lab, of};
use crate::{assert_fails, files_in, scatter, sorted};

on_both_backends!(from crate::tiny_budget(); many_values_are_written_within_the_budget);
on_both_backends!(a_hot_key_of_a_join_is_written_by_several_tasks);

records! {
    struct Sale { city: Option<String>, day: Date, n: u32 }
}

#[test]
fn folders_fill_fields_and_only_the_chosen_are_opened() {
    let lab = Lab::new();
    lab.file("t/city=S%C3%A3o%2FPaulo/Day=2024-03-10/a.csv", "n\n1\n");
    lab.file("t/city=__HIVE_DEFAULT_PARTITION__/Day=2024-03-10/a.csv", "n\n2\n");
    lab.file("t/city=x/Day=2024-03-11/a.csv", "n,city\n3,own\n");
    let sale = |city: Option<&str>, day, n| Sale { city: city.map(String::from), day: of(day), n };
    let all =
        [sale(Some("São/Paulo"), "2024-03-10", 1), sale(None, "2024-03-10", 2), sale(Some("own"), "2024-03-11", 3)];
    let inputs = ["t", "t/city=*", "t/*/*/a.csv", "t/**/*.csv", "t/**"];
    for input in inputs {
        assert_eq!(lab.ctx.csv_file::<Sale>(lab.path(input)).collect().unwrap(), all, "{input}");
    }
    let only_folders = lab.ctx.csv_file::<Sale>(lab.path("t/city=x")).map(|sale| sale.day);
    assert_eq!(only_folders.collect().unwrap(), [all[2].day]);

    // Listing this folder would be an error.
    lab.file("t/city=x/Day=2024-03-11/_INCOMPLETE", "");
    let (last, csv) = (of::<Date>("2024-03-10"), |input| Csv::<Sale>::new(lab.path(input)));
    for input in inputs.into_iter().filter(|input| !input.ends_with("a.csv")) {
        let early = csv(input).filter_partitions("day", move |day: Date| day <= last);
        assert_eq!(lab.ctx.read(early.clone()).collect().unwrap(), all[..2], "{input}");
        let nowhere = early.clone().filter_partitions("city", |city: Option<String>| city.is_none());
        assert_eq!(lab.ctx.read(nowhere).collect().unwrap(), all[1..2]);
        assert_eq!(lab.ctx.read(early.filter_partitions("city", |_: String| false)).count().unwrap(), 0);
    }
    let chosen = |key: &str| lab.ctx.read(csv("t/city=S*").filter_partitions(key, |n: u32| n > 0)).count();
    assert_fails(chosen("day"), &["Day=2024-03-10", "does not fit `u32`"]);
    assert_fails(chosen("hour"), &["in no `hour=` folder"]);
}

#[test]
fn a_filter_takes_the_null_folder_of_duckdb_as_a_field_does() {
    records! {
        struct Visit { city: Option<String>, day: Option<Date>, n: u32 }
    }
    let lab = Lab::new();
    lab.file("t/city=NULL/day=2024-03-10/a.csv", "n\n1\n");
    lab.file("t/city=Oslo/day=NULL/a.csv", "n\n2\n");
    let dated = [Visit { city: Some("NULL".into()), day: Some(of("2024-03-10")), n: 1 }];
    let undated = [Visit { city: Some("Oslo".into()), day: None, n: 2 }];
    let table = || Csv::<Visit>::new(lab.path("t"));
    let read = |table| lab.ctx.read(table).collect().unwrap();
    assert_eq!(read(table().filter_partitions("day", |_: Date| true)), dated);
    assert_eq!(read(table().filter_partitions("day", |day: Option<Date>| day.is_none())), undated);
    assert_eq!(read(table().filter_partitions("city", |city: String| city == "NULL")), dated);
    assert_eq!(read(table().filter_partitions("city", |city: Option<String>| city.is_none())), []);
}

#[test]
fn only_the_partitions_that_get_rows_are_replaced() {
    records! {
        struct Day { day: String }
    }
    let lab = Lab::new();
    let save = |rows: &[(&str, u32)], output: Output| {
        let rows = lab.ctx.parallelize(rows.iter().map(|&(day, n)| (day.to_owned(), n)), 2);
        rows.map(|(day, n)| (day, 100 / n)).save_as_parquet(output)
    };
    let table = || Output::new(lab.path("t")).partition_by(["_1"]).overwrite_partitions();
    let read = || lab.ctx.parquet_file::<(String, u32)>(lab.path("t")).map(|(day, n)| format!("{day}{n}")).collect();
    save(&[("a", 1), ("b", 2), ("b", 4)], table()).unwrap();
    let untouched = || fs::metadata(lab.path("t/_1=a/part-00000.parquet")).unwrap().modified().unwrap();
    let before = untouched();
    save(&[("b", 5), ("c", 10)], table()).unwrap();
    save(&[], table()).unwrap();
    assert_fails(save(&[("a", 20), ("c", 0)], table()), &["divide by zero"]);
    assert_fails(save(&[("", 1)], table()), &["column `_1`", "an empty string cannot name a folder"]);
    assert_eq!((read().unwrap().join(" "), untouched()), ("a100 b20 c10".into(), before));
    assert_eq!(files_in(&lab.path("t")).len(), 4);

    assert_fails(save(&[], table().partition_by(["_2"])), &["not partitioned by"]);
    assert_fails(save(&[], table().partition_by(["day"])), &["none of its fields"]);
    assert_fails(save(&[], table().partition_by(["_1", "_2"])), &["leaves none"]);
    assert_fails(save(&[], Output::new(lab.path("t")).overwrite_partitions()), &["needs `partition_by`"]);
    assert_fails(lab.ctx.parallelize([1], 1).save_as_text_file(table()), &["no fields"]);
    save(&[("b", 50)], table().overwrite()).unwrap();
    assert_eq!(read().unwrap(), ["b2"]);

    fs::rename(lab.path("t/_1=b"), lab.path("t/day=b")).unwrap();
    assert_eq!(lab.ctx.parquet_file::<Day>(lab.path("t")).collect().unwrap(), [Day { day: "b".into() }]);
}

fn many_values_are_written_within_the_budget(ctx: &Context, folder: &Path) {
    let rows = ctx.parallelize([12_000], 1).flat_map(|count| 0..count).map(|n| (scatter(n) % 600, n));
    rows.save_as_parquet(Output::new(folder.join("t")).partition_by(["_1"])).unwrap();
    assert_eq!(files_in(&folder.join("t")).len(), 601);
    let read = ctx.parquet_file::<(u64, u64)>(folder.join("t"));
    assert!(read.num_partitions().unwrap() < 10 && sorted(read.collect().unwrap()) == sorted(rows.collect().unwrap()));
}

fn a_hot_key_of_a_join_is_written_by_several_tasks(ctx: &Context, folder: &Path) {
    let large = ctx.parallelize(0..80_000u64, 8).key_by(|n| n % 2 * n);
    let joined = large.join(&ctx.parallelize([(0, 'x'), (1, 'y')], 1)).values();
    joined.save_as_csv(Output::new(folder.join("t")).partition_by(["_2"])).unwrap();
    assert!(files_in(&folder.join("t/_2=x")).len() > 2);
    let read = ctx.read(Csv::<(u64, char)>::new(folder.join("t")));
    assert!(sorted(read.collect().unwrap()) == sorted(joined.collect().unwrap()));
}

#[test]
fn a_partition_is_replaced_however_its_value_was_spelled() {
    fn rerun<K: stokehold::Data>(old: &str, key: K) -> stokehold::Result<Vec<u8>> {
        let lab = Lab::new();
        lab.file(&format!("t/_1={old}/old.json"), "{\"_2\": 1}");
        let table = Output::new(lab.path("t")).partition_by(["_1"]).overwrite_partitions();
        lab.ctx.parallelize([(key, 2)], 1).save_as_json(table)?;
        lab.ctx.json_file::<(K, u8)>(lab.path("t/**")).map(|row| row.1).collect()
    }
    let noon = "2024-03-10 12%3A00%3A00";
    let reruns = [
        rerun("03", 3),
        rerun("1.50", of::<rust_decimal::Decimal>("1.5")),
        rerun("True", true),
        rerun("NULL", None::<Date>),
        rerun(noon, of::<jiff::civil::DateTime>("2024-03-10T12:00")),
    ];
    assert_eq!(reruns.map(Result::unwrap), [[2]; 5]);
    assert_eq!(rerun("03", "3".to_owned()).unwrap(), [1, 2]);
    assert_fails(rerun(noon, of::<jiff::Timestamp>("2024-03-10T12:00Z")), &["not clear which partition"]);
}
