"""`toPandas` on a million rows, through the manager and straight from the same Spark Connect server, in turns."""

import hashlib
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

from bench import PROJECT, Bench, BenchmarkError, duration, in_turns, note, prepare
from stores import Manager

ROWS = 1_000_000
# The JVM compiles its hot code during the first few.
WARM_UPS = 8


def beside_direct(bench: Bench) -> Iterator[list[str]]:
    prepare(["mvn", "--quiet", "--file", PROJECT / "spark-adapter", "package", "-Dmaven.test.skip"])
    os.environ["STOKE_SPARK_ADAPTER"] = str(PROJECT / "spark-adapter/target/stokehold-spark.jar")
    python = Path(os.environ["SPARK_HOME"], "python")
    sys.path += map(str, [python, *python.glob("lib/*.zip")])
    builder = import_module("pyspark.sql").SparkSession.builder
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=bench.folder)))
        (scratch / "settings.yaml").write_text("connect: {spec: {executors: {min: 1, max: 1}, executor: {cpu: 2}}}")
        manager = Manager(bench, scratch / "cluster", ["--config", str(scratch / "settings.yaml")], stack)
        stack.callback(manager.cancel, "app-1")
        note("gateway: starting a server")
        through = builder.remote(f"sc://localhost:{manager.api.port}/;token={manager.api.token}").create()
        stack.callback(through.stop)
        # A server's owner can run code in it, and so can work out its token.
        secret = through.sql("SELECT reflect('java.lang.System', 'getenv', 'STOKE_APP_SECRET')").first()[0]
        token = hashlib.sha256(f"connect {secret}".encode()).hexdigest()
        port = manager.api.call("GET", "applications/app-1")["containers"][0]["connectPort"]
        direct = builder.remote(f"sc://localhost:{port}/;token={token}").create()
        stack.callback(direct.stop)
        rows = int(ROWS * bench.scale)
        sessions = {"through": through, "direct": direct}
        seconds = in_turns(sessions, WARM_UPS + bench.runs, lambda way: time_frame(sessions[way], rows)).values()
        note(f"seconds through the gateway and direct: {[[round(one, 3) for one in taken] for taken in seconds]}")
        times = [median(taken[WARM_UPS:]) for taken in seconds]
        yield [f"{rows:,} rows of three columns", *map(duration, times), f"{times[0] / times[1]:.2f}"]


def time_frame(spark: Any, rows: int) -> float:
    start = time.perf_counter()
    frame = spark.sql(f"SELECT id, id / 7 AS share, concat('row ', id) AS name FROM range({rows})").toPandas()
    seconds = time.perf_counter() - start
    if frame.id.sum() != rows * (rows - 1) // 2:
        raise BenchmarkError("the frame came back changed")
    return seconds
