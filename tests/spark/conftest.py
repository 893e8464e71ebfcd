import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from harness import JOBS, SPARK_HOME, STOKE, Cluster, eventually, output_of, run

CONFIG = """
heartbeatTimeout: 15s
noticeGrace: 2s
preemption: {after: 0s}
defaults:
  # These JVMs live for seconds. PySpark would print Python's warnings among a job's output.
  env:
    JAVA_TOOL_OPTIONS: -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
    PYTHONWARNINGS: ignore
"""


@contextmanager
def running_cluster(folder: Path, host: str = "127.0.0.1") -> Iterator[Cluster]:
    """A manager and two agents on loopback. They offer 4 CPUs each, whatever the machine has."""
    (folder / "config.yaml").write_text(CONFIG)
    with ExitStack() as stack:

        def start(name: str, cluster: Cluster, *args: str) -> None:
            log = stack.enter_context((folder / f"{name}.log").open("w"))
            command = [STOKE, *args, "--data", name]
            # Out of reach of Ctrl-C, so that applications can still be cancelled after it.
            daemon = subprocess.Popen(command, cwd=folder, env=cluster.env, stderr=log, start_new_session=True)
            stack.enter_context(daemon)
            stack.callback(daemon.terminate)

        def addresses() -> list[str]:
            return re.findall(r"listening on (http://[\[\]\d.:]+)", (folder / "manager.log").read_text())

        cluster = Cluster("", os.urandom(16).hex())
        start("manager", cluster, "manager", "--listen", f"{host}:0", "--config", "config.yaml")
        eventually("the manager", addresses)
        cluster.url = addresses()[0]
        for name in ("one", "two"):
            start(name, cluster, "agent", "--name", name, "--cpu", "4", "--memory", "16Gi")
        eventually("two nodes", lambda: len(cluster.get("nodes")["items"]) == 2)
        stack.callback(cluster.clear)
        yield cluster


@pytest.fixture(scope="session")
def daemons(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    with running_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def cluster(daemons: Cluster) -> Iterator[Cluster]:
    yield daemons
    daemons.clear()


def build_jar(source: Path, folder: Path, *options: str, java: str = "11", uses: Path = SPARK_HOME / "jars/*") -> Path:
    classes, jar = folder / "classes", folder / f"{source.stem.lower()}.jar"
    output_of(run("javac", "-proc:none", "--release", java, "-cp", uses, "-d", classes, source))
    output_of(run("jar", "--create", "--file", jar, *options, "-C", classes, "."))
    return jar


@pytest.fixture(scope="session")
def remainders(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return build_jar(JOBS / "Remainders.java", tmp_path_factory.mktemp("jar"), "--main-class", "Remainders")
