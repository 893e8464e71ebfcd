"""Checks the whole answers of the examples that print only a total, in runs that are not timed."""

import tempfile
from pathlib import Path

from bench import Bench, BenchmarkError, note
from measure import measure

OURS = "read_csv($output, columns = {key: 'TEXT', value: 'DOUBLE'}, sep = chr(9), quote = '', escape = '', auto_detect = false)"
ROUND_OF_RANKS = """
    CREATE OR REPLACE TABLE expected AS
    SELECT target AS key, 0.15 + 0.85 * sum(value / fanout) AS value FROM links JOIN expected ON source = key GROUP BY 1
"""


def check(bench: Bench, name: str, arguments: list[str | Path]) -> None:
    """Has DuckDB work out every word's count or every page's rank, and compares them with the example's."""
    import duck

    database, source = duck.connect(), {"input": str(arguments[0])}
    if name == "wordcount":
        database.execute(f"CREATE TABLE expected (key, value) AS {duck.WORD_COUNTS}", source)
    else:
        links = "read_csv($input, columns = {source: 'BIGINT', target: 'BIGINT'}, sep = ' ')"
        database.execute(
            f"CREATE TABLE links AS SELECT *, count(*) OVER (PARTITION BY source) fanout FROM {links}", source
        )
        database.execute("CREATE TABLE expected AS SELECT DISTINCT source AS key, 1::DOUBLE AS value FROM links")
        for _ in range(int(str(arguments[1]))):
            database.execute(ROUND_OF_RANKS)
    with tempfile.TemporaryDirectory(dir=bench.folder) as scratch:
        measure([bench.stoke, "run", "--example", name, "--", *arguments, "--output", f"{scratch}/output"])
        [(keys, wrong)] = database.execute(
            f"""SELECT count(*), count(*) FILTER (NOT coalesce(abs(ours.value / expected.value - 1) < 1e-9, false))
                FROM {OURS} ours FULL JOIN expected ON ours.key = expected.key::TEXT""",
            {"output": f"{scratch}/output/part-*"},
        ).fetchall()
    if wrong:
        raise BenchmarkError(f"{wrong} of the {keys} values of {name} differ from DuckDB's")
    note(f"{name}: all {keys} values equal DuckDB's")
