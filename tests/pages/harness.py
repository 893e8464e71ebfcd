"""A real manager and agents on loopback, and a driver whose reports the test writes."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

import requests

STOKE = os.environ["STOKE"]
TOKEN = "the-admin-token"
PATIENCE = 180
T = TypeVar("T")
Json = dict[str, Any]


def until(look: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def plain_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("STOKE_")}


def session(token: str | None = None) -> requests.Session:
    http = requests.Session()
    http.trust_env = False
    if token:
        http.headers["Authorization"] = f"Bearer {token}"
    return http


class Cluster:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self.env = plain_environment() | {"STOKE_URL": self.url, "STOKE_TOKEN": TOKEN}
        self.http = session(TOKEN)
        self.log = folder / "manager.log"
        self.agents: list[subprocess.Popen[bytes]] = []
        queues = {
            "default": {"guarantee": {"cpu": 1}},
            "research": {
                "cap": {"cpu": 4, "memory": "6Gi"},
                "queues": {"nlp": {"guarantee": {"cpu": 2}}, "graphs": {}},
            },
        }
        (folder / "settings.json").write_text(json.dumps({"queues": queues}))
        self.start_manager()

    def start_manager(self) -> None:
        command = [STOKE, "manager", "--listen", self.address, "--data", "manager", "--config", "settings.json"]
        with self.log.open("a") as log:
            env = self.env | {"STOKE_LOG_FORMAT": "json"}
            self.manager = subprocess.Popen(command, cwd=self.folder, env=env, stderr=log)
        until(self.is_ready)

    def is_ready(self) -> bool:
        assert self.manager.poll() is None, self.log.read_text()
        try:
            return self.http.get(f"{self.url}/readyz").ok
        except requests.ConnectionError:
            return False

    def kill_manager(self) -> None:
        self.manager.kill()
        self.manager.wait()

    def start_agents(self, count: int = 2) -> None:
        for name in (f"node-{number + 1}" for number in range(count)):
            command = [STOKE, "agent", "--lifeline", "--name", name, "--data", name, "--cpu", "3", "--memory", "6Gi"]
            agent = subprocess.Popen(
                command, cwd=self.folder, env=self.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
            self.agents.append(agent)
            assert agent.stdout and agent.stdout.readline(), "the agent did not join"

    def stop_agents(self) -> None:
        while self.agents:
            self.agents.pop().communicate(timeout=PATIENCE)

    def stop(self) -> None:
        self.stop_agents()
        self.kill_manager()

    def call(self, method: str, path: str, **options: Any) -> Any:
        response = self.http.request(method, f"{self.url}/api/v1/{path}", timeout=PATIENCE, **options)
        assert response.ok, response.text
        return response.json()

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def submit(self, *arguments: str | Path) -> str:
        done = subprocess.run([STOKE, "submit", *arguments], env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def submit_script(self, script: str, **spec: Any) -> str:
        form = {"file": ("job.sh", f"#!/bin/sh\n{script}\n"), "spec": json.dumps({"executors": {"max": 0}} | spec)}
        return str(self.call("POST", "applications", files=form)["id"])

    def wait(self, app: str) -> str:
        return str(until(lambda: (shown := self.get(f"applications/{app}"))["endedAt"] and shown["state"]))

    def pagerank(self, pages: int, iterations: int, *options: str, last_line: str = "") -> str:
        links = self.folder / f"links-{pages}-{len(last_line)}.txt"
        lines = (f"{page} {(page * step + 1) % pages}\n" for page in range(pages) for step in (1, 3, 7))
        links.write_text("".join(lines) + last_line)
        return self.submit("--example", "pagerank", "--executors", "2", *options, "--", links, str(iterations))


def at(seconds: float) -> str:
    return (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)).isoformat()


class ScriptedDriver:
    """A real container that only lends out its token."""

    def __init__(self, cluster: Cluster, **spec: Any) -> None:
        self.id = cluster.submit_script('echo "$STOKE_TOKEN"; exec sleep 600', **spec)
        self.api = f"{cluster.url}/api/v1/applications/{self.id}"
        self.token = until(lambda: cluster.http.get(f"{self.api}/logs").text.strip())
        self.http = session(self.token)
        self.sequence = 0

    def report(self, **fields: Any) -> requests.Response:
        self.sequence += 1
        return self.http.post(f"{self.api}/history", json={"sequence": self.sequence} | fields)
