"""What a shuffle of very many tiny partitions costs, with this library and with the first release's."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench import HERE, PROJECT, Bench, BenchmarkError, duration, megabytes, note
from measure import measure
from rebuild import compile_job, first_release, new_crate

FILES = 20_000


def beside_first_release(bench: Bench) -> Iterator[list[str]]:
    folder, files = bench.folder / "rebuild", int(FILES * bench.scale)
    now, then = build(folder / "now", PROJECT), build(folder / "then", first_release(folder / "release"))
    # Ten times the files would take the first release a hundred times the disk.
    for library, job, count in [("First release", then, files), ("Now", now, files), ("Now", now, 10 * files)]:
        uses = [run(bench, job, count) for _ in range(bench.runs)]
        seconds, written = (median(each) for each in zip(*uses, strict=True))
        yield [f"{count:,}", library, duration(seconds), megabytes(written)]


def build(crate: Path, project: Path) -> Path:
    shutil.copyfile(HERE / "distinct.rs", new_crate(crate, project) / "src/main.rs")
    return compile_job(crate)


def one_line_files(folder: Path, count: int) -> Path:
    """Each line is in two of them."""
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(exist_ok=True)
        for number in range(count):
            (folder / str(number)).write_text(f"line {number // 2}\n")
        (folder / "_SUCCESS").touch()
    return folder


def run(bench: Bench, job: Path, count: int) -> tuple[float, float]:
    files = one_line_files(bench.folder / f"files-{count}", count)
    outcome = measure([bench.stoke, "run", "--executors", "2", job, "--", files])
    distinct, ticks, written = map(int, outcome.stdout.split())
    if distinct != (count + 1) // 2:
        raise BenchmarkError(f"{count} files gave {distinct} distinct lines")
    note(f"{job.name}, {count} files: {outcome.seconds:.1f} s, {ticks / 100} CPU seconds, {written} bytes")
    return ticks / 100, written
