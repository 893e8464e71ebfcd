"""Says what a SparkApplication has given its driver and its executors."""

import os
from pathlib import Path

import helper
from pyspark.sql import SparkSession


def surroundings(_: object) -> list[str]:
    return [os.environ["ROLE"], os.environ["PASSWORD"], Path("/shared/prepared").read_text().strip(), helper.WORD]


spark = SparkSession.builder.getOrCreate()
print("driver", surroundings(None), spark.conf.get("spark.hadoop.team"), spark.conf.get("spark.sql.shuffle.partitions"))
print("executor", spark.sparkContext.parallelize([0], 1).map(surroundings).first())
