"""Livy's real clients."""

import asyncio
import functools
import json
import logging
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from livy import LivyBatch, SessionState

from harness import FRAMES, JOBS, REMAINDERS, Cluster, eventually, executors


def test_the_livy_package_submits_polls_reads_logs_and_kills(
    cluster: Cluster, remainders: Path, tmp_path: Path
) -> None:
    auth = ("anyone", cluster.token)
    files = functools.partial(SimpleHTTPRequestHandler, directory=str(JOBS))
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/frames.py"
        batch = LivyBatch.create(cluster.url, url, auth=auth, num_executors=1, executor_memory="512m", name="frames")
        assert batch.wait() == SessionState.SUCCESS
        server.shutdown()
    log = batch.log(0, 10_000)
    assert FRAMES.strip() in log
    assert any("SparkContext" in line for line in log[log.index("stderr: ") :])

    held = LivyBatch.create(cluster.url, cluster.upload(remainders), auth=auth, args=[str(tmp_path)], num_executors=1)
    eventually("a task to begin", lambda: list(tmp_path.glob("began-*")))
    assert held.state == SessionState.RUNNING
    assert [listed.batch_id for listed in held.client.list_batches()[:2]] == [held.batch_id, batch.batch_id]
    held.kill()
    assert held.wait() == SessionState.KILLED


def test_the_list_takes_a_slash_and_do_as_names_the_proxy_user(cluster: Cluster, tmp_path: Path) -> None:
    (tmp_path / "who.py").write_text("import os\nprint(os.environ['HADOOP_PROXY_USER'])\n")
    body = {"file": f"local://{tmp_path}/who.py", "proxyUser": "bob"}
    batch = cluster.http("POST", "/batches/?doAs=ann", json=body).json()
    assert cluster.http("GET", "/batches/").json()["sessions"][0]["id"] == batch["id"]
    cluster.ended(batch["appId"])
    assert cluster.http("GET", f"/batches/{batch['id']}/log?from=0&size=2").json()["log"] == ["stdout: ", "ann"]


def test_airflows_hook_submits_polls_reads_logs_and_kills(
    cluster: Cluster,
    remainders: Path,
    tmp_path: Path,
    monkeypatch: pytest.MonkeyPatch,
    caplog: pytest.LogCaptureFixture,
) -> None:
    connection = {"conn_type": "livy", "host": cluster.url, "login": "airflow", "password": cluster.token}
    monkeypatch.setenv("AIRFLOW_CONN_LIVY_DEFAULT", json.dumps(connection))
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    # Importing Airflow reads and writes its home.
    from airflow.providers.apache.livy.hooks.livy import BatchState, LivyAsyncHook, LivyHook

    hook = LivyHook()
    job = {"file": f"local://{remainders}", "class_name": "Remainders", "num_executors": 1, "driver_memory": "1GB"}
    batch = hook.post_batch(**job, conf={"spark.task.maxFailures": 2})
    eventually("the batch to end", lambda: hook.get_batch_state(batch) in hook.TERMINAL_STATES)
    assert hook.get_batch_state(batch) == BatchState.SUCCESS
    assert hook.get_batch(batch)["appId"] == f"app-{batch}"
    assert REMAINDERS.strip() in hook.get_batch_logs(batch, 0, 100)["log"]
    monkeypatch.setattr(hook, "_log", logging.getLogger("hook"), raising=False)
    with caplog.at_level(logging.INFO, "hook"):
        logging.getLogger("hook").addHandler(caplog.handler)
        hook.dump_batch_logs(batch)
    assert cluster.log(f"app-{batch}", "stderr").splitlines()[-1] in caplog.messages
    # What a deferred LivyOperator polls with.
    assert asyncio.run(LivyAsyncHook().get_batch_state(batch))["batch_state"] == BatchState.SUCCESS

    held = hook.post_batch(**job, args=[tmp_path.as_posix()])
    cluster.when(f"app-{held}", executors)
    assert hook.get_batch_state(held) == BatchState.RUNNING
    hook.delete_batch(held)
    eventually("the batch to be killed", lambda: hook.get_batch_state(held) == BatchState.KILLED)
