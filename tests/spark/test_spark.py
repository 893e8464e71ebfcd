"""The runtime `spark`, with the driver in a container."""

import json
import os
import signal
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
import requests

from harness import FRAMES, JOBS, REMAINDERS, STOKE, Cluster, Json, executors, output_of, run

SPARK = ("--runtime", "spark")


def busy(app: Json, gate: Path) -> list[Json]:
    """The executors that hold a reducer of Remainders."""
    return [executor for executor in executors(app) if (gate / f"began-{executor['id']}").exists()]


def test_a_jar_a_pyspark_job_and_a_rust_application_share_a_queue(
    cluster: Cluster, remainders: Path, tmp_path: Path
) -> None:
    rust = cluster.submit("--executors", "2", "--example", "tasks", "--", "1000000000", "2")
    jar = cluster.submit(*SPARK, "--executors", "2", remainders, "--", tmp_path)
    python = cluster.submit("--executors", "1", JOBS / "frames.py", "--", tmp_path)
    cluster.when(python, lambda _: cluster.log(python) == FRAMES)
    cluster.when(jar, lambda app: len(busy(app, tmp_path)) == 2)
    for app, count in [(rust, 2), (jar, 2), (python, 1)]:
        shown, table = cluster.status(app), output_of(cluster.stoke("status", app))
        assert (shown["queue"], len(executors(shown))) == ("default", count)
        assert all(executor["id"] in table for executor in executors(shown))
    assert {container["resources"]["memory"] for container in cluster.status(jar)["containers"]} == {"1408Mi"}
    cluster.stoke("cancel", rust)

    (tmp_path / "words").write_text("fire steam fire")
    words = cluster.stoke("run", "--executors", "2", "--example", "wordcount", "--", tmp_path / "words")
    assert output_of(words).startswith("distinct=2 total=3\n")
    (tmp_path / "go").touch()
    assert len(executors(cluster.ended(jar), None)) == 2, "an executor that was told to stop was replaced"
    assert cluster.log(jar) == REMAINDERS
    cluster.ended(python)


def test_a_killed_executor_is_replaced_and_costs_its_tasks_no_try(
    cluster: Cluster, remainders: Path, tmp_path: Path
) -> None:
    app = cluster.submit(*SPARK, "--executors", "2", "--conf", "spark.task.maxFailures=1", remainders, "--", tmp_path)
    victim = busy(cluster.when(app, lambda shown: len(busy(shown, tmp_path)) == 2), tmp_path)[0]
    os.kill(victim["pid"], signal.SIGKILL)
    cluster.when(app, lambda shown: len(executors(shown, None)) == 3)
    (tmp_path / "go").touch()
    cluster.ended(app)
    assert cluster.log(app) == REMAINDERS
    assert f"container {victim['id']} on {victim['node']} was killed by signal 9" in cluster.log(app, "stderr")


def test_a_preempted_executor_costs_its_tasks_no_try(cluster: Cluster, remainders: Path, tmp_path: Path) -> None:
    sizes = ["--executors", "1..2", "--executor-cpu", "3", "--conf", "spark.executor.cores=1"]
    app = cluster.submit(*SPARK, *sizes, "--conf", "spark.task.maxFailures=1", remainders, "--", tmp_path)
    cluster.when(app, lambda shown: len(busy(shown, tmp_path)) == 2)
    (tmp_path / "urgent.sh").write_text(f"#!/bin/sh\ntouch {tmp_path}/go\n")
    urgent = cluster.submit("--priority", "9", "--executors", "0", "--driver-cpu", "3", tmp_path / "urgent.sh")
    cluster.ended(urgent)
    reasons = [executor["reason"] for executor in executors(cluster.ended(app), None)]
    assert sum(reason.startswith("was preempted") for reason in reasons) == 1
    assert cluster.log(app) == REMAINDERS
    assert "is decommissioned" in cluster.log(app, "stderr")


def test_executors_come_and_go_with_the_backlog(cluster: Cluster, tmp_path: Path) -> None:
    idle = "spark.dynamicAllocation.executorIdleTimeout=2s"
    app = cluster.submit("--executors", "0..2", "--conf", idle, JOBS / "bursts.py", "--", tmp_path)
    (tmp_path / "burst-0").touch()
    shrunk = cluster.when(app, lambda shown: len(executors(shown, "ended")) == 2)
    assert [executor["reason"] for executor in executors(shrunk, None)] == [
        "was stopped because its driver released it"
    ] * 2
    (tmp_path / "burst-1").touch()
    assert len(executors(cluster.ended(app), None)) == 4
    assert cluster.log(app) == "3\n3\n"


@pytest.mark.parametrize("language", ["java", "python"])
def test_a_failed_job_has_its_exception_in_the_reason(cluster: Cluster, remainders: Path, language: str) -> None:
    job, exception = (remainders, "IllegalStateException") if language == "java" else (JOBS / "frames.py", "ValueError")
    app = cluster.ended(cluster.submit(*SPARK, "--executors", "1", job, "--", "throw"), "failed")
    assert app["exitCode"] == 1
    assert f"{exception}: the boiler burst" in app["reason"]


def test_files_settings_python_dependencies_and_the_event_log_on_a_throw_away_cluster(tmp_path: Path) -> None:
    (tmp_path / "single.py").write_text("NAME = 'a module'")
    with zipfile.ZipFile(tmp_path / "more.zip", "w") as archive:
        archive.writestr("zipped/__init__.py", "NAME = 'a package'")
    (tmp_path / "my data.txt").write_text("coal")
    (tmp_path / "table-7.csv").write_text("ash")
    (tmp_path / "python").write_text(f'#!/bin/sh\nOWN_PYTHON=yes exec "{sys.executable}" "$@"\n')
    (tmp_path / "python").chmod(0o755)
    with tarfile.open(tmp_path / "env.tar.gz", "w:gz") as environment:
        environment.add(tmp_path / "python", "bin/python")
    (tmp_path / "events").mkdir()
    before, note = sorted(tmp_path.iterdir()), 'a\\b "é"\nc=d'

    options = [f"--file={name}" for name in ("single.py", "more.zip", "my data.txt", "table-7.csv", "env.tar.gz")]
    options += [
        "--env=LD_LIBRARY_PATH=/given",
        "--env=PYTHONWARNINGS=ignore",
        "--executor-memory=600m",
        "--env=JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1",
        "--executors=1",
    ]
    settings = {
        "archives": "env.tar.gz#environment,more.zip#unzipped",
        "files": "table-7.csv#table.csv",
        "submit.pyFiles": "more.zip",
        "yarn.appMasterEnv.COLOUR": "red",
        "yarn.maxAppAttempts": "1",
        "executor.extraLibraryPath": "/extra",
        "executor.defaultJavaOptions": "-Dsite=ours",
        "pyspark.python": "./environment/bin/python",
        "note": note,
        "eventLog.enabled": "true",
        "eventLog.dir": "events",
        "eventLog.compress": "false",
        "eventLog.rolling.enabled": "true",
        "kubernetes.namespace": "spark",
    }
    options += [f"--conf=spark.{name}={value}" for name, value in settings.items()]
    done = run(STOKE, "run", *options, JOBS / "dependencies.py", cwd=tmp_path)

    seen = ["a module", "a package", "coal", "ash", "yes", "red", "NAME = 'a package'"]
    secure = {"spark.authenticate": "true", "spark.network.crypto.enabled": "true"}
    expected = {**secure, "spark.note": note, "spark.executor.memory": "600m"}
    assert json.loads(output_of(done)) == {
        "driver": seen,
        "executor": [*seen, "/extra:/given", True],
        "settings": expected,
    }
    assert "spark.yarn.maxAppAttempts has no effect" in done.stderr
    assert "spark.kubernetes.namespace has no effect" in done.stderr
    assert "SparkListenerApplicationEnd" in next(tmp_path.glob("events/*/events_*")).read_text()
    assert sorted(tmp_path.iterdir()) == before


def test_a_driver_may_stop_its_context_and_start_another(cluster: Cluster) -> None:
    app = cluster.submit("--executors", "1", JOBS / "two_contexts.py")
    cluster.ended(app)
    assert cluster.log(app) == "45\n4950\n"
    assert cluster.get(f"applications/{app}/history")["totals"]["jobs"]["succeeded"] == 2


def test_stages_and_the_address_of_sparks_ui_are_reported(cluster: Cluster, remainders: Path, tmp_path: Path) -> None:
    app = cluster.submit(*SPARK, "--executors", "1", "--name", "sums", remainders, "--", tmp_path)
    route = f"applications/{app}/history"
    cluster.when(app, lambda _: [stage["parents"] for stage in cluster.get(route)["running"]] == [[0]])
    assert "sums" in requests.get(cluster.get(route)["uiUrl"] + "/jobs/", timeout=60).text
    (tmp_path / "go").touch()
    cluster.ended(app)
    totals = cluster.get(route)["totals"]
    assert [totals[kind]["succeeded"] for kind in ("jobs", "stages", "tasks")] == [1, 2, 7]
    assert totals["metrics"]["shuffleReadBytes"] == totals["metrics"]["shuffleWrittenBytes"] > 0


def test_a_job_may_turn_authentication_off(cluster: Cluster, remainders: Path) -> None:
    options = ["--executors", "1", "--conf", "spark.authenticate=false"]
    assert output_of(cluster.stoke("run", *SPARK, *options, remainders)) == REMAINDERS


def test_with_no_executors_the_driver_runs_the_tasks(cluster: Cluster, remainders: Path) -> None:
    assert output_of(cluster.stoke("run", *SPARK, "--executors", "0", remainders)) == REMAINDERS
