"""The whole road from a model to a bundle, one call per stage."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..bundle.container import inspect_bundle
from ..codegen.backends import backends_for
from ..files import BUNDLE, guard, write_whole
from ..frontend.reading import load_program
from ..ir.program import Program
from ..options import Options
from ..passes.camera.attaching import attach_camera
from ..passes.rewriting.tailoring import resize_input, select_outputs
from ..targets.boards import load_board
from .budgeting import make_bundle
from .self_test import attach_self_test


def compile_model(
    model: str | Path, output: str | Path, options: Options | None = None
) -> dict[str, Any]:
    """Writes the bundle, and returns what `inspect_bundle` says of it."""
    options = options or Options()
    guard(BUNDLE, output, inputs=(model, options.labels))
    write_whole(output, compile_program(load_program(Path(model), options), options), BUNDLE)
    return inspect_bundle(output)


def compile_program(program: Program, options: Options) -> bytes:
    board = load_board(options.board)
    backends = backends_for(board, options.kernels)
    program = select_outputs(attach_camera(resize_input(program, options), options), options)
    return make_bundle(attach_self_test(program), backends, board, options)
