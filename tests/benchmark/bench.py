"""The set-up that all measurements share: the folder, the binary and the Java peers."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import TypeVar

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parent.parent

Command = list[str | Path]
Outcome = TypeVar("Outcome")

DUCKDB: Command = [sys.executable, HERE / "duck.py"]


class BenchmarkError(Exception):
    """Something is missing, a command failed, or an answer is wrong."""


class Bench:
    def __init__(self, folder: Path, stoke: Path | None, runs: int, scale: float) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder.resolve()
        self.stoke = (stoke or build() / "stoke").resolve()
        self.runs = runs
        self.scale = scale
        # Otherwise `stoke run` would submit to the caller's cluster.
        os.environ.pop("STOKE_URL", None)
        os.environ.pop("STOKE_TOKEN", None)

    def jar(self, main_class: str, classpath: str) -> Path:
        """Compiles one of the Java files in this folder."""
        source, classes = HERE / f"{main_class}.java", self.folder / main_class
        jar = classes.with_suffix(".jar")
        if not jar.exists() or jar.stat().st_mtime < source.stat().st_mtime:
            prepare(["javac", "-proc:none", "-cp", classpath, "-d", classes, source])
            prepare(["jar", "--create", "--file", jar, "--main-class", main_class, "-C", classes, "."])
        return jar


@cache
def build() -> Path:
    """The folder with `stoke` and `examples/tpch`. Built apart, they would each compile their own dependencies."""
    targets = ["--workspace", "--bin=stoke", "--example=tpch"]
    prepare(["cargo", "build", "--release", "--locked", *targets, "--manifest-path", PROJECT / "Cargo.toml"])
    return Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target"), "release")


def in_turns(names: Iterable[str], turns: int, run: Callable[[str], Outcome]) -> dict[str, list[Outcome]]:
    """Every second turn goes backwards, or one of them could always meet what another has left behind."""
    outcomes: dict[str, list[Outcome]] = {name: [] for name in names}
    for turn in range(turns):
        for name in list(outcomes)[:: -1 if turn % 2 else 1]:
            outcomes[name].append(run(name))
    return outcomes


def prepare(command: Command) -> None:
    """Runs a command that is not measured. Standard output is kept for the tables."""
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
        raise BenchmarkError(f"{command[0]} failed")


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"
