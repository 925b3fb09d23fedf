"""The whole road from a model to a bundle, one call per stage."""

from __future__ import annotations

from ..codegen.backends import backends_for
from ..ir.program import Program
from ..options import Options
from ..passes.camera.attaching import attach_camera
from ..passes.rewriting.tailoring import resize_input, select_outputs
from ..targets.boards import load_board
from .budgeting import make_bundle
from .self_test import attach_self_test
from .warp_rows import with_upper_rows


def compile_program(program: Program, options: Options) -> bytes:
    board = load_board(options.board)
    backends = backends_for(board, options.kernels)
    resized = resize_input(program, options)

    def tailored(upper_rows: int) -> Program:
        return select_outputs(attach_camera(resized, options, upper_rows), options)

    if options.warp and options.warp_rows is None:
        program = with_upper_rows(tailored, backends, board, options)
    else:
        program = tailored(0)
    return make_bundle(attach_self_test(program), backends, board, options)
