"""Spark's own clients, with the driver outside the cluster."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import ADAPTER, PATIENCE, REMAINDERS, SPARK_HOME, Cluster, eventually, executors, output_of, run


def client(program: str, cluster: Cluster, *args: str | Path) -> list[str | Path]:
    master = cluster.url.replace("http", "spark-stoke")
    return [SPARK_HOME / "bin" / program, "--master", master, "--driver-class-path", ADAPTER, *args]


def environment(cluster: Cluster) -> dict[str, str]:
    return {
        **cluster.env,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "STOKE_URL": "",
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1",
    }


def newest(cluster: Cluster) -> str:
    return str(cluster.get("applications")["items"][0]["id"])


@contextmanager
def held_job(cluster: Cluster, remainders: Path, gate: Path) -> Iterator[subprocess.Popen[bytes]]:
    command = client("spark-submit", cluster, "--conf", "spark.executor.instances=1", remainders, gate)
    with (gate / "log").open("w") as log, subprocess.Popen(command, env=environment(cluster), stderr=log) as driver:
        try:
            eventually("a task to begin", lambda: list(gate.glob("began-*")) or driver.poll() is not None)
            assert driver.poll() is None, (gate / "log").read_text()
            yield driver
        finally:
            driver.kill()


def test_spark_submit_runs_a_job(cluster: Cluster, remainders: Path) -> None:
    options = ["--name", "sums", "--executor-memory", "512m", "--conf", "spark.executor.instances=2"]
    options += ["--conf", "spark.authenticate=true", "--conf", "spark.authenticate.secret=ours"]
    options += ["--conf", "spark.shuffle.service.enabled=true"]
    assert (
        output_of(run(*client("spark-submit", cluster, *options, remainders), env=environment(cluster))) == REMAINDERS
    )
    app = cluster.ended(newest(cluster))
    assert app["name"] == "sums"
    assert [executor["resources"]["memory"] for executor in executors(app, "ended")] == ["896Mi"] * 2


def test_the_pyspark_shell_works(cluster: Cluster) -> None:
    shell = client("pyspark", cluster, "--conf", "spark.executor.instances=1")
    interactive = {**environment(cluster), "PYSPARK_DRIVER_PYTHON_OPTS": "-i"}
    # The shell of PyPI's Spark expects that pip has installed it into the Python on PATH.
    interactive["PYTHONPATH"] = str(SPARK_HOME / "python/lib/pyspark.zip")
    assert "sum=4950" in output_of(run(*shell, env=interactive, input="print(f'sum={sc.range(100).sum()}')\n"))
    assert executors(cluster.ended(newest(cluster)), "ended")


def test_executors_go_when_their_driver_is_killed(cluster: Cluster, remainders: Path, tmp_path: Path) -> None:
    with held_job(cluster, remainders, tmp_path) as driver:
        driver.kill()
    app = cluster.ended(newest(cluster), "failed")
    assert "no heartbeat" in app["reason"]
    assert not any(Path(f"/proc/{executor['pid']}").exists() for executor in executors(app, None) if executor["pid"])


def test_cancelling_the_application_fails_its_driver(cluster: Cluster, remainders: Path, tmp_path: Path) -> None:
    with held_job(cluster, remainders, tmp_path) as driver:
        output_of(cluster.stoke("cancel", newest(cluster)))
        assert driver.wait(PATIENCE) == 1
    assert "it was cancelled" in (tmp_path / "log").read_text()
    cluster.ended(newest(cluster), "cancelled")


def test_a_missing_token_and_a_wrong_queue_are_named(cluster: Cluster, remainders: Path) -> None:
    command = client("spark-submit", cluster, "--conf", "spark.stokehold.queue=nowhere", remainders)
    assert 'there is no queue "nowhere"' in run(*command, env=environment(cluster)).stderr
    assert "set STOKE_TOKEN" in run(*command, env={**environment(cluster), "STOKE_TOKEN": ""}).stderr
