"""Runs that go wrong. What a page says is checked against what the test did."""

import os
import re
import signal
import time
from pathlib import Path

from playwright.sync_api import Page, expect

from harness import Cluster, ScriptedDriver, at, until


def pids(cluster: Cluster, app: str, role: str) -> dict[str, int]:
    containers = cluster.get(f"applications/{app}")["containers"]
    return {c["id"]: c["pid"] for c in containers if c["role"] == role and c["pid"] and c["state"] == "running"}


def test_a_killed_executor_is_named_and_its_work_is_marked_as_redone_in_one_graph(cluster: Cluster, page: Page) -> None:
    cluster.start_agents()
    app = cluster.pagerank(30_000, 8)
    until(lambda: len(cluster.get(f"applications/{app}/stages?state=succeeded")["items"]) >= 2)
    victim = cluster.get(f"applications/{app}/tasks?state=succeeded&order=newest")["items"][0]["executor"]
    os.kill(pids(cluster, app, "executor")[victim], signal.SIGKILL)
    assert cluster.wait(app) == "succeeded"

    stages = {stage["id"]: stage for stage in cluster.get(f"applications/{app}/stages")["items"]}
    again = [stage for stage in stages.values() if "redoes" in stage]
    assert again
    for stage in again:
        ran = cluster.get(f"applications/{app}/tasks?stage={stage['id']}&state=succeeded")["items"]
        assert (stage["name"], stage["tasks"]["succeeded"]) == (stages[stage["redoes"]]["name"], len(ran))
    read = {parent for stage in stages.values() for parent in stage["parents"]}
    assert len(stages.keys() - read) == 1, "only the last stage feeds no other"

    page.goto(f"{cluster.url}/applications/{app}")
    expect(page.locator("#findings li", has_text="Losses")).to_contain_text(victim)
    expect(page.locator("#findings li", has_text="Redone")).to_contain_text(f"Stages: {len(again)};")
    expect(page.locator(".dag .stage", has_text="redoes")).to_have_count(len(again))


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


def test_a_long_error_shows_its_place_and_its_cause_and_is_in_the_executors_log(cluster: Cluster, page: Page) -> None:
    cluster.start_agents()
    app = cluster.pagerank(100, 1, last_line="x" * 2100 + "\n")
    assert cluster.wait(app) == "failed"
    page.goto(f"{cluster.url}/applications/{app}")
    reason = page.get_by_label("Reason")
    expect(reason).to_contain_text("pagerank.rs:")
    expect(reason).to_contain_text("is not two page numbers")
    assert len(reason.inner_text()) < 1000
    page.get_by_role("link", name="Failed tasks").click()
    page.locator("#tasks a[href*=logs]").first.click()
    expect(page.get_by_role("log", name="stderr")).to_contain_text("is not two page numbers")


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


def test_a_burst_in_a_log_leaves_a_marked_gap_and_every_line_can_be_reached(cluster: Cluster, page: Page) -> None:
    cluster.start_agents(1)
    gate = cluster.folder / "gate"
    os.mkfifo(gate)
    app = cluster.submit_script(f"echo ready; cat {gate}; echo '<b>ERROR</b> early'; seq 500000; echo an error late")
    until(lambda: pids(cluster, app, "driver"))
    page.goto(f"{cluster.url}/applications/{app}/logs")
    log = page.get_by_role("log", name="stdout")
    expect(log).to_have_text("ready")
    gate.write_text("")
    until(lambda: (log.text_content() or "").endswith("late\n"))
    assert (log.text_content() or "").startswith("[Earlier lines are left out here")

    whole = "ready\n<b>ERROR</b> early\n" + "".join(f"{n + 1}\n" for n in range(500_000)) + "an error late\n"
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").first.click()
    assert download.value.path().read_text() == whole
    page.get_by_role("link", name="The start").click()
    expect(page).to_have_url(re.compile("from=0"))
    first = log.text_content() or ""
    page.get_by_role("link", name="Later").click()
    expect(page).to_have_url(re.compile(f"from={len(first)}"))
    assert whole.startswith(first + (log.text_content() or "?"))

    # The number lies across the end of the first MiB, where the log is read in two pieces.
    across = whole[whole.rindex("\n", 0, 1 << 20) + 1 :].split("\n")[0]
    for text, lines in [(across, [across]), ("Error", ["<b>ERROR</b> early", "an error late"])]:
        page.get_by_label("Text to find").fill(text)
        page.keyboard.press("Enter")
        expect(log.get_by_role("link")).to_have_text(lines)
    log.get_by_role("link").last.click()
    expect(log).to_have_text("an error late")


def test_secrets_and_colour_codes_are_not_quoted(cluster: Cluster, page: Page) -> None:
    cluster.start_agents(1)
    secrets = {"env": {"DB_PASSWORD": "hunter2"}, "conf": {"url": "jdbc:postgresql://db/x?password=swordfish"}}
    script = r'set -x; : "$DB_PASSWORD" "$STOKE_TOKEN" swordfish; set +x; printf "\033[31mred\033[0m" >&2; exit 1'
    app = cluster.submit_script(script, **secrets)
    assert cluster.wait(app) == "failed"
    assert cluster.get(f"applications/{app}")["reason"].splitlines()[1:] == ["+ : *** *** ***", "+ set +x", "red"]
    page.goto(f"{cluster.url}/applications/{app}/spec")
    expect(page.locator(".settings")).to_contain_text("jdbc:postgresql://db/x?password=***")

    driver = ScriptedDriver(cluster, **secrets)
    job = {"id": 0, "name": "", "state": "failed", "startedAt": at(0), "error": "refused hunter2 and swordfish"}
    assert driver.report(jobs=[job]).ok
    assert cluster.get(f"applications/{driver.id}/jobs/0")["error"] == "refused *** and ***"


def test_skew_is_found_in_many_short_stages_and_a_healthy_job_has_no_finding(cluster: Cluster, page: Page) -> None:
    cluster.start_agents(1)
    for most, findings in [(11, []), (100, [re.compile("Skew.*In 40 stages")])]:
        driver = ScriptedDriver(cluster, driver={"memory": "96Mi"})
        spread = dict.fromkeys(["min", "p25", "median", "p75"], 10_000) | {"max": most * 1000}
        row = {"job": 0, "name": "", "state": "succeeded", "startedAt": at(0), "endedAt": at(1)}
        assert driver.report(
            stages=[row | {"id": n, "taskMicros": spread, "taskRecords": spread} for n in range(40)]
        ).ok
        page.goto(f"{cluster.url}/applications/{driver.id}")
        expect(page.locator("#stages tbody tr")).to_have_count(10)
        expect(page.locator("#findings li")).to_have_text(findings)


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


def test_refused_settings_and_a_users_narrow_view_are_said_and_any_tab_signs_out(cluster: Cluster, page: Page) -> None:
    page.goto(f"{cluster.url}/queues")
    (cluster.folder / "settings.json").write_text('{"queues": {"default": {"capp": {}}}}')
    expect(page.get_by_label("Settings")).to_contain_text("capp")

    # This page has ended, and so keeps the form of its own session.
    app = cluster.submit_script("true")
    cluster.call("POST", f"applications/{app}/cancel")
    page.goto(f"{cluster.url}/applications/{app}")
    token = cluster.call("POST", "tokens", json={"name": "ana", "role": "user", "queues": ["default"]})["secret"]
    other = page.context.new_page()
    other.goto(f"{cluster.url}/sign-in")
    other.get_by_label("Token").fill(token)
    other.keyboard.press("Enter")
    expect(other.locator("main")).to_contain_text("You see only your own applications")
    other.goto(f"{cluster.url}/queues")
    expect(other.get_by_label("Settings")).to_contain_text("An admin can see why")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.context.cookies() == []
