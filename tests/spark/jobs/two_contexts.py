"""Stops its context and starts another, as notebooks and test suites do."""

from pyspark import SparkContext

for limit in (10, 100):
    with SparkContext() as spark:
        print(spark.range(limit, numSlices=2).sum())
