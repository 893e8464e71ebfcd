"""Making and steering schedules in a browser."""

import json

from playwright.sync_api import Page, expect

from harness import Cluster

MARKUP = '<b id="injected">bold</b>'


def upload(cluster: Cluster) -> str:
    return str(cluster.call("POST", "artifacts", data='#!/bin/sh\necho "$STOKE_SCHEDULED_AT"\n')["id"])


def create(page: Page, name: str, cron: str, spec: object) -> None:
    page.get_by_role("link", name="Schedules").click()
    page.get_by_role("button", name="New schedule…").click()
    page.get_by_label("Name").fill(name)
    page.get_by_label("Cron expression").fill(cron)
    page.get_by_label("Time zone").fill("Europe/Berlin")
    page.get_by_label("While an earlier run goes on").select_option("wait")
    page.get_by_label("Spec, as JSON").fill(json.dumps(spec))
    page.get_by_role("button", name="Create it").click()


def test_a_schedule_is_made_paused_resumed_run_and_deleted(cluster: Cluster, page: Page) -> None:
    cluster.start_agents(1)
    create(page, "leap@days", "0 12 29 2 *", {"artifact": upload(cluster), "executors": {"max": 0}})
    facts = page.locator(".facts")
    expect(facts).to_contain_text("0 12 29 2 * in Europe/Berlin")
    expect(facts).to_contain_text("overlap: wait")
    page.get_by_role("button", name="Pause").click()
    expect(facts).to_contain_text("next run: paused")
    page.get_by_role("button", name="Resume").click()
    expect(facts.locator("time")).to_have_attribute("datetime", cluster.get("schedules/leap@days")["nextRun"])

    page.get_by_role("button", name="Run now").click()
    expect(page.locator("#runs .state")).to_have_text("succeeded")
    page.get_by_role("link", name="app-1").click()
    page.get_by_role("link", name="Schedules").click()
    expect(page.get_by_role("row", name="leap@days")).to_contain_text("succeeded")
    page.get_by_role("link", name="leap@days").click()
    page.get_by_role("button", name="Delete…").click()
    page.get_by_role("button", name="Delete the schedule").click()
    expect(page.get_by_text("There is no schedule yet.")).to_be_visible()
    assert cluster.get("applications/app-1")["state"] == "succeeded"


def test_a_mistake_is_named_and_a_users_text_stays_text(cluster: Cluster, page: Page) -> None:
    spec = {"artifact": upload(cluster), "name": MARKUP, "args": [f"</textarea>{MARKUP}"]}
    create(page, "nightly", MARKUP, spec)
    expect(page.get_by_role("alert")).to_contain_text("bold</b>")
    expect(page.get_by_label("Cron expression")).to_have_value(MARKUP)
    expect(page.locator("#injected")).to_have_count(0)

    # All else that was typed is still there.
    page.get_by_label("Cron expression").fill("0 0 29 2 *")
    page.get_by_role("button", name="Create it").click()
    expect(page.locator(".facts")).to_contain_text("in Europe/Berlin")
    expect(page.locator(".facts")).to_contain_text("overlap: wait")
    page.get_by_role("button", name="Run now").click()
    page.get_by_role("link", name="app-1").click()
    expect(page.locator("h1")).to_contain_text(MARKUP)
    create(page, "nightly", "@daily", spec)
    expect(page.get_by_role("alert")).to_contain_text('there is a schedule "nightly"')
    assert cluster.get("schedules/nightly")["cron"] == "0 0 29 2 *"


def test_a_form_from_elsewhere_changes_no_schedule(cluster: Cluster, page: Page) -> None:
    cluster.call("PUT", "schedules/rare", json={"cron": "0 0 29 2 *", "spec": {"artifact": upload(cluster)}})
    assert page.request.post(f"{cluster.url}/schedules/rare", form={"action": "delete"}).status == 403
    assert len(cluster.get("schedules")["items"]) == 1
