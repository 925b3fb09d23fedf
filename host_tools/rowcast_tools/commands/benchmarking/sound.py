"""The share of a core and the RAM that listening takes with the corpus's models."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...bundle.container import inspect_bundle
from ...frontend.reading import load_program
from ...ir.report import Listening
from ..compile import temporary_bundle
from ..profile import profile_bundle
from .parts import Request, Row

_MODELS = {"esphome_okay_nabu": "microwakeword", "tflm_micro_speech": "micro-speech"}
_FRONT_END = ("mel bands", "band levels")


def benchmark_sound(request: Request) -> Iterator[Row]:
    paths = (request.corpus / f"models/{name}.tflite" for name in _MODELS if request.wants(name))
    for path in request.each(path for path in paths if path.is_file()):
        options = replace(request.options, microphone=_MODELS[path.stem])
        with temporary_bundle(load_program(path, options), options) as bundle:
            report, profile = inspect_bundle(bundle), profile_bundle(bundle, worst_case=False)
        hop_ms = Listening(*report["frames"]["listening"]).hop_ms
        front_end = [layer for layer in profile["layers"] if layer["op"] in _FRONT_END]
        cycles = sum(layer["cycles"] for layer in front_end)
        yield {
            "model": path.stem,
            "hop_ms": hop_ms,
            "cycles_per_slice": cycles // front_end[0]["shape"][0],
            "front_end_percent": round(cycles / (10 * profile["clock_mhz"] * hop_ms), 1),
            "core_percent": round(100 * profile["core_share"], 1),
            "ram_bytes": report["ram_bytes"],
        }
