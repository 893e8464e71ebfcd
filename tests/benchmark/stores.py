"""The manager on SQLite and on a local PostgreSQL, in turns. Both wait for the disk at every commit."""

import hashlib
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from statistics import median

from bench import Bench, BenchmarkError, Command, duration, megabytes, note
from manager import APPLICATIONS, Api

ARTIFACT_BYTES = 1 << 30
LOG_BYTES = 256 << 20
# The server refuses to run as root.
NOBODY = 65534


class Manager:
    """A manager with two nodes, each with room for 16 masters."""

    def __init__(self, bench: Bench, folder: Path, options: list[str], stack: ExitStack) -> None:
        self.folder, token, address = folder, secrets.token_hex(), f"127.0.0.1:{free_port()}"
        self.stoke = bench.stoke
        self.env = os.environ | {"STOKE_TOKEN": token, "STOKE_URL": f"http://{address}"}
        folder.mkdir()

        def start(name: str, command: Command) -> int:
            log = stack.enter_context((folder / f"{name}.log").open("w"))
            command = [bench.stoke, *command, "--data", folder / name]
            process = stack.enter_context(subprocess.Popen(command, stderr=log, env=self.env))
            stack.callback(process.terminate)
            return process.pid

        self.pid = start("manager", ["manager", "--listen", address, *options])
        for node in ("one", "two"):
            start(node, ["agent", "--name", node, "--cpu", "16", "--memory", "8Gi"])
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            self.api = stack.enter_context(closing(Api(address, token)))
            with suppress(OSError, BenchmarkError):
                if len(self.api.call("GET", "nodes")["items"]) == 2:
                    self.masters = self.api.masters()
                    return
            time.sleep(0.1)
        raise BenchmarkError(f"the manager did not start:\n{(folder / 'manager.log').read_text()}")

    def cancel(self, app: str) -> None:
        """Waits for its end, since its containers would outlive the daemons."""
        subprocess.run([self.stoke, "cancel", app], env=self.env, stdout=subprocess.DEVNULL, check=False)

    def time_applications(self) -> float:
        start = time.perf_counter()
        self.masters(APPLICATIONS, self.folder / "starts")
        return time.perf_counter() - start

    def pass_artifact(self, file: Path) -> float:
        """Uploads it, and downloads it from the store and not from the cache."""
        start = time.perf_counter()
        with file.open("rb") as body:
            artifact = self.api.call("POST", "artifacts", body)["id"]
        (self.folder / "manager" / "cache" / artifact.removeprefix("sha256:")).unlink(missing_ok=True)
        if f"sha256:{self.digest_of(f'artifacts/{artifact}')}" != artifact:
            raise BenchmarkError("the artifact came back changed")
        return time.perf_counter() - start

    def pass_log(self, file: Path, size: int) -> float:
        start = time.perf_counter()
        script = self.api.call("POST", "artifacts", '#!/bin/sh\nhead -c "$1" "$2"\n')["id"]
        [app] = self.api.run(1, script, [str(size), str(file)])
        digest, seconds = self.digest_of(f"applications/{app}/logs"), time.perf_counter() - start
        with file.open("rb") as expected:
            if digest != hashlib.sha256(expected.read(size)).hexdigest():
                raise BenchmarkError("the log came back changed")
        return seconds

    def digest_of(self, route: str) -> str:
        response, digest = self.api.send_request("GET", route), hashlib.sha256()
        while piece := response.read(1 << 20):
            digest.update(piece)
        return digest.hexdigest()

    def peak_memory(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) << 10


def beside_each_other(bench: Bench) -> Iterator[list[str]]:
    def row(label: str, times: list[float]) -> list[str]:
        return [label, *map(duration, times), f"{times[1] / times[0]:.1f}"]

    def memory(label: str) -> list[str]:
        return [f"The manager's peak memory {label}", *(megabytes(each.peak_memory()) for each in both), ""]

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=bench.folder)))
        url = stack.enter_context(postgres())
        both = [
            Manager(bench, scratch / "sqlite", [], stack),
            Manager(bench, scratch / "postgres", ["--database", url], stack),
        ]
        # The first turn warms the caches.
        turns = [[each.time_applications() for each in both] for _ in range(1 + bench.runs)][1:]
        note(f"seconds on SQLite and on PostgreSQL: {turns}")
        yield row(f"{APPLICATIONS} applications to their end", [median(times) for times in zip(*turns, strict=True)])
        yield memory("until then")

        file, log_size = scratch / "large", min(int(LOG_BYTES * bench.scale), LOG_BYTES)
        with file.open("wb") as large:
            for _ in range(int(ARTIFACT_BYTES * bench.scale) >> 20):
                large.write(os.urandom(1 << 20))
        yield row(
            f"An artifact of {file.stat().st_size >> 20:,} MiB, up and down",
            [each.pass_artifact(file) for each in both],
        )
        yield row(f"A log of {log_size >> 20} MiB, written and read", [each.pass_log(file, log_size) for each in both])
        yield memory("after those")


@contextmanager
def postgres() -> Iterator[str]:
    """The URL of a new server with default settings."""
    debian = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    user, port = NOBODY if os.getuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as data:

        def run(program: str, *args: str) -> None:
            command: Command = [debian / program if debian else program, "--pgdata", data, *args]
            if subprocess.run(command, user=user, cwd=data, stdout=subprocess.DEVNULL, check=False).returncode != 0:
                raise BenchmarkError(f"{program} failed")

        if user:
            shutil.chown(data, user)
        run("initdb", "--username=postgres", "--encoding=UTF8", "--no-locale", "--auth=trust")
        run("pg_ctl", "start", "--log", "server.log", "--options", f"-h 127.0.0.1 -p {port} -k {data}")
        try:
            yield f"postgres://postgres@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode", "immediate")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
