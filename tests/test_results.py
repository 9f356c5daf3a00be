"""The manual's tables are those of the tracked benchmark results."""

import runpy
from pathlib import Path

runner = runpy.run_path(Path(__file__).parents[1] / "examples" / "benchmarks" / "run.py")


def test_every_table_is_up_to_date():
    assert list(runner["stale_pages"]()) == []


def test_the_manual_shows_each_measured_table_once():
    suites = runner["stored"]()["tables"]
    pages = [page.read_text(encoding="utf-8") for page in (runner["ROOT"] / "docs").glob("*.md")]
    shown = [match[2] for page in pages for match in runner["MARKED_TABLE"].finditer(page)]
    assert sorted(suites) == runner["SUITES"]
    assert sorted(shown) == sorted(name for tables in suites.values() for name in tables)
