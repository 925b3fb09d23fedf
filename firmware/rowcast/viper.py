"""The subset of viper that kernels are written in, with its meaning in CPython.

Every run-time value is a 32-bit int, addresses included; `ptr8(address)[index]` reaches memory.
Tuples, modules, functions and `registers` lists exist only at build time, when the host inlines
each call and unrolls each loop over them. A `range` must land exactly on its stop, and `//` needs
a positive divisor. This module is never loaded on a board.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any, ClassVar, Literal, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

# A build replaces these for its target.
NATIVE = False  # our own compiler will take the result, with each layer's parameters as constants
WIDE = False  # ints and addresses have 64 bits, as on the unix port
SLOW_MULTIPLY = True  # no instruction gives the high half of a product

FUNCTIONS: list[Callable[..., Any]] = []
KERNELS: dict[str, Callable[..., Any]] = {}

# In CPython an address is `buffer number << BUFFER_SHIFT | offset`.
BUFFER_SHIFT = 26
BUFFERS: dict[int, memoryview] = {}


def viper(function: Function) -> Function:
    """Marks a function as written in the subset."""
    FUNCTIONS.append(function)
    vars(function)["is_viper"] = True
    return function


def kernel(function: Function) -> Function:
    """Marks a function that the structure table can name."""
    KERNELS[function.__name__] = function
    return viper(function)


def variant(name: str, function: Callable[..., Any], *last_arguments: Any) -> None:
    """Makes a kernel of that name, which is `function` with its last arguments already given."""
    kernel(FunctionType(function.__code__, function.__globals__, name, last_arguments))


def unrolled(count: int) -> tuple[int, ...]:
    """Like range(count), but the loop is unrolled."""
    return tuple(range(count))


def registers(count: int) -> list[int]:
    """That many variables, to be indexed by build-time numbers."""
    return [0] * count


class _Pointer:
    """Unlike the real thing, it refuses stray, unaligned and read-only accesses."""

    __slots__ = ("_address",)
    _SIZE: ClassVar[Literal[1, 2, 4]]

    def __init__(self, address: int) -> None:
        self._address = address

    def _cell(self, index: int) -> memoryview:
        size = self._SIZE
        address = self._address + index * size
        offset = address & ((1 << BUFFER_SHIFT) - 1)
        buffer = BUFFERS.get(address >> BUFFER_SHIFT)
        if buffer is None or offset + size > len(buffer):
            raise IndexError(f"access outside every buffer, at {address & 0xFFFFFFFF:#x}")
        if offset % size:
            raise IndexError(f"unaligned {size}-byte access at {address & 0xFFFFFFFF:#x}")
        return buffer[offset : offset + size]

    def __getitem__(self, index: int) -> int:
        return int.from_bytes(self._cell(index), "little", signed=self._SIZE == 4)

    def __setitem__(self, index: int, value: int) -> None:
        self._cell(index)[:] = (value & 0xFFFFFFFF).to_bytes(4, "little")[: self._SIZE]


class ptr8(_Pointer):
    __slots__ = ()
    _SIZE = 1


class ptr16(_Pointer):
    __slots__ = ()
    _SIZE = 2


class ptr32(_Pointer):
    __slots__ = ()
    _SIZE = 4
