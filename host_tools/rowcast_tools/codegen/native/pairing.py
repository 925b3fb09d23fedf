"""The machine code that runs the two calls of a pair on two cores.

The first core does all the sequencing. It forks one call to the worker, makes the other itself,
and joins. Python runs between the fork and the join only to read weights.

An errand goes on beside several pairs, but never beside Python. A call that is forked meanwhile
waits for it, and the first core takes that call back if it has ended its own by then.
"""

from __future__ import annotations

from rowcast import layout, sequencer

from ...targets.isa.base import Isa
from ...targets.isa.thumb import Thumb
from ..expansion import tree
from ..expansion.builder import Builder, generator
from ..expansion.tree import Expression, Operation, Variable
from .selection import call

# Each routine's instructions, for Arm and for the RP2350's RISC-V.
_SIGNALS = {
    "fence": ("bff35f8f", "0f003003"),  # dmb; fence rw, rw
    "sleep": ("20bf", "33200000"),  # wfe; h3.block
    "wake": ("bff34f8f 40bf", "0f003003 33201000"),  # dsb, sev; fence, h3.unblock
    "stack_pointer": ("6846", "0a85"),  # mov r0, sp; mv a0, sp
}


def signals(isa: Isa) -> dict[str, bytes]:
    """The routines by which the cores order their memory accesses, and wake each other."""
    back = "7047" if isinstance(isa, Thumb) else "8280"  # bx lr; ret
    return {
        name: bytes.fromhex(choices[not isinstance(isa, Thumb)] + back)
        for name, choices in _SIGNALS.items()
    }


# The rest of a call record is the scratch and the rows, which are each core's own.
_COPIED = (
    layout.CONTROL_REGIONS + 2 * layout.REGION_SPARE, layout.CALL_INDEX, layout.CALL_NODE,
    layout.CALL_OUTPUT, layout.CALL_WEIGHTS, layout.CALL_ROW, layout.CALL_FIRST_CHANNEL,
    layout.CALL_CHANNELS,
)  # fmt: skip


def _tables(code: Builder, control: Expression) -> Variable:
    return code.variable(tree.load(4, control, layout.CONTROL_REGIONS + 2 * layout.REGION_TABLES))


def second_record(code: Builder, control: Expression) -> Variable:
    tables = _tables(code, control)
    end: Expression = tree.load(4, tables, layout.TABLES_COUNTERS)
    end += tree.load(4, tables, layout.TABLES_NODES) * layout.COUNTER_BYTES
    return code.variable(control + (end + 7 & -layout.ADDRESS_BYTES))


@generator
def list_rows(code: Builder, control: Expression, record: Expression) -> None:
    """Finishes a call record. The core that will make the call does this."""
    node, row = (
        code.variable(tree.load(4, record, x)) for x in (layout.CALL_NODE, layout.CALL_ROW)
    )
    code.call(sequencer.list_sources, control, record, _tables(code, control), node, row)


def _run(code: Builder, record: Expression) -> None:
    code.foreign(call("list_rows"), tree.load(4, record, layout.SECOND_CONTROL), record, results=0)
    code.foreign(call(None), record, tree.load(4, record, layout.SECOND_ROUTINE), results=0)


def _second_scratch(control: Expression) -> Expression:
    words = tree.load(2, tree.load(4, control, layout.CALL_NODE), layout.NODE_SECOND_SCRATCH)
    return tree.load(4, control, layout.CALL_SCRATCH) + words * 4


def _copy_call(code: Builder, control: Expression, record: Expression, routine: Expression) -> None:
    for word in _COPIED:
        code.store(4, record, word, tree.load(4, control, word))
    code.store(4, record, layout.SECOND_ROUTINE, routine)
    code.store(4, record, layout.SECOND_CONTROL, control)


def _wait_while(
    code: Builder, mailbox: Expression, word: int, test: str, value: Expression
) -> None:
    found = code.variable(0)
    with code.repeat(test, found, value):
        code.assign(found, tree.load(4, mailbox, word))
        code.foreign(call("fence"), results=0)


@generator
def start_errand(
    code: Builder, control: Expression, mailbox: Expression, routine: Expression
) -> Expression:
    """Returns the errand's record. With no worker free, the errand has ended by then."""
    record = code.variable(_second_scratch(control))
    _copy_call(code, control, record, routine)
    code.store(4, record, layout.CALL_SCRATCH, tree.load(4, control, layout.CALL_SCRATCH))
    code.store(4, record, layout.CALL_ROW, tree.load(4, control, layout.CALL_ROW) + 1)
    code.store(4, record, layout.CALL_CHANNELS, 0)
    code.store(4, record, layout.SECOND_MAILBOX, mailbox)
    is_taken = tree.load(4, mailbox, layout.MAILBOX_USER) ^ layout.WORKER_FREE
    with code.when(is_taken | tree.load(4, mailbox, layout.MAILBOX_ERRAND)):
        _run(code, record)
    with code.otherwise():
        code.foreign(call("fence"), results=0)
        code.store(4, mailbox, layout.MAILBOX_ERRAND, record)
        code.foreign(call("wake"), results=0)
    return record


def is_running(errand: Expression) -> Expression:
    mailbox = tree.load(4, errand, layout.SECOND_MAILBOX)
    return Operation("==", (tree.load(4, mailbox, layout.MAILBOX_ERRAND), errand))


@generator
def end_errand(code: Builder, errand: Expression) -> None:
    """Waits for the errand with that record, unless it is 0."""
    with code.when(errand):
        mailbox = code.variable(tree.load(4, errand, layout.SECOND_MAILBOX))
        _wait_while(code, mailbox, layout.MAILBOX_ERRAND, "==", errand)


@generator
def fork(code: Builder, control: Expression, record: Expression, routine: Expression) -> None:
    """Copies the call to the second record, with its own scratch, and offers it to the worker."""
    _copy_call(code, control, record, routine)
    code.store(4, record, layout.CALL_SCRATCH, _second_scratch(control))
    mailbox = code.variable(tree.load(4, record, layout.SECOND_MAILBOX))
    # A network that runs in an interrupt may find the worker taken.
    user = tree.load(4, mailbox, layout.MAILBOX_USER)
    with code.when(Operation("==", (user, layout.WORKER_FREE))):
        code.store(4, mailbox, layout.MAILBOX_USER, record)
        code.foreign(call("fence"), results=0)
        code.store(4, mailbox, layout.MAILBOX_JOB, record)
        code.foreign(call("wake"), results=0)


@generator
def join(code: Builder, record: Expression) -> None:
    """Waits for the forked call, or makes it here if the worker did not take it."""
    mailbox = code.variable(tree.load(4, record, layout.SECOND_MAILBOX))
    is_left = code.variable(1)
    with code.when(Operation("==", (tree.load(4, mailbox, layout.MAILBOX_USER), record))):
        code.assign(is_left, tree.load(4, mailbox, layout.MAILBOX_ERRAND))
        with code.when(is_left):
            # Each core writes its own word before it reads the other's. So if the errand is still
            # there, the worker will see the hold, and not look for a job until it is lifted.
            code.store(4, mailbox, layout.MAILBOX_HOLD, 1)
            code.foreign(call("fence"), results=0)
            code.assign(is_left, tree.load(4, mailbox, layout.MAILBOX_ERRAND))
            with code.when(is_left):
                code.store(4, mailbox, layout.MAILBOX_JOB, 0)
            code.foreign(call("fence"), results=0)
            code.store(4, mailbox, layout.MAILBOX_HOLD, 0)
        _wait_while(code, mailbox, layout.MAILBOX_JOB, "!=", 0)
        code.store(4, mailbox, layout.MAILBOX_USER, layout.WORKER_FREE)
    with code.when(is_left):
        _run(code, record)
    code.store(4, record, layout.SECOND_ROUTINE, 0)


@generator
def settle(code: Builder, mailbox: Expression, control: Expression) -> None:
    """Wakes the worker, and joins it if it has a call in this arena.

    It goes by the mailbox, since the arena may hold anything by now.
    """
    code.foreign(call("wake"), results=0)
    record = code.variable(tree.load(4, mailbox, layout.MAILBOX_USER))
    with code.when(Operation(">u", (record, layout.WORKER_FREE))):
        owner = tree.load(4, record, layout.SECOND_CONTROL)
        with code.when(Operation("==", (owner, control))):
            code.foreign(call("join"), record, results=0)


@generator
def serve(code: Builder, mailbox: Expression) -> None:
    """The worker's whole life. It sleeps whenever it has no call to make."""
    (stack,) = code.foreign(call("stack_pointer"), results=1)
    code.store(4, mailbox, layout.MAILBOX_STACK, stack)
    job = code.variable(0)
    with code.repeat("!=", job, layout.JOB_STOP):
        code.assign(job, tree.load(4, mailbox, layout.MAILBOX_JOB))
        code.foreign(call("fence"), results=0)
        # It is read last, so that no job is taken ahead of an errand that was posted before it.
        errand = code.variable(tree.load(4, mailbox, layout.MAILBOX_ERRAND))
        with code.when(errand):
            _run_posted(code, errand)
            code.store(4, mailbox, layout.MAILBOX_ERRAND, 0)
            code.foreign(call("fence"), results=0)
            _wait_while(code, mailbox, layout.MAILBOX_HOLD, "!=", 0)
        with code.otherwise():
            with code.when(job):
                with code.when(Operation("!=", (job, layout.JOB_STOP))):
                    _run_posted(code, job)
                code.store(4, mailbox, layout.MAILBOX_JOB, 0)
            with code.otherwise():
                code.foreign(call("sleep"), results=0)


def _run_posted(code: Builder, record: Expression) -> None:
    code.foreign(call("refetch"), results=0)  # The other core wrote the routine.
    _run(code, record)
    code.foreign(call("fence"), results=0)
