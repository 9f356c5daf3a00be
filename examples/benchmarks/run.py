"""Reproduce the published figures: ``python examples/benchmarks/run.py [SUITE ...]``.

A suite is a module ``bench_NAME.py`` beside this file. Its ``measure()`` returns tables by name,
each a list of rows, and its optional ``draw(tables)`` returns figures by name. If it has a
function ``peers()``, that result is kept and passed to ``measure``, since the peers are slow and
do not change with this package. Everything goes to ``results.json``, and the tables from there
between the manual's ``<!-- table: NAME -->`` markers.
"""

import argparse
import importlib
import json
import re
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
RESULTS = HERE / "results.json"
SUITES = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
MARKED_TABLE = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def stored():
    return json.loads(RESULTS.read_text(encoding="utf-8"))


def store(section, suite, values):
    """Keep a suite's tables or its peers' figures, to the few digits that keep diffs readable."""
    values = json.loads(json.dumps(values), parse_float=lambda x: float(f"{float(x):.5g}"))
    results = stored()
    results[section] = dict(sorted((results[section] | {suite: values}).items()))
    RESULTS.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
    return values


def cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else value


def markdown(rows):
    lines = [list(rows[0]), ["---"] * len(rows[0])]
    lines += [[cell(row.get(heading)) for heading in rows[0]] for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def stale_pages():
    """Map each page whose tables differ from the results file to its up-to-date text."""
    tables = {name: rows for suite in stored()["tables"].values() for name, rows in suite.items()}

    def fill(match):
        opening, name, closing = match.groups()
        return f"{opening}\n{markdown(tables[name])}\n{closing}" if name in tables else match[0]

    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    texts = {page: page.read_text(encoding="utf-8") for page in pages}
    return {page: new for page, old in texts.items() if (new := MARKED_TABLE.sub(fill, old)) != old}


def run_suite(name, rerun_peers):
    start, suite = time.perf_counter(), importlib.import_module(f"bench_{name}")
    if hasattr(suite, "peers") and (rerun_peers or name not in stored()["peers"]):
        store("peers", name, suite.peers())
    peers = [stored()["peers"][name]] if hasattr(suite, "peers") else []
    tables = store("tables", name, suite.measure(*peers))
    if hasattr(suite, "draw"):
        for title, figure in suite.draw(tables).items():
            figure.savefig(ROOT / "docs" / "images" / f"{title}.png", dpi=110)
    for title, rows in tables.items():
        print(f"\n{title}\n{markdown(rows)}")
    print(f"{name}: {time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=SUITES, help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--peers", action="store_true", help="measure the peers again too")
    parser.add_argument("--tables-only", action="store_true", help="refresh the manual alone")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite named {', '.join(unknown)}; choose from {', '.join(SUITES)}")
    with threadpool_limits(1):
        for name in [] if arguments.tables_only else arguments.suites:
            run_suite(name, arguments.peers)
    for page, text in stale_pages().items():
        page.write_text(text, encoding="utf-8")
