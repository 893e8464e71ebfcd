"""A real manager and agents on loopback, and a driver whose reports the test writes."""

import json
import os
import re
import socket
import subprocess
import sys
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
    def __init__(self, folder: Path, settings: Json | None = None, env: dict[str, str] | None = None) -> None:
        self.folder = folder
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self.env = plain_environment() | {"STOKE_URL": self.url, "STOKE_TOKEN": TOKEN} | (env or {})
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
        self.settings: Json = {"queues": queues}
        self.change_settings(**(settings or {}))
        self.start_manager()

    def change_settings(self, **sections: Any) -> None:
        """Replaces the file in one step. A manager that runs takes a moment to notice."""
        self.settings = self.settings | sections
        (self.folder / "settings.new").write_text(json.dumps(self.settings))
        (self.folder / "settings.new").replace(self.folder / "settings.json")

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


# The queues of a team whose groups are named for their roles, and of another team. No pretended container is given up.
TEAMS: Json = {
    "heartbeatTimeout": "1h",
    "startTimeout": "1h",
    "queues": {
        "default": {},
        "team": {
            "readers": ["readers"],
            "submitters": ["submitters"],
            "managers": ["managers"],
            "queues": {"etl": {}, "web": {"managers": ["web-managers"]}},
        },
        "team-b": {"managers": ["b-managers"]},
    },
}


class Member:
    """Somebody who calls the REST API with a token."""

    def __init__(self, cluster: Cluster, token: str) -> None:
        self.url, self.token, self.http = cluster.url, token, session(token)

    @classmethod
    def named(cls, cluster: Cluster, name: str, **fields: Any) -> "Member":
        return cls(cluster, cluster.call("POST", "tokens", json={"name": name, "role": "user"} | fields)["secret"])

    def ask(self, method: str, path: str, **options: Any) -> requests.Response:
        return self.http.request(method, f"{self.url}/api/v1/{path}", timeout=PATIENCE, **options)

    def call(self, method: str, path: str, **options: Any) -> Any:
        response = self.ask(method, path, **options)
        assert response.ok, response.text
        return response.json() if response.content else None

    def spec(self, script: str = "true", **fields: Any) -> Json:
        artifact = self.call("POST", "artifacts", data=f"#!/bin/sh\n{script}\n")["id"]
        return {"artifact": artifact, "queue": "team.etl", "executors": {"max": 0}} | fields

    def submit(self, script: str = "true", **fields: Any) -> str:
        return str(self.call("POST", "applications", json=self.spec(script, **fields))["id"])

    def signed_in(self) -> "Cookies":
        browser = Cookies(self.url)
        answer = browser.http.post(f"{self.url}/sign-in", {"token": self.token}, allow_redirects=False)
        assert answer.status_code == 303, answer.text
        return browser


class Cookies:
    """A browser's session without the browser."""

    def __init__(self, url: str) -> None:
        self.url, self.http = url, session()

    def get(self, path: str) -> requests.Response:
        return self.http.get(f"{self.url}/{path}", timeout=PATIENCE)

    def csrf(self) -> str:
        return str(re.findall(r'name="csrf" value="(\w+)"', self.get("queues").text)[0])

    def post(self, path: str, **form: str) -> None:
        """Sends a form, and keeps the cookies that it had."""
        form, url = form | {"csrf": self.csrf()}, f"{self.url}/{path}"
        answer = session().post(url, form, cookies=self.http.cookies, allow_redirects=False)
        assert answer.ok, answer.text


class PretendedContainer(Member):
    """The test speaks for it, and no process runs."""

    def __init__(self, cluster: Cluster, order: Json) -> None:
        self.id, self.bootstrap = order["id"], order["bootstrapToken"]
        claimed = Member(cluster, self.bootstrap).call("POST", f"containers/{self.id}/claim", json={"nonce": "once"})
        super().__init__(cluster, claimed["token"])
        self.call("POST", f"containers/{self.id}/heartbeat", json={"pid": 1})

    def exit(self, **fields: Any) -> None:
        self.call("POST", f"containers/{self.id}/exit", json={"cause": "exited", "code": 0, "message": ""} | fields)


class PretendedNode:
    """A large node whose agent is the test."""

    def __init__(self, cluster: Cluster, name: str = "pretended") -> None:
        self.cluster, self.name = cluster, name
        self.containers: list[str] = []
        self.orders()

    def report(self) -> Json:
        return {
            "identity": self.name,
            "host": "127.0.0.1",
            "agentUrl": self.cluster.url,
            "platform": {"os": "linux", "arch": "x86_64"},
            "capacity": {"cpu": 4000, "memory": "16Ti"},
            "limitsEnforced": True,
            "containers": self.containers,
            "ended": [],
            "wait": False,
        }

    def orders(self) -> list[Json]:
        return list(self.cluster.call("PUT", f"nodes/{self.name}", json=self.report())["containers"])

    def start(self, app: str) -> PretendedContainer:
        """Starts the application's next container."""

        def is_next(order: Json) -> bool:
            return order["id"].startswith(f"{app}-") and order["id"] not in self.containers

        orders = until(lambda: found if any(map(is_next, found := self.orders())) else None)
        order = next(filter(is_next, orders))
        self.containers = [it["id"] for it in orders if it["id"] in [*self.containers, order["id"]]]
        return PretendedContainer(self.cluster, order)


class Provider:
    """An OpenID Connect provider on loopback."""

    SECRET = "the-client-secret"

    def __init__(self) -> None:
        command = ["node", str(Path(__file__).with_name("provider.mjs")), sys.prefix, self.SECRET]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        self.issuer = self.process.stdout.readline().strip()
        assert self.issuer, "the provider did not start"

    def settings(self, url: str, **fields: Any) -> Json:
        return {"issuer": self.issuer, "clientId": "stokehold", "url": url, "admins": ["admins"]} | fields

    def stop(self) -> None:
        self.process.communicate(timeout=PATIENCE)
