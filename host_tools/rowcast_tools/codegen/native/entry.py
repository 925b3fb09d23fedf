"""The runtime's module that runs native bundles: the sequencer, and a loop that calls routines.

Routines come with the bundle, in code blocks. A step of the sequence table says where the next
block lies in RAM, and it is installed just before its first routine is called.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from rowcast import layout, sequencer

from ...targets import mpy
from ...targets.cores import CORES
from ...targets.isa.base import Isa
from ...targets.isa.operators import wrap
from ...targets.isa.riscv import RiscV
from ...targets.isa.thumb import Thumb
from ...targets.isa.thumb2 import Thumb2
from ..expansion import inline, tidy, tree
from ..expansion.builder import Builder, generator
from ..expansion.tree import Expression, Operation, Variable
from . import pairing
from .assembly import Routine, compile_routine, link
from .library import replacements_for
from .selection import call

# One call runs units until about this many cycles have gone, so that the bytecode loop costs
# little but other work is still served: 3 ms on a Pico.
SLICE_CYCLES = 400_000
_COST_CYCLES = 4096  # what NODE_COST counts in

# The registers of a Cortex-M that say whether it has caches turned on, and that empty them.
_CONFIGURATION, _CACHES_ON = wrap(0xE000ED14), 3 << 16
_CLEAN_DATA_LINE, _LINE_BYTES = wrap(0xE000EF68), 32
_FORGET_INSTRUCTIONS = wrap(0xE000EF50)


def unit_cost(cycles: int) -> int:
    """The NODE_COST of a unit that takes so many cycles."""
    return min(cycles, SLICE_CYCLES) // _COST_CYCLES + 1


@cache
def sequencer_code(architecture: str, cores: int = 1) -> tuple[bytes, dict[str, int]]:
    """The machine code and where each routine starts, or nothing if there is no native back end."""
    natives = (each.native for each in CORES.values() if each.architecture == _least(architecture))
    if not (native := next(natives, None)):
        return b"", {}
    isa = native.isa
    if cores > 1 and not isinstance(isa, (Thumb, RiscV)):
        return b"", {}

    def routine(function: Callable[..., Any], **arguments: object) -> Routine:
        replacements = {**replacements_for(isa), "UNROLLED_STATEMENTS": 0}
        if cores > 1 and function is sequencer.advance:
            replacements[sequencer.list_sources] = lambda *_: None
        flat = tidy(inline(function, replacements, **arguments))
        return compile_routine(flat, isa, outermost=function is _entry)

    routines = {
        "entry": routine(_entry, code_bit=int(isinstance(isa, Thumb)), cores=cores),
        "start": routine(sequencer.start),
        "advance": routine(sequencer.advance),
        "synchronise": Routine(barrier(isa), ()),
    }
    if isinstance(isa, Thumb2):
        routines |= {"synchronise": routine(_empty_caches), "barrier": routines["synchronise"]}
    if cores > 1:
        shared = (
            pairing.list_rows, pairing.fork, pairing.join, pairing.settle, pairing.serve,
            pairing.start_errand, pairing.end_errand,
        )  # fmt: skip
        routines |= {each.__name__: routine(each) for each in shared}
        fixed = {**pairing.signals(isa), "refetch": barrier(isa)}
        routines |= {name: Routine(code, ()) for name, code in fixed.items()}
    return link(routines, isa)


def _least(architecture: str) -> str:
    return "armv7m" if architecture.startswith("armv7") else architecture


def sequencer_module(architecture: str, name: str, cores: int = 1) -> bytes:
    """An .mpy file whose function `run` is that code. `name` is its source's."""
    module = mpy.cross_compile("@micropython.viper\ndef run():\n    pass\n", name, architecture)
    code, _ = sequencer_code(architecture, cores)
    return mpy.replace_viper_body(module, code) if code else module


def barrier(isa: Isa) -> bytes:
    """A routine after which the core fetches the instructions that it has just written."""
    if isinstance(isa, Thumb):
        instructions = "bff34f8f bff36f8f"  # dsb, isb
    elif isinstance(isa, RiscV):
        instructions = "0f100000"  # fence.i
    else:
        instructions = "c02000 002000"  # memw, isync
    return bytes.fromhex(instructions).join(isa.frame(0, outermost=False))


@generator
def _entry(
    code: Builder,
    function: Expression,
    count: Expression,
    _keywords: Expression,
    arguments: Expression,
    *,
    code_bit: int,
    cores: int,
) -> Expression:
    """With one argument it advances. With those of `start` it rewinds.

    An ESP32 adds to those a function, whose body is the code buffer. For two cores, a mailbox
    and one more argument make it the worker, and with the arena and one more it settles.
    """
    module = tree.load(4, function, mpy.MODULE_OF_FUNCTION)
    helpers = code.settle(tree.load(4, tree.load(4, module, mpy.CONSTANTS_OF_MODULE), 0))

    def convert(helper: int, value: Expression, kind: int) -> Variable:
        return code.foreign(call(None), value, kind, tree.load(4, helpers, helper), results=1)[0]

    def address(index: int) -> Variable:
        return convert(mpy.FROM_OBJECT, tree.load(4, arguments, index), mpy.POINTER_TYPE)

    control, action = address(0), code.variable(0)
    given = len(inspect.signature(sequencer.start).parameters)
    with code.when(Operation(">=", (count, given))):
        others = [address(index) for index in range(1, given)]
        code.assign(action, code.foreign(call("start"), control, *others, results=1)[0])
        with code.when(Operation("==", (action, 0))):
            buffer = code.variable(0)
            with code.when(Operation("!=", (count, given))):
                holder = tree.load(4, arguments, given)
                code.assign(buffer, tree.load(4, holder, mpy.BODY_OF_FUNCTION))
            code.store(4, control, layout.CONTROL_CODE_BUFFER, buffer)
            if cores > 1:
                code.store(4, pairing.second_record(code, control), layout.SECOND_ROUTINE, 0)
    with code.otherwise():
        if cores == 1:
            _run_slice(code, control, action, code_bit, cores)
        else:
            with code.when(Operation("==", (count, 1))):
                _run_slice(code, control, action, code_bit, cores)
            with code.when(Operation("==", (count, 2))):
                code.foreign(call("serve"), control, results=0)
            with code.when(Operation("==", (count, 3))):
                code.foreign(call("settle"), control, address(1), results=0)
    return convert(mpy.TO_OBJECT, action, mpy.INT_TYPE)


def _run_slice(
    code: Builder, control: Expression, action: Variable, code_bit: int, cores: int
) -> None:
    """Leaves in `action` the first that is not a kernel's, or kernel 0 if time is up before."""
    buffer = code.settle(tree.load(4, control, layout.CONTROL_CODE_BUFFER))
    # The buffer's first word names the arena that filled it. A slice holds MicroPython's global
    # lock, so another network can have taken the buffer over only since the last slice.
    with code.when(buffer), code.when(Operation("!=", (tree.load(4, buffer, 0), control))):
        code.store(4, control, layout.CONTROL_CODE_ENTRY, 0)
    left = code.variable(SLICE_CYCLES // _COST_CYCLES + 1)
    second = pairing.second_record(code, control) if cores > 1 else 0
    errand = code.variable(0) if cores > 1 else None  # It never outlasts the slice.

    def advance() -> None:
        code.assign(action, code.foreign(call("advance"), control, results=1)[0])

    def routine() -> Expression:
        block = tree.load(4, control, layout.CONTROL_CODE_ENTRY)
        with code.when(Operation("==", (block, 0))):
            _install(code, control)
        # A kernel's number counts words, so its action is its offset in bytes.
        return block + action + code_bit

    with code.repeat(">", left, 0):
        advance()
        with code.when(cores > 1 and Operation("==", (action, layout.ACTION_PAIR))):
            advance()
            code.foreign(call("fork"), control, second, routine(), results=0)
            advance()
        kind = action & (1 << layout.ACTION_SHIFT) - 1
        with code.when(Operation("==", (kind, layout.ACTION_KERNEL))):
            if cores > 1:
                code.foreign(call("list_rows"), control, control, results=0)
            code.foreign(call(None), control, routine(), results=0)
            with code.when(cores > 1 and tree.load(4, second, layout.SECOND_ROUTINE)):
                code.foreign(call("join"), second, results=0)
            record = tree.load(4, control, layout.CALL_NODE)
            code.assign(left, left - tree.load(2, record, layout.NODE_COST))
            code.assign(action, layout.ACTION_KERNEL)
        with code.otherwise():
            if errand is None:
                code.assign(left, 0)
            else:
                _follow_errands(code, control, second, action, errand, left, code_bit)
        if errand is not None:
            # Rather than wait for an errand, the slice goes on until it ends.
            with code.when(errand), code.when(Operation("<=", (left, 0))):
                with code.when(pairing.is_running(errand)):
                    code.assign(left, 1)
                with code.otherwise():
                    code.foreign(call("fence"), results=0)


def _follow_errands(
    code: Builder,
    control: Expression,
    second: Expression,
    action: Variable,
    errand: Variable,
    left: Variable,
    code_bit: int,
) -> None:
    """Any action but a kernel's ends the errand. Those that are the caller's end the slice too."""
    code.foreign(call("end_errand"), errand, results=0)
    code.assign(errand, 0)
    with code.when(Operation("==", (action, layout.ACTION_ERRAND))):
        block = code.variable(tree.load(4, control, layout.CONTROL_CODE_ENTRY))
        with code.when(block):  # Without its errand, a unit does all the work itself.
            words = tree.load(2, tree.load(4, control, layout.CALL_NODE), layout.NODE_KERNEL)
            mailbox = tree.load(4, second, layout.SECOND_MAILBOX)
            arguments = control, mailbox, block + words * 4 + code_bit
            code.assign(errand, code.foreign(call("start_errand"), *arguments, results=1)[0])
    with code.otherwise(), code.when(Operation("!=", (action, layout.ACTION_WAIT))):
        code.assign(left, 0)


def _install(code: Builder, control: Expression) -> None:
    """Makes the code block fit to run, where it lies or else in the code buffer."""
    block = code.variable(tree.load(4, control, layout.CONTROL_CODE))
    size = code.settle(tree.load(4, control, layout.CONTROL_CODE_BYTES))
    buffer = code.settle(tree.load(4, control, layout.CONTROL_CODE_BUFFER))
    with code.when(buffer):
        code.store(4, buffer, 0, control)
        target, end = code.variable(buffer), code.settle(buffer + size)
        with code.repeat("!=", target, end):
            code.store(4, target, 1, tree.load(4, block, 0))
            code.assign(block, block + 4)
            code.assign(target, target + 4)
        code.assign(block, buffer + 4)
    code.store(4, control, layout.CONTROL_CODE_ENTRY, block)
    code.foreign(call("synchronise"), block, size, results=0)


@generator
def _empty_caches(code: Builder, start: Expression, size: Expression) -> None:
    """A Cortex-M7 may hold new code in its data cache, and old code in its instruction cache."""
    with code.when(tree.load(4, code.variable(_CONFIGURATION), 0) & _CACHES_ON):
        code.foreign(call("barrier"), results=0)
        line = code.variable(start & -_LINE_BYTES)
        left = code.variable(start + size - line)
        with code.repeat(">", left, 0):
            code.store(4, code.variable(_CLEAN_DATA_LINE), 0, line)
            code.assign(line, line + _LINE_BYTES)
            code.assign(left, left - _LINE_BYTES)
        code.foreign(call("barrier"), results=0)
        code.store(4, code.variable(_FORGET_INSTRUCTIONS), 0, 0)
    code.foreign(call("barrier"), results=0)
