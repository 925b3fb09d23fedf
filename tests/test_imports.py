"""Imports run one way, down the pipeline. Those inside functions and for types count too."""

import ast
from graphlib import TopologicalSorter

from support import ROOT

PACKAGE = ROOT / "host_tools" / "rowcast_tools"
# A row imports only from the rows above it, and from earlier names in its own row.
ROWS = """
    errors files
    ir
    targets
    options
    pictures sounds planning bundle
    frontend
    passes
    codegen
    compiler
    emulator device
    commands reports __init__ cli examples __main__
"""


def module_at(parts):
    """The file that those names lead to, ignoring any that name things inside it."""
    path = PACKAGE.joinpath(*parts)
    files = (path / "__init__.py", path.with_suffix(".py"))
    return next((file for file in files if file.is_file()), None) or module_at(parts[:-1])


def imports_of(path):
    folder = [PACKAGE.name, *path.parent.relative_to(PACKAGE).parts]
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        base = []
        if isinstance(node, ast.ImportFrom):
            base = folder[: len(folder) + 1 - node.level] if node.level else []
            base += node.module.split(".") if node.module else []
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            first, *parts = [*base, *alias.name.split(".")]
            if first == PACKAGE.name:
                yield module_at(parts)


IMPORTS = {path: set(imports_of(path)) - {path} for path in PACKAGE.rglob("*.py")}


def rank(path):
    return ROWS.split().index(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))


def test_no_folder_imports_a_later_one():
    backwards = [
        f"{path.relative_to(PACKAGE)} imports {other.relative_to(PACKAGE)}"
        for path, others in IMPORTS.items()
        for other in others
        if rank(other) > rank(path)
    ]
    assert not backwards, "\n".join(sorted(backwards))


def test_no_modules_import_each_other():
    TopologicalSorter(IMPORTS).prepare()  # which raises, and names the cycle


def test_few_modules_lie_loose():
    assert len(list(PACKAGE.glob("*.py"))) <= 4
