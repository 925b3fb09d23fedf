"""Trims a board module's source of everything that would cost heap and do nothing there."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from itertools import count
from string import ascii_letters

from rowcast import jpeg_layout, layout

_FOLDED = {"layout": layout, "jpeg_layout": jpeg_layout}
_HOST_ONLY_MODULES = ("__future__", "typing", "collections.abc", "desktop_viper")
# Each module costs heap, so on a board this one takes the place of __init__.
_ROOT = "network"
STEPS = ("checking", "settling", "packing", "opening", "linking", "finishing")
_LONGEST_NAME = 10  # MicroPython makes a name of any string up to this length.
_ON_BOARD = "sys.implementation.name == 'micropython'"
# An import takes a Pico 10 ms, so these modules hold a copy of the others that they need.
_JOINED = {
    "bundle": ("sections",),
    "checking": ("sections", "bundle", "processor"),
    "opening": ("sections",),
}
# A board searches its files for these at every import, which takes a Pico 7 ms. With a `u` in
# front, it goes straight to the one that is built in.
_BUILT_IN = ("array", "binascii", "io", "json", "os", "struct", "time")
# The fields of Python's syntax tree that hold names.
_VARIABLES = ("id", "arg")
_ALL_NAMES = (*_VARIABLES, "attr", "name", "asname")


class _Trim(ast.NodeTransformer):
    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | None:
        if node.module == _ROOT:
            node.module = None
        if node.module in _BUILT_IN and not node.level:
            node.module = f"u{node.module}"
        node.names = [alias for alias in node.names if alias.name not in _FOLDED]
        return node if node.names and node.module not in _HOST_ONLY_MODULES else None

    def visit_Import(self, node: ast.Import) -> ast.AST:
        for alias in node.names:
            if alias.name in _BUILT_IN:
                alias.name, alias.asname = f"u{alias.name}", alias.asname or alias.name
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        for name in _BUILT_IN if getattr(node.func, "id", "") == "__import__" else ():
            if ast.unparse(node.args[0]) == repr(name):
                node.args[0] = ast.Constant(f"u{name}")
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name) and node.value.id in _FOLDED:
            return ast.Constant(getattr(_FOLDED[node.value.id], node.attr))
        return self.generic_visit(node)

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        branches = {_ON_BOARD: node.body, _ON_BOARD.replace("==", "!="): node.orelse}
        return branches.get(ast.unparse(node.test), node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        return self.generic_visit(node) if node.value else None


class _HideStrings(ast.NodeTransformer):
    """A board keeps a short string as a name, for good, unless it is part of a constant tuple."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        return node if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        is_short = isinstance(node.value, str) and len(node.value) <= _LONGEST_NAME
        return ast.Subscript(ast.Tuple([node]), ast.Constant(0)) if is_short else node


def _is_private(name: str) -> bool:
    return name.startswith("_") and not name.endswith("_")


def _names(tree: ast.AST, fields: Sequence[str]) -> Iterator[tuple[ast.AST, str, str]]:
    """Each node that holds a name in one of these fields, with the field and the name."""
    for node in ast.walk(tree):
        for field in fields:
            if (name := getattr(node, field, None)) and not isinstance(node, ast.keyword):
                yield node, field, name


def _rename(tree: ast.AST, fields: Sequence[str], old: Iterable[str], new: Iterable[str]) -> None:
    """Gives each old name the next of the new ones that is not in use there."""
    uses = list(_names(tree, fields))
    taken = {name for _, _, name in uses}
    free = (name for name in new if name not in taken)
    renamed = {name: next(free) for name in old}
    for node, field, name in uses:
        setattr(node, field, renamed.get(name, name))


def _shorten_names(module: ast.Module, is_step: bool) -> None:
    """A board keeps every name that it has ever imported, but keeps each only once.

    So all modules take their private names from one short list. The same goes for parameters that
    no caller can name: those of a private function or class, and those before a `/`. On a
    board, all that a step of `load` defines is private, but for `run`.
    """
    private = {name for _, _, name in _names(module, _ALL_NAMES) if _is_private(name)}
    private |= set(_top_level_names(module)) - {"", "run"} if is_step else set()
    _rename(module, _ALL_NAMES, sorted(private), (f"_{letter}" for letter in ascii_letters))
    definitions = [n for n in ast.walk(module) if isinstance(n, (ast.FunctionDef, ast.ClassDef))]
    hidden = {inner for each in definitions if _is_private(each.name) for inner in ast.walk(each)}
    for function in definitions:
        if isinstance(function, ast.FunctionDef):
            signature = function.args
            unnamed = signature.posonlyargs + (signature.args if function in hidden else [])
            _rename(function, _VARIABLES, [x.arg for x in unnamed], (f"_{n}" for n in count()))
            # MicroPython has no `/`.
            signature.args, signature.posonlyargs = signature.posonlyargs + signature.args, []


def source_of(name: str) -> str:
    """It is empty for a module that the build generates."""
    path = files("rowcast") / f"{_ROOT if name == '__init__' else name}.py"
    return path.read_text("utf-8") if path.is_file() else ""


def _joined(name: str) -> ast.Module:
    others = _JOINED.get(name, ())
    module = ast.parse("\n".join(map(source_of, (*others, name))))
    module.body = [node for node in module.body if getattr(node, "module", None) not in others]
    defined = [each for each in _top_level_names(module) if each]
    assert len(defined) == len(set(defined)), f"{name} and {others} define the same name"
    return module


def _top_level_names(module: ast.Module) -> Iterator[str]:
    for node in module.body:
        for each in node.targets if isinstance(node, ast.Assign) else [node]:
            yield getattr(each, "name", getattr(each, "id", ""))


def bytecode_module(name: str) -> str:
    module = _Trim().visit(_joined(name))
    _shorten_names(module, name in STEPS)
    if name == STEPS[0]:  # This makes it larger, which matters only in the later steps.
        module = _HideStrings().visit(module)
    return ast.unparse(module)
