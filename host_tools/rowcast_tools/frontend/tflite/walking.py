"""The walk over a TFLite file's operators, which int8 and float models share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace

from ..cuts import Visit, advice_to_cut
from ..layouts import Dimensions
from ..problems import Problem, Problems
from ..settings import Settings
from . import folding
from .loops import Loops
from .operands import Operands
from .reader import FileModel, FileOperator, FileTensor
from .selecting import handle_of
from .tensors import check_tensor

_IDLE_OPTIONS = (
    # These repeat what the tensors' shapes and types say.
    *("DepthMultiplier", "Num", "NumSplits", "ValuesCount"),
    *("InDataType", "OutDataType", "OutType", "OutputType", "QuantizedBiasType"),
    # These are for int16 kernels, and for those that quantise as they run. Rowcast uses neither.
    *("PotScaleInt16", "AsymmetricQuantizeInputs"),
)


class Walk(ABC):
    """Computes constant operators on the host, converts the rest, and notes every problem."""

    def __init__(self, model: FileModel, problems: Problems) -> None:
        self.model, self._problems = model, problems
        self._constants: dict[FileTensor | None, FileTensor] = {}
        # Tensors that are known to exist, though converting their operator may have failed.
        self._written = set(model.inputs)

    @abstractmethod
    def convert(self, operator: FileOperator) -> None: ...

    @abstractmethod
    def dimensions_of(self, tensor: FileTensor) -> Dimensions: ...

    def walk(self) -> None:
        visits = []
        loops = Loops(lambda tensor: self._constants.get(tensor, tensor), self.dimensions_of)
        for operator in self.model.operators:
            inputs = tuple(self._constants.get(tensor, tensor) for tensor in operator.inputs)
            before = len(self._problems)
            with self._problems.noting(f"op {operator.index}"):
                for plain in loops.plain(operator):
                    self._visit(plain)
                    self._written.update(plain.outputs)
            self._written.update(operator.outputs)
            if not operator.outputs or not self._constants.keys() >= set(operator.outputs):
                reads = [handle_of(each) for each in inputs if each and not each.data]
                writes = list(map(handle_of, operator.outputs))
                visits.append(Visit(reads, writes, len(self._problems) > before))
        self._problems.advice = advice_to_cut(visits, list(map(handle_of, self.model.outputs)))

    def _visit(self, operator: FileOperator) -> None:
        for output in operator.outputs:
            check_tensor(output)
            if output in self._written:
                raise Problem(f"Tensor {output.index} is written twice")
        options = Settings(operator.options)
        operator = replace(operator, options=options)
        if folding.is_constant(operator):
            folded = folding.fold(Operands(operator), self.dimensions_of)
            self._constants.update(zip(operator.outputs, folded, strict=True))
        else:
            self.convert(operator)
        options.refuse_unread(operator.kind, operator.defaults, _IDLE_OPTIONS)

    def check_written(self, tensor: FileTensor) -> None:
        if tensor not in self._written:
            raise Problem(f"Tensor {tensor.index} is read, but no earlier op computes it")

    def named_outputs(self) -> list[tuple[str, FileTensor]]:
        if not self.model.outputs:
            raise Problem("The model has no outputs")
        if any(each.data or each in self._constants for each in self.model.outputs):
            raise Problem("An output is a constant", "Remove that output.")
        return [(each.name or f"output{at}", each) for at, each in enumerate(self.model.outputs)]
