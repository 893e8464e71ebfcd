"""Sessions, and what they do not allow."""

import re

from playwright.sync_api import Page, expect

from harness import TOKEN, Cluster, session


def sign_in(page: Page, token: str) -> None:
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def test_everything_works_below_a_prefix_in_the_dark(cluster: Cluster, visitor: Page, prefixed: str) -> None:
    cluster.start_agents(1)
    app = cluster.submit_script("echo hello; exec sleep 600")
    visitor.emulate_media(color_scheme="dark")
    visitor.goto(f"{prefixed}/applications/{app}/logs")
    sign_in(visitor, "wrong")
    expect(visitor.get_by_role("alert")).to_contain_text("not one that this manager accepts")
    sign_in(visitor, f" {TOKEN} ")
    expect(visitor.get_by_role("log", name="stdout")).to_have_text("hello")
    expect(visitor.locator("body")).to_have_css("background-color", "rgb(18, 19, 22)")
    [cookie] = visitor.context.cookies()
    assert (cookie["path"], cookie["httpOnly"], cookie["sameSite"]) == ("/tools/stoke", True, "Lax")
    assert TOKEN not in cookie["value"]

    visitor.get_by_role("button", name="Cancel…").click()
    visitor.get_by_role("button", name="Cancel the application").click()
    expect(visitor).to_have_url(f"{prefixed}/applications/{app}")
    visitor.get_by_role("button", name="Sign out").click()
    expect(visitor.get_by_label("Token")).to_be_visible()
    assert visitor.context.cookies() == []


def test_a_user_sees_only_their_own_and_a_revoked_token_ends_the_session(cluster: Cluster, visitor: Page) -> None:
    app = cluster.submit_script("true")
    token = cluster.call("POST", "tokens", json={"name": "ana", "role": "user", "queues": ["default"]})["secret"]
    visitor.goto(cluster.url)
    sign_in(visitor, token)
    expect(visitor.locator(".empty")).to_be_visible()
    for path in ["", "/logs", "/spec", "/jobs"]:
        visitor.goto(f"{cluster.url}/applications/{app}{path}")
        expect(visitor.locator("main")).to_contain_text(f"{app} does not belong to ana")
    for path in ["history", "jobs", "stages", "tasks", "events"]:
        assert session(token).get(f"{cluster.url}/api/v1/applications/{app}/{path}").status_code == 403
    visitor.goto(f"{cluster.url}/?owner=admin")
    expect(visitor.locator(".empty")).to_be_visible()
    assert cluster.http.delete(f"{cluster.url}/api/v1/tokens/ana").ok
    expect(visitor.get_by_label("Token")).to_be_visible()


def test_a_cookie_alone_changes_nothing(cluster: Cluster) -> None:
    app, browser = cluster.submit_script("true"), session()
    page, sign_in_url = f"{cluster.url}/applications/{app}", f"{cluster.url}/sign-in"
    assert browser.post(sign_in_url, {"token": TOKEN}, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    answer = browser.post(sign_in_url, {"token": TOKEN, "next": "//127.0.0.2/"}, allow_redirects=False)
    assert answer.headers["Location"].startswith("./")
    over_tls = session().post(
        sign_in_url, {"token": TOKEN}, headers={"Origin": "https://127.0.0.1"}, allow_redirects=False
    )
    assert "Secure" in over_tls.headers["Set-Cookie"]

    assert browser.post(f"{cluster.url}/api/v1/applications/{app}/cancel").status_code == 401
    assert browser.post(f"{page}/cancel").status_code == 403
    assert browser.post(f"{page}/cancel", {"csrf": ""}).status_code == 403
    assert browser.get(f"{cluster.url}/api/v1/applications/{app}").json()["state"] == "queued"
    [csrf] = set(re.findall(r'name="csrf" value="(\w+)"', browser.get(page).text))
    assert browser.post(f"{page}/cancel", {"csrf": csrf}).ok
    assert cluster.wait(app) == "cancelled"
