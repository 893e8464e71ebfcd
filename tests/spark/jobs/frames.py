"""A DataFrame job with a Python function. Given a folder, it keeps its executors until the file "go" is there."""

import sys
import time
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql import functions as f


def parity(n: int) -> str:
    if failing:
        raise ValueError("the boiler burst")
    return "odd" if n % 2 else "even"


failing = sys.argv[1:] == ["throw"]
spark = SparkSession.builder.config("spark.sql.shuffle.partitions", "2").getOrCreate()
sums = spark.range(1000, numPartitions=2).groupBy(f.udf(parity)("id").alias("kind")).sum("id")
print([tuple(row) for row in sorted(sums.collect())])
while sys.argv[1:] and not Path(sys.argv[1], "go").exists():
    time.sleep(0.05)
