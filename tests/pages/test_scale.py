"""Large applications and long lists stay small. `-s` shows the figures."""

import time
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import Page, expect

from harness import TOKEN, Cluster, ScriptedDriver, at, session

MAX_HISTORY = 48 << 20
MAX_PAGE = 1 << 20


def stay_small(page: Page, cluster: Cluster, *paths: str) -> None:
    """The time to the first frame is printed, and not judged."""
    for path in paths:
        page.goto("about:blank")
        started = time.monotonic()
        response = page.goto(f"{cluster.url}/{path}")
        page.evaluate("new Promise(requestAnimationFrame)")
        seconds = time.monotonic() - started
        assert response and response.ok
        print(f"/{path} has {len(response.body()):,} bytes and opened in {seconds:.2f} s")
        assert len(response.body()) < MAX_PAGE


def history_size(cluster: Cluster, app: str) -> int:
    size = (cluster.folder / "manager/logs" / app / "history.sqlite").stat().st_size
    print(f"the history takes {size / 2**20:.1f} MiB")
    return size


def test_a_real_job_of_100_000_tasks(cluster: Cluster, page: Page) -> None:
    cluster.start_agents()
    app = cluster.submit("--example", "tasks", "--executors", "2", "--", "1", "100000")
    page.goto("about:blank")
    assert cluster.wait(app) == "succeeded"
    assert history_size(cluster, app) < MAX_HISTORY
    stay_small(page, cluster, *(f"applications/{app}{tab}" for tab in ["/jobs/0", "/stages/0", "/tasks", ""]))
    expect(page.locator("#totals")).to_contain_text("Tasks100,000 / 100,000")


def test_50_000_jobs_and_100_000_tasks_of_a_driver_that_leaves_nothing_out(cluster: Cluster, page: Page) -> None:
    cluster.start_agents(1)
    driver = ScriptedDriver(cluster)
    page.goto("about:blank")
    for first in range(0, 50_000, 2500):
        common = {"name": "count at src/main.rs:7", "state": "succeeded"}
        jobs = [common | {"id": n, "startedAt": at(n), "endedAt": at(n + 0.9)} for n in range(first, first + 2500)]
        stages = [job | {"job": job["id"]} for job in jobs]
        tasks = [
            job | {"id": 2 * n + half, "stage": n, "partition": half, "executor": f"{driver.id}-1-{half}"}
            for n, job in enumerate(jobs, first)
            for half in (0, 1)
        ]
        totals = {"jobs": {"total": first + 2500, "succeeded": first + 2500}}
        assert driver.report(totals=totals, jobs=jobs, stages=stages, tasks=tasks).ok
        if first == 25_000:
            halfway = history_size(cluster, driver.id)
    assert history_size(cluster, driver.id) < min(halfway * 1.1, MAX_HISTORY)
    assert driver.report(tasks=tasks + tasks[:1]).json()["field"] == "tasks"
    tabs = ["", "/jobs/49999", "/stages", "/stages/49999", "/tasks", "/jobs"]
    stay_small(page, cluster, *(f"applications/{driver.id}{tab}" for tab in tabs))
    expect(page.locator(".note")).to_contain_text("2,000 of 50,000 jobs are kept")


def test_a_list_of_10_000_applications(cluster: Cluster, page: Page) -> None:
    artifact = cluster.call("POST", "artifacts", data=b"#!/bin/sh\n")["id"]
    page.goto("about:blank")

    def submit(first: int) -> None:
        http = session(TOKEN)
        for number in range(first, first + 250):
            assert http.post(
                f"{cluster.url}/api/v1/applications", json={"artifact": artifact, "name": f"n{number}."}
            ).ok

    with ThreadPoolExecutor(40) as pool:
        list(pool.map(submit, range(0, 10_000, 250)))
    stay_small(page, cluster, "", "?state=failed", "?queue=default&after=app-60", "?search=n7.")
    expect(page.locator("tbody tr")).to_have_count(1)
