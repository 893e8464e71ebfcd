"""What one edit of a user's job costs to build, with this library and with the first release's."""

import resource
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench import HERE, PROJECT, Bench, BenchmarkError, duration, note, prepare

FIRST_RELEASE = "74ebfd3"
EDITED_LINE = "const LEAST_CENTS: i64 = 100;"


def beside_first_release(bench: Bench) -> Iterator[list[str]]:
    folder = bench.folder / "rebuild"
    jobs = [new_crate(folder / "now", PROJECT), new_crate(folder / "then", first_release(folder / "release"))]
    for job in jobs:
        build(job, 100)
    rounds = [[build(job, 101 + edit) for job in jobs] for edit in range(bench.runs)]
    if len(answers := {answer(job) for job in jobs}) > 1:
        raise BenchmarkError(f"the two builds' answers differ: {sorted(answers)}")
    now, then = (median(times) for times in zip(*rounds, strict=True))
    yield ["`sales.rs`, in release mode", duration(now), duration(then), f"{now / then:.2f}"]


def first_release(folder: Path) -> Path:
    if not (folder / "Cargo.toml").exists():
        folder.mkdir(parents=True, exist_ok=True)
        prepare(["git", "-C", PROJECT, "archive", "--output", folder / "source.tar", FIRST_RELEASE])
        prepare(["tar", "-xf", folder / "source.tar", "-C", folder])
    return folder


def new_crate(folder: Path, project: Path) -> Path:
    """A crate as `cargo new` makes it, with the versions of dependencies that the project has locked."""
    (folder / "src").mkdir(parents=True, exist_ok=True)
    shutil.copy(project / "Cargo.lock", folder)
    (folder / "Cargo.toml").write_text(
        f'[package]\nname = "sales-{folder.name}"\nedition = "2024"\n\n[workspace]\n\n[dependencies]\n'
        f'serde = {{ version = "1", features = ["derive"] }}\nstokehold = {{ path = "{project}/app-master" }}\n'
    )
    return folder


def build(job: Path, least_cents: int) -> float:
    """Changes one constant, and returns the CPU seconds of the build that follows."""
    source = (HERE / "sales.rs").read_text()
    (job / "src/main.rs").write_text(source.replace(EDITED_LINE, EDITED_LINE.replace("100", str(least_cents))))
    before = cpu_seconds()
    compile_job(job)
    seconds = cpu_seconds() - before
    note(f"building {job.name}: {seconds:.1f} CPU seconds")
    return seconds


def compile_job(job: Path) -> Path:
    manifest, target = job / "Cargo.toml", job.parent / "target"
    prepare(["cargo", "build", "--quiet", "--release", "--manifest-path", manifest, "--target-dir", target])
    return target / f"release/sales-{job.name}"


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def answer(job: Path) -> str:
    with tempfile.TemporaryDirectory(dir=job) as scratch:
        folder, products = Path(scratch), ["coal", "oil", "water"]
        (folder / "customers.csv").write_text("".join(f"{n},name {n},country {n % 7}\n" for n in range(100)))
        sales = (f"{n % 120},{products[n % 3]},{n % 31},{n * n % 9973}\n" for n in range(10_000))
        (folder / "sales.csv").write_text("".join(sales))
        printed = subprocess.check_output([job.parent / f"target/release/sales-{job.name}", folder], text=True)
        return printed + "".join(part.read_text() for part in sorted(folder.glob("report/part-*")))
