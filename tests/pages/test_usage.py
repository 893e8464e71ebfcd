"""The pages about usage, against the REST API and against what the containers reported."""

import csv
import re
import subprocess
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import Locator, Page, expect

from harness import STOKE, TEAMS, Cluster, Json, Member, PretendedNode, until

FORMULA = "=1+1"
MEASURES = ["coreSeconds", "memoryGibSeconds"]


@pytest.fixture
def cluster(tmp_path: Path) -> Iterator[Cluster]:
    cluster = Cluster(tmp_path, TEAMS)
    yield cluster
    cluster.stop()


def run(node: PretendedNode, owner: Member, end: Json, **spec: Any) -> str:
    """Its driver is large, so that a moment of it shows in hours."""
    usual: Json = {"driver": {"cpu": 1000, "memory": "4Ti"}, "maxAttempts": 1}
    app = owner.submit(**usual | spec)
    driver = node.start(app)
    driver.call("POST", f"containers/{driver.id}/heartbeat", json={"peakMemory": end["peakMemory"]})
    driver.exit(**end)
    node.orders()
    node.cluster.wait(app)
    return app


@pytest.fixture
def apps(cluster: Cluster) -> list[Json]:
    node = PretendedNode(cluster)
    ann, bob = (Member.named(cluster, name, queues=["team", "team-b"]) for name in ["ann", "bob"])
    ids = [
        run(node, ann, {"cpuMilliseconds": 1800, "peakMemory": "1Ti"}, labels={"project": "maps"}),
        run(node, bob, {"cpuMilliseconds": 3600, "peakMemory": "2Ti"}, labels={"project": FORMULA}),
        run(node, bob, {"cpuMilliseconds": 720, "peakMemory": "1Ti"}, queue="team-b"),
    ]
    until(lambda: sum(row["applications"] for row in cluster.get("usage")["items"]) == len(ids))
    return [cluster.get(f"applications/{app}") for app in ids]


def check_hours(text: str, *seconds: float) -> None:
    """The text starts with these figures in hours, as exactly as its digits allow."""
    figures = re.findall(r"\d[\d,]*(?:\.\d+)?", text)[: len(seconds)]
    for figure, wanted in zip(figures, seconds, strict=True):
        last_digit = 10.0 ** -len(figure.partition(".")[2])
        slack = last_digit * (1 if "<" in text else 0.501)
        assert float(figure.replace(",", "")) == pytest.approx(wanted / 3600, abs=slack), text


def total(rows: list[Json], kind: str, measure: str) -> float:
    return float(sum(row[kind][measure] for row in rows))


def check_gauges(cells: list[str], rows: list[Json], booked: str = "booked") -> None:
    for cell, measure in zip(cells, MEASURES, strict=True):
        check_hours(cell, total(rows, "used", measure), total(rows, booked, measure))


def cells(row: Locator) -> list[str]:
    return [text.strip() for text in row.locator("td").all_text_contents()]


def check_page(page: Page, rows: list[Json], names: list[str]) -> None:
    expect(page.locator("#report tbody tr")).to_have_count(len(rows))
    ended, *tiles = page.locator("#totals dd").all_text_contents()
    assert int(ended) == sum(row["applications"] for row in rows)
    check_gauges(tiles, rows)
    shown = {line[0]: line[1:] for line in map(cells, page.locator("#report tbody tr").all())}
    for name, row in zip(names, rows, strict=True):
        assert int(shown[name][0]) == row["applications"]
        check_gauges(shown[name][1:], [row])


def test_the_figures_the_chart_and_the_links(cluster: Cluster, apps: list[Json], page: Page) -> None:
    rows = cluster.get("usage")["items"]
    assert {row["queue"]: row["used"]["coreSeconds"] for row in rows} == pytest.approx(
        {"team.etl": 5.4, "team-b": 0.72}
    )
    for measure in MEASURES:
        assert total(rows, "booked", measure) == pytest.approx(total(apps, "usage", measure), abs=0.01)
        assert total(rows, "used", measure) == pytest.approx(total(apps, "used", measure), abs=0.01)
    page.get_by_role("link", name="Usage").click()
    check_page(page, rows, [row["queue"] for row in rows])

    days = cluster.get("usage?by=day")["items"]
    for title, measure in zip(["CPU", "Memory"], MEASURES, strict=True):
        bars = page.get_by_role("img", name=f"{title} booked and used").locator("g").all()
        top = max(day[kind][measure] for day in days for kind in ["booked", "used"])
        for bar, day in zip(bars, days, strict=True):
            when, _, figures = (bar.locator("title").text_content() or "").partition(": ")
            assert when == day["day"]
            check_hours(figures, day["used"][measure], day["booked"][measure])
            for kind in ["booked", "used"]:
                height = float((bar.locator(f".{kind}").get_attribute("height") or "").removesuffix("%"))
                assert height == pytest.approx(100 * day[kind][measure] / top, abs=0.1)
        expect(bars[-1].locator(".booked")).to_be_visible()

    page.get_by_role("link", name="team.etl").click()
    page.get_by_role("link", name="owner", exact=True).click()
    expect(page.locator("th.aspect")).to_have_text("owner")
    check_page(page, cluster.get("usage?queue=team.etl&by=owner")["items"], ["ann", "bob"])
    page.get_by_role("link", name="label:project").click()
    page.get_by_role("link", name=FORMULA).click()
    rows = cluster.get("usage?queue=team.etl&by=label:project&label=project%3D%3D1%2B1")["items"]
    check_page(page, rows, [FORMULA])
    page.reload()
    check_page(page, rows, [FORMULA])
    with page.expect_response(re.compile("api/v1/usage")) as source:
        page.get_by_role("link", name="JSON").click()
    assert source.value.json()["items"] == rows


def test_the_range_of_days_and_the_csv(cluster: Cluster, apps: list[Json], page: Page) -> None:
    days = [date.fromisoformat(row["day"]) for row in cluster.get("usage?by=day")["items"]]

    def show(first: date, last: date) -> None:
        page.get_by_label("From", exact=True).fill(str(first))
        page.get_by_label("to", exact=True).fill(str(last))
        page.get_by_role("button", name="Show").click()
        expect(page).to_have_url(re.compile(f"from={first}&to={last}"))

    page.goto(f"{cluster.url}/usage?by=label:project")
    for first, last in [(days[0] - timedelta(9), days[0] - timedelta(1)), (days[-1] + timedelta(1), date(2999, 1, 1))]:
        show(first, last)
        expect(page.locator(".empty")).to_have_text("Nothing was booked on these days.")
        expect(page.locator(".chart")).to_have_count(0)
        assert page.request.get(page.get_by_role("link", name="JSON").evaluate("it => it.href")).json()["items"] == []
    rows = cluster.get("usage?by=label:project")["items"]
    labels = [row.get("labels", {}).get("project") for row in rows]
    for first in [days[0] - timedelta(1000), days[0]]:
        show(first, days[-1])
        check_page(page, rows, [label or "without the label" for label in labels])
        expect(page.locator(".chart")).to_have_count(2)

    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert download.value.suggested_filename == "usage.csv"
    text = download.value.path().read_text(encoding="utf-8-sig")
    head, *lines = csv.reader(text.splitlines())
    assert head[:4] == ["label:project", "applications", "booked_core_seconds", "used_core_seconds"]
    assert [line[0] for line in lines] == [f"'{label}" if label == FORMULA else label or "" for label in labels]
    for line, row in zip(lines, rows, strict=True):
        figures = [row[kind][measure] for measure in MEASURES for kind in ["booked", "used"]]
        assert list(map(float, line[1:])) == pytest.approx([row["applications"], *figures])
    printed = subprocess.check_output([STOKE, "usage", "--by", "label:project", "--csv"], env=cluster.env)
    assert printed.decode("utf-8-sig").splitlines() == text.splitlines()

    show(days[0] + timedelta(1), days[0])
    expect(page.locator("main")).to_contain_text("is after the last day")


def test_an_application_stands_beside_its_earlier_runs_with_a_suggested_size(cluster: Cluster, page: Page) -> None:
    node, ann = PretendedNode(cluster), Member.named(cluster, "ann", queues=["team"])

    def nightly(peak: str, name: str = "nightly", **end: Any) -> str:
        end = {"cpuMilliseconds": 900, "peakMemory": peak} | end
        return run(node, ann, end, name=name, driver={"cpu": 1000, "memory": "4Gi"})

    first, _, second = nightly("900Mi"), nightly("3Gi", "another"), nightly("300Mi")
    killed = nightly("4Gi", cause="outOfMemory", code=None, signal=9)
    page.goto(f"{cluster.url}/applications/{second}")
    page.locator("#tabs").get_by_role("link", name="usage").click()
    expect(page.locator("#runs tbody tr td:first-child")).to_have_text([second, first])
    for app, peak in [(second, "300"), (first, "900")]:
        shown = cells(page.locator(f"#run-{app}"))
        check_gauges(shown[4:6], [cluster.get(f"applications/{app}")], "usage")
        assert shown[1] == "succeeded" and shown[7].startswith(peak)
    check_gauges(page.locator("#totals dd").all_text_contents(), [cluster.get(f"applications/{second}")], "usage")
    memory = page.locator("#suggestions .option", has_text="memory")
    expect(memory).to_have_text("--driver-memory 1280Mi")

    page.goto(f"{cluster.url}/applications/{killed}/usage")
    expect(memory).to_have_text("--driver-memory 8Gi")
    expect(page.locator("#suggestions")).to_contain_text("was killed at its limit")
    page.locator("#runs").get_by_role("link", name=first).click()
    expect(page.locator("#runs tbody tr td:first-child")).to_have_text([first])
