"""The function that MicroPython calls. It does the work of both `start` and `advance`."""

from __future__ import annotations

from collections.abc import Sequence

from rowcast import layout

from ...targets import mpy
from ..expansion import tree
from ..expansion.builder import Builder, generator
from ..expansion.tree import Expression, Operation, Variable
from .selection import call

# One call runs units until about this many cycles have gone, so that the bytecode loop costs
# little but other work is still served: 3 ms on a Pico.
SLICE_CYCLES = 400_000


@generator
def entry(
    code: Builder,
    function: Expression,
    count: Expression,
    _keywords: Expression,
    arguments: Expression,
    *,
    start_parameters: int,
    kernels: Sequence[tuple[str, int]],
) -> Expression:
    """`kernels` holds each routine's name and cycles per unit, as the tables number them.

    When a slice ends it returns the last unit's action, whose work it has already done.
    """
    module = tree.load(4, function, mpy.MODULE_OF_FUNCTION)
    helpers = code.settle(tree.load(4, tree.load(4, module, mpy.CONSTANTS_OF_MODULE), 0))

    def convert(helper: int, value: Expression, kind: int) -> Variable:
        return code.foreign(call(None), value, kind, tree.load(4, helpers, helper), results=1)[0]

    def address(index: int) -> Variable:
        return convert(mpy.FROM_OBJECT, tree.load(4, arguments, index), mpy.POINTER_TYPE)

    control, action = address(0), code.variable(0)
    with code.when(Operation("!=", (count, 1))):
        others = [address(index) for index in range(1, start_parameters)]
        code.assign(action, code.foreign(call("start"), control, *others, results=1)[0])
    with code.otherwise():
        left = code.variable(SLICE_CYCLES)
        with code.repeat(">", left, 0):
            code.assign(action, code.foreign(call("advance"), control, results=1)[0])
            kind = action & (1 << layout.ACTION_SHIFT) - 1
            with code.when(Operation("==", (kind, layout.ACTION_KERNEL))):
                number = code.settle(action >> layout.ACTION_SHIFT)
                _dispatch(code, number, 0, kernels, control, left)
            with code.otherwise():
                code.assign(left, 0)
    return convert(mpy.TO_OBJECT, action, mpy.INT_TYPE)


def _dispatch(
    code: Builder,
    number: Expression,
    first: int,
    kernels: Sequence[tuple[str, int]],
    control: Expression,
    left: Variable,
) -> None:
    """Finds and calls a routine by binary search, so that no table of addresses is needed."""
    if middle := len(kernels) // 2:
        with code.when(Operation("<", (number, first + middle))):
            _dispatch(code, number, first, kernels[:middle], control, left)
        with code.otherwise():
            _dispatch(code, number, first + middle, kernels[middle:], control, left)
    else:
        ((name, cycles),) = kernels
        code.foreign(call(name), control, results=0)
        # Few significant bits make a short constant.
        code.assign(left, left - (min(cycles, SLICE_CYCLES) + 4095 & -4096))
