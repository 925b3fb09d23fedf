"""Compiles a model's file to a bundle's file."""

from __future__ import annotations

from pathlib import Path

from ..bundle.container import inspect_bundle
from ..compiler.pipeline import compile_program
from ..files import BUNDLE, guard, write_whole
from ..frontend.reading import load_program
from ..ir.report import Report
from ..options import Options


def compile_model(model: str | Path, output: str | Path, options: Options | None = None) -> Report:
    """Writes the bundle, and returns what `inspect_bundle` says of it."""
    options = options or Options()
    guard(BUNDLE, output, inputs=(model, options.labels))
    write_whole(output, compile_program(load_program(Path(model), options), options), BUNDLE)
    return inspect_bundle(output)
