"""The whole way from a program to a bundle, with one call for each stage."""

from __future__ import annotations

from dataclasses import replace

from ..bundle.checker import check
from ..bundle.container import identity_section
from ..bundle.description import pack_bundle
from ..codegen.backends import backends_for
from ..ir.program import Program
from ..options import Options
from ..passes.camera.attaching import attach_camera
from ..passes.microphone import attach_microphone
from ..passes.rewriting.tailoring import resize_input, select_outputs
from ..targets.boards import Board, load_board
from .candidates import Planned, lower
from .decoders import attach_decoder
from .explanation import explain
from .forms import Job, rewrite
from .limits import cores_of
from .search import choose_plan
from .self_test import attach_self_test, with_state_checksum
from .warp_rows import choose_upper_rows


def compile_program(program: Program, options: Options) -> bytes:
    board, identity = load_board(options.board), identity_section(options)
    backends = backends_for(board, options.kernels, options.weights, cores_of(board, options))

    # These settle what the network takes and gives.
    program = resize_input(program, options)
    upper_rows = choose_upper_rows(program, backends, board, options)
    program = attach_camera(program, options, upper_rows)
    program = attach_microphone(program, options)
    program = select_outputs(program, options)
    program = attach_decoder(program, options)
    program = attach_self_test(program)

    # These settle how it runs, and change none of its results.
    for choices in _with_weights_in_psram(board, options):
        candidates = lower(rewrite(Job(program, board, choices)), backends)
        chosen, budget = choose_plan(candidates)
        if _frame_fits_nowhere(chosen, choices):
            streamed = Job(program, board, replace(choices, source="stream"))
            chosen, budget = choose_plan(candidates := lower(rewrite(streamed), backends))
        if chosen.ram_bytes <= budget.ram:
            break
    units = check(chosen.graph, chosen.layers, chosen.tables, chosen.plan.pieces)
    return pack_bundle(
        with_state_checksum(chosen), units, explain(candidates, chosen, budget), identity
    )


def _frame_fits_nowhere(chosen: Planned, options: Options) -> bool:
    """Whether a default plan needs a whole frame on an ESP32, which has no RAM but its pools."""
    is_default = options.source == "buffer" and options.ram is None and options.arena is None
    board, frame = chosen.board, chosen.graph.frame_shape.size
    has_room = frame + chosen.ram_bytes <= board.heap_bytes
    return is_default and chosen.plan.rules.buffered and board.is_esp32 and not has_room


def _with_weights_in_psram(board: Board, options: Options) -> list[Options]:
    """The options to try in turn. By default, PSRAM takes all the weights if they fit."""
    is_open = board.psram_bytes and not options.weights and options.ram is None
    return [replace(options, weights="mapped"), options] if is_open else [options]
