use std::collections::BTreeMap;
use std::fmt::Debug;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Deserialize;
use serde_json::json;

use super::*;
use crate::data::Json;

fn travel<T: Serialize + DeserializeOwned>(value: &T) -> Result<T, CodecError> {
    decode(&encode(value)?)
}

#[track_caller]
fn assert_travels<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T) {
    assert_eq!(travel(&value).unwrap(), value);
}

#[track_caller]
fn assert_refused<T: Serialize + DeserializeOwned + Debug>(value: T, cause: &str) {
    let error = travel(&value).unwrap_err().to_string();
    assert!(error.contains(type_name::<T>()) && error.contains(cause) && error.contains("stokehold::Json"), "{error}");
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Shapes {
    Unit,
    Newtype(Option<Option<()>>),
    Tuple(i8, char),
    Struct { map: BTreeMap<String, Vec<u16>> },
}

type Everything = ((bool, u8, i16, u32), i64, u128, i128, char, String, Vec<Option<u64>>, BTreeMap<i32, [u8; 3]>);

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn values_read_back(value: Everything, bits: u64) {
        prop_assert_eq!(travel(&value).unwrap(), value);
        prop_assert_eq!(travel(&f64::from_bits(bits)).unwrap().to_bits(), bits);
    }

    #[test]
    fn arbitrary_bytes_are_refused(bytes: Vec<u8>) {
        prop_assert!(decode::<Everything>(&bytes).is_err());
        prop_assert!(decode::<Vec<Shapes>>(&bytes).is_err());
    }
}

#[test]
fn every_kind_of_variant_reads_back() {
    let map = [("a".to_owned(), vec![1, 300])].into();
    assert_travels([Shapes::Unit, Shapes::Newtype(Some(None)), Shapes::Tuple(-1, 'é'), Shapes::Struct { map }]);
}

#[test]
fn attributes_that_keep_both_sides_alike_are_fine() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Renamed {
        #[serde(rename = "b", alias = "old")]
        a: u32,
        #[serde(skip)]
        cache: u32,
        #[serde(default)]
        c: u32,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Gapped {
        #[serde(skip)]
        _Never,
        First,
        Second,
    }
    assert_travels([Renamed { a: 1, cache: 0, c: 2 }, Renamed { a: 3, cache: 0, c: 4 }]);
    assert_travels([Gapped::First, Gapped::Second]);
}

#[test]
fn self_describing_shapes_are_refused_bare_and_travel_as_json() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Number(u32),
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Flattened {
        #[serde(flatten)]
        rest: BTreeMap<String, u32>,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Sparse {
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<u8>,
    }
    let all = (json!({"a": [0.1]}), Untagged::Number(1), Flattened { rest: BTreeMap::new() }, Sparse { note: None });
    assert_travels(Json(all.clone()));
    assert_refused(all.0, "self-describing");
    assert_refused(all.1, "self-describing");
    assert_refused(all.2, "`flatten`");
    assert_refused(all.3, "`note` has `skip_serializing_if`");
}

#[test]
fn a_type_that_reads_other_than_it_writes_is_never_misread() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Swapped {
        #[serde(skip_serializing)]
        _read_only: u32,
        #[serde(skip_deserializing)]
        write_only: u32,
    }
    #[derive(Debug, Serialize, Deserialize)]
    struct Shorter(#[serde(skip_serializing_if = "Option::is_none")] Option<u8>, u8);
    #[derive(Debug, Serialize, Deserialize)]
    struct Recast(#[serde(serialize_with = "as_signed")] u32);
    fn as_signed<S: serde::Serializer>(value: &u32, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_i64((*value).into())
    }
    assert_refused(Swapped { _read_only: 1, write_only: 2 }, "does not read back");
    assert_refused([Shorter(None, 0), Shorter(Some(0), 0)], "does not read back");
    assert_refused(Recast(7), "does not read back");
}
