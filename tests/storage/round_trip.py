"""Spark's half of spark.rs: checks the rows in FOLDER/ours against its own, and writes them again."""

import sys

from pyspark.sql import SparkSession

folder, rows = sys.argv[1], int(sys.argv[2])
spark = SparkSession.builder.config("spark.sql.session.timeZone", "UTC").getOrCreate()

expected = spark.range(rows, numPartitions=1).selectExpr(
    "id",
    "'Étoile ' || id AS ship",
    "id / 4 AS knots",
    "if(id % 3 > 0, int(id), NULL) AS crew",
    "id % 2 = 0 AS arrived",
    "if(id % 5 = 0, 'Oil', 'Coal') AS fuel",
    "slice(array('port 0', 'port 1'), 1, int(id % 3)) AS ports",
    "if(id % 2 = 1, map('tea', int(id)), map()) AS cargo",
    "if(id % 4 > 0, named_struct('name', 'captain ' || id, 'age', smallint(id % 90)), NULL) AS captain",
)
ours = spark.read.parquet(f"{folder}/ours")
assert ours.dtypes == expected.dtypes, ours.dtypes
assert sorted(ours.collect(), key=lambda row: row.id) == expected.collect()
# This one is answered with the help of the files' statistics.
assert ours.where("ship = 'Étoile 12345' AND crew IS NULL").count() == 1

one_file = ours.coalesce(1).sortWithinPartitions("id")
for codec in ["snappy", "gzip", "zstd", "lz4"]:
    one_file.write.option("parquet.block.size", 64 << 10).parquet(f"{folder}/{codec}", compression=codec)

spark.sql(
    """SELECT TIMESTAMP '9999-12-31 23:59:59.999999' AS micros, array(TIMESTAMP '1912-04-10 12:00:00.5') AS times,
              DATE '1912-04-10' AS day, CAST(30.5 AS DECIMAL(9, 2)) AS fare"""
).write.parquet(f"{folder}/types")
