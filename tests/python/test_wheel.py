"""The wheel, as an ordinary user with no Rust meets it."""

import os
import pwd
import shutil
import struct
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from runpy import run_path
from typing import Any

import pytest

from harness import STOKE

BUILD_WHEEL = Path(__file__).parents[2] / "python/build-wheel"
WHEELS = Path(sys.prefix) / "wheels"
JOB = """
from pyspark import SparkContext
print("sum", SparkContext().parallelize(range(100), 2).map(lambda n: 2 * n).sum())
"""


class Newcomer:
    """A user with an empty home, whose PATH has only the system's programs and Java."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.account: dict[str, Any] = {}
        self.python = sys.executable
        path = ["/usr/local/bin", "/usr/bin", "/bin", str(Path(shutil.which("java") or "").resolve().parent)]
        path = [folder for folder in path if not shutil.which("cargo", path=folder)]
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            self.python = "python3"
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
        self.env = {"HOME": str(home), "PATH": os.pathsep.join(path)}

    def run(self, *command: str | Path) -> str:
        done = subprocess.run(command, cwd=self.home, env=self.env, capture_output=True, text=True, **self.account)
        assert done.returncode == 0, done.stderr
        return str(done.stdout)


@pytest.fixture
def newcomer() -> Iterator[Newcomer]:
    # Other users cannot enter pytest's own folders.
    with tempfile.TemporaryDirectory(prefix="stokehold-wheel-") as home:
        yield Newcomer(Path(home))


def link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def test_pip_install_is_all_that_a_word_count_and_a_pyspark_job_need(newcomer: Newcomer, tmp_path: Path) -> None:
    home = newcomer.home
    subprocess.run(["strip", STOKE, "-o", tmp_path / "stoke"], check=True)
    offline = os.environ | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(WHEELS)}
    command = [sys.executable, BUILD_WHEEL, tmp_path / "stoke", os.environ["STOKE_SPARK_ADAPTER"], home]
    wheel = subprocess.check_output(list(map(str, command)), env=offline, text=True).strip()
    assert {"stokehold/py.typed", "stokehold/airflow/__init__.py"} <= set(zipfile.ZipFile(wheel).namelist())
    shutil.copytree(WHEELS, home / "wheels")
    (home / "words.txt").write_text("to be or not to be\n")
    (home / "job.py").write_text(JOB)
    newcomer.run(newcomer.python, "-m", "venv", "venv")

    start = time.monotonic()
    newcomer.run("venv/bin/pip", "install", "--no-index", "--find-links", "wheels", wheel)
    counts = newcomer.run("venv/bin/stoke", "run", "--example", "wordcount", "--", "words.txt")
    print(f"from pip install to a word count: {time.monotonic() - start:.1f} s")
    assert any(sorted(line.split()) == ["2", "be"] for line in counts.splitlines()), counts
    assert (home / "venv/bin/stoke").read_bytes() == (tmp_path / "stoke").read_bytes()
    newcomer.run("venv/bin/python", "-c", "import stokehold; stokehold.Client")

    # As `pip install pyspark` leaves it, without unpacking 400 MB again.
    packages = next(home.glob("venv/lib/python*/site-packages"))
    for name in ("pyspark", "py4j"):
        shutil.copytree(Path(os.environ["SPARK_HOME"]).with_name(name), packages / name, copy_function=link_or_copy)
    assert "sum 9900" in newcomer.run("venv/bin/stoke", "run", "--executors", "1", "job.py")


def elf(machine: int, *segments: int) -> bytes:
    header = struct.pack("<6s12xH12xQ14xHH6x", b"\x7fELF\x02\x01", machine, 64, 56, len(segments))
    return header + b"".join(struct.pack("<I52x", kind) for kind in segments)


def mach_o(major: int, minor: int) -> bytes:
    commands = struct.pack("<II16x", 0x1B, 24) + struct.pack("<4I8x", 0x32, 24, 1, major << 16 | minor << 8)
    return struct.pack("<5I12x", 0xFEEDFACF, 0x0100000C, 0, 2, 2) + commands


@pytest.mark.parametrize(
    ("binary", "tags"),
    [
        pytest.param(elf(183, 1, 2), "manylinux2014_aarch64 manylinux_2_17_aarch64 musllinux_1_1_aarch64", id="static"),
        pytest.param(elf(62, 6, 3, 1), "linux_x86_64", id="dynamic"),
        pytest.param(mach_o(11, 0), "macosx_11_0_arm64", id="macos"),
        pytest.param(mach_o(14, 2), "macosx_15_0_arm64", id="macos-between-versions"),
        pytest.param(elf(62, 1)[:40], "", id="cut"),
        pytest.param(b"#!/bin/sh\n", "", id="script"),
    ],
)
def test_the_tag_promises_only_what_the_binary_states(binary: bytes, tags: str) -> None:
    assert run_path(str(BUILD_WHEEL))["platform_tags"](binary) == tags.split()
