"""Where a frame's cycles go, by the emulator's count."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

import rowcast
from rowcast.bundle import Bundle

from ..bundle.container import BundleFile, open_bundle
from ..emulator.engine import EmulatedEngine
from ..ir.program import Program
from ..ir.report import Listening, Report
from ..options import Options
from ..targets.cores import CORES, native_core
from ..targets.costs import REFERENCE, Costs, costs_of
from .compile import temporary_bundle
from .running.intake import Input, Intake
from .running.local import emulated_core, run_frame


class LayerProfile(TypedDict):
    number: int
    name: str
    op: str
    shape: Sequence[int]
    macs: int
    cycles: int
    ms: float
    worst_cycles: int | None
    least_cycles: int  # what its multiplications and additions alone would take


class Profile(TypedDict):
    board: str
    clock_mhz: int
    method: str  # how the cycles were counted
    cycles: int
    ms: float
    expected_ms: float  # with this board's own costs for its firmware and its buses
    core_share: NotRequired[float]  # with a microphone: what listening takes, with the listener
    worst_cycles: int | None  # when no layer finds a zero to skip; None if it was not asked for
    worst_ms: float | None
    core_cycles: list[int]  # how long each core is at work; `cycles` is the time that elapses
    kernel_cycles: int
    sequencer_cycles: int
    bytecode_cycles: int
    read_cycles: int
    instructions: int  # on an ESP32, the firmware's are included
    least_cycles_per_mac: float
    macs: int
    layers: list[LayerProfile]


def profile_bundle(
    bundle: str | Path, input: Input | None = None, worst_case: bool = True
) -> Profile:
    """Without an input, it uses seeded noise."""
    opened = open_bundle(bundle)
    board, core = opened.board, emulated_core(opened)
    frame = Intake(opened.report).frame_of(_noise(opened) if input is None else input)
    engines = []

    def engine(loaded: Bundle, manifest: Any) -> EmulatedEngine:
        engines.append(EmulatedEngine(loaded, manifest, core, count_cycles=True))
        return engines[0]

    with rowcast.load(opened.path, engine=engine) as network:
        worst = engines[0].sample_worst_case(_skipping_rows(opened.report) if worst_case else {})
        run_frame(network, frame)
    tally = engines[0].tally
    tally.kernels = by_layer(opened.report, tally.kernels)
    kernel_cycles = sum(tally.kernels.values())
    work = kernel_cycles + tally.sequencer + tally.bytecode(REFERENCE) + tally.reads(REFERENCE)
    overlap = tally.overlaps.total()
    cycles = work - overlap
    slowest = tally.kernels | by_layer(opened.report, worst.cycles())  # each layer's larger count
    # The cores share a layer's further cycles as they share the rest.
    worst_cycles = cycles + sum(
        round(more * (1 - min(0.5, tally.overlaps[node] / tally.kernels[node])))
        for node, more in (slowest - tally.kernels).items()
    )

    costs = costs_of(board)
    firmware = tally.bytecode(costs) + tally.reads(costs)
    waits = costs.flash_wait * sum(tally.read_sizes.elements())
    waits += _psram_cycles(opened.report, costs)
    expected = kernel_cycles - overlap + tally.sequencer + costs.pace * firmware + waits
    limit = native_core(core).least_cycles_per_mac

    def milliseconds(count: float) -> float:
        return round(count / (1000 * board.clock_mhz), 3)

    layers: list[LayerProfile] = [
        {
            "number": layer["number"],
            "name": layer["name"],
            "op": layer["op"],
            "shape": layer["shape"],
            "macs": layer["macs"],
            "cycles": tally.kernels[index],
            "ms": milliseconds(tally.kernels[index]),
            "worst_cycles": slowest[index] if worst_case else None,
            "least_cycles": round(layer["macs"] * limit),
        }
        for index, layer in enumerate(opened.report["layers"])
        if index
    ]
    profile: Profile = {
        "board": board.name,
        "clock_mhz": board.clock_mhz,
        "method": _method(board.core, core),
        "cycles": cycles,
        "ms": milliseconds(cycles),
        "expected_ms": milliseconds(expected),
        "worst_cycles": worst_cycles if worst_case else None,
        "worst_ms": milliseconds(worst_cycles) if worst_case else None,
        "core_cycles": [work - tally.second_core, tally.second_core][: 1 + bool(tally.second_core)],
        "kernel_cycles": kernel_cycles,
        "sequencer_cycles": tally.sequencer,
        "bytecode_cycles": tally.bytecode(REFERENCE),
        "read_cycles": tally.reads(REFERENCE),
        "instructions": tally.instructions + firmware * board.is_esp32,
        "least_cycles_per_mac": limit,
        "macs": opened.report["macs"],
        "layers": layers,
    }
    if listening := opened.report["frames"].get("listening"):
        profile["core_share"] = Listening(*listening).share_of_core(expected, board.clock_mhz)
    return profile


def profile_program(program: Program, options: Options) -> Profile:
    with temporary_bundle(program, options) as bundle:
        return profile_bundle(bundle, worst_case=False)


def layers_of_nodes(report: Report) -> list[int]:
    """The layer that each node of the tables works on. A layer in strips has several nodes."""
    return [*range(len(report["layers"])), *report.get("stand_ins", ())]


def by_layer(report: Report, by_node: Mapping[int, int]) -> Counter[int]:
    totals, layers = Counter[int](), layers_of_nodes(report)
    for node, count in by_node.items():
        totals[layers[node]] += count
    return totals


def _psram_cycles(report: Report, costs: Costs) -> int:
    """The wait for weights that lie in PSRAM, which are those that a segment has no buffer for."""
    total = 0
    for segment in report["segments"]:
        if all(kind != "weights" for kind, *_ in segment["extents"]):
            layers = [report["layers"][node] for node in segment["nodes"]]
            walked = sum(layer["weight_bytes"] * layer["units"] for layer in layers)
            total += costs.psram_cycles(sum(layer["weight_bytes"] for layer in layers), walked)
    return total


def _skipping_rows(report: Report) -> dict[int, tuple[int, int]]:
    """For each layer that skips zeros, the count and the size of the rows that a unit reads."""
    layers = report["layers"]
    return {
        index: (layer["skipping_rows"], math.prod(layers[layer["sources"][0]]["shape"][1:]))
        for index, layer in enumerate(layers[each] for each in layers_of_nodes(report))
        if "skipping_rows" in layer
    }


def _method(wanted: str, used: str) -> str:
    timings = CORES[used].timings
    if used != wanted:
        return f"an estimate from an emulated {used}"
    if not timings:
        return f"an estimate from the instructions of an emulated {used}"
    return f"emulated {used}" + ("" if timings == used else f" with {timings} timings")


def _noise(bundle: BundleFile) -> Input:
    if "microphone" in bundle.report["frames"]:
        return np.random.default_rng(0).bytes(bundle.report["frame_bytes"])
    port = bundle.report["input"]
    levels = np.random.default_rng(0).integers(-128, 128, port["shape"])
    if port["dtype"] == "float32":
        return np.asarray((levels - port["zero_point"]) * port["scale"], np.float32)
    return np.asarray(levels.astype(port["dtype"]))
