"""The manager behind a real nginx, with the settings that the docs give."""

import hashlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
import requests
from playwright.sync_api import Page, expect

from harness import PATIENCE, STOKE, TOKEN, Cluster, free_port, until

ROOT = Path(__file__).parents[2]
SETTINGS = ROOT / "manifests/nginx.conf"


@pytest.fixture(params=[f"include {SETTINGS}", "client_max_body_size 0"], ids=["as documented", "with its defaults"])
def proxy(cluster: Cluster, tmp_path: Path, request: pytest.FixtureRequest) -> Iterator[str]:
    address = f"127.0.0.1:{free_port()}"
    folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    location = f"location / {{ proxy_pass {cluster.url}; {request.param}; }}"
    http = f"http {{ access_log off; {folders} server {{ listen {address}; {location} }} }}"
    (tmp_path / "nginx.conf").write_text(f"daemon off; master_process off; pid nginx.pid; events {{}} {http}")

    def is_up() -> bool:
        try:
            return cluster.http.get(f"http://{address}/readyz").ok
        except requests.ConnectionError:
            return False

    with subprocess.Popen(["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            until(is_up)
            yield f"http://{address}"
        finally:
            nginx.terminate()


def test_a_large_upload_a_followed_log_and_the_pages_work(cluster: Cluster, proxy: str, visitor: Page) -> None:
    cluster.start_agents(1)
    large, script, go = (cluster.folder / name for name in ("large", "job.sh", "go"))
    large.write_bytes(os.urandom(1 << 20) * 200)
    script.write_text(f"#!/bin/sh\nsha256sum large\nuntil test -e {go}; do sleep 0.05; done\necho the last line\n")
    command: list[str | Path] = [STOKE, "run", "--url", proxy, "--executors", "0", "--file", large, script]
    with subprocess.Popen(command, env=cluster.env, stdout=subprocess.PIPE, text=True) as run:
        try:
            # The program waits, so this line came while the log was still open.
            digest = hashlib.sha256(large.read_bytes()).hexdigest()
            assert run.stdout and run.stdout.readline() == f"{digest}  large\n"
            visitor.goto(f"{proxy}/applications/app-1/logs")
            visitor.get_by_label("Token").fill(TOKEN)
            visitor.keyboard.press("Enter")
            expect(visitor.get_by_text(digest)).to_be_visible()
            cluster.kill_manager()
            cluster.start_manager()
        finally:
            go.touch()
        assert (run.stdout.read(), run.wait(PATIENCE)) == ("the last line\n", 0)
    expect(visitor.get_by_text("the last line")).to_be_visible()


def test_the_ingress_has_the_same_settings() -> None:
    values = "ingress.enabled=true,ingress.host=stokehold.test"
    command: list[str | Path] = ["helm", "template", ROOT / "charts/stokehold", "--set", values]
    chart = subprocess.run(command, capture_output=True, text=True, check=True).stdout.replace('"', "")
    lines = (line for line in SETTINGS.read_text().splitlines() if line and not line.startswith("#"))
    for name, value in (line.removesuffix(";").split() for line in lines):
        annotation = name.replace("client_max", "proxy").replace("_", "-")
        assert f"nginx.ingress.kubernetes.io/{annotation}: {value}\n" in chart
