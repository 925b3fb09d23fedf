"""Times a bundle on a board, beside what `profile` predicts."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from rowcast import layout

from ..packing.container import open_bundle
from ..profiling import profile_bundle
from .connection import connect
from .scripts import call
from .verification import bundle_on_board, frame_seconds


def bench_bundle(
    bundle: str | Path, port: str | None = None, transport: str = "mpremote"
) -> dict[str, Any]:
    """Milliseconds for the frame and for each layer. Predictions use the board's own clock rate."""
    opened = open_bundle(bundle)
    with connect(port, transport) as connection:
        clock_mhz = connection.ask("probe", "clock_hertz") / 1e6 or opened.board.clock_mhz
        with bundle_on_board(connection, opened) as path:
            connection.require("stopwatch")
            vector, count = opened.manifest["self_test"], len(opened.report["layers"])
            timing = call("time_layers", path, vector, count, 4 * layout.CALL_INDEX)
            whole, layers, streamed = connection.evaluate(timing, 2 * frame_seconds(opened))
    profile = profile_bundle(bundle)

    def compared(microseconds: int, cycles: int) -> dict[str, float]:
        predicted = round(cycles / (1000 * clock_mhz), 3)
        return {"measured_ms": microseconds / 1000, "predicted_ms": predicted}

    return connection.summary | {
        "clock_mhz": clock_mhz,
        "prediction": profile["method"],
        "streamed": streamed,
        **compared(whole, profile["cycles"]),
        "layers": [
            {"name": layer["name"], "op": layer["op"], **compared(measured, layer["cycles"])}
            for layer, measured in zip(profile["layers"], layers[1:], strict=True)
        ],
    }
