"""Times a bundle on a board, beside what `profile` predicts."""

from __future__ import annotations

import struct
from collections import Counter
from pathlib import Path
from typing import TypedDict

from rowcast import layout
from rowcast.bundle import Bundle

from ..bundle.container import BundleFile, open_bundle
from ..bundle.sequence import act, encode, long_step, step
from ..bundle.unrolling import steps_of
from ..device.connection import BoardSummary, connect
from ..device.scripts import call
from ..device.verification import bundle_on_board, frame_seconds
from .profile import by_layer, layers_of_nodes, profile_bundle

_IDLE_CALLS = 100
_FOR_TWO_CORES = (layout.ACTION_PAIR, layout.ACTION_ERRAND, layout.ACTION_WAIT)
# The pause names the highest hook that a step can, since no plan uses that one.
_PAUSE = min(_FOR_TWO_CORES) - (1 << layout.ACTION_SHIFT)


class Times(TypedDict):
    measured_ms: float
    predicted_ms: float


class LayerTimes(Times):
    number: int
    name: str
    op: str


class BoardTiming(BoardSummary, Times):
    clock_mhz: float
    prediction: str  # how the predicted cycles were counted
    streamed: bool  # whether the frame was too large for RAM
    layers: list[LayerTimes]


def bench_bundle(
    bundle: str | Path, port: str | None = None, transport: str = "mpremote"
) -> BoardTiming:
    """Milliseconds for the frame and each layer with its sequencing, at the board's clock."""
    opened = open_bundle(bundle)
    tables, units = _pausing_tables(opened)
    with connect(port, transport) as connection:
        clock_mhz = connection.ask("probe", "clock_hertz") / 1e6 or opened.board.clock_mhz
        with bundle_on_board(connection, opened) as path:
            connection.require("stopwatch")
            vector, count = opened.manifest["self_test"], len(layers_of_nodes(opened.report))
            settings = (_IDLE_CALLS, 4 * layout.CALL_INDEX, _PAUSE)
            timing = call("time_layers", path, vector, tables, count, *settings)
            whole, nodes, streamed = connection.evaluate(timing, 2 * frame_seconds(opened))
    profile = profile_bundle(bundle, worst_case=False)
    layers, units = by_layer(opened.report, dict(enumerate(nodes))), by_layer(opened.report, units)

    sequencing = profile["sequencer_cycles"] / units.total()

    def compared(microseconds: int, cycles: float) -> Times:
        predicted = round(cycles / (1000 * clock_mhz), 3)
        return {"measured_ms": microseconds / 1000, "predicted_ms": predicted}

    return {
        **connection.summary,
        "clock_mhz": clock_mhz,
        "prediction": profile["method"],
        "streamed": streamed,
        **compared(whole, profile["cycles"]),
        "layers": [
            {
                "number": layer["number"],
                "name": layer["name"],
                "op": layer["op"],
                **compared(layers[node], layer["cycles"] + units[node] * sequencing),
            }
            for node, layer in enumerate(profile["layers"], 1)
        ],
    }


def _pausing_tables(bundle: BundleFile) -> tuple[bytes, Counter[int]]:
    """Copies the tables with a pause between layers, and counts the units that each node runs.

    One call of native code would otherwise run rows of many layers. Pairs and errands are left
    out, so each layer is timed on one core.
    """
    tables = bytearray(Bundle(bundle.path.read_bytes()).section(layout.SECTION_TABLES))
    if "state" in bundle.manifest:  # The new sequence must lie past it.
        tables = tables.ljust(bundle.manifest["state"][layout.STATE_STOP], b"\0")
    steps: list[tuple[int, ...]] = []
    units, previous = Counter[int](), 0
    for kind, operand, numbers in steps_of(bytes(tables)):
        if kind == layout.STEP_ACT and operand in _FOR_TWO_CORES:
            continue
        if kind == layout.STEP_RUN and operand:
            steps += [(step(layout.STEP_ACT, _PAUSE),)] * (operand != previous)
            units[operand], previous = units[operand] + 1, operand
        if kind == layout.STEP_LONG:
            steps.append(long_step(operand, *numbers[0]))
        else:
            # The sequencer looks just past a unit for its first part, so no loop may end there.
            unit: tuple[int, ...] = (step(kind, operand),)
            for part in numbers:
                steps.append(unit + long_step(layout.LONG_PART, *part[:3]))
                steps += [(step(layout.STEP_ACT, read),) for read in part[4:]]
                unit = ()
            steps += [unit] if unit else []
    sequence = [*encode(steps), *act(layout.ACTION_END) * _IDLE_CALLS]
    struct.pack_into("<I", tables, 4 * layout.TABLES_SEQUENCE, len(tables))
    return bytes(tables) + struct.pack(f"<{len(sequence)}H", *sequence), units
