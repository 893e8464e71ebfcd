"""Times a whole command, and watches the memory of all its processes."""

import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bench import BenchmarkError, Command

# A look costs about a millisecond of the cores that the command is using.
LOOK_INTERVAL = 0.1


@dataclass(frozen=True)
class Run:
    stdout: str
    seconds: float
    # The sum of each process's peak resident bytes: more than they ever held together, as shared pages count in each.
    memory: int
    driver_memory: int


def measure(command: Command) -> Run:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        watcher = MemoryWatcher(process.pid)
        watcher.start()
        try:
            stdout, stderr = process.communicate()
            seconds = time.perf_counter() - start
        finally:
            watcher.ended.set()
    watcher.join()
    if process.returncode != 0:
        raise BenchmarkError(f"{' '.join(map(str, command))} ended with {process.returncode}:\n{stderr[-4000:]}")
    peaks = watcher.peaks
    return Run(stdout, seconds, sum(peaks.values()), sum(peaks[pid] for pid in watcher.drivers))


class MemoryWatcher(threading.Thread):
    """The kernel keeps each process's peak, so only growth after the last look is missed."""

    def __init__(self, root: int) -> None:
        super().__init__()
        self.root = root
        self.ended = threading.Event()
        self.peaks: dict[int, int] = {}
        self.drivers: set[int] = set()

    def run(self) -> None:
        while not self.ended.wait(LOOK_INTERVAL):
            for pid in family(self.root):
                with suppress(FileNotFoundError, ProcessLookupError):
                    self.look_at(pid)

    def look_at(self, pid: int) -> None:
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                self.peaks[pid] = int(line.split()[1]) << 10
                if b"STOKE_ROLE=driver" in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
                    self.drivers.add(pid)


def family(pid: int) -> Iterator[int]:
    yield pid
    with suppress(FileNotFoundError, ProcessLookupError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            for child in (thread / "children").read_text().split():
                yield from family(int(child))
