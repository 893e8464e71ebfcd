//! Parquet on HDFS, from this library to Spark and back. `round_trip.py` is Spark's half.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{context, setting, spark_submit};

const ROWS: i64 = 20_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Voyage {
    id: i64,
    ship: String,
    knots: f64,
    crew: Option<i32>,
    arrived: bool,
    fuel: Fuel,
    ports: Vec<String>,
    cargo: BTreeMap<String, i32>,
    captain: Option<Captain>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Fuel {
    Coal,
    Oil,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Captain {
    name: String,
    age: i16,
}

/// Types that only Spark writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Logged {
    micros: i64,
    times: Vec<String>,
    day: String,
    fare: String,
}

fn voyage(id: i64) -> Voyage {
    Voyage {
        id,
        ship: format!("Étoile {id}"),
        knots: id as f64 / 4.0,
        crew: (id % 3 > 0).then_some(id as i32),
        arrived: id % 2 == 0,
        fuel: if id % 5 == 0 { Fuel::Oil } else { Fuel::Coal },
        ports: (0..id % 3).map(|port| format!("port {port}")).collect(),
        cargo: (0..id % 2).map(|_| ("tea".to_owned(), id as i32)).collect(),
        captain: (id % 4 > 0).then(|| Captain { name: format!("captain {id}"), age: (id % 90) as i16 }),
    }
}

#[test]
fn spark_reads_our_parquet_and_we_read_its() {
    let (ctx, folder) = (context(), format!("{}/parquet", setting("STORAGE_TEST_HDFS")));
    ctx.parallelize(0..ROWS, 3).map(voyage).save_as_parquet(format!("{folder}/ours")).unwrap();

    spark_submit("round_trip.py", &[&folder, &ROWS.to_string()]);

    for codec in ["snappy", "gzip", "zstd", "lz4"] {
        let voyages = ctx.parquet_file::<Voyage>(format!("{folder}/{codec}"));
        assert_eq!(voyages.num_partitions().unwrap(), 3, "its one file has many row groups");
        assert!(voyages.collect().unwrap().into_iter().eq((0..ROWS).map(voyage)), "{codec}");
    }
    let expected = Logged {
        micros: 253_402_300_799_999_999,
        times: vec!["1912-04-10T12:00:00.500Z".into()],
        day: "1912-04-10".into(),
        fare: "30.50".into(),
    };
    assert_eq!(ctx.parquet_file::<Logged>(format!("{folder}/types")).collect().unwrap(), [expected]);
}
