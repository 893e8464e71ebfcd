"""Runs a job that needs two executors at once, each time that the file "burst-N" appears in its folder."""

import sys
import time
from pathlib import Path

from pyspark import SparkContext

folder = Path(sys.argv[1])


def meet(task: tuple[int, int]) -> int:
    burst, index = task
    (folder / f"task-{burst}-{index}").touch()
    while not (folder / f"task-{burst}-{1 - index}").exists():
        time.sleep(0.05)
    return index + 1


spark = SparkContext()
for burst in range(2):
    while not (folder / f"burst-{burst}").exists():
        time.sleep(0.05)
    print(spark.parallelize([(burst, 0), (burst, 1)], 2).map(meet).sum())
