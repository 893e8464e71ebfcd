"""One adapter for every release of Spark. This file is also the short check of a release."""

import json
import os
from pathlib import Path

import pytest

from harness import ADAPTER, JOBS, REMAINDERS, SPARK_HOME, Cluster, output_of, run, version_of


def pretended(folder: Path, jar: str) -> Path:
    """What looks like a Spark until it is started."""
    for name in (f"jars/{jar}", "bin/spark-submit", "bin/spark-class"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch(0o755)
    return folder


def test_every_call_and_override_of_the_adapter_links() -> None:
    class_path = f"{ADAPTER}:{SPARK_HOME}/jars/*"
    # Only a Connect server loads it, and that needs Spark 4.
    left_out = ["stokehold/spark/PageGuard.class"] if version_of(SPARK_HOME).startswith("3.") else []
    check = run("java", "-XX:TieredStopAtLevel=1", "-cp", class_path, JOBS / "Links.java", ADAPTER, *left_out)
    assert output_of(check) == ""


def test_an_unsupported_release_is_named_before_it_starts(cluster: Cluster, tmp_path: Path) -> None:
    home = pretended(tmp_path, "spark-core_2.12-3.4.4.jar")
    app = cluster.ended(cluster.submit(f"--env=SPARK_HOME={home}", JOBS / "frames.py"), "failed")
    assert "holds Spark 3.4, and Stokehold runs Spark 3.5 and 4.x" in app["reason"]
    assert len(app["containers"]) == 1


def test_a_jar_runs_and_its_stages_are_reported(cluster: Cluster, remainders: Path) -> None:
    app = cluster.submit("--runtime=spark", "--executors=1", remainders)
    cluster.ended(app)
    assert cluster.log(app) == REMAINDERS
    totals = cluster.get(f"applications/{app}/history")["totals"]
    assert [totals[kind]["succeeded"] for kind in ("jobs", "stages", "tasks")] == [1, 2, 7]


def test_two_releases_run_at_once_in_one_cluster(cluster: Cluster, tmp_path: Path) -> None:
    other = os.environ.get("SUITE_OTHER_SPARK_HOME") or pytest.skip("needs a second Spark: give --beside")
    versions = {home: version_of(home) for home in (SPARK_HOME, Path(other))}
    assert len(set(versions.values())) == 2, "--beside names the same version"
    job = ("--executors=1", JOBS / "surroundings.py", "--", tmp_path)
    apps = {cluster.submit(f"--env=SPARK_HOME={home}", *job): version for home, version in versions.items()}
    for app, version in apps.items():
        cluster.when(app, lambda shown: cluster.log(shown["id"]).endswith("\n"))
        seen = json.loads(cluster.log(app))
        assert [seen["driver"][0], seen["executor"][0]] == [version] * 2
    assert [cluster.status(app)["state"] for app in apps] == ["running"] * 2
    (tmp_path / "go").touch()
    for app in apps:
        cluster.ended(app)
