"""Imports run only down the list in the manual's page on architecture."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "skstructest"
PAGE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
# For each row, the paths in its first cell and the files to start at in its last.
ROWS = [
    [re.findall(r"`(.+?)`", cell) for cell in cells]
    for cells in re.findall(r"^\| (`.+?) \|.+\|(.*)\|$", PAGE.split("\n## ")[0], re.MULTILINE)
]
PLACES = {PACKAGE / path: place for place, (paths, _) in enumerate(ROWS) for path in paths}


def place_of(file):
    listed = [path for path in (file, *file.parents) if path in PLACES]
    assert listed, f"The list has no row for {file}."
    return PLACES[listed[0]]


def file_of(name):
    """Return the module that a dotted name is, or is taken from."""
    path = ROOT.joinpath(*name.split("."))
    files = [path / "__init__.py", path.with_suffix(".py")]
    # Some file systems would take a class for the module of the same name.
    found = [file for file in files if file.exists() and path.name == path.name.lower()]
    return found[0] if found else file_of(name.rpartition(".")[0])


def imports(file):
    """Yield the names that a module imports, within its functions too."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import."
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_listed_path_exists():
    starts = [PACKAGE / paths[0] / file for paths, files in ROWS for file in files]
    assert starts
    assert [path for path in (*PLACES, *starts) if not path.exists()] == []


def test_no_module_imports_from_a_row_above_its_own():
    upward = [
        f"{file.relative_to(PACKAGE)} imports {name}"
        for file in PACKAGE.rglob("*.py")
        for name in imports(file)
        if name.split(".")[0] == PACKAGE.name and place_of(file_of(name)) < place_of(file)
    ]
    assert upward == []
