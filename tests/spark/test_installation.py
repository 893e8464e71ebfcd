"""Where Spark is installed, and how its host is set up."""

import json
import os
import shutil
import socket
import sys
import venv
from pathlib import Path

import pytest
import requests

from conftest import running_cluster
from harness import ADAPTER, JOBS, REMAINDERS, SPARK_HOME, STOKE, Cluster, executors, output_of, run, version_of
from test_releases import pretended

QUICK = ("--executors=1", "--env=JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1", "--env=PYTHONWARNINGS=ignore")


def test_stoke_in_a_python_environment_uses_its_pyspark_and_its_python(tmp_path: Path) -> None:
    prefix = tmp_path / "environment"
    venv.create(prefix, symlinks=True)
    for file in (STOKE, ADAPTER):
        shutil.copy(file, prefix / "bin")
    (prefix / f"lib/python3.{sys.version_info.minor}/site-packages/pyspark").symlink_to(SPARK_HOME)
    bare = {name: os.environ[name] for name in ("PATH", "JAVA_HOME") if name in os.environ}
    seen = json.loads(output_of(run(prefix / "bin/stoke", "run", *QUICK, JOBS / "surroundings.py", env=bare)))
    assert seen["driver"] == seen["executor"] == [version_of(SPARK_HOME), str(prefix)]


def test_sparks_conf_folder_is_honoured_below_the_applications_settings(cluster: Cluster, tmp_path: Path) -> None:
    (tmp_path / "spark-env.sh").write_text("SPARK_DIST_CLASSPATH=/hadoop.jar\n")
    defaults = ["spark.site ours", "spark.both site", "spark.driver.extraClassPath /site.jar", "spark.last é"]
    (tmp_path / "spark-defaults.conf").write_text("\n".join(defaults))
    options = [f"--env=SPARK_CONF_DIR={tmp_path}", "--executors=1", "--conf=spark.both=own"]
    options += ["--conf=spark.executor.memory=512m", "--conf=spark.kubernetes.memoryOverheadFactor=1"]
    app = cluster.submit(*options, JOBS / "surroundings.py")
    assert [executor["resources"]["memory"] for executor in executors(cluster.ended(app), None)] == ["1Gi"]
    seen = json.loads(cluster.log(app))
    assert [seen["settings"][f"spark.{name}"] for name in ("site", "both", "last")] == ["ours", "own", "é"]
    assert {"/site.jar", "/hadoop.jar"} <= set(seen["classPath"])
    assert "has no effect" not in cluster.log(app, "stderr")


def test_executors_with_another_release_than_their_driver_say_so(
    cluster: Cluster, remainders: Path, tmp_path: Path
) -> None:
    setting = f"--conf=spark.executorEnv.SPARK_HOME={pretended(tmp_path, 'spark-core_2.12-3.4.4.jar')}"
    reason = cluster.ended(cluster.submit("--runtime=spark", "--executors=1", setting, remainders), "failed")["reason"]
    assert f"the driver runs Spark {version_of(SPARK_HOME).rsplit('.', 1)[0]} for Scala 2.1" in reason
    assert "holds Spark 3.4 for Scala 2.12" in reason


def test_a_job_runs_on_nodes_with_ipv6_addresses(remainders: Path, tmp_path: Path) -> None:
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with running_cluster(tmp_path, "[::1]") as cluster:
        app = cluster.submit("--runtime=spark", "--executors=2", remainders, "--", tmp_path)
        route = f"applications/{app}/history"
        cluster.when(app, lambda _: len(list(tmp_path.glob("began-*"))) == 2 and cluster.get(route).get("uiUrl"))
        address = cluster.get(route)["uiUrl"]
        assert address.startswith("http://[::1]:")
        assert requests.get(f"{address}/api/v1/version", timeout=60).ok
        (tmp_path / "go").touch()
        cluster.ended(app)
        assert cluster.log(app) == REMAINDERS
