"""The workloads on DuckDB, as a command that is timed whole. It takes the examples' arguments, and prints as they do."""

import os
import sys
from pathlib import Path

import duckdb

# A delimiter that no input has makes each line one cell.
LINES = "read_csv($input, columns = {line: 'TEXT'}, sep = chr(1), quote = '', escape = '', auto_detect = false)"
WORD_COUNTS = f"""
    SELECT word, count(*) AS times
    FROM (SELECT unnest(split(replace(replace(line, chr(9), ' '), chr(12), ' '), ' ')) AS word FROM {LINES})
    WHERE word != ''
    GROUP BY word
"""


def connect() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"threads": len(os.sched_getaffinity(0))})


def main(name: str, *arguments: str) -> None:
    database = connect()
    if name == "wordcount":
        totals = database.execute(f"SELECT count(*), sum(times) FROM ({WORD_COUNTS})", {"input": arguments[0]})
        print("distinct={} total={}".format(*totals.fetchall()[0]))
    elif name == "sort":
        os.mkdir(arguments[1])
        copy = f"COPY (FROM {LINES} ORDER BY line) TO $output (FORMAT csv, HEADER false, QUOTE '')"
        database.execute(copy, {"input": arguments[0], "output": f"{arguments[1]}/part-0"})
        print("sorted")
    else:
        query, path = Path(__file__).with_name(f"{name}.sql").read_text(), Path(arguments[0])
        # A view would have a file of text sniffed twice.
        files = path.glob("*.parquet") if path.is_dir() else [path]
        tables = (f"""{file.stem} AS (FROM '{str(file).replace("'", "''")}')""" for file in files)
        for row in database.execute(f"WITH {', '.join(tables)} {query}").fetchall():
            print(*row)


if __name__ == "__main__":
    main(*sys.argv[1:])
