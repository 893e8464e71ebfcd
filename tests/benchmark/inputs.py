"""Makes the inputs, with the same bytes every time. A scale of 1 is the size in the docs."""

import base64
import gzip
import os
import random
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import BenchmarkError, note

DICTIONARY = Path("/usr/share/dictd/gcide.dict.dz")
LINES_AT_ONCE = 100_000

Maker = Callable[[float], Iterator[bytes]]


def text(scale: float) -> Iterator[bytes]:
    """25 copies of an English dictionary, as UTF-8: 1 GB."""
    if not DICTIONARY.exists():
        raise BenchmarkError(f"{DICTIONARY} is missing; install Debian's dict-gcide")
    copy = gzip.decompress(DICTIONARY.read_bytes()).decode(errors="replace").encode() + b"\n"
    copies, fraction = divmod(25 * scale, 1)
    yield from [copy] * int(copies)
    yield copy[: copy.rfind(b"\n", 0, int(fraction * len(copy))) + 1]


def records(scale: float) -> Iterator[bytes]:
    """10 million random lines of 100 bytes: 1 GB."""
    generator = random.Random(1)
    for lines in portions(round(10_000_000 * scale)):
        block = bytearray(base64.b64encode(generator.randbytes(75 * lines)))
        block[99::100] = b"\n" * lines
        yield bytes(block)


def edges(scale: float) -> Iterator[bytes]:
    """10 million links among a million pages, of which a few get most."""
    generator, pages = random.Random(1), round(1_000_000 * scale)
    for lines in portions(10 * pages):
        links = ((generator.randrange(pages), int(pages * generator.random() ** 3)) for _ in range(lines))
        yield b"".join(b"%d %d\n" % link for link in links)


def portions(lines: int) -> Iterator[int]:
    return (min(LINES_AT_ONCE, lines - start) for start in range(0, lines, LINES_AT_ONCE))


def path(folder: Path, make: Maker, scale: float) -> Path:
    return folder / f"{make.__name__}-{scale:g}.txt"


def cached(folder: Path, make: Maker, scale: float) -> Path:
    """The input's file, which is made if it is missing, and is left in the page cache as far as it fits."""
    made = path(folder, make, scale)
    if not made.exists():
        note(f"making {made}")
        unfinished = made.with_suffix(".part")
        with unfinished.open("wb") as file:
            file.writelines(make(scale))
        unfinished.rename(made)
    warm(made)
    return made


def warm(made: Path) -> None:
    with made.open("rb", buffering=0) as file:
        # Or the first run would share the disk with the writing of a new file.
        os.fsync(file.fileno())
        buffer = bytearray(1 << 20)
        while file.readinto(buffer):
            pass
