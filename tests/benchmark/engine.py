"""The bundled examples: beside the same jobs on Spark and DuckDB, at other sizes, and with a very wide shuffle."""

import hashlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import answers
import inputs
from bench import DUCKDB, Bench, BenchmarkError, Command, duration, in_turns, megabytes, note
from measure import LOOK_INTERVAL, Run, measure


@dataclass(frozen=True)
class Workload:
    # IN and OUT stand for the input file and a new folder.
    command_line: str
    make_input: inputs.Maker | None = None
    # The sizes at which its growth is measured.
    scales: tuple[float, ...] = ()
    is_on_duckdb: bool = False


WORKLOADS = {
    "wordcount": Workload("wordcount IN", inputs.text, (0.1, 1, 10), is_on_duckdb=True),
    "sort": Workload("sort IN OUT", inputs.records, (0.1, 1, 10), is_on_duckdb=True),
    "pagerank": Workload("pagerank IN 10", inputs.edges, (0.1, 1)),
    "many-tasks": Workload("tasks 1 20000"),
    "many-jobs": Workload("tasks 1000 2"),
    "start": Workload("tasks 1 2"),
}
WIDE_SHUFFLE = Workload("wordcount IN --partitions 2000", inputs.text)


def beside_others(workload: Workload, bench: Bench) -> Iterator[list[str]]:
    name, *words = workload.command_line.split()
    launchers = {"Stokehold": stokehold_launcher(bench, workload), "Spark": [*spark_launcher(bench), name]}
    if workload.is_on_duckdb:
        launchers["DuckDB"] = [*DUCKDB, name]
    runs = in_turns(launchers, bench.runs, lambda system: run(bench, system, launchers[system], workload, bench.scale))
    agree(workload, [each for some in runs.values() for each in some])
    if workload.make_input and "OUT" not in words:
        answers.check(bench, name, [inputs.path(bench.folder, workload.make_input, bench.scale), *words[1:]])
    yield beside_peers(workload.command_line, runs)


def beside_peers(command_line: str, runs: dict[str, list[Run]]) -> list[str]:
    ours = runs["Stokehold"]
    row = [f"`{command_line}`", duration(seconds(ours))]
    for theirs in (runs.get("Spark"), runs.get("DuckDB")):
        row += [duration(seconds(theirs)), f"{seconds(theirs) / seconds(ours):.2f}"] if theirs else ["", ""]
    return [*row, memory(ours), memory(runs["Spark"]) if "Spark" in runs else ""]


def beside_build(other: Path, workload: Workload, bench: Bench) -> Iterator[list[str]]:
    """Each ratio is of two runs that are next to each other."""
    launcher = stokehold_launcher(bench, workload)
    builds: dict[str, Command] = {"This build": launcher, "The other": [other, *launcher[1:]]}
    both = in_turns(builds, bench.runs, lambda name: run(bench, name, builds[name], workload, bench.scale))
    ours, theirs = both.values()
    agree(workload, ours + theirs)
    ratios = [new.seconds / old.seconds for new, old in zip(ours, theirs, strict=True)]
    times = [duration(seconds(runs)) for runs in (ours, theirs)]
    yield [f"`{workload.command_line}`", *times, f"{median(ratios):.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}"]


def growth(workload: Workload, bench: Bench) -> Iterator[list[str]]:
    for scale in workload.scales:
        runs = repeat(bench, workload, bench.scale * scale)
        agree(workload, runs)
        yield [f"`{workload.command_line}`", f"× {scale:g}", duration(seconds(runs)), memory(runs)]
        if scale > 1 and workload.make_input:
            inputs.path(bench.folder, workload.make_input, bench.scale * scale).unlink()


def wide_shuffle(bench: Bench) -> Iterator[list[str]]:
    narrow = WORKLOADS["wordcount"]
    runs = repeat(bench, WIDE_SHUFFLE, bench.scale)
    agree(narrow, [*runs, run(bench, "Stokehold", stokehold_launcher(bench, narrow), narrow, bench.scale)])
    yield ["2,000 by 2,000", duration(seconds(runs)), megabytes(median(each.driver_memory for each in runs))]


def stokehold_launcher(bench: Bench, workload: Workload) -> Command:
    return [bench.stoke, "run", "--example", workload.command_line.split()[0], "--"]


def spark_launcher(bench: Bench) -> Command:
    """Spark's fastest set-up on one machine: a single JVM with ample memory, Kryo and the parallel collector."""
    home = Path(os.environ.get("SPARK_HOME", ""))
    if not (home / "bin/spark-submit").exists():
        raise BenchmarkError("SPARK_HOME must name a Spark installation")
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.master": f"local[{len(os.sched_getaffinity(0))}]",
        "spark.driver.memory": "8g",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
        "spark.ui.enabled": "false",
        "spark.log.level": "ERROR",
    }
    options = [word for name, value in settings.items() for word in ("--conf", f"{name}={value}")]
    return [home / "bin/spark-submit", *options, bench.jar("SparkWorkloads", f"{home}/jars/*")]


def repeat(bench: Bench, workload: Workload, scale: float) -> list[Run]:
    return [run(bench, "Stokehold", stokehold_launcher(bench, workload), workload, scale) for _ in range(bench.runs)]


def run(bench: Bench, system: str, launcher: Command, workload: Workload, scale: float) -> Run:
    """The run's `stdout` is cut down to its answer: the first line, and the digest of any files that it wrote."""
    words = workload.command_line.split()[1:]
    with tempfile.TemporaryDirectory(dir=bench.folder) as scratch:
        paths = {"OUT": Path(scratch, "output")}
        if workload.make_input:
            paths["IN"] = inputs.cached(bench.folder, workload.make_input, scale)
        outcome = measure([*launcher, *(paths.get(word, word) for word in words)])
        answer = outcome.stdout.partition("\n")[0]
        if "OUT" in words:
            answer += " " + sorted_digest(paths["OUT"], paths["IN"].stat().st_size)
    note(f"{system}, {workload.command_line}: {outcome.seconds:.3f} s, {answer}")
    return replace(outcome, stdout=answer)


def sorted_digest(folder: Path, size: int) -> str:
    """The SHA-256 of the part files, which must be `size` bytes of lines in byte order."""
    digest, parts = hashlib.sha256(), sorted(folder.glob("part-*"))
    with subprocess.Popen(["env", "LC_ALL=C", "sort", "--check"], stdin=subprocess.PIPE) as check:
        assert check.stdin
        for part in parts:
            with part.open("rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
                    check.stdin.write(block)
    if check.returncode != 0 or sum(part.stat().st_size for part in parts) != size:
        raise BenchmarkError("the output is not the input in byte order")
    return digest.hexdigest()


def agree(workload: Workload, runs: list[Run]) -> None:
    if len(answers := {each.stdout for each in runs}) > 1:
        raise BenchmarkError(f"the answers of `{workload.command_line}` differ: {sorted(answers)}")


def seconds(runs: list[Run]) -> float:
    return median(each.seconds for each in runs)


def memory(runs: list[Run]) -> str:
    """A run that ends after a look or two may have had its peak unseen."""
    return megabytes(median(each.memory for each in runs)) if seconds(runs) > 3 * LOOK_INTERVAL else "–"
