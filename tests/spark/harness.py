"""A manager as its users see it: through `stoke` and HTTP."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests

Json = dict[str, Any]

JOBS = Path(__file__).parent / "jobs"
STOKE = os.environ["SUITE_STOKE"]
ADAPTER = os.environ["STOKE_SPARK_ADAPTER"]
SPARK_HOME = Path(os.environ["SPARK_HOME"])
REMAINDERS = "{0=166833, 1=166167, 2=166500}\n"
FRAMES = "[('even', 249500), ('odd', 250000)]\n"
FINAL = ("succeeded", "failed", "cancelled")
PATIENCE = 240


def eventually(what: str, look: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not look():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)


def run(*command: str | Path, **options: Any) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False, **options)


def output_of(done: subprocess.CompletedProcess[str]) -> str:
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
    return done.stdout


def version_of(spark_home: Path) -> str:
    return next(spark_home.glob("jars/spark-core_*.jar")).stem.split("-", 2)[2]


def executors(app: Json, state: str | None = "running") -> list[Json]:
    return [c for c in app["containers"] if c["role"] == "executor" and state in (None, c["state"])]


@dataclass
class Cluster:
    url: str
    token: str

    @property
    def env(self) -> dict[str, str]:
        return {**os.environ, "STOKE_URL": self.url, "STOKE_TOKEN": self.token}

    def stoke(self, *args: str | Path) -> subprocess.CompletedProcess[str]:
        return run(STOKE, *args, env=self.env)

    def http(self, method: str, path: str, **options: Any) -> requests.Response:
        headers = {"Authorization": f"Bearer {self.token}"}
        return requests.request(method, self.url + path, headers=headers, timeout=30, **options)

    def get(self, path: str) -> Json:
        response = self.http("GET", f"/api/v1/{path}")
        assert response.ok, response.text
        return dict(response.json())

    def upload(self, file: Path) -> str:
        return str(self.http("POST", "/api/v1/artifacts", data=file.read_bytes()).json()["id"])

    def submit(self, *args: str | Path) -> str:
        return output_of(self.stoke("submit", *args)).strip()

    def status(self, app: str) -> Json:
        return dict(json.loads(output_of(self.stoke("status", app, "--json"))))

    def log(self, app: str, stream: str = "stdout") -> str:
        return self.http("GET", f"/api/v1/applications/{app}/logs", params={"stream": stream}).text

    def when(self, app: str, wanted: Callable[[Json], object]) -> Json:
        """Waits until an application is as wanted, and fails at once if it ends otherwise."""
        shown: Json = {}

        def look() -> object:
            shown.update(self.get(f"applications/{app}"))
            found = wanted(shown)
            assert found or shown["state"] not in FINAL, json.dumps(shown, indent=1) + self.log(app, "stderr")[-6000:]
            return found

        eventually(app, look)
        return shown

    def ended(self, app: str, state: str = "succeeded") -> Json:
        return self.when(app, lambda shown: shown["state"] == state)

    def cancel_all(self) -> None:
        for app in self.get("applications")["items"]:
            if app["state"] not in FINAL:
                self.stoke("cancel", app["id"])

    def clear(self) -> None:
        self.cancel_all()
        eventually("room to be freed", lambda: all(node["containers"] == 0 for node in self.get("nodes")["items"]))
