use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs::{self, File};
use std::path::Path;

use parquet::arrow::ArrowWriter;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::tempdir;

use crate::context::Context;
use crate::data::{Data, Json};
use crate::storage::compression::Compression;
use crate::storage::output::Output;
use crate::text::Text;

macro_rules! records {
    ($($item:item)*) => {$(#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)] $item)*};
}

records! {
    struct Row { id: i64, name: Option<String> }
    struct Id { id: i64 }
}

fn context() -> Context {
    Context::builder().local().threads(2).parallelism(4).build().unwrap()
}

fn rows(count: i64) -> Vec<Row> {
    (0..count).map(|id| Row { id, name: (id % 3 > 0).then(|| format!("name {id}")) }).collect()
}

/// A file of row groups of 100 rows.
fn write_groups<T: Data>(path: &Path, rows: &[T]) -> ParquetMetaData {
    let columns = super::columns::to_write(&super::shape::Shape::of::<T>()).unwrap();
    let batch = serde_arrow::to_record_batch(&columns, &rows).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(100)).build();
    let mut writer = ArrowWriter::try_new(File::create(path).unwrap(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap()
}

#[track_caller]
fn assert_fails<T: Debug>(outcome: crate::Result<T>, fragments: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    assert!(fragments.iter().all(|fragment| message.contains(fragment)), "{fragments:?} are not all in: {message}");
}

fn round_trip<T: Data + Debug + PartialEq>(records: &[T], compression: Option<Compression>) {
    let (ctx, scratch) = (context(), tempdir().unwrap());
    let folder = scratch.path().join("out");
    let output = compression.into_iter().fold(Output::new(&folder), Output::compression);
    ctx.parallelize(records.to_vec(), 3).save_as_parquet(output).unwrap();
    assert!(folder.join("part-00002.parquet").exists());
    assert_eq!(ctx.parquet_file::<T>(&folder).collect().unwrap(), records);
}

#[test]
fn every_kind_of_field_comes_back() {
    records! {
        enum Fuel { Coal, Oil }
        struct Metres(f32);
        struct Everything {
            numbers: (bool, i8, u16, u64, f64, char),
            text: Text,
            bytes: bytes::Bytes,
            fuel: Fuel,
            spare: Option<Fuel>,
            length: Metres,
            rows: Vec<Option<Row>>,
            map: BTreeMap<String, Vec<u32>>,
            nested: Option<Row>,
            json: Json<serde_json::Value>,
        }
    }
    let full = Everything {
        numbers: (true, i8::MIN, u16::MAX, u64::MAX, f64::INFINITY, 'é'),
        text: "été".into(),
        bytes: vec![0, 255].into(),
        fuel: Fuel::Oil,
        spare: Some(Fuel::Coal),
        length: Metres(269.1),
        rows: vec![None, rows(2).pop()],
        map: BTreeMap::from([("a".into(), vec![1, 2]), (String::new(), vec![])]),
        nested: rows(1).pop(),
        json: Json(json!({"any": [1, "shape"]})),
    };
    let bare = Everything { spare: None, rows: vec![], map: BTreeMap::new(), nested: None, ..full.clone() };
    round_trip(&[full, bare], None);
    round_trip(&[(("pairs".to_owned(), rows(1).remove(0)), std::time::Duration::MAX)], None);
}

#[test]
fn every_codec_and_an_empty_rdd_come_back() {
    for compression in [Compression::None, Compression::Gzip, Compression::Zstd] {
        round_trip(&rows(5000), Some(compression));
    }
    round_trip(&rows(0), None);
}

#[test]
fn partitions_are_runs_of_row_groups() {
    let (ctx, folder) = (context(), tempdir().unwrap());
    for (count, partitions) in [(100, 1), (250, 3), (2000, 4)] {
        write_groups(&folder.path().join("file"), &rows(count));
        let read = ctx.parquet_file::<Row>(&folder);
        assert_eq!((read.num_partitions().unwrap(), read.collect().unwrap()), (partitions, rows(count)));
    }
}

#[test]
fn a_column_that_is_not_needed_is_not_read() {
    let (ctx, folder) = (context(), tempdir().unwrap());
    let path = folder.path().join("file");
    records! {
        struct Fleet<T> { ships: Vec<T> }
    }
    let footer = write_groups(&path, &Vec::from_iter(rows(300).into_iter().map(|row| Fleet { ships: vec![row] })));
    let mut bytes = fs::read(&path).unwrap();
    for (start, len) in footer.row_groups().iter().map(|group| group.column(1).byte_range()) {
        bytes[start as usize..][..len as usize].fill(0xff);
    }
    fs::write(&path, bytes).unwrap();
    assert!(ctx.parquet_file::<Fleet<Id>>(&path).collect().unwrap().iter().map(|fleet| fleet.ships[0].id).eq(0..300));
    assert_fails(ctx.parquet_file::<Fleet<Row>>(&path).count(), &["cannot read", path.to_str().unwrap()]);
}

#[test]
fn a_type_that_does_not_fit_is_an_error_that_names_the_field() {
    records! {
        struct Evolved { added: Option<bool>, #[serde(alias = "id")] number: u16 }
        struct Missing { id: i64, added: bool }
        struct NotNull { name: String }
        struct Narrow { id: i8 }
        struct Mistyped { name: Option<f64> }
        struct Case { id: i64, #[serde(rename = "Name")] name: Option<String> }
        struct Unrelated { other: Option<i64> }
    }
    let (ctx, folder) = (context(), tempdir().unwrap());
    write_groups(&folder.path().join("ships"), &rows(200));
    assert_eq!(ctx.parquet_file::<Evolved>(&folder).collect().unwrap()[7], Evolved { added: None, number: 7 });
    assert_fails(ctx.parquet_file::<Missing>(&folder).count(), &["/ships", "missing field `added`"]);
    assert_fails(ctx.parquet_file::<NotNull>(&folder).count(), &["/ships", "NotNull", "`name` holds a null"]);
    assert_fails(ctx.parquet_file::<Narrow>(&folder).count(), &["$.id"]);
    assert_fails(ctx.parquet_file::<Mistyped>(&folder).count(), &["$.name"]);
    assert_fails(ctx.parquet_file::<Case>(&folder).count(), &["rename = \"name\""]);
    assert_fails(ctx.parquet_file::<Unrelated>(&folder).count(), &[r#"among the columns ["id", "name"]"#]);
}

#[test]
fn a_null_is_never_read_as_a_value() {
    records! {
        struct Nulls { number: Option<i32>, list: Option<Vec<i32>>, row: Option<Id>, items: Vec<Option<i32>> }
        struct Number { number: i32 }
        struct List { list: Vec<i32> }
        struct Nested { row: Id }
        struct Items { items: Vec<i32> }
    }
    let (ctx, scratch) = (context(), tempdir().unwrap());
    let folder = scratch.path().join("out");
    let nulls = Nulls { number: None, list: None, row: None, items: vec![None] };
    ctx.parallelize([nulls], 1).save_as_parquet(&folder).unwrap();
    assert_fails(ctx.parquet_file::<Number>(&folder).collect(), &["`number` holds a null"]);
    assert_fails(ctx.parquet_file::<Items>(&folder).collect(), &["`items` holds a null"]);
    assert_fails(ctx.parquet_file::<Nested>(&folder).collect(), &["`row` holds a null"]);
    assert_fails(ctx.parquet_file::<List>(&folder).collect(), &["`list` holds a null"]);
    let untyped = ctx.parquet_file::<serde_json::Value>(&folder).map(|row| row.to_string());
    assert_eq!(untyped.collect().unwrap()[0].matches("null").count(), 4);
}

#[test]
fn what_cannot_be_saved_is_refused_and_leaves_nothing() {
    records! {
        struct Outcomes { all: Vec<Result<u8, String>> }
        struct Tree { left: Option<Box<Tree>>, right: Option<Box<Tree>>, others: Vec<Tree> }
        struct Nothing {}
    }
    let (ctx, scratch) = (context(), tempdir().unwrap());
    let folder = scratch.path().join("out");
    assert_fails(ctx.parallelize([1], 1).save_as_parquet(&folder), &["`i32` cannot be saved as Parquet"]);
    assert_fails(
        ctx.parallelize([Outcomes { all: vec![Ok(1)] }], 1).save_as_parquet(&folder),
        &["$.all", "enum with data"],
    );
    assert_fails(ctx.parallelize(Vec::<Tree>::new(), 1).save_as_parquet(&folder), &["in `left`", "stokehold::Json"]);
    assert_fails(ctx.parallelize([Nothing {}], 1).save_as_parquet(&folder), &["at least one field"]);
    let bzip2 = Output::new(&folder).compression(Compression::Bzip2);
    assert_fails(ctx.parallelize(rows(1), 1).save_as_parquet(bzip2), &["no bzip2"]);
    assert!(!folder.exists());
}

#[test]
fn damage_anywhere_that_is_noticed_names_the_file() {
    let (ctx, folder) = (context(), tempdir().unwrap());
    let path = folder.path().join("ships");
    write_groups(&path, &rows(5));
    let whole = fs::read(&path).unwrap();
    for len in [1, whole.len() / 2, whole.len() - 1] {
        fs::write(&path, &whole[..len]).unwrap();
        assert_fails(ctx.parquet_file::<Row>(&path).count(), &["/ships: it is not Parquet"]);
    }
    assert_fails(ctx.text_file(fs::write(&path, &whole).map(|()| &path).unwrap()).count(), &["it is Parquet"]);
    for (at, flip) in (0..whole.len()).flat_map(|at| [(at, 0x01), (at, 0xff)]) {
        let mut damaged = whole.clone();
        damaged[at] ^= flip;
        fs::write(&path, damaged).unwrap();
        if let Err(error) = ctx.parquet_file::<Row>(&path).count() {
            assert!(error.to_string().contains("/ships"), "byte {at}: {error}");
        }
    }
}
