use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow_array::builder::{Int64Builder, ListBuilder, StringBuilder, StructBuilder};
use arrow_array::*;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::{KeyValue, ParquetMetaData};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use rust_decimal::Decimal;
use serde_json::json;
use stokehold::storage::{Compression, Output, Parquet};
use stokehold::{Context, Data, Json, Text};
use tempfile::tempdir;

use super::{Lab, of};
use crate::assert_fails;

records! {
    struct Row { id: i64, name: Option<String> }
    struct Id { id: i64 }
    struct One<T> { v: T }
}

fn context() -> Context {
    Context::builder().local().threads(2).parallelism(4).build().unwrap()
}

fn rows(count: i64) -> Vec<Row> {
    (0..count).map(|id| Row { id, name: (id % 3 > 0).then(|| format!("name {id}")) }).collect()
}

fn write_with(path: &Path, columns: Vec<(&str, ArrayRef)>, properties: WriterPropertiesBuilder) -> ParquetMetaData {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = properties.set_max_row_group_row_count(Some(100)).build();
    let mut writer = ArrowWriter::try_new(File::create(path).unwrap(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap()
}

fn write_column(path: &Path, name: &str, column: impl Array + 'static) -> ParquetMetaData {
    write_with(path, vec![(name, Arc::new(column))], WriterProperties::builder())
}

/// A file of row groups of 100 rows.
fn write_groups(path: &Path, rows: &[Row]) {
    let ids = Int64Array::from_iter_values(rows.iter().map(|row| row.id));
    let names = StringArray::from_iter(rows.iter().map(|row| row.name.clone()));
    write_with(path, vec![("id", Arc::new(ids)), ("name", Arc::new(names))], WriterProperties::builder());
}

/// The column `v`.
fn read<T: Data>(ctx: &Context, path: &Path) -> stokehold::Result<Vec<T>> {
    ctx.parquet_file::<One<T>>(path).map(|row| row.v).collect()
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
    let batch = RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from(vec![0])) as ArrayRef),
        ("name", Arc::new(StringArray::from(vec![""]))),
    ]);
    let mut ships = ListBuilder::new(StructBuilder::from_fields(batch.unwrap().schema().fields().clone(), 0));
    for id in 0..300 {
        ships.values().field_builder::<Int64Builder>(0).unwrap().append_value(id);
        ships.values().field_builder::<StringBuilder>(1).unwrap().append_value("name");
        ships.values().append(true);
        ships.append(true);
    }
    let footer = write_column(&path, "ships", ships.finish());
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
    assert_fails(ctx.parquet_file::<NotNull>(&folder).first(), &["/ships", "row 1, column `name`: it is null"]);
    assert_fails(
        ctx.parquet_file::<Narrow>(&folder).count(),
        &[r#"row 129, column `id`, value "128": this integer does not fit `i8`; `i64` takes it"#],
    );
    assert_fails(
        ctx.parquet_file::<Mistyped>(&folder).count(),
        &["column `name`", "this text does not fit `f64`; `String` takes it"],
    );
    assert_eq!(ctx.parquet_file::<Case>(&folder).collect().unwrap()[1].name.as_deref(), Some("name 1"));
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
    assert_fails(ctx.parquet_file::<Number>(&folder).collect(), &["`number`: it is null"]);
    assert_fails(ctx.parquet_file::<Items>(&folder).collect(), &["`items.0`: it is null"]);
    assert_fails(ctx.parquet_file::<Nested>(&folder).collect(), &["`row`: it is null"]);
    assert_fails(ctx.parquet_file::<List>(&folder).collect(), &["`list`: it is null"]);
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
        &["`all.element`", "enum with data"],
    );
    assert_fails(
        ctx.parallelize(Vec::<Tree>::new(), 1).save_as_parquet(&folder),
        &["in `left.left", "stokehold::Json"],
    );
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

#[test]
fn row_groups_count_although_the_footers_total_is_zero() {
    let lab = Lab::new();
    let path = lab.path("file");
    write_column(&path, "v", Int64Array::from(vec![10, 20, 30]));
    // In Thrift, the total of 3 and then the start of the list of row groups.
    let mut bytes = fs::read(&path).unwrap();
    let total = bytes.windows(4).position(|window| window == [0x16, 6, 0x19, 0x1c]).unwrap();
    bytes[total + 1] = 0;
    fs::write(&path, bytes).unwrap();
    assert_eq!(read::<i64>(&lab.ctx, &path).unwrap(), [10, 20, 30]);
}

#[test]
fn files_may_differ_in_units_scale_and_case_unless_an_integer_would_show_it() {
    let Lab { ctx, folder } = &Lab::new();
    let (times, prices) = (folder.path().join("times"), folder.path().join("prices"));
    [&times, &prices].iter().for_each(|folder| fs::create_dir(folder).unwrap());
    write_column(&times.join("ms"), "v", TimestampMillisecondArray::from(vec![1_500]).with_timezone("UTC"));
    write_column(&times.join("ns"), "V", TimestampNanosecondArray::from(vec![1_500_000_000]).with_timezone("UTC"));
    assert_eq!(read::<Timestamp>(ctx, &times).unwrap(), [of("1970-01-01T00:00:01.5Z"); 2]);
    assert_eq!(read::<String>(ctx, &times).unwrap(), ["1970-01-01T00:00:01.500Z"; 2]);
    assert_eq!(read::<i64>(ctx, &times.join("ms")).unwrap(), [1500]);
    assert_fails(read::<i64>(ctx, &times), &["`v` counts milliseconds in", "/ms, and nanoseconds in", "/ns"]);
    assert_fails(read::<Date>(ctx, &times), &["this timestamp does not fit `Date`; `jiff::Timestamp` takes it"]);
    assert_fails(read::<DateTime>(ctx, &times), &["does not fit `DateTime`"]);

    let decimals = |digits, precision, scale| {
        Decimal128Array::from(vec![digits]).with_precision_and_scale(precision, scale).unwrap()
    };
    write_column(&prices.join("0"), "v", decimals(1234, 9, 2));
    write_column(&prices.join("1"), "v", decimals(1234 * 10i128.pow(33), 38, 35));
    assert_eq!(read::<Decimal>(ctx, &prices).unwrap(), [of("12.34"); 2]);
    assert_eq!(read::<f64>(ctx, &prices).unwrap(), [12.34; 2]);
    assert_fails(
        read::<i64>(ctx, &prices.join("0")),
        &["\"12.34\": this decimal does not fit `i64`; `rust_decimal::Decimal`"],
    );
    write_column(&prices.join("0"), "v", decimals(4200, 9, 2));
    assert_eq!(read::<i64>(ctx, &prices.join("0")).unwrap(), [42]);
    write_column(&prices.join("0"), "v", decimals(10i128.pow(37) + 1, 38, 2));
    assert_fails(read::<Decimal>(ctx, &prices), &["this decimal does not fit `Decimal`; `String` takes it"]);
}

#[test]
fn no_number_is_changed_to_fit_its_field() {
    let lab = Lab::new();
    let (ctx, path) = (&lab.ctx, &lab.path("file"));
    write_column(path, "v", Float64Array::from(vec![3.0, 0.1]));
    assert_fails(read::<i64>(ctx, path), &["row 2", "this double does not fit `i64`; `f64` takes it"]);
    assert_fails(read::<f32>(ctx, path), &["row 2", "does not fit `f32`"]);
    assert_fails(read::<Decimal>(ctx, path), &["row 2", "does not fit `Decimal`"]);
    write_column(path, "v", Int64Array::from(vec![1, (1 << 53) + 1]));
    assert_fails(read::<f64>(ctx, path), &["row 2", "this integer does not fit `f64`"]);
    assert_fails(read::<bool>(ctx, path), &["row 2", "does not fit `bool`"]);
    assert_fails(read::<Timestamp>(ctx, path), &["row 1", "this integer does not fit `Timestamp`"]);
}

#[test]
fn a_time_without_a_zone_is_an_instant_only_with_an_option() {
    let lab = Lab::new();
    let (ctx, path) = (&lab.ctx, &lab.path("file"));
    write_column(path, "v", TimestampMicrosecondArray::from(vec![0]));
    assert_eq!(read::<DateTime>(ctx, path).unwrap(), [of("1970-01-01T00:00")]);
    assert_eq!(read::<Date>(ctx, path).unwrap(), [of("1970-01-01")]);
    assert_fails(read::<Timestamp>(ctx, path), &["`time_zone`", "`jiff::civil::DateTime` takes it"]);
    let in_oslo = ctx.read(Parquet::<One<Timestamp>>::new(path).time_zone("Europe/Oslo"));
    assert_eq!(in_oslo.collect().unwrap(), [One { v: of("1969-12-31T23:00Z") }]);
}

#[test]
fn sparks_legacy_calendar_is_undone() {
    let lab = Lab::new();
    let (ctx, path) = (&lab.ctx, &lab.path("file"));
    let write = |column: ArrayRef, zone: &str| {
        let pairs = [("legacyDateTime", ""), ("timeZone", zone)];
        let pairs = pairs.map(|(key, value)| KeyValue::new(format!("org.apache.spark.{key}"), value.to_owned()));
        write_with(path, vec![("v", column)], WriterProperties::builder().set_key_value_metadata(Some(pairs.into())));
    };
    write(Arc::new(Date32Array::from(vec![-719_164, -171_489, 19_792])), "Asia/Tokyo");
    assert_eq!(read::<Date>(ctx, path).unwrap(), ["0001-01-01", "1500-06-15", "2024-03-10"].map(of));
    let first_day = || Arc::new(TimestampMicrosecondArray::from(vec![-719_164 * 86_400_000_000]).with_timezone("UTC"));
    write(first_day(), "UTC");
    assert_eq!(read::<Timestamp>(ctx, path).unwrap(), [of("0001-01-01T00:00Z")]);
    write(first_day(), "Asia/Tokyo");
    assert_fails(read::<Timestamp>(ctx, path), &["legacy calendar", "CORRECTED"]);
}

#[test]
fn text_takes_binary_and_dates_and_a_date_takes_the_first_releases_text() {
    let lab = Lab::new();
    let (ctx, path) = (&lab.ctx, &lab.path("file"));
    let brotli = WriterProperties::builder().set_compression(parquet::basic::Compression::BROTLI(Default::default()));
    write_with(path, vec![("v", Arc::new(BinaryArray::from(vec![&b"abc"[..]])))], brotli);
    assert_eq!(read::<String>(ctx, path).unwrap(), ["abc"]);
    assert_eq!(read::<Vec<u8>>(ctx, path).unwrap(), [b"abc"]);
    write_column(path, "v", BinaryArray::from(vec![&b"\xff"[..]]));
    assert_fails(read::<String>(ctx, path), &["this binary does not fit `String`; `Vec<u8>` takes it"]);
    write_column(path, "v", Date32Array::from(vec![19_792]));
    assert_eq!(read::<String>(ctx, path).unwrap(), ["2024-03-10"]);
    write_column(path, "v", LargeStringArray::from(vec!["2024-03-10"]));
    assert_eq!(read::<Date>(ctx, path).unwrap(), [of("2024-03-10")]);
}

#[test]
fn a_column_that_no_file_has_is_warned_of() {
    records! {
        struct Visit { id: i64, user_id: Option<i64>, #[serde(alias = "id2")] rare: Option<i64> }
        struct User { user_id: Option<i64> }
    }
    if let Some(folder) = std::env::var_os(crate::FOLDER) {
        let (ctx, folder) = (context(), Path::new(&folder));
        assert_eq!(ctx.parquet_file::<Visit>(folder.join("?")).count().unwrap(), 2);
        assert_eq!(ctx.csv_file::<Visit>(folder.join("*.csv")).count().unwrap(), 1);
        assert_eq!(ctx.json_file::<Visit>(folder.join("*.json")).count().unwrap(), 2);
        return assert_eq!(ctx.parquet_file::<User>(folder.join("a")).collect().unwrap(), [User { user_id: None }]);
    }
    let (lab, one) = (Lab::new(), || Arc::new(Int64Array::from(vec![1])) as ArrayRef);
    write_with(&lab.path("a"), vec![("id", one()), ("user", one()), ("userId", one())], WriterProperties::builder());
    write_with(&lab.path("b"), vec![("id", one()), ("rare", one())], WriterProperties::builder());
    lab.file("c.csv", "id,userId,rare\n1,1,1");
    lab.file("d.json", "{\"id\": 1, \"userId\": 1}\n{\"id\": 1, \"rare\": 1}");
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    again.args(["a_column_that_no_file_has_is_warned_of", "--nocapture"]).env(crate::FOLDER, lab.folder.path());
    let warnings = String::from_utf8(again.output().unwrap().stderr).unwrap();
    let is_expected = |line: &str| line.contains(" has the column `user_id`; the nearest is `userId`");
    assert!(warnings.lines().count() == 4 && warnings.lines().all(is_expected), "{warnings}");
}
