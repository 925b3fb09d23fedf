"""Rewrites a file's variables, which ops change in place, as operators that only give results.

A variable that only shifts along an axis, to take in new steps, becomes one `LATEST`. Any other
becomes one READ_VARIABLE, and one ASSIGN_VARIABLE at the model's end. The first input of each is
what it works on, and the second is a constant with the variable's initial values.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..floats.state import ring_row
from ..layouts import check_size
from ..problems import Problem
from . import folding
from .indexing import PICKS
from .operands import Operands
from .reader import NOT_IN_FILE, FileModel, FileOperator, FileTensor
from .tensors import EDGE_DTYPES, QUANTIZED_DTYPES, activation_quantization, real_values

LATEST = "LATEST"  # It is no operator of TFLite's.
_KINDS = ("CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE")
_SHORTEST_RING_ROW = 4  # A reader lists each row's address, so shorter rows are better copied.
_EXPORT_AGAIN = "Export the model again."


@dataclass(eq=False)
class _Variable:
    given: FileTensor | None = None  # the constant that CALL_ONCE assigns
    read: FileOperator | None = None  # the first read, unless an assignment came before it
    assigned: FileTensor | None = None  # the latest so far


@dataclass
class _Variables:
    by_name: dict[tuple[bytes, ...], _Variable] = field(default_factory=dict)
    by_handle: dict[FileTensor | None, _Variable] = field(default_factory=dict)

    def declare(self, operator: FileOperator) -> None:
        variable = self.by_name.setdefault(tuple(operator.texts.values()), _Variable())
        self.by_handle[Operands(operator).output] = variable

    def of(self, operator: FileOperator) -> _Variable:
        if variable := self.by_handle.get(Operands(operator).tensor(0)):
            return variable
        raise Problem(f"{operator.kind} names no variable", _EXPORT_AGAIN)

    def initialise(self, call: FileOperator) -> None:
        constants: dict[FileTensor | None, FileTensor] = {}
        for operator in (each for graph in call.subgraphs.values() for each in graph.operators):
            inputs = tuple(constants.get(each, each) for each in operator.inputs)
            operands = Operands(replace(operator, inputs=inputs))
            if operator.kind == "VAR_HANDLE":
                self.declare(operator)
            elif operator.kind == "ASSIGN_VARIABLE" and operands.tensor(1).data:
                self.of(operator).given = operands.tensor(1)
            elif folding.is_constant(operands.operator):
                folded = folding.fold(operands, lambda tensor: tensor.dimensions)
                constants.update(zip(operator.outputs, folded, strict=True))
            else:
                raise Problem(
                    f"CALL_ONCE runs {operator.kind}, which does not just set a variable",
                    "Give each variable a constant initial value.",
                )


def without_variables(model: FileModel) -> FileModel:
    variables, operators = _Variables(), list[FileOperator]()
    for operator in model.operators:
        if operator.is_custom or operator.kind not in _KINDS:
            operators.append(operator)
        elif operator.kind == "CALL_ONCE":
            variables.initialise(operator)
        elif operator.kind == "VAR_HANDLE":
            variables.declare(operator)
        elif operator.kind == "ASSIGN_VARIABLE":
            variables.of(operator).assigned = Operands(operator).tensor(1)
        else:
            variable, output = variables.of(operator), Operands(operator).output
            if known := variable.assigned or (variable.read and variable.read.outputs[0]):
                operators.append(_made(operator, "RESHAPE", [known], output))
            else:
                variable.read = operator
                operators.append(operator)
    for variable in variables.by_name.values():
        if variable.read:
            # What another variable takes must stay, as an output must.
            others = (each.assigned for each in variables.by_name.values() if each is not variable)
            outputs = (*model.outputs, *filter(None, others))
            operators = _with_variable(FileModel(tuple(operators), model.inputs, outputs), variable)
    return replace(model, operators=tuple(operators))


def _made(
    old: FileOperator, kind: str, inputs: Sequence[FileTensor], output: FileTensor, **options: int
) -> FileOperator:
    return FileOperator(old.index, kind, False, tuple(inputs), (output,), options)


def _with_variable(model: FileModel, variable: _Variable) -> list[FileOperator]:
    read, assigned = variable.read, variable.assigned
    assert read
    (held,) = read.outputs
    if not model.inputs:
        raise Problem("The model has no input, or lists one twice")
    if assigned is None:
        constant = _made(read, "RESHAPE", [_initial(held, variable.given)], held)
        return [constant if each is read else each for each in model.operators]
    if (assigned.dimensions, assigned.dtype) != (held.dimensions, held.dtype):
        raise Problem("A variable changes its shape or its type", "Give it one fixed shape.")
    operators = list(model.operators)
    maker = _maker(model, assigned)
    if held.dtype == "float32" and maker and maker.kind == "DEQUANTIZE":
        # An older converter leaves an int8 model's variables in float. They only ever hold int8.
        assigned, floats = Operands(maker).tensor(0), held
        held = replace(assigned, index=NOT_IN_FILE, name=f"{floats.name}/int8", data=floats.data)
        (reader, *others) = _readers(model, floats) or [None]
        if reader and not others and reader.kind == "QUANTIZE" and _alike(held, *reader.outputs):
            held = Operands(reader).output
            operators.remove(reader)
        else:
            operators.insert(operators.index(read) + 1, _made(read, "DEQUANTIZE", [held], floats))
    initial = _initial(held, variable.given)
    model = replace(model, operators=tuple(operators))
    if changes := _as_ring(model, held, assigned, initial):
        return list(filter(None, (changes.get(each, each) for each in operators if each != read)))
    operators[operators.index(read)] = _made(
        read, "READ_VARIABLE", [model.inputs[0], initial], held
    )
    kept = replace(held, index=NOT_IN_FILE, name=f"{held.name or 'variable'}/kept")
    return [*operators, _made(read, "ASSIGN_VARIABLE", [assigned, initial, held], kept)]


def _initial(held: FileTensor, given: FileTensor | None) -> FileTensor:
    """A constant like `held`. TFLite Micro copies the given bytes, or else starts at real zero."""
    quantization = activation_quantization(held)
    check_size(held.dimensions)
    if held.dtype not in EDGE_DTYPES:
        raise Problem(f"A variable is {held.dtype}", "Keep only activations in variables.")
    if given and math.prod(given.dimensions) != math.prod(held.dimensions):
        raise Problem("A variable changes its shape or its type", "Give it one fixed shape.")
    if given and given.dtype == held.dtype:
        return replace(held, index=NOT_IN_FILE, data=given.data, sparsity=given.sparsity)
    values = real_values(given, *EDGE_DTYPES) if given else np.zeros(held.dimensions, np.float32)
    if held.dtype in QUANTIZED_DTYPES:
        levels = quantization.quantize(values).view(np.uint8)
        values = levels ^ np.uint8(128 * (held.dtype == "uint8"))
    return replace(held, index=NOT_IN_FILE, data=memoryview(values.tobytes()))


def _as_ring(
    model: FileModel, held: FileTensor, assigned: FileTensor, initial: FileTensor
) -> dict[FileOperator, FileOperator | None]:
    """If the variable only shifts, what takes the place of each operator that shifted it.

    Its latest steps, or all of them, are joined with new ones. It then takes the latest of those.
    """
    path = list(_only_readers(model, held))
    join = path[-1] if path else None
    if not join or join.kind != "CONCATENATION" or len(join.inputs) != 2:
        return {}
    operands = Operands(join)
    (old, new), joined = operands.tensors, operands.output
    axis = operands.axis(int(operands.option("Axis")), joined.dimensions)
    last = _maker(model, assigned)
    shifts = (
        old is (path[0].outputs[0] if path[1:] else held)
        and all(_takes_latest(each, axis) for each in path[:-1])
        and (last is join or (last and last.inputs[:1] == (joined,) and _takes_latest(last, axis)))
        and not (new.data or operands.option("FusedActivationFunction"))
        and _alike(held, old, new, joined, assigned)
        and len({len(each.dimensions) for each in (held, old, new, joined)}) == 1
        and math.prod(joined.dimensions[:axis]) == 1
    )
    if not shifts or ring_row(old.dimensions, new.dimensions, axis).size < _SHORTEST_RING_ROW:
        return {}
    start = len(initial.data) * (held.dimensions[axis] - old.dimensions[axis])
    data = initial.data[start // held.dimensions[axis] :]
    initial = replace(initial, dimensions=old.dimensions, data=data)
    return dict.fromkeys(path[:-1]) | {join: _made(join, LATEST, [new, initial], joined, Axis=axis)}


def _only_readers(model: FileModel, tensor: FileTensor) -> Iterator[FileOperator]:
    """The one operator that reads the tensor. If that is a slice, the one that reads it follows."""
    for _ in range(2):
        (reader, *others) = _readers(model, tensor) or [None]
        if others or not reader:
            return
        yield reader
        if reader.kind not in PICKS:
            return
        tensor = Operands(reader).output


def _readers(model: FileModel, tensor: FileTensor) -> list[FileOperator | None]:
    """None stands for the caller."""
    found = [operator for operator in model.operators for each in operator.inputs if each is tensor]
    return [*found, *[None] * (tensor in model.outputs)]


def _maker(model: FileModel, tensor: FileTensor) -> FileOperator | None:
    return next((each for each in model.operators if tensor in each.outputs), None)


def _alike(*tensors: FileTensor) -> bool:
    return len({(each.dtype, activation_quantization(each)) for each in tensors}) == 1


def _takes_latest(operator: FileOperator, axis: int) -> bool:
    """Whether it is a slice that leaves out nothing but the first steps along the axis."""
    operands = Operands(operator)
    if operator.kind not in PICKS or not all(each.data for each in operands.tensors[1:]):
        return False
    before, after = operands.tensor(0).dimensions, operands.output.dimensions
    if len(before) != len(after) or axis >= len(before):
        return False
    with operands.suiting(before):
        picks = PICKS[operator.kind](operands, before).indices
    wanted = (
        np.arange(size - after[at] if at == axis else 0, size) for at, size in enumerate(before)
    )
    return all(
        np.array_equal(picks.get(at, np.arange(before[at])), each) for at, each in enumerate(wanted)
    )
