"""Lowers a graph to routines of machine code, and links them into one loadable module."""

from __future__ import annotations

import hashlib
import inspect
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from enum import Enum
from functools import cache
from typing import Any

from rowcast import sequencer
from rowcast.kernels import KERNELS
from rowcast.kernels.memory import parameter

from ...bundle.tables import node_fields
from ...ir.graph import Graph
from ...ir.layer import ConvolutionSpec, Layer
from ...ir.manifest import NativeManifest
from ...ir.program import Code
from ...ir.report import CodeReport
from ...targets import mpy
from ...targets.cores import CORES, NativeCore, native_core
from ...targets.isa.base import Isa
from ..expansion import SubsetError, inline, tidy
from ..viper.backend import ViperBackend
from .assembly import Routine, compile_routine, link
from .entry import entry
from .layers import NativeLayer
from .library import replacements_for
from .microkernels.choice import convolution_layer
from .microkernels.sliding import slide_channels, sliding_layer

_UNROLLED_STATEMENTS = 16
_EMPTY_MODULE = "@micropython.viper\ndef run():\n    pass\n"


class Style(Enum):
    """How much code to spend on speed, from most to least. A value is the name in reports."""

    TRANSFORMED = "transformed"  # specialised, and with Winograd's larger weights where they pay
    SPECIALISED = "specialised"  # each layer has its own routine, with its sizes as constants
    SHARED = "shared"  # layers with the same microkernel share a routine
    PORTABLE = "plain"  # one routine per kernel, with the portable microkernel


@cache
def _compile(
    function: Callable[..., Any],
    isa: Isa,
    unrolls: bool,
    constants: tuple[tuple[int, int], ...] = (),
    arguments: tuple[tuple[str, object], ...] = (),
) -> Routine:
    known = dict(constants)
    replacements = {
        **replacements_for(isa),
        "UNROLLED_STATEMENTS": _UNROLLED_STATEMENTS * unrolls,
        parameter: lambda _call, field: known.get(field, NotImplemented),
    }
    flat = tidy(inline(function, replacements, **dict(arguments)))
    return compile_routine(flat, isa, outermost=function is entry)


@dataclass(frozen=True)
class NativeBackend:
    core: str
    style: Style

    @property
    def _costs(self) -> NativeCore:
        return native_core(self.core)

    @property
    def spends_code(self) -> bool:
        return self.style in (Style.TRANSFORMED, Style.SPECIALISED)

    @property
    def spends_weights(self) -> bool:
        return self.style is Style.TRANSFORMED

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
        return sliding_layer(spec, self._costs, self.spends_code)

    def convolution(self, spec: ConvolutionSpec) -> Layer:
        if self.style is Style.PORTABLE:
            return self._with_portable_microkernel(self._viper.convolution(spec))
        if 1 < spec.groups == spec.source.channels and (sliding := self._sliding(spec)):
            return sliding
        layer = convolution_layer(spec, self._costs, self.spends_code, self.spends_weights)
        return replace(layer, cycles=int(layer.cycles * (1.1 if self.style is Style.SHARED else 1)))

    def depthwise(self, spec: ConvolutionSpec) -> Layer:
        layer = self.style is not Style.PORTABLE and self._sliding(spec)
        return layer or self._with_portable_microkernel(self._viper.depthwise(spec))

    def lower(self, graph: Graph) -> list[Layer]:
        layers = [
            each if isinstance(each, NativeLayer) else _as_native(each)
            for each in graph.lower(self)
        ]
        records = [
            set(node_fields(*pair).items()) for pair in zip(graph.nodes, layers, strict=True)
        ]
        alike: dict[object, list[int]] = defaultdict(list)
        for index, layer in enumerate(layers[1:], 1):
            own = index if self.spends_code else None
            alike[layer.kernel, layer.arguments, own].append(index)
        lowered: list[Layer] = list(layers)

        def compile_for(indices: list[int]) -> None:
            first = layers[indices[0]]
            common = set.intersection(*(records[index] for index in indices))
            function = {**KERNELS, "slide_channels": slide_channels}[first.kernel]
            routine = _compile(
                function, self._costs.isa, self.spends_code, tuple(sorted(common)), first.arguments
            )
            name = f"{first.kernel}_{_digest(routine.code)[:8]}"
            for index in indices:
                lowered[index] = replace(layers[index], kernel=name, routine=routine)

        for indices in alike.values():
            try:
                compile_for(indices)
            except SubsetError:
                # The kernel needs as a constant some parameter in which these layers differ.
                for index in indices:
                    compile_for([index])
        return lowered

    def link(self, graph: Graph, layers: Sequence[Layer]) -> Code:
        routines: dict[str, Routine] = {}
        unit_cycles: dict[str, int] = {}
        for node, layer in zip(graph.nodes[1:], layers[1:], strict=True):
            assert isinstance(layer, NativeLayer) and layer.routine
            routines[layer.kernel] = layer.routine
            cycles = layer.cycles // node.tensor.shape.height
            unit_cycles[layer.kernel] = max(cycles, unit_cycles.get(layer.kernel, 1))
        dispatch = (
            ("start_parameters", len(inspect.signature(sequencer.start).parameters)),
            ("kernels", tuple(unit_cycles.items())),
        )
        routines = {
            "entry": _compile(entry, self._costs.isa, False, (), dispatch),
            "start": _compile(sequencer.start, self._costs.isa, False),
            "advance": _compile(sequencer.advance, self._costs.isa, False),
            **routines,
        }
        image, starts = link(routines, self._costs.isa)
        architecture = CORES[self.core].architecture
        module = mpy.replace_viper_body(_empty_module(architecture), image)
        native: NativeManifest = {
            "architecture": architecture,
            "runs_on": mpy.accepting(architecture),
            "core": self.core,
            "module": f"rowcast_{_digest(module)[:16]}",
            "bytes": len(module),
            "dsp": self._costs.isa.has("dot+"),
        }
        if chips := CORES[self.core].chips:
            native["chips"] = chips
        listing: CodeReport = {
            "bytes": len(image),
            "style": self.style.value,
            "routines": {name: (starts[name], len(each.code)) for name, each in routines.items()},
            "layers": [layer.kernel for layer in layers],
        }
        return Code((module,), module, native, listing)


@cache
def _empty_module(architecture: str) -> bytes:
    return mpy.cross_compile(_EMPTY_MODULE, "native", architecture)


def _as_native(layer: Layer) -> NativeLayer:
    return NativeLayer(**{field.name: getattr(layer, field.name) for field in fields(layer)})


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
