"""A list's address holds its whole state."""

from playwright.sync_api import Page, expect

from harness import Cluster, ScriptedDriver, at


def test_the_fields_agree_with_the_rows_after_back_and_after_a_tab(cluster: Cluster, page: Page) -> None:
    for name, place in [("alpha", "default"), ("alpha", "research.nlp"), ("beta", "research.nlp")]:
        cluster.submit_script("true", name=name, queue=place, labels={"team": "a&b"})
    page.goto(f"{cluster.url}/?label=team%3Da%26b&owner=admin")
    search, queue, rows = page.get_by_label("Name or id"), page.get_by_label("Queue"), page.locator("tbody tr")
    queue.select_option("research")
    page.get_by_role("button", name="Search").click()
    expect(rows).to_have_count(2)
    search.fill("beta")
    search.press("Enter")
    expect(rows).to_have_count(1)
    page.get_by_role("navigation", name="State").get_by_text("queued").click()
    page.wait_for_url("**state=queued*")
    expect(search).to_have_value("beta")
    expect(page.locator(".note")).to_contain_text(["those of admin", "the label team=a&b"])
    page.go_back()
    for count, chosen in [(2, "research"), (3, "")]:
        page.go_back()
        expect(rows).to_have_count(count)
        expect(search).to_have_value("")
        expect(queue).to_have_value(chosen)


def walk(page: Page, counts: list[str]) -> None:
    """To the last page and back, which must show the same rows."""
    first_rows: list[str] = []
    for count in counts:
        if first_rows:
            page.get_by_role("link", name="Next page").click()
        expect(page.locator(".count")).to_have_text(count)
        first_rows.append(page.locator("tbody tr td").first.inner_text())
    for count, first in list(zip(counts, first_rows, strict=True))[-2::-1]:
        page.get_by_role("link", name="Previous page").click()
        expect(page.locator(".count")).to_have_text(count)
        expect(page.locator("tbody tr td").first).to_have_text(first)
    expect(page.get_by_role("link", name="Previous page")).to_have_count(0)


def test_a_list_has_a_count_and_a_way_back(cluster: Cluster, page: Page) -> None:
    cluster.start_agents(1)
    driver = ScriptedDriver(cluster)
    jobs = [
        {"id": n, "name": "count", "state": "succeeded", "startedAt": at(0), "endedAt": at(n % 7)} for n in range(250)
    ]
    assert driver.report(totals={"jobs": {"total": 250}}, jobs=jobs).ok
    for order in ("newest", "oldest", "longest"):
        page.goto(f"{cluster.url}/applications/{driver.id}/jobs?order={order}")
        walk(page, ["1\N{EN DASH}100 of 250", "101\N{EN DASH}200 of 250", "201\N{EN DASH}250 of 250"])
    for _ in range(110):
        cluster.submit_script("true", name="waits", driver={"cpu": 100})
    page.goto(f"{cluster.url}/?search=waits")
    walk(page, ["1\N{EN DASH}50 of 110", "51\N{EN DASH}100 of 110", "101\N{EN DASH}110 of 110"])
