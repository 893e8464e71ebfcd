"""The manager beside YARN's. Each has two nodes with room for 16 masters apiece, and runs the same shell script."""

import json
import os
import random
import secrets
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from statistics import median
from typing import Any, BinaryIO

from bench import HERE, Bench, BenchmarkError, Command, duration, note, prepare

APPLICATIONS = 200
STARTS_PER_RUN = 5
# Appends the time at which it ran to the file that it is given.
MASTER = '#!/bin/sh\ndate +%s.%N >>"$1"\n'

# Submits that many masters, which write to that file, and waits for them all to end.
Cluster = Callable[[int, Path], None]


class Api(HTTPConnection):
    """One connection to a manager."""

    def __init__(self, address: str, token: str) -> None:
        super().__init__(address, blocksize=1 << 20)
        self.token = token

    def send_request(self, method: str, route: str, body: str | BinaryIO | None = None) -> HTTPResponse:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        self.request(method, f"/api/v1/{route}", body, headers)
        response = self.getresponse()
        if response.status >= 300:
            raise BenchmarkError(f"{route}: {response.read().decode()}")
        return response

    def call(self, method: str, route: str, body: str | BinaryIO | None = None) -> Any:
        return json.load(self.send_request(method, route, body))

    def run(self, count: int, artifact: str, args: list[str]) -> list[str]:
        """Submits a program that many times, waits for all to succeed, and returns their ids."""
        spec = json.dumps({"artifact": artifact, "args": args, "executors": {"max": 0}})
        apps = [self.call("POST", "applications", spec) for _ in range(count)]
        for app in apps:
            while app["state"] in ("queued", "starting", "running"):
                app = self.call("GET", f"applications/{app['id']}?seen={app['version']}")
            if app["state"] != "succeeded":
                raise BenchmarkError(f"{app['id']} {app['state']}: {app['reason']}")
        return [app["id"] for app in apps]

    def masters(self) -> Cluster:
        artifact = self.call("POST", "artifacts", MASTER)["id"]

        def run(count: int, starts: Path) -> None:
            self.run(count, artifact, [str(starts)])

        return run


def beside_yarn(bench: Bench) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory(dir=bench.folder) as scratch:
        master = Path(scratch, "master.sh")
        master.write_text(MASTER)
        master.chmod(0o755)
        with stokehold(bench, master) as cluster:
            ours = time_applications("Stokehold", cluster, bench, master.with_name("starts"))
        with yarn(bench, master) as cluster:
            theirs = time_applications("YARN", cluster, bench, master.with_name("starts"))
    labels = ["From submit to a running master", f"{APPLICATIONS} applications to their end"]
    for label, our_time, their_time in zip(labels, ours, theirs, strict=True):
        yield [label, duration(our_time), duration(their_time), f"{their_time / our_time:.1f}"]


def time_applications(name: str, cluster: Cluster, bench: Bench, starts: Path) -> tuple[float, float]:
    def submit(count: int) -> tuple[float, float]:
        """The seconds until the first master ran, and until the last had ended."""
        starts.write_text("")
        # So that a submission comes at any moment between two heartbeats.
        time.sleep(random.random())
        submitted = time.time()
        cluster(count, starts)
        ended, times = time.time(), [float(line) for line in starts.read_text().split()]
        if len(times) != count:
            raise BenchmarkError(f"{name} ran {len(times)} masters for {count} applications")
        note(f"{name}, {count} submitted: {min(times) - submitted:.3f} s to run, {ended - submitted:.3f} s to end")
        return min(times) - submitted, ended - submitted

    # Warms the JVM and the caches.
    submit(20)
    start = median(submit(1)[0] for _ in range(STARTS_PER_RUN * bench.runs))
    return start, median(submit(APPLICATIONS)[1] for _ in range(bench.runs))


@contextmanager
def stokehold(bench: Bench, master: Path) -> Iterator[Cluster]:
    token = secrets.token_hex()
    command: Command = [bench.stoke, "local", "--listen", "127.0.0.1:0", "--data", master.with_name("data")]
    command += ["--nodes", "2", "--cpu", "16", "--memory", "8Gi"]
    with (
        daemon(command, master.with_name("stokehold.log"), {"STOKE_TOKEN": token}) as (_, hear),
        closing(Api(hear().rpartition("//")[2], token)) as api,
    ):
        yield api.masters()


@contextmanager
def yarn(bench: Bench, master: Path) -> Iterator[Cluster]:
    listing = master.with_name("classpath")
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"
    maven: Command = ["mvn", "--quiet", "--batch-mode", "--file", HERE / "pom.xml"]
    prepare([*maven, f"-Dmdep.outputFile={listing}", goal])
    hadoop = listing.read_text()
    command: Command = ["java", "--add-opens", "java.base/java.lang=ALL-UNNAMED", "-XX:+UseParallelGC"]
    command += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=error", f"-Djava.io.tmpdir={master.parent}"]
    command += ["-cp", f"{bench.jar('YarnApplications', hadoop)}:{hadoop}", "YarnApplications"]
    with daemon(command, master.with_name("yarn.log"), {}) as (tell, hear):

        def run(count: int, starts: Path) -> None:
            tell(f"{count} '{master}' '{starts}'")
            hear()

        hear()
        yield run


@contextmanager
def daemon(
    command: Command, log: Path, env: dict[str, str]
) -> Iterator[tuple[Callable[[str], None], Callable[[], str]]]:
    """A running command, as a function that sends it a line and one that reads its next."""
    pipe, env = subprocess.PIPE, os.environ | env
    with (
        log.open("w") as stderr,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=stderr, text=True, env=env, cwd=log.parent) as child,
    ):

        def tell(line: str) -> None:
            print(line, file=child.stdin, flush=True)

        def hear() -> str:
            if child.stdout and (line := child.stdout.readline()):
                return line.strip()
            raise BenchmarkError(f"{command[0]} has stopped:\n{log.read_text()[-4000:]}")

        try:
            yield tell, hear
        finally:
            child.terminate()
