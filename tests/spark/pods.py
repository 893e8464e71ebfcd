"""Spark with its driver and executors as pods. It runs only when it is named: `tests/spark/run pods.py`.

It needs helm, kubectl, and a cluster that is there to be tested, named by SUITE_KUBECONFIG. The cluster must have
Stokehold's image (SUITE_IMAGE) and one with Spark and Python (SUITE_SPARK_IMAGE).
"""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import FRAMES, JOBS, REMAINDERS, Cluster, executors, output_of, run

NAMESPACE = f"stokehold-spark-{os.getpid()}"
PLACE = ("--kubeconfig", os.environ["SUITE_KUBECONFIG"], "--namespace", NAMESPACE)
IMAGE = os.environ["SUITE_SPARK_IMAGE"]
SMALL = ("--executor-cpu", "250m", "--executors", "2")


def kubectl(*args: str) -> str:
    return output_of(run("kubectl", *PLACE, *args))


@pytest.fixture(scope="module")
def release() -> Iterator[Cluster]:
    repository, tag = os.environ["SUITE_IMAGE"].rsplit(":", 1)
    values = f"image.repository={repository},image.tag={tag},queues.default.secrets={{keys}}"
    with ExitStack() as stack:
        kubectl("create", "namespace", NAMESPACE)
        stack.callback(kubectl, "delete", "namespace", NAMESPACE, "--wait=false")
        kubectl("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted")
        chart = JOBS.parents[2] / "charts/stokehold"
        stack.callback(run, "helm", *PLACE, "uninstall", "r")
        output_of(run("helm", *PLACE, "install", "r", chart, "--set-string", values, "--wait"))
        command = ["kubectl", *PLACE, "port-forward", "service/r", ":7337"]
        forward = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(forward.terminate)
        assert forward.stdout
        address = forward.stdout.readline().split()[2]
        cluster = Cluster(
            f"http://{address}", kubectl("get", "secret", "r", "-o=go-template={{base64decode .data.token}}")
        )
        stack.callback(cluster.cancel_all)
        yield cluster


def test_a_jar_runs_on_pods_that_sparks_settings_shape_and_survives_losing_one(
    release: Cluster, remainders: Path
) -> None:
    kubectl("create", "secret", "generic", "keys", "--from-literal=password=hidden")
    settings = [f"container.image={IMAGE}", "executor.secretKeyRef.PASSWORD=keys:password", "executor.label.team=data"]
    options = [f"--conf=spark.kubernetes.{setting}" for setting in settings] + ["--conf=spark.task.maxFailures=1"]
    app = release.submit("--runtime=spark", *SMALL, *options, remainders, "--", "/stokehold")

    def in_pod(executor: dict[str, str], command: str) -> str:
        return run("kubectl", *PLACE, "exec", executor["pod"], "--", "sh", "-c", command).stdout

    shown = release.when(
        app, lambda app: [in_pod(e, "cat /stokehold/began-*") != "" for e in executors(app)] == [True] * 2
    )
    victim, other = executors(shown)
    pods = json.loads(kubectl("get", "pods", "-l", "team=data,app.kubernetes.io/component=executor", "-o=json"))[
        "items"
    ]
    assert [pod["spec"]["containers"][0]["image"] for pod in pods] == [IMAGE] * 2
    assert in_pod(other, "echo $PASSWORD") == "hidden\n"
    kubectl("delete", "pod", victim["pod"])
    for executor in executors(release.when(app, lambda app: victim not in executors(app) and len(executors(app)) == 2)):
        in_pod(executor, "touch /stokehold/go")
    release.ended(app)
    assert release.log(app) == REMAINDERS


def test_a_pyspark_job_runs_on_pods(release: Cluster) -> None:
    options = ["--image", IMAGE, "--env=PYTHONWARNINGS=ignore", *SMALL]
    assert output_of(release.stoke("run", *options, JOBS / "frames.py")) == FRAMES


def test_an_image_without_spark_is_told_so(release: Cluster) -> None:
    assert "give an --image that holds Spark" in release.stoke("run", *SMALL, JOBS / "frames.py").stderr
