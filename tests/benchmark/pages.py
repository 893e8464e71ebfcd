"""How long the manager takes to serve each page, with 10,000 applications and for a job of 25,000 tasks."""

import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from bench import Bench, BenchmarkError, duration, note
from stores import Manager

APPLICATIONS = 10_000
TASKS = 25_000
LISTS = ["", "?state=failed", "?search=job-7", "?label=team%3D3&after=app-5000", "nodes", "queues", "schedules"]
LISTS += ["usage", "usage?by=label:run", "audit", "audit?action=cancel&queue=default"]
TABS = ["", "/jobs", "/jobs/0", "/stages", "/stages/0", "/tasks", "/tasks?order=longest", "/executors", "/events"]
TABS += ["/logs", "/usage", "/spec"]


def served(bench: Bench) -> Iterator[list[str]]:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=bench.folder)))
        manager = Manager(bench, scratch / "cluster", [], stack)
        note("pages: filling the manager")
        fill(manager, int(APPLICATIONS * bench.scale))
        app = report_tasks(manager, int(TASKS * bench.scale))
        stack.callback(manager.cancel, app)
        for path in LISTS + [f"applications/{app}{tab}" for tab in TABS]:
            times = [time_page(manager, path) for _ in range(bench.runs)]
            yield [f"`/{path.replace(app, 'ID')}`", duration(median(times)), duration(max(times))]


def fill(manager: Manager, count: int) -> None:
    """Each has labels of its own, and so a row of its own in the usage. None fits a node, so none has to run."""
    artifact = manager.api.call("POST", "artifacts", "#!/bin/sh\n")["id"]
    for number in range(count):
        labels = {"team": str(number % 10), "run": str(number)}
        spec = {"artifact": artifact, "name": f"job-{number % 100}", "labels": labels, "driver": {"cpu": 100}}
        app = manager.api.call("POST", "applications", json.dumps(spec))["id"]
        manager.api.call("POST", f"applications/{app}/cancel")


def report_tasks(manager: Manager, count: int) -> str:
    """The library would merge short tasks into few rows, so a script lends its token for a row for each task."""
    artifact = manager.api.call("POST", "artifacts", '#!/bin/sh\necho "$STOKE_TOKEN"; exec sleep 3600\n')["id"]
    spec = {"artifact": artifact, "name": "job-7", "executors": {"max": 0}}
    app = str(manager.api.call("POST", "applications", json.dumps(spec))["id"])
    while not (token := manager.api.send_request("GET", f"applications/{app}/logs").read().decode().strip()):
        time.sleep(0.05)

    def span(first: float, last: float) -> dict[str, object]:
        start, end = (time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1.7e9 + at)) for at in (first, last))
        return {"state": "succeeded", "startedAt": start, "endedAt": end}

    counts, one = {"total": count, "succeeded": count}, {"total": 1, "succeeded": 1}
    job = {"id": 0, "name": "count at src/main.rs:7", "tasks": counts} | span(0, count // 50 + 3)
    whole = {"totals": {"jobs": one, "stages": one, "tasks": counts}, "jobs": [job], "stages": [job | {"job": 0}]}
    own, manager.api.token = manager.api.token, token
    for first in range(0, count, 5000):
        tasks = [
            {"id": n, "stage": 0, "partition": n, "executor": f"{app}-1-{n % 50 + 1}"} | span(n // 50, n // 50 + n % 3)
            for n in range(first, min(first + 5000, count))
        ]
        report = json.dumps(whole | {"sequence": first + 1, "tasks": tasks})
        manager.api.send_request("POST", f"applications/{app}/history", report).read()
    manager.api.token = own
    return app


def time_page(manager: Manager, path: str) -> float:
    start = time.perf_counter()
    manager.api.request("GET", f"/{path}", headers={"Authorization": f"Bearer {manager.api.token}"})
    response = manager.api.getresponse()
    if not response.read().rstrip().endswith(b"</html>") or response.status != 200:
        raise BenchmarkError(f"/{path} answered {response.status}")
    return time.perf_counter() - start
