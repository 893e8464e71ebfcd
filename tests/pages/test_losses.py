"""Runs that go wrong. What a page says is checked against what the test did."""

import os
import re
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import Locator, Page, expect

from harness import Cluster, Json, until

ROUNDS = 16


def pids(cluster: Cluster, app: str, role: str) -> dict[str, int]:
    containers = cluster.get(f"applications/{app}")["containers"]
    return {c["id"]: c["pid"] for c in containers if c["role"] == role and c["pid"] and c["state"] == "running"}


def rows(cluster: Cluster, app: str, kind: str, query: str = "") -> list[Json]:
    return list(cluster.get(f"applications/{app}/{kind}?limit=1000&{query}")["items"])


def finding(page: Page, title: str) -> Locator:
    return page.locator("#findings li", has=page.get_by_role("link", name=title))


def freeze(cluster: Cluster, app: str, pid: int) -> list[Json]:
    """Waits until the job can go no further without that executor, and gives the tasks that still run."""
    os.kill(pid, signal.SIGSTOP)
    frozen_at = datetime.now(UTC)

    def stands_still() -> list[Json]:
        # A driver reports only news, so its silence shows that the last report still holds.
        history = cluster.get(f"applications/{app}/history")
        assert history["totals"]["jobs"]["running"], "the job has ended too soon"
        silence = datetime.now(UTC) - max(frozen_at, datetime.fromisoformat(history["reportedAt"]))
        return rows(cluster, app, "tasks", "state=running") if silence > timedelta(seconds=2) else []

    return until(stands_still)


def run_briefly(pid: int) -> None:
    """Lets a frozen process work for less time than a task takes."""

    def ticks() -> int:
        return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15]))

    enough = ticks() + 4
    os.kill(pid, signal.SIGCONT)
    until(lambda: ticks() >= enough)


@contextmanager
def held_in_mid_job(cluster: Cluster, app: str) -> Iterator[tuple[Json, Json]]:
    """Gives an executor that is frozen in a task, and one that is idle. The job needs the output of both."""

    def workers(stage: int) -> set[str]:
        return {task["executor"] for task in rows(cluster, app, "tasks", f"state=succeeded&stage={stage}")}

    until(lambda: workers(1) and len(pids(cluster, app, "executor")) == 2)
    latest = rows(cluster, app, "tasks", "state=succeeded")[0]["executor"]
    _, *executors = cluster.get(f"applications/{app}")["containers"]
    busy, idle = sorted(executors, key=lambda executor: executor["id"] != latest)

    def other_is_done(running: list[Json]) -> bool:
        """It may be stuck in a fetch from the frozen executor, or may have had no work so far."""
        stage, executors = running[0]["stage"], {task["executor"] for task in running}
        return executors == {busy["id"]} and idle["id"] in workers(stage) | workers(stage - 1)

    try:
        while not other_is_done(freeze(cluster, app, busy["pid"])):
            run_briefly(busy["pid"])
        yield busy, idle
    finally:
        with suppress(ProcessLookupError):
            os.kill(busy["pid"], signal.SIGCONT)


def start_job(cluster: Cluster) -> str:
    """Each of its containers has a node to itself."""
    cluster.start_agents(3)
    sizes = ["--driver-memory", "4Gi", "--executor-memory", "4Gi"]
    return cluster.pagerank(20_000, ROUNDS, *sizes)


def assert_that_redone_work_is_counted_and_marked(cluster: Cluster, app: str, page: Page) -> None:
    stages = {stage["id"]: stage for stage in rows(cluster, app, "stages")}
    done = sorted(rows(cluster, app, "tasks", "state=succeeded"), key=lambda task: task["id"])
    again = [stage for stage in stages.values() if "redoes" in stage]
    for stage in again:
        ran = {task["partition"] for task in done if task["stage"] == stage["id"]}
        assert (stage["name"], stage["tasks"]["succeeded"]) == (stages[stage["redoes"]]["name"], len(ran))
    read = {parent for stage in stages.values() for parent in stage["parents"]}
    assert len(stages.keys() - read) == 1, "only the last stage feeds no other"

    work = [(stages[task["stage"]].get("redoes", task["stage"]), task["partition"]) for task in done]
    redone = [task for at, task in enumerate(done) if work[at] in work[:at] or "redoes" in stages[task["stage"]]]
    assert redone and redone == [task for task in done if task.get("redone")]
    counts = f"Stages: {len({task['stage'] for task in redone})}; tasks: {len(redone)};"
    expect(finding(page, "Redone")).to_contain_text(re.compile(f"{counts}.* Checkpoint"))
    expect(page.locator(".dag .stage", has_text="redoes")).to_have_count(len(again))

    begun = [task for task in rows(cluster, app, "tasks") if task.get("redone")]
    expect(page.get_by_label("Legend")).to_contain_text(f"Striped: redone, {len(begun)} task")
    striped = page.locator(".timeline a", has=page.locator("rect.redone"))
    expect(striped.first).to_contain_text("redone")
    expect(striped.first.locator(".redone")).to_have_css("fill", re.compile("#stripes"))
    expect(page.locator("pattern#stripes")).to_have_count(1)
    assert 0 < striped.count() <= len(begun)


@pytest.mark.parametrize("is_busy", [True, False], ids=["busy", "idle"])
def test_a_killed_executor_is_named_and_its_work_is_marked_as_redone(
    cluster: Cluster, page: Page, is_busy: bool
) -> None:
    app = start_job(cluster)
    with held_in_mid_job(cluster, app) as (busy, idle):
        victim = busy if is_busy else idle
        cut_short = {t["id"] for t in rows(cluster, app, "tasks", "state=running") if t["executor"] == victim["id"]}
        os.kill(victim["pid"], signal.SIGKILL)
        until(lambda: victim["id"] not in pids(cluster, app, "executor"))
    assert cluster.wait(app) == "succeeded"

    page.goto(f"{cluster.url}/applications/{app}")
    named = f"{victim['id']} was killed by signal 9.* mend what crashed it or what killed it on {victim['node']}"
    expect(finding(page, "Losses")).to_contain_text(re.compile(named))
    assert_that_redone_work_is_counted_and_marked(cluster, app, page)
    failed = rows(cluster, app, "tasks", "state=failed")
    assert bool(cut_short) == is_busy and cut_short == {t["id"] for t in failed if t["executor"] == victim["id"]}
    if is_busy:
        expect(finding(page, "Retries")).to_contain_text(f"{len(failed)} in all. Read their errors, and mend")
        expect(page.get_by_label("Legend")).to_contain_text("Outlined: failed")


def test_a_node_that_dies_in_mid_job_is_named_with_its_executor(cluster: Cluster, page: Page) -> None:
    cluster.kill_manager()
    (cluster.folder / "settings.json").write_text('{"heartbeatTimeout": "6s"}')
    cluster.start_manager()
    app = start_job(cluster)
    with held_in_mid_job(cluster, app) as (victim, _):
        supervisor = int(Path(f"/proc/{victim['pid']}/stat").read_text().rsplit(")", 1)[1].split()[1])
        agent = cluster.agents[int(victim["node"][-1]) - 1]
        agent.kill()
        agent.wait()
        # The executor dies with its supervisor.
        os.kill(supervisor, signal.SIGKILL)
    assert cluster.wait(app) == "succeeded"

    page.goto(f"{cluster.url}/applications/{app}")
    expect(finding(page, "Losses")).to_contain_text(
        re.compile(f"{victim['id']} was lost.* Have {victim['node']} checked")
    )
    assert_that_redone_work_is_counted_and_marked(cluster, app, page)
    page.goto(f"{cluster.url}/nodes")
    expect(page.locator(f"#node-{victim['node']} .state")).to_have_text("lost")


def test_a_drained_executor_is_named_and_is_no_loss(cluster: Cluster, page: Page) -> None:
    app = start_job(cluster)
    with held_in_mid_job(cluster, app) as (victim, _):
        cluster.call("PUT", f"nodes/{victim['node']}/drain")
    assert cluster.wait(app) == "succeeded"
    page.goto(f"{cluster.url}/applications/{app}")
    expect(finding(page, "Preemption")).to_contain_text(re.compile(f"{victim['id']} .* ask for a larger guarantee"))
    expect(finding(page, "Losses")).to_have_count(0)


def test_an_open_page_follows_a_job_through_a_restart_of_the_manager(cluster: Cluster, page: Page) -> None:
    app = start_job(cluster)
    with held_in_mid_job(cluster, app):
        page.goto(f"{cluster.url}/applications/{app}")
        expect(page.locator(".dag .stage.running")).to_have_count(1)
        cluster.kill_manager()
        expect(page.get_by_role("status")).to_contain_text("Cannot reach the manager")
        cluster.start_manager()
    expect(page.locator("h1 .state")).to_have_text("succeeded")
    expect(page.get_by_role("status")).to_be_empty()
    expect(page.locator(".dag .stage.succeeded")).to_have_count(ROUNDS + 2)
    tasks = rows(cluster, app, "tasks", "state=succeeded")
    expect(page.locator("#totals")).to_contain_text(f"Tasks{len(tasks)} / {len(tasks)}")
    for title in ["Losses", "Redone", "Retries"]:
        expect(finding(page, title)).to_have_count(0)
    expect(page.locator(".timeline .redone")).to_have_count(0)


def test_a_job_that_ends_while_the_manager_is_away_has_its_whole_history(cluster: Cluster, page: Page) -> None:
    cluster.start_agents(1)
    app = cluster.pagerank(30_000, 4)
    until(lambda: cluster.get(f"applications/{app}/stages?state=succeeded")["items"])
    executors = pids(cluster, app, "executor").values()
    cluster.kill_manager()

    def ticks() -> list[str]:
        return [tick for pid in executors for tick in Path(f"/proc/{pid}/stat").read_text().split()[13:15]]

    # Only its executors' idleness shows that the job has ended. A driver that gave up on its report would have gone.
    seen, since = ticks(), time.monotonic()
    while time.monotonic() - since < 5:
        time.sleep(0.5)
        seen, before = ticks(), seen
        if sum(map(int, seen)) > sum(map(int, before)) + 2:
            since = time.monotonic()
    cluster.start_manager()
    assert cluster.wait(app) == "succeeded"
    page.goto(f"{cluster.url}/applications/{app}")
    expect(page.locator(".dag .stage.succeeded")).to_have_count(6)
    expect(page.locator(".dag .stage")).to_have_count(6)


def test_a_lost_node_counts_on_neither_side_and_keeps_its_silence(cluster: Cluster, page: Page) -> None:
    cluster.kill_manager()
    (cluster.folder / "settings.json").write_text('{"heartbeatTimeout": "3s"}')
    cluster.start_manager()
    cluster.start_agents()
    app = cluster.submit_script("exec sleep 600", driver={"cpu": 2})
    [driver] = until(lambda: pids(cluster, app, "driver")).values()
    doomed = cluster.get(f"applications/{app}")["containers"][0]["node"]
    other = ({"node-1", "node-2"} - {doomed}).pop()
    try:
        cluster.agents[int(doomed[-1]) - 1].kill()
        page.goto(f"{cluster.url}/nodes")
        expect(page.locator(f"#node-{doomed} .state")).to_have_text("lost")
        expect(page.locator(".tiles div", has_text="CPU booked").locator("dd")).to_have_text("0 / 3")
        cluster.call("PUT", f"nodes/{other}/drain")
        expect(page.locator(f"#node-{other} .state")).to_have_text("drained")

        def silence() -> int:
            return int(next(node for node in cluster.get("nodes")["items"] if node["name"] == doomed)["heartbeatAgeMs"])

        before = silence()
        cluster.kill_manager()
        cluster.start_manager()
        assert silence() > before >= 3000
    finally:
        os.kill(driver, signal.SIGKILL)
        cluster.wait(app)


def test_the_logs_of_a_failed_first_attempt_stay_on_that_attempt(cluster: Cluster, page: Page) -> None:
    cluster.start_agents(1)
    mark = cluster.folder / "tried"
    app = cluster.submit_script(f"test -e {mark} && exec echo second; touch {mark}; echo first; exit 1", maxAttempts=2)
    assert cluster.wait(app) == "succeeded"
    page.goto(f"{cluster.url}/applications/{app}/logs")
    log, chosen = page.get_by_role("log", name="stdout"), page.locator("[aria-label=Attempt] [aria-current]")
    expect(log).to_have_text("second")
    page.get_by_role("link", name="attempt 1").click()
    expect(log).to_have_text("first")
    page.get_by_role("button", name="Show").click()
    expect(page).to_have_url(re.compile("container="))
    expect(chosen).to_have_text("attempt 1")
    page.goto(f"{cluster.url}/applications/{app}/logs?container={app}-1-0")
    expect(log).to_have_text("first")
    expect(chosen).to_have_text("attempt 1")


def test_a_page_says_when_it_is_not_live_and_outlasts_a_proxys_error_page(cluster: Cluster, page: Page) -> None:
    status = page.get_by_role("status")
    page.route("**/*", lambda route: route.fulfill(status=404, content_type="text/html", body="<h1>No backend</h1>"))
    expect(status).to_contain_text("Cannot reach the manager")
    app = cluster.submit_script("true")
    page.unroute("**/*")
    expect(page.locator(f"#{app}")).to_be_visible()
    expect(status).to_be_empty()
    page.get_by_role("heading", name="Applications").select_text()
    expect(status).to_contain_text("paused while text is selected")
