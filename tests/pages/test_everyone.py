"""Every page by keyboard, on a narrow screen, and under axe. With SCREENSHOTS set to a folder, each is saved there."""

import os
import re
import sys
from pathlib import Path

import pytest
from playwright.sync_api import Page, expect

from harness import Cluster

AXE = Path(sys.prefix, "node_modules/axe-core/axe.min.js")
LONG_NAME = "a-name-without-a-space-" * 6
# What can be scrolled sideways must be within the keyboard's reach too, which axe checks.
TOO_WIDE = "document.documentElement.scrollWidth > document.documentElement.clientWidth"
UNREACHABLE = """[...document.querySelectorAll("a, button, input:not([type=hidden]), select")]
  .filter((it) => it.checkVisibility() && (it.tabIndex < 0 && !it.closest("svg") || it.matches("a:not([href])")))
  .map((it) => it.outerHTML)"""


def paths(cluster: Cluster) -> list[str]:
    cluster.start_agents()
    good = cluster.pagerank(300, 2, "--label", "team=graphs", "--queue", "research.graphs", "--name", LONG_NAME)
    cluster.wait(good)
    bad = cluster.pagerank(300, 1, "--name", LONG_NAME, last_line="not a link\n")
    cluster.wait(bad)
    waiting = cluster.submit_script("true", driver={"cpu": 100})
    spec = {"url": "local:///bin/true", "executors": {"max": 0}}
    cluster.call("PUT", "schedules/nightly", json={"cron": "@yearly", "spec": spec})
    cluster.call("POST", "schedules/nightly/run")
    tabs = [
        "",
        "/jobs",
        "/jobs/0",
        "/stages",
        "/stages/0",
        "/tasks",
        "/executors",
        "/events",
        "/logs",
        "/usage",
        "/spec",
    ]
    return [
        *["", "queues", "nodes", "schedules", "schedules/nightly", "usage", "audit", "sign-in", "applications/app-99"],
        f"terminal?key=sha256:{'0' * 64}",
        *(f"applications/{good}{tab}" for tab in tabs),
        *(f"applications/{bad}{tab}" for tab in ["", "/tasks?state=failed", "/usage"]),
        f"applications/{waiting}",
    ]


def test_every_page_fits_and_axe_finds_nothing_serious(cluster: Cluster, page: Page) -> None:
    faults, shots = [], os.environ.get("SCREENSHOTS")
    for path in paths(cluster):
        page.goto(f"{cluster.url}/{path}")
        page.evaluate(AXE.read_text())
        for width, scheme in [(1360, "light"), (400, "dark")]:
            page.set_viewport_size({"width": width, "height": 900})
            page.emulate_media(color_scheme="light" if scheme == "light" else "dark")
            for found in page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]:
                if found["impact"] in ("serious", "critical"):
                    faults.append((path, width, found["id"], found["nodes"][0]["html"][:200]))
            faults += [(path, width, "too wide", "")] * page.evaluate(TOO_WIDE)
            faults += [(path, width, "out of reach", html) for html in page.evaluate(UNREACHABLE)]
            if shots:
                page.screenshot(path=Path(shots, f"{width}-{re.sub('[^a-z0-9]+', '-', path)[:40]}.png"), full_page=True)
    assert not faults, "\n".join(map(str, faults))


def tab_to(page: Page, text: str) -> None:
    for _ in range(80):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent.trim()") == text:
            expect(page.locator(":focus")).to_have_css("outline-style", "solid")
            return
    pytest.fail(f"Tab never reaches {text}")


def test_an_application_is_found_and_cancelled_with_the_keyboard_alone(cluster: Cluster, page: Page) -> None:
    app, _ = cluster.submit_script("true", name="wanted"), cluster.submit_script("true", name="other")
    page.set_viewport_size({"width": 400, "height": 800})
    page.keyboard.type("/want\n")
    expect(page).to_have_url(re.compile("search=want"))
    for text, then in [("wanted", "Cancel…"), ("Cancel…", "Keep it"), ("Cancel the application", "cancelled by admin")]:
        tab_to(page, text)
        page.keyboard.press("Enter")
        expect(page.get_by_text(then).first).to_be_visible()
    assert cluster.wait(app) == "cancelled"
