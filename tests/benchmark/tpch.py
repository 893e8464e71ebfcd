"""Queries 1 and 3 of TPC-H: the example `tpch`, beside SQL on DuckDB and on Spark."""

import math
import shutil
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from pathlib import Path

import inputs
from bench import DUCKDB, HERE, Bench, BenchmarkError, Command, build, duration, in_turns, note, prepare
from engine import beside_peers, memory, seconds, spark_launcher
from measure import Run, measure

# Each one's query, and the file that it reads. One without a file reads the whole folder.
WORKLOADS = {
    "q1": ("q1", "lineitem.parquet"),
    "q3": ("q3", ""),
    "q1-csv": ("q1", "lineitem.csv"),
    "q1-json": ("q1", "lineitem.jsonl"),
}


def beside_sql(name: str, bench: Bench) -> Iterator[list[str]]:
    query, file = WORKLOADS[name]
    path = table(bench, bench.scale, file)
    commands = {"Stokehold": ours(bench, query, path), "DuckDB": [*DUCKDB, query, path]}
    if name == query:
        commands["Spark"] = [*spark_launcher(bench), "sql", HERE / f"{query}.sql", path.parent if file else path]

    def run(system: str) -> Run:
        table(bench, bench.scale, file)
        outcome = measure(commands[system])
        note(f"{system}, {name}: {outcome.seconds:.3f} s")
        return outcome

    runs = in_turns(commands, bench.runs, run)
    for each in (each for some in runs.values() for each in some):
        agree(runs["Stokehold"][0].stdout, each.stdout, query)
    yield beside_peers(f"tpch {query} {file}".strip(), runs)


def growth(name: str, bench: Bench) -> Iterator[list[str]]:
    query, file = WORKLOADS[name]
    for scale in (1, 10):
        path = table(bench, bench.scale * scale, file)
        runs = [measure(ours(bench, query, path)) for _ in range(bench.runs)]
        agree(runs[0].stdout, measure([*DUCKDB, query, path]).stdout, query)
        yield [f"`tpch {query}`", f"× {scale}", duration(seconds(runs)), memory(runs)]


def ours(bench: Bench, query: str, path: Path) -> Command:
    return [bench.stoke, "run", build() / "examples/tpch", "--", query, path]


def table(bench: Bench, scale: float, file: str) -> Path:
    """Makes it if it is missing, and leaves it in the page cache. The files of text are DuckDB's copies."""
    folder = bench.folder / f"tpch-{scale:g}"
    path, unfinished = folder / file, bench.folder / f"unfinished-{file}"
    if not folder.exists():
        shutil.rmtree(making := bench.folder / "tpch.part", ignore_errors=True)
        prepare(["tpchgen-cli", "parquet", f"-s{scale}", "--tables=customer,orders,lineitem", f"--output-dir={making}"])
        making.rename(folder)
    if not path.exists():
        import duck

        paths = {"input": str(folder / "lineitem.parquet"), "output": str(unfinished)}
        form = "csv" if path.suffix == ".csv" else "json"
        duck.connect().execute(f"COPY (FROM read_parquet($input)) TO $output (FORMAT {form})", paths)
        unfinished.rename(path)
    for each in [path] if file else folder.glob("*.parquet"):
        inputs.warm(each)
    return path


def agree(answer: str, other: str, query: str) -> None:
    """Every cell must be equal. Query 1 adds floats, so its sums need only agree in nine digits."""

    def is_same(one: str, another: str) -> bool:
        try:
            return Decimal(one) == Decimal(another) or (query == "q1" and math.isclose(float(one), float(another)))
        except InvalidOperation:
            return one == another

    cells, others = answer.split(), other.split()
    if not cells or len(cells) != len(others) or not all(map(is_same, cells, others)):
        raise BenchmarkError(f"the answers differ:\n{answer}\n{other}")
