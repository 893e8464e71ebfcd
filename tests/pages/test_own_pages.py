"""A driver's own pages, which the manager passes on and which must get nothing of the manager's."""

import json
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import Page, expect

from harness import Cluster, ScriptedDriver, session, until

PAGE = (
    """<html><head><script src="ROOT/script.js"></script></head><body><a href="ROOT/job/kill/">kill</a></body></html>"""
)
SCRIPT = """addEventListener("load", async () => {
  const attempt = (what) => Promise.resolve().then(what).catch(() => "refused");
  const text = (url, credentials) => fetch(url, { credentials }).then((reply) => reply.text());
  localStorage.setItem("tab", "kept");
  document.title = [
    origin,
    localStorage.getItem("tab"),
    await attempt(() => document.cookie),
    await attempt(() => text("/api/v1/applications", "include")),
    await attempt(() => fetch("../data", { headers: { "X-Requested-With": "script" } }).then((it) => it.text())),
  ].join();
});"""


class Driver(ThreadingHTTPServer):
    heard: list[str]


@pytest.fixture
def driver() -> Iterator[Driver]:
    class Pages(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            server.heard += [name.lower() for name in self.headers] + [self.path]
            root = self.headers["X-Forwarded-Context"]
            kind, body = {
                "/jobs/": ("text/html", PAGE.replace("ROOT", root)),
                "/script.js": ("text/javascript", SCRIPT),
            }.get(self.path, ("text/plain", "its data"))
            self.send_response(302 if self.path == "/" else 200)
            self.send_header("Location", f"http://{self.headers['Host']}{root}/jobs/")
            self.send_header("Set-Cookie", "planted=1; Path=/")
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

    with Driver(("127.0.0.1", 0), Pages) as server:
        server.heard = []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_they_get_neither_the_cookie_nor_the_origin(cluster: Cluster, page: Page, driver: Driver) -> None:
    cluster.start_agents(1)
    app = ScriptedDriver(cluster)
    # Nothing listens on that address. The manager takes only the port.
    assert app.report(uiUrl=f"http://127.0.0.2:{driver.server_port}").ok
    page.goto(f"{cluster.url}/applications/{app.id}")
    page.get_by_role("link", name="The driver's own pages").click()
    expect(page).to_have_title("null,kept,refused,refused,its data")
    assert {"cookie", "authorization"}.isdisjoint(driver.heard)
    assert [cookie["name"] for cookie in page.context.cookies() if cookie["name"] == "planted"] == []

    link = page.url
    assert session().get(f"{link}../job/kill/").text == "its data"
    page.goto(cluster.url)
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert session().get(link).status_code == 401


def test_a_reader_can_look_but_kill_nothing(cluster: Cluster, driver: Driver) -> None:
    cluster.start_agents(1)
    app = ScriptedDriver(cluster)
    assert app.report(uiUrl=f"http://127.0.0.1:{driver.server_port}").ok
    settings = cluster.folder / "settings.json"
    settings.write_text(json.dumps({"queues": {"default": {"readers": ["analysts"]}}}))
    reader = session(
        cluster.call("POST", "tokens", json={"name": "cy", "role": "user", "groups": ["analysts"]})["secret"]
    )
    link = until(lambda: (opened := reader.get(f"{cluster.url}/applications/{app.id}/ui")).ok and opened.url)
    assert str(link).endswith("/jobs/")
    for method, path in [("GET", "job/kill/"), ("GET", "job/%4Bill"), ("POST", ""), ("GET", "../environment/")]:
        assert session().request(method, f"{link}{path}").status_code == 403
    assert not any("ill" in path for path in driver.heard)
    refusals = [entry["target"] for entry in cluster.get("audit?actor=cy")["items"]]
    assert f"GET /applications/{app.id}/ui/jobs/job/kill/" in refusals
