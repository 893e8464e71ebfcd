"""Findings judge a whole application, and a healthy one has none."""

import re

from playwright.sync_api import Page, expect

from harness import TOKEN, Cluster, Json, Member, PretendedNode, ScriptedDriver, at

ROUNDS = 40
FOUR_SLOTS = ["--executor-cpu", "2"]


def spread(median: int, most: int) -> dict[str, int]:
    return dict.fromkeys(["min", "p25", "median", "p75"], median) | {"max": most}


def stage(number: int, **fields: object) -> Json:
    return {"id": number, "job": 0, "name": "", "state": "succeeded", "startedAt": at(0), "endedAt": at(1)} | fields


def test_rounds_on_an_even_graph_are_numbered_as_they_run_and_have_no_finding(cluster: Cluster, page: Page) -> None:
    cluster.start_agents()
    app = cluster.pagerank(2000, ROUNDS, *FOUR_SLOTS)
    assert cluster.wait(app) == "succeeded"
    stages = cluster.get(f"applications/{app}/stages?order=oldest")["items"]
    assert [stage["id"] for stage in stages] == list(range(ROUNDS + 2))
    page.goto(f"{cluster.url}/applications/{app}")
    expect(page.locator(".dag .stage")).to_have_text([re.compile(f"Stage {n},") for n in range(ROUNDS + 2)])
    expect(page.locator("#findings li")).to_have_text([])
    expect(page.get_by_label("Legend")).to_have_count(0)


def test_one_hot_page_is_found_although_no_round_is_long(cluster: Cluster, page: Page) -> None:
    cluster.start_agents()
    hot_page = "".join(f"0 {target}\n" for target in range(2000, 32_000))
    app = cluster.pagerank(2000, ROUNDS, *FOUR_SLOTS, last_line=hot_page)
    assert cluster.wait(app) == "succeeded"
    page.goto(f"{cluster.url}/applications/{app}")
    skew = re.compile(r"SkewIn \d\d stages one task had far more records.* The largest (read|wrote) 3\d,\d{3} ")
    expect(page.locator("#findings li")).to_have_text([skew])


def test_skew_counts_each_stage_once_even_if_it_is_short_or_no_longer_kept(cluster: Cluster, page: Page) -> None:
    cluster.start_agents(1)
    driver = ScriptedDriver(cluster, driver={"memory": "96Mi"})

    def shows(stages: list[Json], *findings: str) -> None:
        assert driver.report(stages=stages).ok
        page.goto(f"{cluster.url}/applications/{driver.id}")
        expect(page.locator("#stages tbody tr")).to_have_count(10)
        expect(page.locator("#findings li")).to_have_text([re.compile(finding) for finding in findings])

    even, uneven = spread(10_000, 11_000), spread(10_000, 100_000)
    shows([stage(n, taskMicros=even, taskRecords=even) for n in range(600)])
    shows([stage(n, taskMicros=uneven, taskRecords=even) for n in range(600)])
    found = "Skew.*In 600 stages.* cost 54 s.* The largest read 100k records.* Spread its hottest keys"
    for _ in range(2):
        shows([stage(n, taskMicros=uneven, taskRecords=uneven) for n in range(600)], found)
    shows([stage(n, endedAt=at(2)) for n in range(600, 5600)], found)
    assert not cluster.http.get(f"{driver.api}/stages/0").ok


def test_one_slow_task_is_found_while_its_stage_runs_and_after(cluster: Cluster, page: Page) -> None:
    cluster.start_agents(1)
    driver = ScriptedDriver(cluster)
    for state in ["running", "succeeded"]:
        slow = stage(7, state=state, taskMicros=spread(10_000, 2_000_000), taskRecords=spread(5, 6))
        assert driver.report(stages=[slow]).ok
        page.goto(f"{cluster.url}/applications/{driver.id}")
        found = "SkewIn stage 7 the longest task took 2 s, and the median 10 ms. Look for records that are slow"
        expect(page.locator("#findings li")).to_contain_text([found])


def test_the_graph_of_a_long_job_is_drawn_around_the_stage_that_runs(cluster: Cluster, page: Page) -> None:
    cluster.start_agents(1)
    driver = ScriptedDriver(cluster)
    stages = [stage(n) for n in range(300)] + [stage(300, state="running", startedAt=at(2), endedAt=None)]
    stages += [stage(n, state="waiting", startedAt=None, endedAt=None) for n in range(301, 900)]
    assert driver.report(jobs=[stage(0, state="running", endedAt=None)], stages=stages).ok
    page.goto(f"{cluster.url}/applications/{driver.id}/jobs/0")
    expect(page.locator("#stages tbody td:first-child")).to_have_text([str(n) for n in range(200, 400)])


def test_a_job_that_began_long_before_any_executor_had_room_is_found_waiting(cluster: Cluster, page: Page) -> None:
    node, app = PretendedNode(cluster), Member(cluster, TOKEN).submit(queue="default", executors={"max": 1})
    driver = node.start(app)
    job = {"id": 0, "name": "count", "state": "running", "startedAt": at(0)}
    driver.call("POST", f"applications/{app}/history", json={"sequence": 1, "jobs": [job]})
    driver.call("PUT", f"applications/{app}/executors", json={"sequence": 1, "groups": [{"name": "all", "count": 1}]})
    node.start(app)
    page.goto(f"{cluster.url}/applications/{app}")
    expect(page.locator("#findings")).to_contain_text("There was no room for one. Make its executors smaller")
