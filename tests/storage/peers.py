"""The other tools' half of peers.rs. `write FOLDER` makes their files, and `check FOLDER` reads ours."""

import datetime
import gzip
import json
import sys
import uuid
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas
import polars
from pyspark.sql import SparkSession

step, folder = sys.argv[1], Path(sys.argv[2])
duckdb.sql("SET TimeZone = 'UTC'")
settings = {"spark.sql.session.timeZone": "UTC", "spark.hadoop.fs.defaultFS": "file:///"}
spark = SparkSession.builder.config(map={**settings}).getOrCreate()

KEY = "00112233-4455-6677-8899-aabbccddeeff"
TYPED = {
    "id": 2**53 + 1,
    "day": datetime.date(2024, 3, 10),
    "at": datetime.datetime(2024, 3, 10, 12, 0, 0, 500_000, datetime.UTC),
    "price": Decimal("12.34"),
    "key": KEY,
    "text": 'é, "b"\nc',
    "note": None,
    "flag": True,
}
SCHEMA = "id long, day date, at timestamp, price decimal(38, 18), key string, text string, note string, flag boolean"
BLOB = {"blob": b"ab\xff"}
PLACED: list[dict[str, object]] = [{"city": "São Paulo/50%: a=b", "n": 1}, {"city": None, "n": 2}]


def query(sql: str) -> duckdb.DuckDBPyRelation:
    rows = duckdb.sql(sql)
    assert rows is not None
    return rows


def place(tool: str, name: str) -> str:
    (folder / tool).mkdir(parents=True, exist_ok=True)
    return str(folder / tool / name)


def write_with_spark() -> None:
    for format in ["csv", "json", "parquet"]:
        typed = spark.createDataFrame([tuple(TYPED.values())], SCHEMA).coalesce(1)
        typed.write.option("header", True).save(place("spark", format), format)
        blob = spark.createDataFrame([tuple(BLOB.values())], "blob binary").coalesce(1)
        blob.write.option("header", True).save(place("spark", f"blob.{format}".removesuffix(".parquet")), format)
    placed = spark.createDataFrame([tuple(row.values()) for row in PLACED], "city string, n int")
    placed.write.partitionBy("city").parquet(place("spark", "placed"))
    for setting in ["datetime", "int96"]:
        spark.conf.set(f"spark.sql.parquet.{setting}RebaseModeInWrite", "LEGACY")
    spark.sql("SELECT DATE '1500-06-15' AS d, TIMESTAMP '0001-01-01' AS t").write.parquet(place("spark", "legacy"))


def write_with_frames() -> None:
    typed, blob, placed = polars.DataFrame([TYPED]), polars.DataFrame([BLOB]), polars.DataFrame(PLACED)
    typed.write_csv(place("polars", "csv"))
    typed.write_ndjson(place("polars", "json"))
    typed.write_parquet(place("polars", "parquet"))
    blob.write_parquet(place("polars", "blob"))
    placed.write_parquet(place("polars", "placed"), partition_by="city")

    frame = pandas.DataFrame([TYPED])
    frame.to_csv(place("pandas", "csv"))
    frame.to_json(place("pandas", "json"), orient="records", lines=True, date_format="epoch")
    frame.to_parquet(place("pandas", "parquet"), compression="brotli")
    pandas.DataFrame([BLOB]).to_parquet(place("pandas", "blob"))
    pandas.DataFrame(PLACED).to_parquet(place("pandas", "placed"), partition_cols=["city"])

    for format in ["csv", "json", "parquet"]:
        rows = "SELECT * REPLACE (key::UUID AS key) FROM typed"
        duckdb.sql(f"COPY ({rows}) TO '{place('duckdb', format)}' (FORMAT {format})")
        duckdb.sql(f"COPY blob TO '{place('duckdb', f'blob.{format}'.removesuffix('.parquet'))}' (FORMAT {format})")
    duckdb.sql(f"COPY placed TO '{place('duckdb', 'placed')}' (FORMAT parquet, PARTITION_BY city)")


def write_orders() -> None:
    orders = [f'{n},2024-03-{1 + n % 9:02},"Ward, ""{n}""\nDover",{n / 100:.2f}\r\n' for n in [*range(9000), 5, 6]]
    events = [
        json.dumps({"order_id": n % 7000, "status": f"step {n}", "at": f"2024-04-01T00:00:00.{n:06}+02:00"}) + "\n"
        for n in range(20_000)
    ]
    for name in ["orders", "events/2024"]:
        (folder / "nightly" / name).mkdir(parents=True)
    text = "id,day,customer,amount\r\n" + "".join(orders) + "1,soon,x,1\r\n"
    (folder / "nightly/orders/all.csv").write_bytes(text.encode())
    (folder / "nightly/events/2024/all.jsonl.gz").write_bytes(gzip.compress(("".join(events) + "{}\n").encode()))


def check_orders() -> None:
    nightly = folder / "nightly"
    theirs = query(f"""
        WITH orders AS (SELECT DISTINCT * FROM read_csv('{nightly}/orders/*', ignore_errors = true, header = true,
                 columns = {{id: BIGINT, day: DATE, customer: TEXT, amount: 'DECIMAL(12, 2)'}})),
             latest AS (SELECT order_id, arg_max(status, "at") AS status, max("at") AS updated
                 FROM read_json('{nightly}/events/**/*.gz',
                                columns = {{order_id: BIGINT, status: TEXT, "at": TIMESTAMPTZ}})
                 GROUP BY order_id)
        SELECT id, customer, amount, status, updated, day FROM orders LEFT JOIN latest ON id = order_id ORDER BY id""")
    ours = query(f"FROM read_parquet('{nightly}/table/*/*.parquet') ORDER BY id")
    assert ours.types == theirs.types and len(ours) == 9000 and ours.pl().equals(theirs.pl())
    in_spark = spark.read.parquet(f"{nightly}/table")
    types = ["bigint", "string", "decimal(12,2)", "string", "timestamp", "date"]
    assert [kind for _, kind in in_spark.dtypes] == types, in_spark.dtypes
    assert in_spark.orderBy("id").toArrow().to_pylist() == theirs.pl().to_dicts()


def check_types() -> None:
    ours = folder / "ours"
    typed = spark.read.schema(SCHEMA).options(header=True, multiLine=True, escape='"')
    tables = [typed.csv(f"{ours}/csv"), spark.read.schema(SCHEMA).json(f"{ours}/json")]
    for table in [*tables, spark.read.parquet(f"{ours}/parquet")]:
        assert table.toArrow().to_pylist() == [TYPED], table.collect()
    assert polars.read_parquet(f"{ours}/parquet/*.parquet").to_dicts() == [TYPED]
    assert pandas.read_parquet(f"{ours}/parquet").drop(columns="note").to_dict("records") == [
        {name: value for name, value in TYPED.items() if name != "note"}
    ]
    for format in ["csv", "json", "parquet"]:
        rows = f"""SELECT * REPLACE (price::DECIMAL(9, 2) AS price, key::TEXT AS key, "at"::TIMESTAMPTZ AS "at")
                   FROM '{ours}/{format}/*.{format}'"""
        assert query(rows).pl().to_dicts() == [TYPED], format
    assert query(f"SELECT key FROM '{ours}/uuid/*.parquet'").fetchall() == [(uuid.UUID(KEY),)]
    assert spark.read.parquet(f"{ours}/blob").toArrow().to_pylist() == [BLOB]
    assert spark.read.parquet(f"{ours}/placed").orderBy("n").toArrow().to_pylist() == PLACED
    assert query(f"FROM '{ours}/placed/*/*.parquet' ORDER BY n").pl().to_dicts() == PLACED


if step == "write":
    write_with_spark()
    write_with_frames()
    write_orders()
else:
    check_orders()
    check_types()
