"""Spark with its driver and executors as pods. It runs only when it is named: `tests/spark/run pods.py`.

It needs helm, kubectl, and a cluster that is there to be tested, named by SUITE_KUBECONFIG. The cluster must have
Stokehold's image (SUITE_IMAGE) and one with Spark and Python (SUITE_SPARK_IMAGE). With an image of another release
of Spark (SUITE_OTHER_SPARK_IMAGE), it also runs the two at once.
"""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import FRAMES, JOBS, REMAINDERS, SPARK_HOME, Cluster, eventually, executors, output_of, run, version_of

NAMESPACE = f"stokehold-spark-{os.getpid()}"
PLACE = ("--kubeconfig", os.environ["SUITE_KUBECONFIG"], "--namespace", NAMESPACE)
IMAGE = os.environ["SUITE_SPARK_IMAGE"]
SMALL = ("--executor-cpu", "250m", "--executors", "2")


def kubectl(*args: str) -> str:
    return output_of(run("kubectl", *PLACE, *args))


@pytest.fixture(scope="module")
def release() -> Iterator[Cluster]:
    repository, tag = os.environ["SUITE_IMAGE"].rsplit(":", 1)
    values = f"image.repository={repository},queues.default.secrets={{keys,declared}}"
    values += ",controller.enabled=true,controller.sparkOperator=true"
    if "sparkoperator.k8s.io" not in kubectl("get", "crds", "-o=name"):
        kubectl("create", "-f", str(JOBS.parents[1] / "kubernetes/operator-kinds.yaml"))
    with ExitStack() as stack:
        kubectl("create", "namespace", NAMESPACE)
        stack.callback(kubectl, "delete", "namespace", NAMESPACE, "--wait=false")
        kubectl("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted")
        chart = JOBS.parents[2] / "charts/stokehold"
        stack.callback(run, "helm", *PLACE, "uninstall", "r")
        output_of(
            run("helm", *PLACE, "install", "r", chart, "--set", values, f"--set-string=image.tag={tag}", "--wait")
        )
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


def test_pyspark_runs_on_pods_of_each_release_with_room_for_python(release: Cluster) -> None:
    options = ["--env=PYTHONWARNINGS=ignore", "--executor-cpu=250m", "--executors=1", "--executor-memory=2000m"]
    images = filter(None, [IMAGE, os.environ.get("SUITE_OTHER_SPARK_IMAGE")])
    for app in [release.submit("--image", image, *options, JOBS / "frames.py") for image in images]:
        assert [pod["resources"]["memory"] for pod in release.ended(app)["containers"]] == ["1433Mi", "2800Mi"]
        assert release.log(app) == FRAMES


def test_an_image_without_spark_is_told_so(release: Cluster) -> None:
    assert "give an --image that holds Spark" in release.stoke("run", *SMALL, JOBS / "frames.py").stderr


def test_a_spark_application_gets_what_its_fields_say(release: Cluster) -> None:
    kubectl("create", "secret", "generic", "declared", "--from-literal=password=hidden")
    kubectl("create", "configmap", "job", f"--from-file={JOBS}/declared.py", "--from-literal=helper.py=WORD = 'helped'")
    security = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    mounts = [{"name": "shared", "mountPath": "/shared"}]

    def container(name: str, command: str) -> dict[str, object]:
        own = {"name": name, "image": IMAGE, "command": ["sh", "-c", command]}
        return {**own, "volumeMounts": mounts, "securityContext": security}

    def role(name: str) -> dict[str, object]:
        return {
            "coreRequest": "250m",
            "coreLimit": "2",
            "memory": "512m",
            "env": [{"name": "ROLE", "value": name}],
            "envSecretKeyRefs": {"PASSWORD": {"name": "declared", "key": "password"}},
            "configMaps": [{"name": "job", "path": "/job"}],
            "volumeMounts": mounts,
            "initContainers": [container("prepare", "echo ready > /shared/prepared")],
            "sidecars": [container("endless", "trap exit TERM; sleep 3600 & wait")],
        }

    spec = {
        "type": "Python",
        "sparkVersion": version_of(SPARK_HOME),
        "image": IMAGE,
        "mainApplicationFile": "local:///job/declared.py",
        "deps": {"pyFiles": ["local:///job/helper.py"]},
        "sparkConf": {"spark.sql.shuffle.partitions": "7"},
        "hadoopConf": {"team": "data"},
        "volumes": [{"name": "shared", "emptyDir": {}}],
        "driver": role("first"),
        "executor": role("second"),
    }
    head = {"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication", "metadata": {"name": "all"}}
    output_of(run("kubectl", *PLACE, "create", "-f-", input=json.dumps({**head, "spec": spec})))

    def field(of: str, path: str) -> str:
        return kubectl("get", of, f"-o=jsonpath={{{path}}}")

    eventually("its end", lambda: field("sparkapplication/all", ".status.terminationTime"))
    status = json.loads(field("sparkapplication/all", ".status"))
    assert status["applicationState"] == {"state": "COMPLETED"}
    assert list(status["executorState"].values()) == ["COMPLETED"]
    # As the operator's clients do, which wait for the pod and read its log.
    driver = "pod/" + status["driverInfo"]["podName"]
    eventually("its pod's end", lambda: field(driver, ".status.phase") == "Succeeded")
    log = kubectl("logs", driver, "--container=spark-kubernetes-driver")
    assert "driver ['first', 'hidden', 'ready', 'helped'] data 7\n" in log
    assert "executor ['second', 'hidden', 'ready', 'helped']\n" in log
    assert json.loads(field(driver, ".spec.containers[0].resources"))["limits"]["cpu"] == "2"
