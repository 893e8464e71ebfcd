"""Prints what the driver and an executor see of the files, settings and Python that the job was given."""

import importlib
import json
import os
from pathlib import Path

from pyspark import SparkContext, SparkFiles


def look(_: int) -> list[str]:
    modules = [importlib.import_module(name).NAME for name in ("single", "zipped")]
    return [*modules, Path(SparkFiles.get("my data.txt")).read_text(), os.environ["OWN_PYTHON"], os.environ["COLOUR"]]


spark = SparkContext()
executor = spark.parallelize([0], 1).map(look).first()
settings = {name: spark.getConf().get(name) for name in ("spark.authenticate", "spark.note", "spark.executor.memory")}
print(json.dumps({"driver": look(0), "executor": executor, "settings": settings}))
