"""Prints what the driver and an executor see of the files, settings and Python that the job was given."""

import importlib
import json
import os
from pathlib import Path

from pyspark import SparkContext, SparkFiles


def look() -> list[object]:
    modules = [importlib.import_module(name).NAME for name in ("single", "zipped")]
    files = [Path(SparkFiles.get(name)).read_text() for name in ("my data.txt", "table.csv")]
    unzipped = Path(os.environ["STOKE_FILES"], "unzipped/zipped/__init__.py").read_text()
    return [*modules, *files, os.environ["OWN_PYTHON"], os.environ["COLOUR"], unzipped]


def look_in_executor(_: int) -> list[object]:
    return [*look(), os.environ["LD_LIBRARY_PATH"], "-Dsite=ours" in os.environ["SPARK_EXECUTOR_OPTS"]]


spark = SparkContext()
executor = spark.parallelize([0], 1).map(look_in_executor).first()
names = ("spark.authenticate", "spark.network.crypto.enabled", "spark.note", "spark.executor.memory")
settings = {name: spark.getConf().get(name) for name in names}
print(json.dumps({"driver": look(), "executor": executor, "settings": settings}))
