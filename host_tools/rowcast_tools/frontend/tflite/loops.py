"""Writes out each WHILE loop of fixed length as plain operators, round by round.

Its counters are constants in each round, so the host computes them. Later stages make one layer
of the rounds again: `frontend/rolling` for floats, and `passes/rewriting/scripting.py` for int8.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..layouts import Dimensions
from ..limits import MAX_DIMENSION, MAX_UNROLLED
from ..problems import Problem
from .operands import Operands
from .reader import NOT_IN_FILE, FileModel, FileOperator, FileTensor
from .tensors import INDEX_DTYPES, activation_quantization, stored_values

Plain = Generator[FileOperator, None, Any]  # yields the operators to convert, and returns a value
_FIXED = "Export the model for one fixed number of steps."
_LIST_PREFIX = "FlexTensorList"


class _Row(NamedTuple):
    tensor: FileTensor
    place: int  # along its first axis


class _List(NamedTuple):
    """A tensor that a loop fills row by row. No operator makes it until something else reads it.

    The rows of a TensorList lack its first axis, and those of a plain tensor have it.
    """

    rows: Sequence[FileTensor | _Row | None]
    quantized: FileTensor | None = None  # the form in which the rows are, if the list is in floats


def all_operators(model: FileModel) -> list[FileOperator]:
    """With those in the bodies of its loops."""
    loops = (each for each in model.operators if each.kind == "WHILE")
    bodies = dict.fromkeys(graph for each in loops for graph in each.subgraphs.values())
    return [*model.operators, *(each for body in bodies for each in body.operators)]


class Loops:
    """`known` gives a tensor with its data, if the operators so far have made it a constant."""

    def __init__(
        self,
        known: Callable[[FileTensor], FileTensor],
        dimensions_of: Callable[[FileTensor], Dimensions],
    ) -> None:
        self._known, self._dimensions_of = known, dimensions_of
        self._lists: dict[FileTensor | None, _List] = {}
        self._count = 0

    def plain(self, operator: FileOperator, is_inner: bool = False) -> Iterator[FileOperator]:
        """The operators that stand for this one. Convert each before asking for the next."""
        inputs = tuple(each and self._known(each) for each in operator.inputs)
        operands = Operands(replace(operator, inputs=inputs))
        with operands.suiting(inputs[0].dimensions if inputs and inputs[0] else ()):
            if operator.kind == "WHILE":
                yield from self._loop(operands)
            elif operator.is_custom and operator.kind.startswith(_LIST_PREFIX):
                yield from self._tensor_list(operands)
            elif is_inner and (found := self._filled(operands)):
                self._lists[operands.output] = found
            else:
                for each in filter(None, inputs):
                    yield from self._written(each)
                yield replace(operator, inputs=tuple(each and self._known(each) for each in inputs))

    def _shape(self, tensor: FileTensor) -> Dimensions:
        return self._dimensions_of(self._known(tensor))

    def _loop(self, operands: Operands) -> Plain:
        graphs, outputs = operands.operator.subgraphs, operands.operator.outputs
        if set(graphs) != {"CondSubgraphIndex", "BodySubgraphIndex"}:
            raise Problem("WHILE lacks its condition or its body")
        values, rounds = operands.tensors, 0
        done: dict[tuple[object, ...], tuple[FileTensor, ...]] = {}
        while True:
            (goes_on,) = yield from self._call(graphs["CondSubgraphIndex"], values, rounds, done)
            if not goes_on.data:
                raise Problem("The number of rounds of a WHILE loop depends on the input", _FIXED)
            if not stored_values(goes_on, "condition", "bool").all():
                break
            values = yield from self._call(graphs["BodySubgraphIndex"], values, rounds, done)
            rounds += 1
        for value, output in zip(values, outputs, strict=True):
            if value.dtype == "variant":
                self._lists[output] = self._list_in(value)
            else:
                yield from self._written(value)
                yield _made("RESHAPE", [value], output, vectors={"NewShape": self._shape(value)})

    def _call(
        self,
        graph: FileModel,
        values: Sequence[FileTensor],
        number: int,
        done: dict[tuple[object, ...], tuple[FileTensor, ...]],
    ) -> Plain:
        """`done` holds the results of earlier rounds, so that what never changes is done once."""
        own: dict[FileTensor | None, FileTensor] = dict(zip(graph.inputs, values, strict=True))
        self._count += 1 + len(graph.operators)
        if self._count > MAX_UNROLLED:
            raise Problem(
                f"The model's loops run over {MAX_UNROLLED:,} operators", "Use a shorter sequence."
            )
        for operator in graph.operators:
            inputs = tuple(own.get(each, each) for each in operator.inputs)
            if (key := (operator, *inputs)) not in done:
                done[key] = tuple(
                    _fresh(each, f"{each.name}/{number}") for each in operator.outputs
                )
                yield from self.plain(replace(operator, inputs=inputs, outputs=done[key]), True)
            own.update(zip(operator.outputs, done[key], strict=True))
        return [self._known(own.get(each, each)) for each in graph.outputs]

    def _list_in(self, tensor: FileTensor) -> _List:
        if tensor in self._lists:
            return self._lists[tensor]
        if tensor.dtype == "variant" or self._shape(tensor)[0] > MAX_DIMENSION:
            raise Problem("A list of tensors is made in a way that is not supported", _FIXED)
        return _List([_Row(tensor, place) for place in range(self._shape(tensor)[0])])

    def _tensor_list(self, operands: Operands) -> Plain:
        kind, output = operands.kind.removeprefix(_LIST_PREFIX), operands.output
        if kind == "Reserve" and 0 < operands.integer(1, "length") <= MAX_DIMENSION:
            self._lists[output] = _List([None] * operands.integer(1, "length"))
        elif kind == "FromTensor":
            yield from self._written(operands.tensor(0))
            self._lists[output] = self._list_in(operands.tensor(0))
        elif kind == "SetItem":
            self._lists[output] = self._with_row(operands, operands.integer(1, "index"), 2)
        elif kind == "GetItem":
            row = self._list_in(operands.tensor(0)).rows[operands.integer(1, "index")]
            (item,) = yield from self._items([row], ())
            yield _made("RESHAPE", [item], output, vectors={"NewShape": self._shape(item)})
        elif kind == "Stack":
            items = yield from self._items(self._list_in(operands.tensor(0)).rows, ())
            yield _made("PACK", items, output)
        else:
            raise Problem(f"{operands.kind} is not supported in this form", _FIXED)

    def _with_row(self, operands: Operands, place: int, operand: int) -> _List:
        rows = list(self._list_in(operands.tensor(0)).rows)
        rows[place] = operands.tensor(operand)
        return _List(rows)

    def _filled(self, operands: Operands) -> _List | None:
        """The list that an operator makes, if it only helps to put one row into a plain tensor."""
        kind, tensors = operands.kind, list(filter(None, operands.operator.inputs))
        if not tensors or tensors[0].dtype in INDEX_DTYPES:
            return None
        first, held = tensors[0], self._lists.get(tensors[0])
        if kind == "DEQUANTIZE" and held:
            return held._replace(quantized=first)
        if held and held.quantized:
            forms = held.quantized, operands.output
            is_back = kind == "QUANTIZE" and len({*map(_form_of, forms)}) == 1
            return _List(held.rows) if is_back else None
        if kind == "CONCATENATION" and not self._lists.keys().isdisjoint(tensors):
            parts = [self._lists.get(each, _List([each])) for each in tensors]
            are_rows = all(each in self._lists or self._shape(each)[0] == 1 for each in tensors)
            is_plain = (
                not any(operands.operator.options.values()) and len({*map(_form_of, tensors)}) == 1
            )
            if are_rows and is_plain and not any(part.quantized for part in parts):
                return _List([row for part in parts for row in part.rows])
        if kind == "SLICE" and (held or first.data):
            (begin, *others), (size, *sizes) = (operands.integers(n, "slice") for n in (1, 2))
            if not any(others) and set(sizes) == {-1}:
                return _List(self._list_in(first).rows[begin:][: None if size == -1 else size])
        if kind == "DYNAMIC_UPDATE_SLICE" and self._shape(tensors[1]) == (1, *first.dimensions[1:]):
            return self._with_row(operands, operands.integers(2, "start")[0], 1)
        return None

    def _items(self, rows: Sequence[FileTensor | _Row | None], kept: Dimensions) -> Plain:
        """Each row as a tensor, whose dimensions start with `kept`."""
        items = []
        for row in rows:
            if row is None:
                raise Problem("A loop leaves part of its list of results unwritten", _FIXED)
            if isinstance(row, _Row):
                index = replace(
                    _fresh(row.tensor, "index"),
                    dimensions=kept,
                    dtype="int32",
                    data=memoryview(np.array([row.place], "<i4").tobytes()),
                    scales=np.empty(0, np.float32),
                    zero_points=np.empty(0, np.int64),
                )
                item = replace(_fresh(row.tensor, f"{row.tensor.name}/{row.place}"), is_loose=True)
                yield _made("GATHER", [row.tensor, index], item)
            items.append(item if isinstance(row, _Row) else row)
        return items

    def _written(self, tensor: FileTensor) -> Plain:
        """Makes the tensor, if it has only been a list so far."""
        if tensor in self._lists and tensor.dtype != "variant":
            rows, quantized = self._lists.pop(tensor)
            joined = replace(_fresh(quantized, tensor.name), is_loose=True) if quantized else tensor
            items = yield from self._items(rows, (1,))
            yield _made("CONCATENATION", items, joined)
            if quantized:
                yield _made("DEQUANTIZE", [joined], tensor)


def _form_of(tensor: FileTensor) -> object:
    return tensor.dtype, activation_quantization(replace(tensor, dimensions=()))


def _fresh(tensor: FileTensor, name: str) -> FileTensor:
    return replace(tensor, index=NOT_IN_FILE, name=name, data=memoryview(b""), sparsity=None)


def _made(
    kind: str, inputs: Sequence[FileTensor], output: FileTensor, **fields: Any
) -> FileOperator:
    return FileOperator(NOT_IN_FILE, kind, False, tuple(inputs), (output,), {}, **fields)
