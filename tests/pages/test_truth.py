"""Errors, logs and notices say all that a reader needs, and no secret."""

import os
import re

from playwright.sync_api import Page, expect

from harness import STOKE, Cluster, ScriptedDriver, at, until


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


def test_a_burst_in_a_log_leaves_a_marked_gap_and_every_line_can_be_reached(cluster: Cluster, page: Page) -> None:
    cluster.start_agents(1)
    gate = cluster.folder / "gate"
    os.mkfifo(gate)
    app = cluster.submit_script(f"echo ready; cat {gate}; echo '<b>ERROR</b> early'; seq 500000; echo an error late")
    until(lambda: cluster.get(f"applications/{app}")["state"] == "running")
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


def test_the_driver_masks_values_that_only_its_container_knows(cluster: Cluster, page: Page) -> None:
    cluster.start_agents(1)
    links = cluster.folder / "links"
    links.write_text("open sesame, swordfish and mellon\n")
    # As in a pod, the values are in no spec, and only the name of one of them suggests a secret.
    variables = "DOOR='open sesame' DB_PASSWORD=swordfish PLAIN=mellon STOKE_SECRET_VARIABLES=OTHER,DOOR"
    app = cluster.submit_script(f"{variables} exec {STOKE} example pagerank {links} 1", executors={"max": 1})
    assert cluster.wait(app) == "failed"
    masked = "`***, *** and mellon` is not two page numbers"
    for kind in ["jobs", "stages", "tasks"]:
        rows = cluster.get(f"applications/{app}/{kind}?state=failed")["items"]
        assert rows and all(row["error"].endswith(masked) for row in rows), rows
    page.goto(f"{cluster.url}/applications/{app}/jobs/0")
    expect(page.locator("pre.error")).to_contain_text(masked)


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
