"""What somebody in a browser sees of running, failed and cancelled applications."""

import os
import signal
from datetime import datetime

from playwright.sync_api import Page, expect

from harness import Cluster, ScriptedDriver, at, until


def tab(page: Page, name: str) -> None:
    page.get_by_role("navigation", name="Application").get_by_role("link", name=name).click()


def test_a_pagerank_is_watched_from_the_queue_to_its_end_without_a_reload(cluster: Cluster, page: Page) -> None:
    app = cluster.pagerank(30_000, 4)
    page.get_by_role("link", name="pagerank").click()
    expect(page.get_by_label("Reason")).to_contain_text("no agent has joined")
    page.evaluate("window.isTheSameVisit = true")

    def executors() -> list[int]:
        containers = cluster.get(f"applications/{app}")["containers"]
        pids = [container["pid"] for container in containers if container["role"] == "executor" and container["pid"]]
        return pids if len(pids) == 2 else []

    cluster.start_agents()
    held = until(executors)
    for pid in held:
        os.kill(pid, signal.SIGSTOP)
    expect(page.locator(".dag .stage.running")).to_have_count(1)
    expect(page.locator(".dag .stage.waiting").last).to_contain_text("fold")
    for pid in held:
        os.kill(pid, signal.SIGCONT)

    expect(page.locator("h1 .state")).to_have_text("succeeded")
    expect(page.locator(".dag .stage.succeeded")).to_have_count(6)
    expect(page.locator(".dag .edge")).to_have_count(5)
    expect(page.locator(".timeline rect.succeeded").first).to_be_visible()
    assert page.evaluate("window.isTheSameVisit")

    first = page.locator(".dag .stage").first
    expect(first).to_contain_text("group_by_key")
    expect(first).to_contain_text("pagerank.rs:")
    first.click()
    expect(page.locator("#totals")).to_contain_text("Records read90,000")
    stages = cluster.get(f"applications/{app}/stages")["items"]
    stages.sort(key=lambda stage: datetime.fromisoformat(stage["startedAt"]))
    assert stages[0]["metrics"]["recordsWritten"] == 90_000
    assert stages[0]["metrics"]["shuffleWrittenBytes"] >= stages[1]["metrics"]["shuffleReadBytes"] > 0

    tab(page, "executors")
    expect(page.locator("tbody tr", has_text="MiB / 1 GiB")).to_have_count(2)
    tab(page, "logs")
    expect(page.get_by_role("log", name="stdout")).to_contain_text("rank_sum=30000.0")


def test_a_failure_is_explained_after_a_restart_of_the_manager(cluster: Cluster, page: Page) -> None:
    cluster.start_agents()
    app = cluster.pagerank(100, 1, last_line="one two\n")
    assert cluster.wait(app) == "failed"
    cluster.kill_manager()
    expect(page.get_by_role("status")).to_contain_text("Cannot reach the manager")
    cluster.start_manager()
    expect(page.get_by_role("status")).to_be_empty()

    cause = "`one two` is not two page numbers"
    page.get_by_role("link", name="failed").click()
    page.get_by_role("link", name="pagerank").click()
    expect(page.get_by_label("Reason")).to_contain_text(cause)
    expect(page.locator(".dag .stage.failed")).to_have_count(1)
    page.get_by_role("link", name="Failed tasks").click()
    expect(page.locator("#tasks .remark").first).to_contain_text(cause)
    tab(page, "logs")
    expect(page.get_by_role("log", name="stderr")).to_contain_text(cause)
    tab(page, "events")
    expect(page.locator(".events li").last).to_contain_text("it failed: the driver exited with code 1")


def test_a_log_is_followed_and_the_application_cancelled_by_keyboard(cluster: Cluster, page: Page) -> None:
    cluster.start_agents(1)
    gate = cluster.folder / "gate"
    os.mkfifo(gate)
    # The pause falls inside a character.
    app = cluster.submit_script(rf"printf 'first \303'; cat '{gate}'; printf '\251 second\n'; exec sleep 600")
    until(lambda: cluster.get(f"applications/{app}")["state"] == "running")
    page.goto(f"{cluster.url}/applications/{app}/logs")
    log = page.get_by_role("log", name="stdout")
    expect(log).to_have_text("first")
    page.get_by_role("button", name="Cancel…").press("Enter")
    gate.write_text("")
    expect(log).to_have_text("first é second")

    # The page has updated itself since the question was opened.
    expect(page.get_by_role("button", name="Keep it")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("h1 .state")).to_have_text("cancelled")
    assert cluster.wait(app) == "cancelled"


def test_applications_are_searched_filtered_and_paged(cluster: Cluster, page: Page) -> None:
    for number in range(55):
        cluster.submit_script("true", name=f"Nightly {number}")
    cluster.submit_script("true", name="ÉTÉ 100%", queue="research.nlp")
    rows = page.locator("tbody tr")
    page.keyboard.press("/")
    page.keyboard.type("nightly")
    expect(rows.first).to_contain_text("ÉTÉ")
    page.keyboard.press("Enter")
    expect(rows.first).to_contain_text("Nightly 54")
    expect(rows).to_have_count(50)
    page.get_by_role("link", name="Next page").click()
    expect(rows).to_have_count(5)
    for query, count in [("search=été", 1), ("search=%25", 1), ("search=app-7", 1), ("queue=res", 0), ("owner=x", 0)]:
        assert len(cluster.get(f"applications?{query}")["items"]) == count, query

    page.get_by_role("link", name="Queues").click()
    expect(page.locator("#queue-research")).to_contain_text("cap 6 GiB")
    page.get_by_role("link", name="research", exact=True).click()
    expect(rows).to_have_count(1)
    page.get_by_role("link", name="Nodes").click()
    cluster.start_agents()
    expect(page.locator("tr[id^=node-]")).to_have_count(2)


def test_users_text_stays_text_and_secrets_stay_hidden(cluster: Cluster, page: Page) -> None:
    cluster.start_agents(1)
    markup = "\"'></title></svg></pre><b class=leak>"
    secrets = {"env": {"PLAIN": "hunter2"}, "conf": {"db.Password": "hunter2"}}
    driver = ScriptedDriver(cluster, name=markup, args=[markup], **secrets)
    row = {"id": 0, "name": markup, "state": "failed", "startedAt": at(0), "endedAt": at(1), "error": markup}
    assert driver.report(
        totals={"jobs": {"total": 1}},
        jobs=[row],
        stages=[row | {"job": 0, "operators": [markup]}],
        tasks=[row | {"stage": 0, "partition": 0, "executor": f"{driver.id}-1-0"}],
    ).ok
    assert driver.report(uiUrl="javascript:alert(1)").json()["field"] == "uiUrl"
    assert driver.report(uiUrl="http://127.0.0.1:4040").ok
    printer = cluster.submit_script('echo "$1"', name=markup, args=[markup])
    cluster.wait(printer)

    tabs = ["", "/jobs", "/jobs/0", "/stages", "/stages/0", "/tasks", "/executors", "/events", "/spec"]
    for path in ["", f"applications/{printer}/logs", *(f"applications/{driver.id}{tab}" for tab in tabs)]:
        page.goto(f"{cluster.url}/{path}")
        expect(page.locator(".log").first if path.endswith("logs") else page.locator("main")).to_contain_text(markup)
        assert page.locator(".leak").count() == 0, path
        assert "hunter2" not in page.content(), path
    expect(page.get_by_role("row", name="env.PLAIN")).to_contain_text("hidden")
    expect(page.get_by_role("link", name="own pages")).to_have_attribute("href", f"applications/{driver.id}/ui")


def test_a_task_that_still_runs_is_named_as_a_straggler(cluster: Cluster, page: Page) -> None:
    cluster.start_agents(1)
    driver = ScriptedDriver(cluster)
    row = {"id": 0, "name": "count", "state": "running", "startedAt": "2020-01-01T00:00:00Z"}
    spread = dict.fromkeys(["min", "p25", "median", "p75", "max"], 2000)
    assert driver.report(
        totals={"jobs": {"total": 1}},
        jobs=[row],
        stages=[row | {"job": 0, "tasks": {"total": 8, "succeeded": 7, "running": 1}, "taskMicros": spread}],
        tasks=[row | {"stage": 0, "partition": 5, "executor": f"{driver.id}-1-0"}],
    ).ok
    page.goto(f"{cluster.url}/applications/{driver.id}")
    expect(page.locator("#findings")).to_contain_text("Partition 5 of stage 0 has run for")
    expect(page.locator("#findings")).to_contain_text("The median took 2 ms.")


def test_each_attempt_shows_why_it_failed(cluster: Cluster, page: Page) -> None:
    cluster.start_agents(1)
    app = cluster.submit_script("case $STOKE_CONTAINER_ID in *-1-0) exit 3;; esac; exit 4", maxAttempts=2)
    assert cluster.wait(app) == "failed"
    for attempt, code in [(1, 3), (2, 4)]:
        page.goto(f"{cluster.url}/applications/{app}?attempt={attempt}")
        expect(page.locator(".notice")).to_contain_text(f"exited with code {code}")
