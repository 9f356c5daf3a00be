"""Reproduce the published figures: ``python examples/benchmarks/run.py [SUITE ...]``.

A suite is a module ``bench_NAME.py`` beside this file. Its ``measure()`` returns tables by name,
each a list of rows. Its optional ``draw(tables)`` returns matplotlib figures by name. Tables go
to ``results.json``, and from there between the manual's ``<!-- table: NAME -->`` markers.
"""

import argparse
import importlib
import json
import re
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
RESULTS = HERE / "results.json"
SUITES = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
MARKED_TABLE = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else value


def markdown(rows):
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(map(cell, row.values()) for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def stale_pages():
    """Map each page whose tables differ from the results file to its up-to-date text."""
    suites = json.loads(RESULTS.read_text(encoding="utf-8")).values()
    tables = {name: rows for suite in suites for name, rows in suite.items()}

    def fill(match):
        opening, name, closing = match.groups()
        return f"{opening}\n{markdown(tables[name])}\n{closing}" if name in tables else match[0]

    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    texts = {page: page.read_text(encoding="utf-8") for page in pages}
    return {page: new for page, old in texts.items() if (new := MARKED_TABLE.sub(fill, old)) != old}


def run_suite(name):
    start = time.perf_counter()
    suite = importlib.import_module(f"bench_{name}")
    # Four digits keep the file's diffs readable.
    tables = json.loads(json.dumps(suite.measure()), parse_float=lambda x: float(f"{float(x):.4g}"))
    results = json.loads(RESULTS.read_text(encoding="utf-8")) | {name: tables}
    RESULTS.write_text(json.dumps(dict(sorted(results.items())), indent=1) + "\n", encoding="utf-8")
    if hasattr(suite, "draw"):
        for title, figure in suite.draw(tables).items():
            figure.savefig(ROOT / "docs" / "images" / f"{title}.png", dpi=110)
    for title, rows in tables.items():
        print(f"\n{title}\n{markdown(rows)}")
    print(f"{name}: {time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=SUITES, help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--tables-only", action="store_true", help="refresh the manual alone")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite named {', '.join(unknown)}; choose from {', '.join(SUITES)}")
    for name in [] if arguments.tables_only else arguments.suites:
        run_suite(name)
    for page, text in stale_pages().items():
        page.write_text(text, encoding="utf-8")
