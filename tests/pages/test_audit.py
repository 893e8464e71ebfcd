"""What the audit trail says of each action, and that it keeps it."""

import json
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Page, expect

from harness import STOKE, TEAMS, TOKEN, Cluster, Json, Member, PretendedNode, session, until

NEVER = "0 0 29 2 *"
MARKUP = '<b id="injected">bold</b>'
Deed = tuple[str | None, str, str]


@pytest.fixture
def cluster(tmp_path: Path) -> Iterator[Cluster]:
    cluster = Cluster(tmp_path, TEAMS | {"webhookHosts": ["127.0.0.1"]})
    try:
        until(lambda: cluster.get("audit")["items"])
        yield cluster
    finally:
        cluster.stop()


class Trail:
    """Reads the entries that come after it was made, each once."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.seen = cluster, cluster.get("audit")["items"][0]["id"]

    def news(self) -> list[Json]:
        return [entry for entry in reversed(self.cluster.get("audit")["items"]) if entry["id"] > self.seen]

    def gained(self, *deeds: Deed, queue: str | None = None) -> list[str]:
        """Checks that exactly these are new, and returns their details."""
        news = self.news()
        assert [(it["actor"], it["action"], it["target"]) for it in news] == list(deeds)
        assert all(entry["queue"] == queue for entry in news), news
        self.seen = news[-1]["id"] if news else self.seen
        return [entry["detail"] or "" for entry in news]

    def gains(self, *deeds: Deed, queue: str | None = None) -> list[str]:
        """The same for what the manager does in its own time."""
        until(lambda: len(self.news()) >= len(deeds))
        return self.gained(*deeds, queue=queue)


def team(cluster: Cluster) -> tuple[Member, Member]:
    return Member.named(cluster, "ann", groups=["submitters"]), Member.named(cluster, "meg", groups=["managers"])


def test_submitting_and_cancelling(cluster: Cluster) -> None:
    (ann, meg), trail = team(cluster), Trail(cluster)
    once = {"json": ann.spec(name="report"), "headers": {"Idempotency-Key": "once"}}
    [app] = {ann.call("POST", "applications", **once)["id"] for _ in range(2)}
    assert trail.gained(("ann", "submit", app), queue="team.etl") == ["report"]
    for member in [meg, ann]:
        member.call("POST", f"applications/{app}/cancel")
    assert trail.gained(("meg", "cancel", app), queue="team.etl") == ["report, of ann"]
    assert cluster.get(f"applications/{app}")["cancelledBy"] == "meg"

    again = meg.call("POST", f"applications/{app}/rerun")["id"]
    assert f"rerun of {app}" in trail.gained(("meg", "submit", again), queue="team.etl")[0]
    node = PretendedNode(cluster)
    driver = node.start(again)
    driver.call("POST", f"applications/{again}/cancel")
    trail.gained((f"the container {driver.id}", "cancel", again), queue="team.etl")

    ended = ann.submit()
    node.start(ended).exit()
    node.orders()
    assert cluster.wait(ended) == "succeeded"
    meg.call("POST", f"applications/{ended}/cancel")
    trail.gained(("ann", "submit", ended), queue="team.etl")


def test_schedules_and_their_runs(cluster: Cluster) -> None:
    (ann, meg), trail = team(cluster), Trail(cluster)
    ann.call("PUT", "schedules/rare", json={"cron": NEVER, "spec": ann.spec()})
    assert NEVER in trail.gained(("ann", "put-schedule", "rare"), queue="team.etl")[0]
    for action in ["pause", "resume"]:
        meg.call("POST", f"schedules/rare/{action}")
        trail.gained(("meg", f"{action}-schedule", "rare"), queue="team.etl")

    meg.call("POST", "schedules/rare/run")
    details = trail.gains(("meg", "run-schedule", "rare"), ("ann", "submit", "app-1"), queue="team.etl")
    assert "by the schedule rare" in details[1]
    meg.call("DELETE", "schedules/rare")
    trail.gained(("meg", "delete-schedule", "rare"), queue="team.etl")

    ann.call("PUT", "schedules/often", json={"cron": "@every 1s", "overlap": "replace", "spec": ann.spec()})
    until(lambda: cluster.get("audit?target=app-3")["items"])
    deeds = [(it["actor"], it["action"]) for it in cluster.get("audit?target=app-2")["items"]]
    assert deeds == [("the schedule often", "cancel"), ("ann", "submit")]
    assert cluster.get("applications/app-2")["cancelledBy"] == "the schedule often"


def test_tokens_sessions_nodes_and_backups(cluster: Cluster) -> None:
    trail, root = Trail(cluster), Member.named(cluster, "root", role="admin")
    ann = root.call("POST", "tokens", json={"name": "ann", "role": "user", "groups": ["readers"], "expiresIn": "1d"})
    details = trail.gained(("admin", "create-token", "root"), ("root", "create-token", "ann"))
    assert details[0] == "role admin" and details[1].startswith("role user; groups readers; until ")

    browser = Member(cluster, ann["secret"]).signed_in()
    browser.post(f"terminal?key=sha256:{'ab' * 32}")
    browser.post("sign-out")
    details = trail.gained(("ann", "sign-in", "ann"), ("ann", "sign-in", "ann"), ("ann", "sign-out", "ann"))
    assert "in a browser" in details[0] and "in a terminal, with the code ABAB-ABAB" in details[1]
    root.call("DELETE", "tokens/ann")
    trail.gained(("root", "revoke-token", "ann"))

    node = PretendedNode(cluster).name
    root.call("PUT", f"nodes/{node}/drain")
    root.call("DELETE", f"nodes/{node}/drain")
    assert root.ask("GET", "backup").ok
    trail.gained(("root", "drain", node), ("root", "undrain", node), ("root", "backup", "store"))
    assert [root.ask(*it).status_code for it in [("PUT", "nodes/absent/drain"), ("DELETE", "tokens/ann")]] == [404, 404]
    trail.gained()


def test_settings_that_change_or_are_refused(cluster: Cluster) -> None:
    trail, changed = Trail(cluster), ("the settings file", "change-settings", "settings")
    cluster.change_settings(queues=TEAMS["queues"] | {"team-b": {"readers": ["readers"]}}, maxQueued=7)
    assert trail.gains(changed) == ["added maxQueued, changed queues.team-b"]
    cluster.change_settings(maxQueued=0)
    assert "maxQueued: must be at least 1" in trail.gains(("the settings file", "refusal", "settings"))[0]

    cluster.kill_manager()
    del cluster.settings["maxQueued"]
    cluster.change_settings(startTimeout="2h")
    cluster.start_manager()
    assert trail.gains(changed) == ["changed startTimeout, removed maxQueued"]

    cluster.kill_manager()
    cluster.start_manager()
    cluster.change_settings(maxQueued=8)
    assert trail.gains(changed) == ["added maxQueued"]


def test_refusals(cluster: Cluster) -> None:
    ann, meg = team(cluster)
    app, brief, trail = meg.submit(), Member.named(cluster, "brief", role="admin", expiresIn="1s"), Trail(cluster)
    ann.ask("POST", f"applications/{app}/cancel")
    refused = ("ann", "refusal", f"POST /api/v1/applications/{app}/cancel")
    assert "not a manager" in trail.gained(refused, queue=cluster.get(f"applications/{app}")["queue"])[0]
    ann.ask("POST", "applications", json=ann.spec(queue="team-b"))
    assert "only to: team" in trail.gained(("ann", "refusal", "POST /api/v1/applications"))[0]
    Member(cluster, "wrong").ask("GET", "nodes")
    session().post(f"{cluster.url}/sign-in", {"token": "wrong"})
    trail.gained((None, "refusal", "GET /api/v1/nodes"), (None, "refusal", "POST /sign-in"))

    # A visitor who is yet to sign in, a mistyped id and waiting for a sign-in are nobody's business.
    assert session().get(cluster.url).status_code == 401 and ann.ask("GET", "applications/app-9").status_code == 404
    until(lambda: brief.ask("GET", "session").status_code == 401)
    assert Member(cluster, "not known yet").ask("GET", "session").status_code == 401
    assert "expired" in trail.gained(("brief", "refusal", "GET /api/v1/session"))[0]

    for number in range(50):
        Member(cluster, "wrong").ask("GET", f"applications/app-{number}")
    ann.ask("GET", "tokens")
    assert len(trail.news()) < 20 and trail.news()[-1]["actor"] == "ann"


def test_an_entry_is_there_after_a_kill_right_after_the_reply(cluster: Cluster) -> None:
    (ann, meg), trail = team(cluster), Trail(cluster)
    spec, node = ann.spec(), PretendedNode(cluster).name
    actions: list[tuple[Callable[[], object], Deed]] = [
        (lambda: cluster.call("PUT", f"nodes/{node}/drain"), ("admin", "drain", node)),
        (lambda: ann.call("POST", "applications", json=spec), ("ann", "submit", "app-1")),
        (lambda: meg.call("POST", "applications/app-1/cancel"), ("meg", "cancel", "app-1")),
        (lambda: ann.call("PUT", "schedules/a", json={"cron": NEVER, "spec": spec}), ("ann", "put-schedule", "a")),
        (ann.signed_in, ("ann", "sign-in", "ann")),
        (lambda: ann.ask("GET", "backup"), ("ann", "refusal", "GET /api/v1/backup")),
        (lambda: Member(cluster, TOKEN).call("DELETE", "tokens/ann"), ("admin", "revoke-token", "ann")),
    ]
    for act, deed in actions:
        act()
        cluster.kill_manager()
        cluster.start_manager()
        trail.gained(deed, queue="team.etl" if deed[1] in ("submit", "cancel", "put-schedule") else None)


def test_entries_outlive_their_application(cluster: Cluster) -> None:
    ann, meg = team(cluster)
    app = ann.submit()
    meg.call("POST", f"applications/{app}/cancel")
    cluster.kill_manager()
    cluster.change_settings(retention={"age": "1s"})
    cluster.start_manager()
    until(lambda: ann.ask("GET", f"applications/{app}").status_code == 404)
    command = [STOKE, "audit", "--target", app]
    printed = subprocess.run(command, env=cluster.env | {"STOKE_TOKEN": meg.token}, capture_output=True, text=True)
    lines = [set(line.split()) for line in printed.stdout.splitlines()]
    assert all(any(words <= line for line in lines) for words in [{"ann", "submit"}, {"meg", "cancel"}]), printed


def test_no_secret_is_in_the_trail(cluster: Cluster) -> None:
    ann, _ = team(cluster)
    spec = ann.spec(env={"PASSWORD": "hidden-1"}, args=["hidden-2"], webhook=f"{cluster.url}/hidden-3")
    driver = PretendedNode(cluster).start(ann.call("POST", "applications", json=spec)["id"])
    ann.call("PUT", "schedules/rare", json={"cron": NEVER, "spec": spec})
    browser, trail = ann.signed_in(), Trail(cluster)
    cluster.change_settings(defaults={"env": {"PASSWORD": "hidden-4"}})
    until(trail.news)
    assert not driver.ask("GET", "tokens?token=hidden-5").ok
    assert not Member(cluster, "hidden-6").ask("GET", "tokens").ok
    assert not session().post(f"{cluster.url}/sign-in", {"token": "hidden-7"}).ok
    assert not ann.ask("POST", "applications", json=spec | {"webhook": "http://ann:hidden-8@localhost/hidden-9"}).ok
    text = json.dumps(cluster.get("audit"))
    for secret in ["hidden-", TOKEN, ann.token, driver.token, *browser.http.cookies.values()]:
        assert secret and secret not in text


def test_a_refusal_quotes_no_secret_that_was_in_the_wrong_form(cluster: Cluster) -> None:
    ann, _ = team(cluster)
    for env in ["PASSWORD=hidden", ["PASSWORD=hidden"], {"PASSWORD=hidden": ""}, {"PASSWORD": 73519046}]:
        assert not ann.ask("POST", "applications", json=ann.spec(env=env)).ok
        trail = Trail(cluster)
        cluster.change_settings(defaults={"env": env})
        until(trail.news)
    details = [entry["detail"] for entry in cluster.get("audit?action=refusal")["items"]]
    quoted = [detail for detail in details if "hidden" in detail or "73519046" in detail]
    assert not quoted, "\n".join(quoted)


def test_the_page_shows_entries_as_text_and_narrows_them(cluster: Cluster, page: Page) -> None:
    ann, meg = team(cluster)
    app = ann.submit(name=MARKUP)
    meg.call("POST", f"applications/{app}/cancel")
    ann.ask("POST", "applications", json=ann.spec(queue=MARKUP))
    Member(cluster, "wrong").ask("GET", "nodes")
    page.get_by_role("link", name="Audit").click()
    rows, entries = page.locator("tbody tr"), cluster.get("audit")["items"]
    expect(rows).to_have_count(len(entries))
    for entry in entries:
        texts = [
            entry["actor"] or "somebody unknown",
            *(entry[it] or "" for it in ["action", "target", "queue", "detail"]),
        ]
        assert page.locator(f"#entry-{entry['id']} td").all_text_contents()[1:] == texts
    expect(page.locator("#injected")).to_have_count(0)

    page.get_by_role("searchbox", name="Who").fill("ann")
    page.keyboard.press("Enter")
    expect(rows).to_have_count(2)
    page.get_by_role("link", name="submit", exact=True).click()
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text(MARKUP)
    rows.get_by_role("link", name=app).click()
    expect(page.locator("#reason")).to_contain_text("cancelled by meg")


def test_a_repeat_that_changes_nothing_leaves_no_entry(cluster: Cluster) -> None:
    PretendedNode(cluster, "one")
    spec = Member(cluster, TOKEN).spec(queue="team.etl", driver={"cpu": 1000})
    cluster.call("PUT", "schedules/rare", json={"cron": NEVER, "spec": spec})
    for _ in range(2):
        cluster.call("POST", "schedules/rare/run", headers={"Idempotency-Key": "once"})
        cluster.call("POST", "schedules/rare/pause")
        cluster.call("PUT", "nodes/one/drain")
    for action in ("run-schedule", "pause-schedule", "drain"):
        assert len(cluster.get(f"audit?action={action}")["items"]) == 1, action


def test_a_queues_manager_sees_its_refusals_and_has_keys_of_their_own(cluster: Cluster) -> None:
    owner, reader = Member.named(cluster, "etl", queues=["team"]), Member.named(cluster, "cy", groups=["readers"])
    manager, key = Member.named(cluster, "lead", groups=["managers"]), {"Idempotency-Key": "the same"}
    app = owner.call("POST", "applications", json=owner.spec(), headers=key)["id"]
    assert reader.ask("POST", f"applications/{app}/cancel").status_code == 403
    assert [entry["actor"] for entry in manager.call("GET", "audit?action=refusal")["items"]] == ["cy"]
    manager.call("POST", f"applications/{app}/cancel")
    assert len({manager.call("POST", f"applications/{app}/rerun", headers=key)["id"] for _ in range(2)} - {app}) == 1
