"""Single sign-on against a real provider, in a browser and for a terminal."""

import json
import re
import socket
import stat
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest
import requests
from playwright.sync_api import Page, expect

from harness import (
    PATIENCE,
    STOKE,
    TEAMS,
    Cluster,
    Cookies,
    Json,
    Member,
    PretendedNode,
    Provider,
    plain_environment,
    session,
    until,
)

ANN = "ann@example.test"


@pytest.fixture
def cluster(tmp_path: Path, provider: Provider) -> Iterator[Cluster]:
    cluster = Cluster(tmp_path, TEAMS, {"STOKE_SIGN_ON_SECRET": provider.SECRET})
    try:
        change(cluster, signOn=provider.settings(cluster.url))
        yield cluster
    finally:
        cluster.stop()


def change(cluster: Cluster, **sections: Any) -> None:
    """Returns when the settings are in force."""
    before = until(lambda: cluster.get("audit?action=change-settings")["items"])
    cluster.change_settings(**sections)
    until(lambda: cluster.get("audit?action=change-settings")["items"] != before)


def person(name: str, *groups: str, **claims: Any) -> Json:
    return {"sub": name, "id_token": {"email": f"{name}@example.test", "groups": groups} | claims}


def sign_on(page: Page, account: Json) -> None:
    page.get_by_role("link", name="Continue with single sign-on").click()
    page.get_by_label("Account").fill(json.dumps(account))
    page.get_by_role("button", name="Continue").click()


def way_back(browser: Cookies, account: Json, start: str = "sign-on") -> str:
    """Goes to the provider, and returns the address that it sends the browser back to."""
    form = browser.get(start)
    assert "<title>Provider" in form.text, form.text
    done = browser.http.post(form.url, {"account": json.dumps(account)}, allow_redirects=False)
    return browser.http.get(done.headers["Location"], allow_redirects=False).headers["Location"]


def signed_on(cluster: Cluster, account: Json) -> Cookies:
    browser = Cookies(cluster.url)
    answer = browser.http.get(way_back(browser, account))
    assert answer.ok, alert(answer)
    return browser


def alert(answer: requests.Response) -> str:
    return " ".join(re.findall(r'role="alert">(.*?)</p>', answer.text, re.DOTALL))


def refusal(cluster: Cluster, account: Json) -> str:
    browser = Cookies(cluster.url)
    answer = browser.http.get(way_back(browser, account))
    assert (answer.status_code, is_in(browser)) == (403, False)
    return alert(answer)


def is_in(browser: Cookies) -> bool:
    return {200: True, 401: False}[browser.get("api/v1/session").status_code]


def rights(browser: Cookies) -> Json:
    return dict(browser.get("api/v1/session").json()["rights"])


def test_it_returns_to_the_page_that_was_asked_for(
    cluster: Cluster, provider: Provider, visitor: Page, prefixed: str
) -> None:
    app = Member.named(cluster, "bob", groups=["submitters"]).submit()
    for url in [cluster.url, prefixed]:
        if url == prefixed:
            change(cluster, signOn=provider.settings(f"{url}/"))
        asked = f"{url}/applications/{app}/logs?stream=stderr&find=a%26b"
        visitor.goto(asked)
        sign_on(visitor, person("ann", "readers"))
        expect(visitor.locator(".user")).to_have_text(ANN)
        expect(visitor).to_have_url(asked)
        [cookie] = [it for it in visitor.context.cookies() if it["name"].startswith("stokehold")]
        assert (cookie["path"], cookie["httpOnly"]) == ("/tools/stoke" if url == prefixed else "/", True)

        visitor.get_by_role("button", name="Sign out").click()
        expect(visitor.get_by_label("Token")).to_be_visible()
        old = session().get(f"{cluster.url}/api/v1/session", cookies={cookie["name"]: cookie["value"]})
        assert old.status_code == 401


def test_a_teammate_reads_a_failed_job_and_a_manager_cancels(cluster: Cluster, visitor: Page) -> None:
    cluster.start_agents(1)
    bob = Member.named(cluster, "bob", groups=["submitters"])
    failed, running = bob.submit("echo no such table; exit 3", maxAttempts=1), bob.submit("exec sleep 600")
    assert cluster.wait(failed) == "failed"
    visitor.goto(cluster.url)
    sign_on(visitor, person("ann", "submitters"))
    visitor.get_by_role("row", name=failed).locator(f"a[href$='applications/{failed}']").first.click()
    expect(visitor.locator(".facts")).to_contain_text("by bob in team.etl")
    visitor.locator("#reason").get_by_role("link", name="Logs").click()
    expect(visitor.get_by_role("log", name="stdout")).to_contain_text("no such table")
    visitor.goto(f"{cluster.url}/applications/{running}")
    expect(visitor.locator("h1 .state")).to_have_text("running")
    expect(visitor.get_by_role("button", name="Cancel…")).to_have_count(0)

    visitor.get_by_role("button", name="Sign out").click()
    expect(visitor.get_by_label("Token")).to_be_visible()
    visitor.goto(f"{cluster.url}/applications/{running}")
    sign_on(visitor, person("meg", "managers"))
    visitor.get_by_role("button", name="Cancel…").click()
    visitor.get_by_role("button", name="Cancel the application").click()
    expect(visitor.locator("#reason")).to_contain_text("cancelled by meg@example.test")


def test_claims_are_read_from_the_id_token_or_else_from_user_info(cluster: Cluster, provider: Provider) -> None:
    reader = {"read": ["team"], "submit": [], "manage": []}
    assert rights(signed_on(cluster, person("ann", "readers", "unknown"))) == reader
    only_there = {"sub": "bob", "id_token": {}, "userinfo": {"email": "bob@example.test", "groups": ["web-managers"]}}
    assert rights(signed_on(cluster, only_there)) == {right: ["team.web"] for right in reader}
    assert rights(signed_on(cluster, person("cy", "readers") | {"userinfo": {"groups": ["managers"]}})) == reader
    assert signed_on(cluster, person("root", "admins")).get("api/v1/tokens").ok

    claims = {"scopes": ["profile", "roles"], "nameClaim": "preferred_username", "groupsClaim": "realm.roles"}
    change(cluster, signOn=provider.settings(cluster.url, **claims))
    dee = signed_on(cluster, person("d", "admins", preferred_username="dee", realm={"roles": ["readers"]}))
    shown = dee.get("api/v1/session").json()
    assert (shown["token"]["name"], shown["token"]["role"], shown["rights"]) == ("dee", "user", reader)


def test_who_is_refused_is_told_why(cluster: Cluster, visitor: Page) -> None:
    visitor.goto(cluster.url)
    sign_on(visitor, person("ann", "sales", "<b>bold</b>"))
    expect(visitor.get_by_role("alert")).to_have_text(
        f"None of the groups of {ANN} has a role here: sales, <b>bold</b>."
    )
    assert "names no group" in refusal(cluster, person("ann"))
    assert "has not verified" in refusal(cluster, person("ann", "readers", email_verified=False))
    assert "sent no email" in refusal(cluster, {"sub": "ann", "id_token": {"groups": ["readers"]}})
    assert "not today" in refusal(cluster, {"error": "access_denied", "error_description": "not today"})
    assert cluster.get("tokens")["items"] == []

    Member.named(cluster, "bot@example.test", queues=["team"])
    ann = signed_on(cluster, person("ann", "readers"))
    for name in ["bot@example.test", "admin", ANN]:
        assert f"The name {name} is a token" in refusal(cluster, person("other", "managers", email=name))
    assert rights(ann)["manage"] == []
    assert cluster.http.post(f"{cluster.url}/api/v1/tokens", json={"name": ANN, "role": "admin"}).status_code == 409
    noted = cluster.get(f"audit?action=refusal&actor={ANN}")["items"]
    assert any("has a role here: sales" in entry["detail"] for entry in noted)


def test_an_answer_is_good_once_and_only_in_the_browser_that_asked(cluster: Cluster) -> None:
    browser, other = Cookies(cluster.url), Cookies(cluster.url)
    wrong = browser.http.get(re.sub("state=[^&]*", "state=wrong", way_back(browser, person("ann", "readers"))))
    assert wrong.status_code == 403 and "not begun in this browser" in alert(wrong)

    back = way_back(browser, person("ann", "readers"), "sign-on?next=//127.0.0.1:1/")
    assert "not begun in this browser" in alert(other.http.get(back))
    assert not is_in(browser) and not is_in(other)
    other.http.cookies.update(browser.http.cookies)
    assert browser.http.get(back, allow_redirects=False).headers["Location"].startswith("./")
    assert "invalid_grant" in alert(other.http.get(back))
    assert is_in(browser) and not is_in(other)


def test_a_wrong_client_secret_and_a_provider_that_is_down_are_named(cluster: Cluster, provider: Provider) -> None:
    cluster.kill_manager()
    cluster.env["STOKE_SIGN_ON_SECRET"] = "not-the-client-secret"
    cluster.start_manager()
    said = refusal(cluster, person("ann", "readers"))
    assert "invalid_client" in said
    assert "not-the-client-secret" not in said + cluster.log.read_text() + json.dumps(cluster.get("audit"))

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        issuer = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        change(cluster, signOn=provider.settings(cluster.url, issuer=issuer))
        answer = Cookies(cluster.url).get("sign-on")
    assert answer.status_code == 502
    assert f"Cannot use the provider at {issuer}" in alert(answer) and "refused" in alert(answer)
    assert is_in(Member.named(cluster, "bob", queues=["team"]).signed_in())


def test_roles_follow_the_settings_at_once_and_the_groups_at_each_sign_on(cluster: Cluster, provider: Provider) -> None:
    app = Member.named(cluster, "bob", queues=["team"]).submit()
    ann, root = signed_on(cluster, person("ann", "readers")), signed_on(cluster, person("root", "admins"))
    assert ann.get(f"applications/{app}").ok and root.get("api/v1/tokens").ok
    queues = {"team": {"queues": {"etl": {}}}, "team-b": {"submitters": ["readers"]}}
    change(cluster, queues=queues, signOn=provider.settings(cluster.url, admins=[]))
    assert (ann.get(f"applications/{app}").status_code, root.get("api/v1/tokens").status_code) == (403, 403)
    assert rights(ann) == {"read": ["team-b"], "submit": ["team-b"], "manage": []}

    browser = Cookies(cluster.url)
    browser.http.get(way_back(browser, person("ann", "sales")))
    assert rights(ann) == {"read": [], "submit": [], "manage": []}

    change(cluster, signOn=None)
    assert "single sign-on" not in ann.get("sign-in").text and ann.get("sign-on").status_code == 404


def test_a_session_outlives_a_restart_but_not_its_lifetime_or_a_sign_out(cluster: Cluster) -> None:
    stays, leaves = (signed_on(cluster, person("ann", "readers")) for _ in range(2))
    leaves.post("sign-out")
    cluster.kill_manager()
    cluster.change_settings(sessionLifetime="1s")
    cluster.start_manager()
    assert (is_in(stays), is_in(leaves)) == (True, False)

    brief = Cookies(cluster.url)
    assert brief.http.get(way_back(brief, person("ann", "readers")), allow_redirects=False).status_code == 303
    until(lambda: not is_in(brief))
    assert f"the session of {ANN} expired" in brief.get("api/v1/session").json()["message"]
    assert "single sign-on" in brief.http.get(f"{cluster.url}/queues", headers={"Accept": "text/html"}).text


class Terminal:
    """Somebody's shell, which has no token."""

    def __init__(self, cluster: Cluster) -> None:
        self.saved = cluster.folder / "config/stokehold/tokens.json"
        self.env = plain_environment() | {"STOKE_URL": cluster.url, "XDG_CONFIG_HOME": str(cluster.folder / "config")}

    def run(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run([STOKE, *arguments], env=self.env, capture_output=True, text=True, timeout=PATIENCE)

    def output(self, *arguments: str | Path) -> str:
        done = self.run(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    @contextmanager
    def login(self, *options: str) -> Iterator[tuple[str, str]]:
        """Gives the code and the link, and then waits for the command's end."""
        command, pipe = [STOKE, "login", *options], subprocess.PIPE
        with subprocess.Popen(command, env=self.env, stdout=pipe, stderr=pipe, text=True) as process:
            try:
                assert process.stderr
                said = "".join(process.stderr.readline() for _ in range(3))
                found = re.search(r"code (\w{4}-\w{4}):\s+(http\S+)", said)
                assert found, said
                yield found[1], found[2]
                self.printed, self.said = process.communicate(timeout=PATIENCE)
                assert process.returncode == 0, self.said
            finally:
                process.kill()


def test_a_terminal_signs_in_works_as_that_person_and_signs_out(cluster: Cluster, visitor: Page) -> None:
    terminal, program = Terminal(cluster), cluster.folder / "job.sh"
    program.write_text("#!/bin/sh\ntrue\n")
    with terminal.login() as (code, link):
        visitor.goto(link)
        sign_on(visitor, person("ann", "submitters"))
        expect(visitor.locator(".login-code")).to_have_text(code)
        assert not terminal.saved.exists()
        visitor.get_by_role("button", name="Sign it in").click()
        expect(visitor.get_by_role("heading", name="The terminal is signed in")).to_be_visible()
    assert f"signed in as {ANN}" in terminal.said and terminal.printed == ""
    assert stat.S_IMODE(terminal.saved.stat().st_mode) == 0o600
    ann = Member(cluster, json.loads(terminal.saved.read_text())[cluster.url])
    assert ann.token not in link + terminal.said

    app = terminal.output("submit", "--queue", "team.etl", program)
    assert cluster.get(f"applications/{app}")["owner"] == ANN
    refused = terminal.run("submit", "--queue", "team-b", program)
    assert refused.returncode != 0 and "may submit only to: team" in refused.stderr
    ann.call("PUT", "schedules/often", json={"cron": "@every 1s", "paused": True, "spec": ann.spec()})

    terminal.output("logout")
    assert ann.ask("GET", "session").status_code == 401 and ann.token not in terminal.saved.read_text()
    assert "stoke login" in terminal.run("submit", program).stderr
    assert visitor.request.get(f"{cluster.url}/api/v1/session").ok

    # Her schedule needs no session of hers.
    visitor.get_by_role("button", name="Sign out").click()
    expect(visitor.get_by_label("Token")).to_be_visible()
    cluster.call("POST", "schedules/often/resume")
    run = until(lambda: cluster.get("schedules/often")["runs"])[-1]
    assert cluster.get(f"applications/{run['application']}")["owner"] == ANN


def test_revoking_a_person_ends_all_their_sessions_and_stops_their_schedules(cluster: Cluster) -> None:
    browsers, terminal = [signed_on(cluster, person("ann", "submitters")) for _ in range(2)], Terminal(cluster)
    bob = signed_on(cluster, person("bob", "readers"))
    with terminal.login("--print") as (_, link):
        browsers[0].post(link.removeprefix(f"{cluster.url}/"))
    ann = Member(cluster, terminal.printed.strip())
    assert not terminal.saved.exists()
    app = ann.submit()
    driver = PretendedNode(cluster).start(app)
    ann.call("PUT", "schedules/rare", json={"cron": "0 0 29 2 *", "spec": ann.spec()})

    assert cluster.http.delete(f"{cluster.url}/api/v1/tokens/{ANN}").ok
    cluster.call("POST", "schedules/rare/run")
    [run] = until(lambda: cluster.get("schedules/rare")["runs"])
    assert run["outcome"] == "refused" and "revoked" in run["reason"]
    assert driver.call("GET", f"applications/{app}")["state"] == "running"

    # Signing on again brings back none of the old sessions, and nor does a restart.
    again = signed_on(cluster, person("ann", "submitters"))
    for _ in range(2):
        assert [is_in(it) for it in [*browsers, bob, again]] == [False, False, True, True]
        assert ann.ask("GET", "session").status_code == 401
        cluster.kill_manager()
        cluster.start_manager()


def test_people_lapse_with_their_provider_and_the_next_one_takes_their_names(cluster: Cluster) -> None:
    browser = signed_on(cluster, person("ann", "admins"))
    assert [token["role"] for token in cluster.get("tokens")["items"]] == ["admin"]
    other = Provider()
    try:
        change(cluster, signOn=other.settings(cluster.url))
        assert not is_in(browser)
        assert is_in(signed_on(cluster, person("ann", "readers"))) and not is_in(browser)
        doubted = person("bo", "readers") | {"userinfo": {"email_verified": False}}
        assert "has not verified" in refusal(cluster, doubted)
    finally:
        other.stop()


def test_a_terminal_that_another_has_signed_in_is_not_said_to_be_yours(cluster: Cluster) -> None:
    ann, eve = (signed_on(cluster, person(name, "readers")) for name in ("ann", "eve"))
    link = f"terminal?key=sha256:{'1' * 64}"
    for _ in range(2):
        ann.post(link)
    assert eve.http.post(f"{cluster.url}/{link}", {"csrf": eve.csrf()}).status_code == 409
