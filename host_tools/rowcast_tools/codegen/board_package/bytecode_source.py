"""Trims a board module's source of everything that would cost heap and do nothing there."""

from __future__ import annotations

import ast
from importlib.resources import files

from rowcast import layout

_HOST_ONLY_MODULES = ("__future__", "typing", "collections.abc")
# Each module costs heap, so this one takes the place of the __init__ that only re-exports it.
_ROOT = "network"
_ON_BOARD = "sys.implementation.name == 'micropython'"


class _Trim(ast.NodeTransformer):
    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | None:
        if node.module == _ROOT:
            node.module = None
        node.names = [alias for alias in node.names if alias.name != "layout"]
        return node if node.names and node.module not in _HOST_ONLY_MODULES else None

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name) and node.value.id == "layout":
            return ast.Constant(getattr(layout, node.attr))
        return self.generic_visit(node)

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        test = ast.unparse(node.test)
        if test == "TYPE_CHECKING":
            return []
        self.generic_visit(node)
        return node.body if test == _ON_BOARD else node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        return self.generic_visit(node) if node.value else None


def bytecode_module(name: str) -> str:
    source = (files("rowcast") / f"{_ROOT if name == '__init__' else name}.py").read_text(
        encoding="utf-8"
    )
    return ast.unparse(_Trim().visit(ast.parse(source)))
