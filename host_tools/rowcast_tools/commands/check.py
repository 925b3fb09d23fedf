"""Whether a model can run, and on which boards."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NotRequired, TypedDict

from ..bundle.container import inspect_bundle
from ..codegen.viper.backend import ViperBackend
from ..errors import RowcastError
from ..frontend.floats.steps import Network
from ..frontend.problems import ModelError, Problem, Problems
from ..frontend.quantizer.programs import outline, samples_needed
from ..frontend.reading import program_from, read_source
from ..ir.graph import Graph
from ..ir.program import Program
from ..ir.report import QuantizationReport, Report
from ..options import Options
from ..targets.boards import Board, board_names
from ..targets.cores import CORES
from .boards import load_board
from .compile import temporary_bundle


class Verdict(TypedDict):
    """Whether the model fits one board."""

    board: str
    fits: bool
    ram_bytes: int
    heap_bytes: int
    bundle_bytes: int
    flash_bytes: int


class PortSummary(TypedDict):
    name: str
    shape: Sequence[int]
    dtype: str


class Checked(TypedDict):
    model: str
    problems: list[dict[str, str]]  # the `node`, `cause` and `remedy` of each
    needs: str | None  # the samples that compiling it will ask for
    boards: list[Verdict]
    error: NotRequired[str]  # the problems, as one message
    # The rest come only if there are no problems.
    input: NotRequired[PortSummary]
    inputs: NotRequired[list[PortSummary]]  # If there are several, `input` is their frame.
    outputs: NotRequired[list[PortSummary]]
    macs: NotRequired[int]
    inexact: NotRequired[Sequence[str]]
    quantization: NotRequired[QuantizationReport]


def check_model(model: str | Path, options: Options | None = None) -> Checked:
    """`problems` lists every reason why it cannot run. With none, `boards` says where it fits."""
    options = options or Options()
    report: Checked = {"model": str(model), "problems": [], "needs": None, "boards": []}
    try:
        source = read_source(Path(model), options)
        network = source.model
        if (
            isinstance(network, Network)
            and options.calibrate is None
            and (need := samples_needed(network))
        ):
            report["needs"] = f"It {need}"
            source = source._replace(model=outline(network, options, source.name))
        program = program_from(source, options)
        _check_layers(program.graph, source.name)
    except ModelError as error:
        problems = [finding._asdict() for finding in error.findings]
        return {**report, "problems": problems, "error": str(error)}
    graph = program.graph
    ports: list[PortSummary] = [
        {"name": p.name, "shape": p.shape, "dtype": p.dtype} for p in (graph.input, *graph.outputs)
    ]
    inputs: list[PortSummary] = [
        {"name": p.name, "shape": p.shape, "dtype": p.dtype} for p in graph.input.places
    ]
    boards = [load_board(name) for name in board_names()]
    if (asked := load_board(options.board)) not in boards:
        boards.append(asked)
    sizes = _Sizes(program, options)
    if program.quantization:
        report["quantization"] = program.quantization
    return {
        **report,
        "inexact": list(program.inexact),
        "input": ports[0],
        "inputs": inputs or ports[:1],
        "outputs": ports[1:],
        "macs": graph.macs,
        "boards": [sizes.verdict(board) for board in boards],
    }


def _check_layers(graph: Graph, name: str) -> None:
    """A layer may be sound in the file, and still have numbers that its kernel cannot hold."""
    problems, target = Problems(), ViperBackend(load_board("pico").architecture)
    for node in graph.nodes:
        try:
            node.op.lower(graph.source_tensors(node), node.tensor, target)
        except RowcastError as error:
            cause, _, remedy = str(error).partition(". ")
            problems.add(Problem(f"A layer cannot run: {cause}", remedy), f"layer {node.name}")
    if problems:
        raise problems.error(name)


def _fits_ram(report: Report, board: Board) -> bool:
    largest_block = board.largest_block_bytes or board.heap_bytes
    return report["ram_bytes"] <= board.heap_bytes and max(report["pieces"]) <= largest_block


class _Sizes:
    """Compiles the smallest bundle once for all the boards that would get the same one."""

    def __init__(self, program: Program, options: Options) -> None:
        self._program = program
        self._options = replace(options, ram=None, arena=None)
        self._smallest: dict[tuple[str, str | None, str], Report] = {}

    def verdict(self, board: Board) -> Verdict:
        # Viper bundles are the ones that every board runs.
        is_native = self._options.kernels == "native" and CORES[board.core].native is not None
        options = replace(self._options, board=board, kernels="native" if is_native else "viper")
        key = (board.core if is_native else board.architecture, options.weights, board.weights)
        if key not in self._smallest:
            self._smallest[key] = self._compiled(replace(options, ram="min"))
        report = self._smallest[key]
        fits_flash = report["bundle_bytes"] <= board.flash_bytes
        if fits_flash and not _fits_ram(report, board):
            # A plan that computes some values twice may still fit.
            with suppress(RowcastError):
                report = self._compiled(options)
        return {
            "board": board.name,
            "fits": _fits_ram(report, board) and fits_flash,
            "ram_bytes": report["ram_bytes"],
            "heap_bytes": board.heap_bytes,
            "bundle_bytes": report["bundle_bytes"],
            "flash_bytes": board.flash_bytes,
        }

    def _compiled(self, options: Options) -> Report:
        with temporary_bundle(self._program, options) as bundle:
            return inspect_bundle(bundle)
