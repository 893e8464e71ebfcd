"""The operator under a real Airflow: an API server, a scheduler with its workers, and a triggerer."""

import json
import os
import secrets
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
import pytest

from harness import GATED, PATIENCE, TOKEN, Cluster, free_port, listens, plain_environment, script, until
from stokehold import Application

PAGES = "https://pages.example.com"


class Airflow:
    def __init__(self, home: Path, cluster: Cluster) -> None:
        self.home = home
        self.cluster = cluster
        self.port = free_port()
        self.services: dict[str, subprocess.Popen[bytes]] = {}
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{self.port}/api/v2", trust_env=False, timeout=PATIENCE)
        (home / "dags").mkdir()
        (home / "dags/dags.py").write_text(Path(__file__).with_name("dags.py").read_text())
        settings = {
            "core.load_examples": False,
            "core.dags_are_paused_at_creation": False,
            "core.parallelism": 4,
            "core.dagbag_import_timeout": PATIENCE,
            "core.simple_auth_manager_all_admins": True,
            "core.execution_api_server_url": f"http://127.0.0.1:{self.port}/execution/",
            # On a busy machine a writer holds SQLite's lock for longer than the default five seconds.
            "database.sql_alchemy_conn": f"sqlite:///{home}/airflow.db?timeout={PATIENCE}",
            "api.base_url": f"http://127.0.0.1:{self.port}",
            "api_auth.jwt_secret": secrets.token_hex(32),
            "metrics.statsd_on": False,
            "metrics.otel_on": False,
            "traces.otel_on": False,
            "scheduler.task_instance_heartbeat_timeout": 20,
            "scheduler.task_instance_heartbeat_timeout_detection_interval": 2,
            "scheduler.trigger_timeout_check_interval": 2,
            "triggerer.runner_health_check_threshold": PATIENCE,
            "triggerer.triggerer_health_check_threshold": 15,
            "workers.min_heartbeat_interval": 2,
            "workers.execution_api_timeout": 30,
        }
        self.env = plain_environment() | {
            "AIRFLOW_HOME": str(home),
            "GATED_PROGRAM": str(script(home, GATED)),
            "SCARF_ANALYTICS": "false",
            "no_proxy": "127.0.0.1",
            **{f"AIRFLOW__{name.replace('.', '__').upper()}": str(value) for name, value in settings.items()},
        }

    def start(self) -> None:
        self.start_service("db", "migrate")
        assert self.services.pop("db").wait() == 0, (self.home / "db.log").read_text()
        self.start_service("api-server", "--host", "127.0.0.1", "--port", str(self.port))
        self.start_service("scheduler", "--skip-serve-logs")
        self.start_service("triggerer", "--skip-serve-logs")
        subprocess.run(["airflow", "dags", "reserialize"], env=self.env, check=True, stdout=subprocess.DEVNULL)
        until(lambda: self.is_up() and listens(self.port))
        # The first request to the workers' API builds all its versions, and heartbeats must not wait behind that.
        self.call("GET", f"http://127.0.0.1:{self.port}/execution/health")
        self.http.headers["Authorization"] = (
            "Bearer " + self.call("GET", f"http://127.0.0.1:{self.port}/auth/token")["access_token"]
        )
        assert self.call("GET", "importErrors")["import_errors"] == []
        fields = {"host": self.cluster.url, "password": TOKEN, "extra": json.dumps({"page_url": PAGES})}
        self.call("POST", "connections", connection_id="stokehold_default", conn_type="stokehold", **fields)

    def start_service(self, name: str, *options: str) -> None:
        with (self.home / f"{name}.log").open("a") as log:
            command = ["airflow", name, *options]
            self.services[name] = subprocess.Popen(command, env=self.env, stdout=log, stderr=log, process_group=0)

    def is_up(self) -> bool:
        for name, service in self.services.items():
            assert service.poll() is None, (self.home / f"{name}.log").read_text()
        return True

    def descendants(self, name: str) -> dict[int, int]:
        """The parent of each process below a service."""
        table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True)
        parents = {int(pid): int(parent) for pid, parent in map(str.split, table.splitlines())}
        found = [self.services[name].pid]
        for pid in found:
            found += [child for child, parent in parents.items() if parent == pid]
        return {pid: parents[pid] for pid in found[1:]}

    def stop(self) -> None:
        for name, service in self.services.items():
            below = self.descendants(name)
            service.kill()
            for pid in below:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            service.wait()
        self.http.close()

    def call(self, method: str, path: str, **body: Any) -> Any:
        reply = self.http.request(method, path, json=body or None)
        assert reply.is_success, reply.text
        return reply.json()


class Task:
    """The one task of a new DAG run."""

    def __init__(self, airflow: Airflow, dag: str) -> None:
        self.airflow = airflow
        self.dag = dag
        self.run = f"{dag}-{secrets.token_hex(4)}"
        self.gate = airflow.home / f"{self.run}.gate"
        self.path = f"dags/{dag}/dagRuns/{self.run}/taskInstances/job"
        airflow.call(
            "POST", f"dags/{dag}/dagRuns", dag_run_id=self.run, logical_date=None, conf={"gate": str(self.gate)}
        )

    def reaches(self, state: str, try_number: int = 1) -> Any:
        def look() -> Any:
            assert self.airflow.is_up()
            task = self.airflow.call("GET", self.path)
            is_there = (task["state"], task["try_number"]) == (state, try_number)
            assert is_there or task["state"] not in ("success", "failed"), self.log(task["try_number"])
            return is_there and task

        return until(look)

    def log(self, try_number: int = 1) -> str:
        """What the worker and any triggerer wrote."""
        folder = self.airflow.home / f"logs/dag_id={self.dag}/run_id={self.run}/task_id=job"
        return "".join(path.read_text() for path in sorted(folder.glob(f"attempt={try_number}.log*")))

    def waits_at_the_gate(self, try_number: int = 1) -> None:
        until(lambda: self.airflow.is_up() and "[stdout] waiting at the gate" in self.log(try_number))
        if self.dag == "deferring":
            # However slow the scheduler is, it must see the worker leave before the trigger fires.
            left = f"TaskInstanceKey(dag_id='deferring', task_id='job', run_id='{self.run}', try_number={try_number},"
            until(lambda: f"success for task instance {left}" in (self.airflow.home / "scheduler.log").read_text())

    def applications(self) -> list[Application]:
        return list(self.airflow.cluster.client.applications(search=self.run))[::-1]

    def ends(self) -> list[str]:
        return [app.wait(PATIENCE).state for app in self.applications()]

    def clear(self) -> None:
        body = {"dry_run": False, "only_failed": False, "dag_run_id": self.run}
        self.airflow.call("POST", f"dags/{self.dag}/clearTaskInstances", **body)


@pytest.fixture(scope="module")
def airflow(tmp_path_factory: pytest.TempPathFactory, cluster: Cluster) -> Iterator[Airflow]:
    airflow = Airflow(tmp_path_factory.mktemp("airflow"), cluster)
    try:
        airflow.start()
        yield airflow
    finally:
        airflow.stop()


@pytest.fixture(scope="module", autouse=True)
def overdue(airflow: Airflow) -> list[Task]:
    """Started first, so that their time runs out during other tests."""
    return [Task(airflow, "blocking_timeout"), Task(airflow, "deferring_timeout")]


@pytest.fixture
def both(airflow: Airflow) -> list[Task]:
    """A task in each mode. They run side by side, since most of their time is Airflow's pauses."""
    tasks = [Task(airflow, "blocking"), Task(airflow, "deferring")]
    for task in tasks:
        task.waits_at_the_gate()
    return tasks


def test_the_provider_is_registered(airflow: Airflow) -> None:
    assert "stokehold" in [provider["package_name"] for provider in airflow.call("GET", "providers")["providers"]]
    kinds = airflow.call("GET", f"http://127.0.0.1:{airflow.port}/ui/connections/hook_meta")
    (ours,) = (kind for kind in kinds if kind["connection_type"] == "stokehold")
    assert ours["standard_fields"]["password"]["title"] == "Token"


def test_a_task_shows_its_application_retries_after_it_fails_and_then_succeeds(
    airflow: Airflow, both: list[Task]
) -> None:
    both[1].reaches("deferred")
    for task in both:
        links = airflow.call("GET", f"{task.path}/links")["extra_links"]
        assert links == {"Stokehold": f"{PAGES}/applications/{task.applications()[0].id}"}
        task.gate.write_text("3")
    for task in both:
        task.waits_at_the_gate(try_number=2)
        task.gate.write_text("0")
    for task in both:
        task.reaches("success", try_number=2)
        assert task.ends() == ["failed", "succeeded"]
        failed, succeeded = task.applications()
        assert f"{failed.id} failed: " in task.log(1)
        assert task.log(2).count("[stderr] a warning") == task.log(2).count("[stdout] leaving with 0") == 1
        assert airflow.call("GET", f"{task.path}/xcomEntries/return_value")["value"] == succeeded.id


def test_a_task_that_is_marked_failed_cancels_its_application(airflow: Airflow, both: list[Task]) -> None:
    for task in both:
        airflow.call("PATCH", task.path, new_state="failed")
    assert [task.ends() for task in both] == [["cancelled"]] * 2


def test_a_task_that_is_cleared_cancels_its_application_and_starts_another(both: list[Task]) -> None:
    for task in both:
        task.clear()
    for task in both:
        task.waits_at_the_gate(try_number=2)
        task.gate.write_text("0")
    for task in both:
        task.reaches("success", try_number=2)
        assert task.ends() == ["cancelled", "succeeded"]

    # The earlier success does not stand for a task that is cleared afterwards.
    task.clear()
    task.waits_at_the_gate(try_number=3)
    task.gate.write_text("0")
    task.reaches("success", try_number=3)
    assert task.ends() == ["cancelled", "succeeded", "succeeded"]


def test_a_task_that_times_out_cancels_its_application(overdue: list[Task]) -> None:
    for task in overdue:
        task.reaches("failed")
        assert task.ends() == ["cancelled"]


def test_applications_outlive_a_killed_worker_and_restarts_and_are_found_again(
    airflow: Airflow, both: list[Task]
) -> None:
    blocking, deferring = both
    # The worker goes first, or it would report its task's end.
    pid = blocking.reaches("running")["pid"]
    os.kill(airflow.descendants("scheduler")[pid], signal.SIGKILL)
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)

    triggerer = airflow.services.pop("triggerer")
    triggerer.terminate()
    triggerer.wait()
    airflow.start_service("triggerer", "--skip-serve-logs")
    unlucky = Task(airflow, "unlucky")

    until(lambda: deferring.log().count("[stdout] waiting at the gate") == 2)
    for task in (blocking, unlucky):
        task.waits_at_the_gate(try_number=2)
    airflow.cluster.kill_manager()
    airflow.cluster.start_manager()
    for task in (blocking, unlucky, deferring):
        task.gate.write_text("0")
    for task, try_number in [(blocking, 2), (unlucky, 2), (deferring, 1)]:
        task.reaches("success", try_number)
        assert task.ends() == ["succeeded"]
