"""Spark Connect through the manager, from real Jupyter kernels. The servers need Spark 4."""

import json
import os
import re
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc
import pytest
import requests
from jupyter_client.manager import start_new_kernel

from harness import PATIENCE, SPARK_HOME, STOKE, Cluster, Json, eventually, output_of, run, version_of

IS_SPARK_3 = version_of(SPARK_HOME).startswith("3.")
on_spark_4 = pytest.mark.skipif(IS_SPARK_3, reason="Spark Connect's servers need Spark 4")
# These JVMs live for seconds.
SPEC: Json = {"executors": {"max": 1}, "env": {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}}
WORK = """
from pyspark.sql import SparkSession, functions
spark = SparkSession.builder.remote(REMOTE).getOrCreate()
spark.range(1_000_000).withColumn("who", functions.lit(WHO)).createGlobalTempView(WHO)
spark.udf.register("shout", lambda word: word.upper())
frame = spark.sql(f"SELECT id, who FROM global_temp.{WHO}").toPandas()
print(len(frame), frame.id.sum(), spark.sql(f"SELECT shout(who) FROM global_temp.{WHO} LIMIT 1").first()[0])
"""


@dataclass
class Gateway(Cluster):
    """A manager on a port that outlasts its restarts."""

    folder: Path
    stack: ExitStack

    def start(self, name: str, *args: str) -> subprocess.Popen[bytes]:
        log = self.stack.enter_context((self.folder / f"{name}.log").open("a"))
        daemon = subprocess.Popen([STOKE, *args, "--data", name], cwd=self.folder, env=self.env, stderr=log)
        self.stack.enter_context(daemon)
        self.stack.callback(daemon.terminate)
        return daemon

    def start_manager(self) -> None:
        self.manager = self.start("manager", "manager", "--listen", self.address, "--config", "config.json")
        eventually("the manager", lambda: self.stoke("queues").returncode == 0)

    @property
    def address(self) -> str:
        return self.url.removeprefix("http://")

    def configure(self, **connect: object) -> None:
        queues = {"default": {"readers": ["analysts"]}, "research": {}}
        (self.folder / "new.json").write_text(json.dumps({"queues": queues, "connect": {"spec": SPEC, **connect}}))
        (self.folder / "new.json").rename(self.folder / "config.json")

    def user(self, name: str, *options: str) -> str:
        return output_of(self.stoke("token", "create", name, *options)).strip()

    def servers(self) -> list[Json]:
        return list(reversed(self.get("applications")["items"]))


@contextmanager
def gateway_in(folder: Path, *, has_node: bool = True, **connect: object) -> Iterator[Gateway]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{free.getsockname()[1]}"
    with ExitStack() as stack:
        gateway = Gateway(url, os.urandom(16).hex(), folder, stack)
        gateway.configure(**connect)
        gateway.start_manager()
        if has_node:
            gateway.start("one", "agent", "--name", "one", "--cpu", "8", "--memory", "16Gi")
        try:
            yield gateway
        finally:
            gateway.cancel_all()


class Notebook:
    def __init__(self, stack: ExitStack, **names: str) -> None:
        path = os.pathsep.join(map(str, [SPARK_HOME / "python", *SPARK_HOME.glob("python/lib/*.zip")]))
        manager, self.kernel = start_new_kernel(startup_timeout=PATIENCE, env={**os.environ, "PYTHONPATH": path})
        stack.callback(manager.shutdown_kernel, now=True)
        stack.callback(self.kernel.stop_channels)
        self.run(f"globals().update({names!r})")

    def begin(self, code: str) -> None:
        self.cell = self.kernel.execute(code)

    def output(self) -> str:
        printed = ""
        while True:
            message = self.kernel.get_iopub_msg(timeout=PATIENCE)
            content = message["content"] if message["parent_header"].get("msg_id") == self.cell else {}
            assert "traceback" not in content, "\n".join(content["traceback"])
            printed += content["text"] if content.get("name") == "stdout" else ""
            if content.get("execution_state") == "idle":
                return printed

    def run(self, code: str) -> str:
        self.begin(code)
        return self.output()


def refusal(address: str, token: str, *more: tuple[str, str], method: str = "Config") -> tuple[str, str]:
    with grpc.insecure_channel(address) as channel, pytest.raises(grpc.RpcError) as refused:
        call = channel.unary_unary(f"/spark.connect.SparkConnectService/{method}")
        call(b"", metadata=[("authorization", f"Bearer {token}"), *more], timeout=PATIENCE)
    return refused.value.code().name, refused.value.details()


@on_spark_4
def test_two_users_work_apart_and_a_query_lives_through_a_restart(tmp_path: Path) -> None:
    with gateway_in(tmp_path) as gateway, ExitStack() as kernels:
        tokens = {"ann": gateway.user("ann", "--queue", "default"), "bob": gateway.user("bob", "--queue", "research")}
        port = gateway.address.split(":")[1]
        ann = Notebook(kernels, WHO="ann", REMOTE=f"sc://localhost:{port}/;token={tokens['ann']}")
        in_the_clear = f"sc://127.0.0.1:{port}/;authorization=Bearer%20{tokens['bob']};queue=research"
        bob = Notebook(kernels, WHO="bob", REMOTE=in_the_clear)
        for notebook in (ann, bob):
            notebook.begin(WORK)
        assert [ann.output(), bob.output()] == ["1000000 499999500000 ANN\n", "1000000 499999500000 BOB\n"]
        views = "print([view.name for view in spark.catalog.listTables('global_temp')])"
        assert [ann.run(views), bob.run(views)] == ["['ann']\n", "['bob']\n"]
        servers = {server["owner"]: server for server in gateway.servers()}
        assert [servers[name]["queue"] for name in tokens] == ["default", "research"]
        own = f"127.0.0.1:{servers['ann']['containers'][0]['connectPort']}"
        assert refusal(own, tokens["ann"])[0] == "UNAUTHENTICATED"

        held = f"open({str(tmp_path / 'began')!r}, 'w').close()\n"
        held += f"    while not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.1)\n    return word"
        ann.run(f"def held(word):\n    import os, time\n    {held}\nspark.udf.register('held', held)")
        ann.begin("print(spark.sql('SELECT held(who) FROM (SELECT who FROM global_temp.ann LIMIT 1)').first()[0])")
        eventually("the query to begin", (tmp_path / "began").exists)
        gateway.manager.kill()
        gateway.manager.wait()
        gateway.start_manager()
        (tmp_path / "go").touch()
        assert (ann.output(), len(gateway.servers())) == ("ann\n", 2)

        check_sparks_own_pages(gateway, servers["ann"]["id"], stranger=tokens["bob"])
        gateway.configure(idleTimeout="1s")
        for server in servers.values():
            assert gateway.ended(server["id"], "cancelled")["cancelledBy"] == "the idle timeout of 1s"
        assert refusal(gateway.address, tokens["bob"], method="ReleaseSession")[0] == "FAILED_PRECONDITION"
        assert len(gateway.servers()) == 2


def check_sparks_own_pages(gateway: Gateway, app: str, stranger: str) -> None:
    def opened(token: str) -> requests.Response:
        return Cluster(gateway.url, token).http("GET", f"/applications/{app}/ui")

    jobs = opened(gateway.user("cy", "--group", "analysts"))
    assert (opened(stranger).status_code, jobs.status_code) == (403, 200)
    assert jobs.url.endswith("/jobs/") and "Spark Jobs" in jobs.text
    links = set(re.findall(r'(?:href|src)="(\.[^"#?]*)"', jobs.text))
    refused = [link for link in links if not requests.get(jobs.url + link, timeout=30).ok]
    assert len(links) > 10 and refused == ["./../environment/"]
    assert requests.get(jobs.url + "job/kill/?id=0", timeout=30).status_code == 403
    own = gateway.get(f"applications/{app}/history")["uiUrl"]
    for page in ("jobs/", "SQL/", "connect/", "environment/", "api/v1/applications", "metrics/json/"):
        for headers in ({}, {"Authorization": f"Bearer {stranger}"}):
            assert requests.get(f"{own}/{page}", headers=headers, timeout=30).status_code == 403, page


def test_a_call_that_cannot_be_served_says_why(tmp_path: Path) -> None:
    with gateway_in(tmp_path, has_node=False, waitTimeout="1s") as gateway:
        ann, reader = gateway.user("ann", "--queue", "default"), gateway.user("cy", "--group", "analysts")
        wrong = refusal(gateway.address, "wrong")
        assert wrong == ("UNAUTHENTICATED", "the token is not one that this manager accepts")
        assert refusal(gateway.address, reader) == ("PERMISSION_DENIED", "cy may not submit to any queue")
        elsewhere = refusal(gateway.address, ann, ("queue", "research"))
        assert elsewhere == ("INVALID_ARGUMENT", "queue: the token ann may submit only to: default")
        assert gateway.servers() == []
        for _ in range(2):
            code, why = refusal(gateway.address, ann)
            [server] = gateway.servers()
            assert (code, server["state"]) == ("RESOURCE_EXHAUSTED", "queued") and why.endswith(server["reason"])


def test_a_server_that_cannot_start_gives_its_reason(tmp_path: Path) -> None:
    env, expected = ({}, "needs Spark 4") if IS_SPARK_3 else ({"SPARK_HOME": str(tmp_path)}, str(tmp_path))
    with gateway_in(tmp_path, spec={"env": env}) as gateway:
        code, why = refusal(gateway.address, gateway.token)
        assert code == "FAILED_PRECONDITION" and "app-1 has ended" in why and expected in why, why
        assert "its owner's next call starts another" in run(STOKE, "rerun", "app-1", env=gateway.env).stderr
