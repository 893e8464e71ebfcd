"""A real manager and agent on loopback, a program that ends when told to, and a proxy that spoils replies."""

import json
import os
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import TypeVar

import httpx

from stokehold import Client

STOKE = os.environ["STOKE"]
TOKEN = "the-admin-token"
PATIENCE = 180
T = TypeVar("T")


def until(look: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
    return found


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def plain_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(("STOKE", "AIRFLOW"))}


class Cluster:
    def __init__(self, folder: Path, *options: str | Path) -> None:
        self.folder = folder
        self.options = options
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = plain_environment() | {"STOKE_URL": self.url, "STOKE_TOKEN": TOKEN}
        self.client = Client(self.url, TOKEN)
        self.agent: subprocess.Popen[bytes] | None = None
        (folder / "settings.json").write_text(json.dumps({"maxArtifactSize": "16Mi"}))
        self.start_manager()

    def start_manager(self, data: str = "manager") -> None:
        command = [STOKE, "manager", "--listen", f"127.0.0.1:{self.port}", "--data", data, "--config", "settings.json"]
        log = self.folder / "manager.log"
        with log.open("a") as file:
            self.manager = subprocess.Popen([*command, *self.options], cwd=self.folder, env=self.env, stderr=file)
        until(lambda: listens(self.port) or self.manager.poll() is not None)
        assert self.manager.poll() is None, log.read_text()

    def kill_manager(self) -> None:
        self.manager.kill()
        self.manager.wait()

    def start_agent(self) -> None:
        command = [STOKE, "agent", "--lifeline", "--name", "node", "--data", "node", "--cpu", "8", "--memory", "16Gi"]
        pipe = subprocess.PIPE
        self.agent = subprocess.Popen(command, cwd=self.folder, env=self.env, stdin=pipe, stdout=pipe)
        assert self.agent.stdout and self.agent.stdout.readline(), "the agent did not join"

    def stop(self) -> None:
        if self.agent:
            self.agent.communicate(timeout=PATIENCE)
        self.kill_manager()
        self.client.close()


def script(folder: Path, text: str) -> Path:
    path = folder / "job.sh"
    path.write_text(f"#!/bin/sh\n{text}\n")
    return path


GATED = """
echo "waiting at the gate"; echo "a warning" >&2
until [ -s "$1" ]; do sleep 0.2; done
code=$(cat "$1"); rm "$1"
printf 'leaving with %s' "$code"; exit "$code"
"""
"""A program that exits with the code that the test writes into the file that its argument names."""

Spoiler = Callable[[str, httpx.Response], httpx.Response | None]


class Proxy:
    """Passes each request to a manager, and its reply through `spoil`. For `None` it hangs up without replying."""

    def __init__(self, target: str, spoil: Spoiler) -> None:
        http = self.http = httpx.Client(base_url=target, trust_env=False, timeout=PATIENCE)

        class Handler(BaseHTTPRequestHandler):
            def relay(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                reply = http.request(self.command, self.path, headers=self.headers.items(), content=body)
                if spoilt := spoil(f"{self.command} {self.path.removeprefix('/api/v1/')}", reply):
                    self.send_response(spoilt.status_code)
                    for name in spoilt.headers.keys() - {"content-length", "transfer-encoding"}:
                        self.send_header(name, spoilt.headers[name])
                    self.end_headers()
                    self.wfile.write(spoilt.content)

            do_GET = do_POST = do_PUT = do_DELETE = relay

            def log_message(self, format: str, *args: object) -> None:
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def __enter__(self) -> str:
        threading.Thread(target=self.server.serve_forever, args=[0.05]).start()
        return self.url

    def __exit__(self, *exception: object) -> None:
        self.server.shutdown()
        self.server.server_close()
        self.http.close()
