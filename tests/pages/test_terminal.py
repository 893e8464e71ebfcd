"""What `stoke` shows on a terminal, as an emulator of one sees it, and in a pipe."""

import os
import pty
import re
import select
import signal
import subprocess
import termios
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyte
import pytest
from playwright.sync_api import Page, expect

from harness import PATIENCE, STOKE, Cluster, ScriptedDriver, plain_environment, until

BAR = r"[━╸─]{16} stage 0: \d+/\d+ tasks, \d+ running: count at "
ENDLESS = ["100000", "20000"]


class Terminal:
    def __init__(self, process: subprocess.Popen[bytes], device: int) -> None:
        self.process, self.device = process, device
        self.screen = pyte.Screen(200, 30)
        self.stream = pyte.ByteStream(self.screen)

    def text(self) -> str:
        if select.select([self.device], [], [], 0)[0]:
            self.stream.feed(os.read(self.device, 1 << 16))
        return "\n".join(line.rstrip() for line in self.screen.display).strip()

    def shows(self, pattern: str) -> str:
        return until(lambda: re.search(pattern, self.text())).group()

    def at_the_end(self) -> str:
        until(lambda: self.text() is not None and self.process.poll() is not None)
        return self.text()


@contextmanager
def terminal(env: dict[str, str], *arguments: str) -> Iterator[Terminal]:
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (30, 200))
    with subprocess.Popen([STOKE, *arguments], env=env | {"TERM": "xterm"}, stdout=theirs, stderr=theirs) as process:
        try:
            yield Terminal(process, ours)
        finally:
            process.terminate()
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("command", [["example", "tasks"], ["run", "--example", "tasks", "--"]])
def test_a_bar_shows_while_a_stage_runs_and_leaves_only_the_output(command: list[str]) -> None:
    with terminal(plain_environment(), *command, "1", "80000") as screen:
        screen.shows(BAR)
        assert [line for line in screen.at_the_end().splitlines() if "not enforced" not in line] == ["tasks=80000"]


def test_a_pipe_gets_plain_lines() -> None:
    command = [STOKE, "example", "tasks", *ENDLESS]
    with subprocess.Popen(command, env=plain_environment(), stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        line = process.stderr.readline()
        process.kill()
    assert re.fullmatch(r"stoke: stage \d+: \d+/20000 tasks, \d+ running: count at \S+\n", line)


def test_any_drivers_stages_show_but_cannot_command_the_terminal(cluster: Cluster) -> None:
    cluster.start_agents(1)
    driver = ScriptedDriver(cluster)
    stage = {"job": 0, "name": "a\x1b[2Jb", "state": "running", "tasks": {"total": 4, "succeeded": 1, "failed": 2}}
    assert driver.report(stages=[stage | {"id": 3}, stage | {"id": 4}]).ok
    with terminal(cluster.env, "wait", driver.id) as screen:
        screen.shows(r"stage 3: 1/4 tasks, 0 running, 2 failed: a \[2Jb\n.* stage 4")
        cluster.call("POST", f"applications/{driver.id}/cancel")
        assert screen.at_the_end() == f"cancelled\nstoke: {driver.id} was cancelled"


def test_a_failure_ends_with_its_cause(tmp_path: Path) -> None:
    (tmp_path / "links").write_text("one two\n")
    command = [STOKE, "run", "--example", "pagerank", "--", "links", "1"]
    done = subprocess.run(command, env=plain_environment(), cwd=tmp_path, capture_output=True, text=True)
    assert re.fullmatch("stoke: app-1 failed: .*`one two` is not two page numbers", done.stderr.splitlines()[-1])


def test_the_link_of_a_local_cluster_signs_in(visitor: Page) -> None:
    with terminal(plain_environment(), "local", "--listen", "127.0.0.1:0", "--nodes", "1") as screen:
        visitor.goto(screen.shows(r"http://\S+#ticket=\S+"))
        expect(visitor.get_by_role("heading", name="Applications")).to_be_visible()
        assert "ticket" not in visitor.url
        screen.process.send_signal(signal.SIGINT)
        screen.at_the_end()


def test_bash_completes_commands_and_examples() -> None:
    def complete(*words: str) -> list[str]:
        script = 'source <("$0" completions bash); COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))'
        script += '; _stoke stoke "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
        command = ["bash", "-c", script, STOKE, "stoke", *words]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE).stdout.split()

    assert complete("su") == ["submit"]
    assert complete("run", "--example", "word") == ["wordcount"]
