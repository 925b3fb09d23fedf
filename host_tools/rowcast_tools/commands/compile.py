"""Compiles a model's file, or a network written in Python, to a bundle's file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ..bundle.container import inspect_bundle
from ..compiler.pipeline import compile_program
from ..files import BUNDLE, guard, write_whole
from ..frontend.python_api import Activation, network_of
from ..frontend.reading import Source, load_program, program_from
from ..ir.program import Program
from ..ir.report import Report
from ..options import Options
from .boards import load_board


def compile_model(model: str | Path, output: str | Path, options: Options | None = None) -> Report:
    """Writes the bundle, and returns what `inspect_bundle` says of it."""
    options = options or Options()
    guard(BUNDLE, output, inputs=(model, options.labels))
    return _write(load_program(Path(model), options), output, options)


def compile_network(
    outputs: Activation | Sequence[Activation], bundle: str | Path, options: Options
) -> Report:
    """Like `compile_model`. `options.calibrate` is a folder, or the input tensors themselves."""
    guard(BUNDLE, bundle, inputs=[options.labels])
    source = Source("The network", network_of(outputs), inexact=["Rowcast quantises the network"])
    return _write(program_from(source, options), bundle, options)


@contextmanager
def temporary_bundle(program: Program, options: Options) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        path = Path(folder, "network.rcb")
        _write(program, path, options)
        yield path


def _write(program: Program, path: str | Path, options: Options) -> Report:
    options = replace(options, board=load_board(options.board))
    write_whole(path, compile_program(program, options), BUNDLE)
    return inspect_bundle(path)
