"""Lowers a graph to routines of machine code, one for each layer."""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache
from typing import Any, ClassVar

from rowcast import layout
from rowcast.kernels import KERNELS
from rowcast.kernels.memory import parameter

from ...bundle.structure import node_fields
from ...ir.graph import Graph, Node
from ...ir.layer import ConvolutionSpec, Fold, Layer, padded
from ...ir.manifest import NativeManifest
from ...ir.program import Code
from ...targets import mpy
from ...targets.cores import CORES, NativeCore, native_core
from ...targets.isa.base import Isa
from ...targets.isa.riscv import RiscV
from ..board_package.build import MACHINE_SEQUENCER, compiled_module
from ..expansion import inline, tidy
from ..viper.backend import ViperBackend, overlap_gap
from .assembly import compile_routine
from .entry import unit_cost
from .folding import folded_layer
from .layers import NativeLayer
from .library import replacements_for
from .microkernels.choice import convolution_layer, plain_layer
from .microkernels.skipping_choice import with_zeros_skipped
from .microkernels.sliding import slide_channels, sliding_layer
from .microkernels.sweeping import sweep_channels, sweeping_layer

_UNROLLED_STATEMENTS = 16


class Style(Enum):
    """How much arena to spend on speed, from most to least. A value is the name in reports."""

    TRANSFORMED = "transformed"  # with Winograd's larger weights where they pay
    SPECIALISED = "specialised"  # with the quickest microkernel that keeps the weights small
    PORTABLE = "plain"  # one product at a time, which needs the least code and scratch


@cache
def _compile(
    function: Callable[..., Any],
    isa: Isa,
    unrolls: bool,
    constants: tuple[tuple[int, int], ...] = (),
    arguments: tuple[tuple[str, object], ...] = (),
) -> bytes:
    known = dict(constants)
    replacements = {
        **replacements_for(isa),
        "UNROLLED_STATEMENTS": _UNROLLED_STATEMENTS * unrolls,
        # The record will hold no parameters, so a kernel must name each field by a constant.
        parameter: lambda _call, field: known.get(operator.index(field), 0),
    }
    flat = tidy(inline(function, replacements, **dict(arguments)))
    return padded(compile_routine(flat, isa).code)


@dataclass(frozen=True)
class NativeBackend:
    core: str
    style: Style
    room: int | None = None  # the bytes that mapped weights may grow to; None if they are in a file
    own_kernels: ClassVar[Mapping[str, Callable[..., None]]] = {
        "slide_channels": slide_channels,
        "sweep_channels": sweep_channels,
    }

    @property
    def _costs(self) -> NativeCore:
        return native_core(self.core)

    @property
    def spends_code(self) -> bool:
        return self.style is not Style.PORTABLE

    @property
    def spends_weights(self) -> bool:
        return self.style is Style.TRANSFORMED

    @property
    def is_last_resort(self) -> bool:
        return self.style is Style.PORTABLE

    @property
    def _viper(self) -> ViperBackend:
        return ViperBackend(CORES[self.core].architecture)

    @property
    def cycles_per_mac(self) -> float:
        return self._costs.portable_cycles / 2

    @property
    def cycles_per_value(self) -> float:
        return self._costs.value_cycles

    def _with_portable_microkernel(self, layer: Layer) -> Layer:
        speed = self._costs.portable_cycles / self._viper.cycles_per_mac
        cycles, per_pass = (int(each * speed) for each in (layer.cycles, layer.cycles_per_pass))
        return replace(layer, cycles=cycles, cycles_per_pass=per_pass)

    def _sliding(self, spec: ConvolutionSpec) -> Layer | None:
        sweeping = sweeping_layer(spec, self._costs, self.spends_weights)
        # A longer loop pays where a product is only two instructions, and code need not be read.
        is_roomy = (
            self.spends_weights and self.room is not None and isinstance(self._costs.isa, RiscV)
        )
        return sweeping or sliding_layer(spec, self._costs, is_roomy)

    def convolution(self, spec: ConvolutionSpec) -> Layer:
        if self.style is Style.PORTABLE:
            gap = overlap_gap(spec) if spec.groups == 1 else None
            return replace(plain_layer(spec, self._costs), overlap_gap=gap)
        if 1 < spec.groups == spec.source.channels and (sliding := self._sliding(spec)):
            return sliding
        layer = convolution_layer(spec, self._costs, self.spends_weights)
        if spec.source.channels == 1:
            sweeping = sweeping_layer(spec, self._costs, self.spends_weights)
            if sweeping and sweeping.cycles < layer.cycles:
                return sweeping
        return replace(layer, spec=spec)

    def products(self, spec: ConvolutionSpec) -> Layer:
        if self.style is Style.PORTABLE:
            return self._with_portable_microkernel(self._viper.convolution(spec))
        layer = convolution_layer(spec, self._costs, self.spends_weights)
        # The inputs may have to be lined up even for a microkernel that could pack rows in place.
        lines = spec.result.width * layer.parameters[layout.CONV_DEPTH]
        return replace(layer, scratch_bytes=layer.scratch_bytes + lines)

    def depthwise(self, spec: ConvolutionSpec) -> Layer:
        layer = self.style is not Style.PORTABLE and self._sliding(spec)
        return layer or self._with_portable_microkernel(self._viper.depthwise(spec))

    def layers_of(self, graph: Graph) -> list[Layer]:
        return with_zeros_skipped(graph.lower(self), self._costs, self.spends_weights, self.room)

    def lower(self, graph: Graph) -> list[Layer]:
        frame, *layers = self.layers_of(graph)
        return [frame, *map(self._compiled, graph.nodes[1:], layers)]

    def _compiled(self, node: Node, layer: Layer) -> Layer:
        """The layer with its routine, whose constants take the place of its parameters."""
        function = {**KERNELS, **self.own_kernels}[layer.kernel]
        fields = node_fields(node, layer)
        arguments = layer.arguments if isinstance(layer, NativeLayer) else ()
        constants = tuple(sorted(fields.items()))
        code = _compile(function, self._costs.isa, self.spends_code, constants, arguments)
        kept = {field: value for field, value in fields.items() if field < layout.NODE_PARAMETERS}
        kept[layout.NODE_COST] = unit_cost(layer.cycles // node.tensor.shape.height)
        name = f"{layer.kernel}_{hashlib.sha256(code).hexdigest()[:16]}"
        return replace(layer, kernel=name, parameters=kept, code=code)

    def fold(self, fold: Fold) -> Layer | None:
        return folded_layer(fold, self._costs.isa)

    def link(self, layers: Sequence[Layer]) -> Code:
        architecture = CORES[self.core].architecture
        native: NativeManifest = {
            "architecture": architecture,
            "runs_on": mpy.accepting(architecture),
            "core": self.core,
            "code_bytes": 0,
            "dsp": self._costs.isa.has("dot+"),
        }
        if chips := CORES[self.core].chips:
            native["chips"] = chips
        modules = (compiled_module(MACHINE_SEQUENCER, architecture),)
        return Code(modules, native, self.style.value)
