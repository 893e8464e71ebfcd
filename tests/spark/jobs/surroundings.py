"""Prints which Spark and which Python run it, and what its driver was told. Given a folder, it waits there for "go"."""

import json
import sys
import time
from pathlib import Path
from typing import Any

from pyspark import SparkContext


def look(_: object) -> list[str]:
    import pyspark

    return [pyspark.__version__, sys.prefix]


spark: Any = SparkContext()
shuffled = spark.parallelize([0, 1], 2).map(lambda n: (0, n)).reduceByKey(max, 1)
seen = {"driver": look(None), "executor": shuffled.map(look).first(), "settings": dict(spark.getConf().getAll())}
seen["classPath"] = spark._jvm.System.getProperty("java.class.path").split(":")
print(json.dumps(seen), flush=True)
while sys.argv[1:] and not Path(sys.argv[1], "go").exists():
    time.sleep(0.05)
