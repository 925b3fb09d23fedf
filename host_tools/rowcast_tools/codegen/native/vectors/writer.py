"""Writes vector instructions over virtual registers, in the order that avoids their stalls."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ....targets.isa.instructions import Instruction
from ....targets.isa.xtensa_vectors import STATE, VECTOR
from ...expansion.builder import Builder
from ...expansion.tree import Expression
from ..selection import LOOP_WEIGHT, Selector

VECTOR_BYTES = VECTOR.size
LANES = 8  # the channels that are made at once
IMAGE_BYTES = 3 * VECTOR_BYTES  # the room that `Writer.move_lanes` needs
_UNROLLED_LOADS = 14


def vectorised(
    code: Builder, write: Callable[..., None], *operands: Expression, rounds: Expression = 1
) -> None:
    """Has `write` called with a `Writer`, and with a copy of each operand in a register.

    `rounds`, which must be at least 1, is what `Writer.repeat` takes by default.
    """

    def emit(selector: Selector, registers: list[int]) -> list[int]:
        writer = Writer(selector, rounds if isinstance(rounds, int) else None, registers[-1])
        write(writer, *map(writer.offset, registers[: len(operands)]))
        return []

    code.foreign(emit, *operands, *[rounds] * (not isinstance(rounds, int)), results=0)


class Writer:
    """Registers are plain numbers here. A method that is given a pointer moves it on."""

    def __init__(self, selector: Selector, rounds: int | None, rounds_register: int) -> None:
        self.selector = selector
        self._rounds, self._rounds_register = rounds, rounds_register
        self._start, self._weight = len(selector.code), selector.weight
        self._numbers: dict[int, int] = {}

    def number(self, value: int) -> int:
        """A register that holds a constant. It lives briefly, so that it wins one in a loop."""
        if value not in self._numbers:
            register = self._numbers[value] = self.selector.fresh()
            made = Instruction("const", (register,), (), value, weight=self._weight)
            self.selector.code.insert(self._start, made)
        return self._numbers[value]

    def vector(self) -> int:
        return self.selector.fresh(VECTOR)

    def do(
        self, name: str, *reads: int, writes: Sequence[int] = (), constant: int | None = None
    ) -> None:
        self.selector.emit(name, (*writes, STATE), (*reads, STATE), constant)

    def make(self, name: str, *reads: int) -> int:
        result = self.vector()
        self.do(name, *reads, writes=[result])
        return result

    def take(self, name: str, source: int, constant: int | None = None) -> int:
        """Like `make`, for a result in a general register."""
        result = self.selector.fresh()
        self.do(name, source, writes=[result], constant=constant)
        return result

    def shuffle(self, name: str, first: int, second: int) -> None:
        """A zip or an unzip, which rewrites both its vectors."""
        self.do(name, first, second, writes=[first, second])

    def offset(self, pointer: int, distance: int = 0, into: int | None = None) -> int:
        """A pointer that far past this one."""
        selector = self.selector
        result = selector.fresh() if into is None else into
        if not distance:
            selector.emit("mov", (result,), (pointer,))
        elif selector.isa.takes("+i", distance):
            selector.emit("+i", (result,), (pointer,), distance)
        else:
            selector.emit("+", (result,), (pointer, self.number(distance)))
        return result

    def advance(self, pointer: int, distance: int) -> None:
        self.offset(pointer, distance, pointer)

    def load(
        self,
        pointer: int,
        step: int = VECTOR_BYTES,
        name: str = "load16",
        factors: Sequence[int] = (),
        into: int | None = None,
    ) -> int:
        """`factors` are for an instruction that multiplies as it loads."""
        result = self.vector() if into is None else into
        self._access(name, pointer, step, factors, [result])
        return result

    def store(self, pointer: int, vector: int, step: int, name: str = "store16") -> None:
        self._access(name, pointer, step, [vector], [])

    def store_bytes(self, pointer: int, vector: int, count: int) -> None:
        """Stores its first bytes at any address, which the S3 allows of words and halfwords."""
        words = [self.take("take_word", vector, at // 4) for at in range(0, count, 4)]
        self.store_words(pointer, words, count)

    def store_words(self, pointer: int, words: Sequence[int], count: int) -> None:
        """Neither this nor `store_bytes` moves the pointer."""
        emit = self.selector.emit
        for at, word in zip(range(0, count, 4), words, strict=True):
            size = min(4, count - at)
            emit(f"store{2 if size == 3 else size}", (), (pointer, word), at)
            if size == 3:
                emit(">>i", (word,), (word,), 16)
                emit("store1", (), (pointer, word), at + 2)

    def move_lanes(self, verb: str, pointer: int, step: int) -> None:
        """Loads or stores the lanes, as the 40 bytes that `rescaling.lane_image` describes."""
        for part, distance in enumerate((16, 16, 4, step - 36)):
            self._access(f"{verb}_lanes{part}", pointer, distance, [], [])

    def _access(
        self, name: str, pointer: int, step: int, reads: Sequence[int], writes: Sequence[int]
    ) -> None:
        isa, writes = self.selector.isa, [*writes, pointer]
        if isa.has(name) and isa.takes(name, step):
            self.do(name, pointer, *reads, writes=writes, constant=step)
        elif isa.has(f"{name}_by"):
            self.do(f"{name}_by", pointer, self.number(step), *reads, writes=writes)
        else:
            self.do(name, pointer, *reads, writes=writes, constant=0)
            self.advance(pointer, step)

    def copies(self, pointer: int, step: int = 2) -> int:
        """Loads a halfword into every lane."""
        return self.load(pointer, step, "load_copies")

    def widened(self, pointer: int, step: int, last: int | None) -> int:
        """Loads eight bytes, one into each lane.

        If they may be unaligned, `last` is a register with the offset of the last byte that is
        wanted, and `step` a register with the rest of the step. No load goes past that byte's
        aligned vector, so none leaves the memory that holds it.
        """
        if last is None:
            values, zeros = self.load(pointer, step, "load8"), self.make("clear")
        else:
            values, following = self.vector(), self.vector()
            self.do("load16_aiming_by", pointer, last, writes=[values, pointer])
            self.do("load16_by", pointer, step, writes=[following, pointer])
            zeros = self.make("clear")
            self.do("join", values, following, writes=[values])
        self.shuffle("zip8", values, zeros)
        return values

    @contextmanager
    def repeat(self, rounds: int | None = None, counter: int | None = None) -> Iterator[None]:
        """`counter` is a register with the rounds, if only the board knows them."""
        selector, rounds = self.selector, None if counter else rounds or self._rounds
        if rounds == 1:
            yield
            return
        left = (
            selector.value(rounds, selector.fresh())
            if rounds
            else self.offset(counter or self._rounds_register)
        )
        top = selector.fresh()
        selector.emit("label", target=top)
        selector.weight *= LOOP_WEIGHT
        yield
        self.advance(left, -1)
        selector.emit("if!=", (), (left,), 0, top)
        selector.weight /= LOOP_WEIGHT

    def stream(
        self, pointer: int, steps: Sequence[int], first: int, use: Callable[[int, int], None]
    ) -> None:
        """Calls `use` with the parity and the register of each vector, loading one ahead.

        The caller has loaded `first`. `steps` has the pointer's move after each of the others.
        """
        vectors, done = (first, self.vector()), 0

        def turn(index: int) -> None:
            self.load(pointer, steps[index], into=vectors[~index & 1])
            use(index & 1, vectors[index & 1])

        if len(steps) > _UNROLLED_LOADS and len(set(steps[:-1])) == 1:
            done = len(steps) - 1 & -2
            with self.repeat(done // 2):
                turn(0)
                turn(1)
        for index in range(done, len(steps)):
            turn(index)
        use(len(steps) & 1, vectors[len(steps) & 1])
