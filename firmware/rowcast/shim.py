"""Runs the viper source in CPython, with 32-bit wrap-around and every access checked.

It takes the place of the viper modules there, and is never loaded on a board.
"""

from __future__ import annotations

import ast
import inspect
import threading
from collections.abc import Callable
from functools import cache, partial
from types import CodeType
from typing import Any

from . import sequencer, viper
from .bundle import Bundle
from .kernels import KERNELS

_HALF = 1 << 31
# Buffers sit above 2**31, where signed comparisons of addresses would go wrong.
_FIRST_BUFFER = -_HALF >> viper.BUFFER_SHIFT
_TABLES = _FIRST_BUFFER + 1
_FIRST_BOUND = 4
_LOCK = threading.Lock()


class _WrapAround(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.op, (ast.Add, ast.Sub, ast.Mult, ast.LShift)):
            return node
        raised = ast.BinOp(node, ast.Add(), ast.Constant(_HALF))
        masked = ast.BinOp(raised, ast.BitAnd(), ast.Constant(2 * _HALF - 1))
        return ast.BinOp(masked, ast.Sub(), ast.Constant(_HALF))

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        read = ast.parse(ast.unparse(node.target), mode="eval").body
        value = self.visit(ast.BinOp(read, node.op, node.value))
        return ast.copy_location(ast.Assign([node.target], value), node)


def _exact_range(*bounds: int) -> range:
    steps = range(*bounds)
    if steps.start + len(steps) * steps.step != steps.stop:
        raise IndexError(f"{steps} would run past its stop")
    return steps


@cache
def _wrap_around(function: Callable[..., Any]) -> None:
    code = function.__code__
    function.__globals__["range"] = _exact_range
    tree = ast.increment_lineno(ast.parse(inspect.getsource(code)), code.co_firstlineno - 1)
    tree = ast.fix_missing_locations(_WrapAround().visit(tree))
    constants = compile(tree, code.co_filename, "exec").co_consts
    function.__code__ = next(
        each for each in constants if isinstance(each, CodeType) and each.co_name == code.co_name
    )


def as_bytes(buffer: Any) -> memoryview:
    view = memoryview(buffer)
    return view.cast("B") if view.c_contiguous else memoryview(view.tobytes())


class Engine:
    def __init__(self, bundle: Bundle, manifest: Any) -> None:
        for function in viper.FUNCTIONS:
            _wrap_around(function)
        self._buffers: dict[int, memoryview] = {}
        self._bound: dict[int, memoryview] = {}
        self._slots: dict[int, int] = {}
        self.advance = partial(self._call, sequencer.advance)
        self.kernels = [partial(self._call, KERNELS[name]) for name in manifest["kernels"]]

    def start(self, arena: memoryview, *others: Any) -> Any:
        self._buffers = {_FIRST_BUFFER: arena, **self._bound}
        addresses = []
        for number, buffer in enumerate(others, _FIRST_BUFFER + 1):
            if isinstance(buffer, int):
                addresses.append(0)
            else:
                # Tables that hold state are a bytearray, and no other of these is written to.
                view = as_bytes(buffer)
                self._buffers[number] = view if number == _TABLES else view.toreadonly()
                addresses.append(number << viper.BUFFER_SHIFT)
        return self._call(sequencer.start, arena, *addresses)

    def bind(self, slot: int, buffer: Any) -> int:
        """The address that stands for `buffer` from the next start() on."""
        number = self._slots.setdefault(slot, _FIRST_BUFFER + _FIRST_BOUND + len(self._slots))
        self._bound[number] = as_bytes(buffer)
        return number << viper.BUFFER_SHIFT

    def _call(self, function: Callable[..., Any], arena: memoryview, *addresses: int) -> Any:
        with _LOCK:
            viper.BUFFERS = self._buffers
            return function(_FIRST_BUFFER << viper.BUFFER_SHIFT, *addresses)
