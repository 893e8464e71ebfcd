"""Runs the Python examples that Spark bundles, unmodified and one at a time, through `stoke run`.

    tests/spark/run [--spark SPARK] examples.py [NAME...]

A name is a path below examples/src/main/python, such as sql/basic.py, or a pattern such as 'ml/*'. All of them take
an hour or more. The python3 on PATH needs numpy, pandas and pyarrow, in versions that this Spark supports.
"""

import fnmatch
import itertools
import shutil
import signal
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from harness import SPARK_HOME, STOKE, version_of

EXAMPLES = SPARK_HOME / "examples/src/main/python"
PATIENCE = 600
OPTIONS = [
    "--executors=1",
    # A stream's receiver holds one slot.
    "--conf=spark.executor.cores=2",
    "--conf=spark.sql.shuffle.partitions=2",
    # These JVMs live for seconds. Their quick compiler makes larger frames, for which ALS needs more stack.
    "--env=JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xss4m",
]
SOCKET = "127.0.0.1 PORT"
ARGUMENTS = {
    "kmeans.py": "data/mllib/kmeans_data.txt 2 0.1",
    "logistic_regression.py": "points 2",
    "pagerank.py": "data/mllib/pagerank_data.txt 2",
    "sort.py": "numbers",
    "wordcount.py": "words",
    "mllib/gaussian_mixture_model.py": "data/mllib/kmeans_data.txt 2",
    "mllib/kmeans.py": "data/mllib/kmeans_data.txt 2",
    "mllib/logistic_regression.py": "points 2",
    "mllib/streaming_linear_regression_example.py": "arriving arriving",
    "mllib/word2vec.py": "words",
    "sql/jdbc.py": "jdbc:derby:memory:example;create=true",
    "sql/streaming/structured_network_wordcount.py": SOCKET,
    "sql/streaming/structured_network_wordcount_session_window.py": SOCKET,
    "sql/streaming/structured_network_wordcount_windowed.py": f"{SOCKET} 10",
    "streaming/hdfs_wordcount.py": "arriving",
    "streaming/network_wordcount.py": SOCKET,
    "streaming/network_wordjoinsentiments.py": SOCKET,
    "streaming/recoverable_network_wordcount.py": f"{SOCKET} checkpoint counts",
    "streaming/sql_network_wordcount.py": SOCKET,
    "streaming/stateful_network_wordcount.py": SOCKET,
}
# A stream never ends. It passes once it has printed a word that it was sent, or else what is given here.
SIGNS = {
    "mllib/streaming_linear_regression_example.py": "runMiniBatchSGD finished",
    "sql/streaming/structured_network_wordcount_session_window.py": "Batch: 2",
    "streaming/network_wordjoinsentiments.py": "Happiest topics",
}
LEFT_OUT = {
    "avro_inputformat.py": "needs a class from Spark's examples jar",
    "ml/cross_validator.py": "draws a fold with only one label when it has two cores, also under local[2]",
    "parquet_inputformat.py": "needs a class from Spark's examples jar",
    "sql/datasource.py": "has mistakes of its own: 3.5's sorts by a missing column, and 4.3's reads JSON as Parquet",
    "sql/streaming/structured_kafka_wordcount.py": "needs a Kafka broker and Spark's connector",
    "sql/streaming/structured_sessionization.py": "asks for an output mode that Spark refuses for session windows",
}


class Talker(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        with suppress(OSError):
            while True:
                self.request.sendall(b"firebox steam\n")
                time.sleep(0.5)


def furnish(folder: Path) -> None:
    """The examples read their data by paths from the top of a Spark distribution, and write beside it."""
    (folder / "data").symlink_to(SPARK_HOME / "data")
    (folder / "arriving").mkdir()
    (folder / "numbers").write_text("3\n1\n2\n")
    (folder / "words").write_text("china tea coal steam\n" * 20)
    (folder / "points").write_text("1" + " 0.5" * 10 + "\n-1" + " -0.5" * 10 + "\n")
    bundled, resources = EXAMPLES.with_name("resources"), folder / "examples/src/main/resources"
    if bundled.exists():
        shutil.copytree(bundled, resources)
    else:
        stand_in_for(resources)


def stand_in_for(resources: Path) -> None:
    """PyPI's Spark lacks the files that the SQL examples read. These have the same columns."""
    import pyarrow.orc
    import pyarrow.parquet

    (resources / "dir1/dir2").mkdir(parents=True)
    for name, text in {
        "people.json": '{"name": "Ada"}\n{"name": "Bo", "age": 17}\n',
        "people.txt": "Ada, 36\nBo, 17\n",
        "people.csv": "name;age;job\nAda;36;stoker\n",
        "people.xml": "<people><person><name>Ada</name><age>36</age></person></people>\n",
        "kv1.txt": "1\x01one\n2\x01two\n",
        "dir1/file3.json": '{"file": "third"}\n',
    }.items():
        (resources / name).write_text(text)
    users = pyarrow.table({"name": ["Ada", "Bo"], "favorite_color": ["red", None], "favorite_numbers": [[1], [2, 3]]})
    pyarrow.parquet.write_table(users, resources / "users.parquet")
    pyarrow.orc.write_table(users, resources / "users.orc")
    for name in ("dir1/file1.parquet", "dir1/dir2/file2.parquet"):
        pyarrow.parquet.write_table(pyarrow.table({"file": [name]}), resources / name)


def passes(name: str, folder: Path, port: int) -> bool:
    furnish(folder)
    arguments = ARGUMENTS.get(name, "").replace("PORT", str(port)).split()
    # A database in memory is seen by only one process.
    options = ["--executors=0", *OPTIONS[1:]] if name == "sql/jdbc.py" else OPTIONS
    if name == "transitive_closure.py":
        # Or each of its joins doubles the number of partitions, up to thousands.
        options = [*options, "--conf=spark.default.parallelism=2"]
    is_endless = ".awaitTermination()" in (EXAMPLES / name).read_text()
    command = [STOKE, "run", *options, str(EXAMPLES / name), "--", *arguments]
    log, deadline = folder / "log", time.monotonic() + PATIENCE
    with log.open("w") as output, subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as stoke:
        try:
            for turn in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
                with suppress(subprocess.TimeoutExpired):
                    return stoke.wait(1) == 0
                if is_endless and SIGNS.get(name, "firebox") in log.read_text(errors="replace"):
                    return True
                if "arriving" in arguments:
                    (folder / "next").write_text("(1.0,[1.0,2.0,3.0]) firebox\n")
                    (folder / "next").rename(folder / f"arriving/{turn}")
            return False
        finally:
            stoke.send_signal(signal.SIGINT)


def main(patterns: list[str]) -> int:
    known = sorted(str(file.relative_to(EXAMPLES)) for file in EXAMPLES.rglob("*.py") if file.name != "__init__.py")
    if unknown := [pattern for pattern in patterns if not fnmatch.filter(known, pattern)]:
        sys.exit(f"{EXAMPLES} has no {', '.join(unknown)}")
    names = dict.fromkeys(name for pattern in patterns for name in fnmatch.filter(known, pattern))
    failures = 0
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Talker) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in names:
            if name in LEFT_OUT:
                print(f"left out {name}: it {LEFT_OUT[name]}", flush=True)
                continue
            folder, start = Path(tempfile.mkdtemp(prefix="spark-example-")), time.monotonic()
            if passes(name, folder, server.server_address[1]):
                print(f"passed {name} in {time.monotonic() - start:.0f} s", flush=True)
                shutil.rmtree(folder)
            else:
                print(f"FAILED {name}: see {folder}/log", flush=True)
                failures += 1
    print(f"Spark {version_of(SPARK_HOME)}: {failures} failed")
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["*"]))
