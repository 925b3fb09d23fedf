"""What every emulated core offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

from ..errors import RowcastError

PAGE = 4096


class Fault(RowcastError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"The emulated core faulted: {problem}. Compile the bundle again.")


class Core(ABC):
    code_bit = 0  # set in the address of a function
    identity: bytes  # a function that returns its first argument

    def __init__(self) -> None:
        self.cycles = self.instructions = 0
        self.on_block: dict[int, Callable[[], None]] = {}  # called while counting cycles

    @abstractmethod
    def map(self, address: int, size: int, writable: bool, executable: bool) -> None: ...

    @abstractmethod
    def read(self, address: int, size: int) -> bytes: ...

    @abstractmethod
    def write(self, address: int, data: bytes) -> None: ...

    @abstractmethod
    def call(self, address: int, arguments: tuple[int, ...], stack: int, exit: int) -> int: ...

    def watch(self, address: int, function: Callable[[], None]) -> None:
        """Calls `function` whenever the routine at `address` is entered."""
        self.on_block[address] = function

    @abstractmethod
    def intercept(self, address: int, function: Callable[[int, int], int]) -> None:
        """Makes the identity function at `address` return `function` of two signed arguments."""
