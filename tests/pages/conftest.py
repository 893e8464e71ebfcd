import shutil
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

from harness import PATIENCE, TOKEN, Cluster, Provider, session

expect.set_options(timeout=PATIENCE * 1000 / 2)


@pytest.fixture
def cluster(tmp_path: Path) -> Iterator[Cluster]:
    cluster = Cluster(tmp_path)
    yield cluster
    cluster.stop()


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])


@pytest.fixture
def visitor(browser: Browser) -> Iterator[Page]:
    """A page that fails its test on an error in a script, a breach of the content policy, or an outside request."""
    faults: list[str] = []
    with browser.new_context(viewport={"width": 1360, "height": 900}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda line: faults.append(line.text) if "Content Security" in line.text else None)
        page.on("request", lambda sent: faults.append(sent.url) if urlsplit(sent.url).hostname != "127.0.0.1" else None)
        yield page
    assert faults == []


@pytest.fixture
def page(visitor: Page, cluster: Cluster) -> Page:
    """Signed in as the admin."""
    visitor.goto(cluster.url)
    visitor.get_by_label("Token").fill(TOKEN)
    visitor.keyboard.press("Enter")
    expect(visitor.get_by_role("heading", name="Applications")).to_be_visible()
    return visitor


@pytest.fixture
def prefixed(cluster: Cluster) -> Iterator[str]:
    """A proxy that serves the manager below a path, and nothing elsewhere."""

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if not self.path.startswith("/tools/stoke/"):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            url = cluster.url + self.path.removeprefix("/tools/stoke")
            answer = session().request(self.command, url, headers=dict(self.headers), data=body, allow_redirects=False)
            self.send_response_only(answer.status_code)
            for name, value in answer.raw.headers.items():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.content)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/tools/stoke"
        server.shutdown()


@pytest.fixture(scope="session")
def provider() -> Iterator[Provider]:
    provider = Provider()
    yield provider
    provider.stop()
