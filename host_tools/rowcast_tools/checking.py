"""Whether a model can run, and on which boards."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .boards import Board, board_names, load_board
from .compiler import compile_program
from .errors import RowcastError
from .graph import Graph
from .importers import program_from, read_source
from .importers.network.programs import outline, samples_needed
from .importers.problems import ModelError
from .options import Options
from .packing.container import inspect_bundle
from .stage import Program


def check_model(model: str | Path, options: Options | None = None) -> dict[str, Any]:
    """`problems` lists every reason why it cannot run. With none, `boards` says where it fits."""
    options = options or Options()
    report: dict[str, Any] = {"model": str(model), "problems": [], "needs": None, "boards": []}
    try:
        source = read_source(Path(model), options)
        network = source.model
        need = (
            not isinstance(network, Graph) and options.calibrate is None and samples_needed(network)
        )
        if need and not isinstance(network, Graph):
            report["needs"] = f"It {need}"
            source = source._replace(model=outline(network, source.name))
        program = program_from(source, options)
    except ModelError as error:
        problems = [finding._asdict() for finding in error.findings]
        return {**report, "problems": problems, "error": str(error)}
    graph = program.graph
    ports = [
        {"name": p.name, "shape": p.shape, "dtype": p.dtype} for p in (graph.input, *graph.outputs)
    ]
    boards = [load_board(name) for name in board_names()]
    if (asked := load_board(options.board)) not in boards:
        boards.append(asked)
    sizes = _Sizes(program, options)
    return {
        **report,
        **program.report,
        "input": ports[0],
        "outputs": ports[1:],
        "macs": graph.macs,
        "boards": [sizes.verdict(board) for board in boards],
    }


class _Sizes:
    def __init__(self, program: Program, options: Options) -> None:
        self._program = program
        # Viper bundles are the ones that every board runs.
        self._options = replace(options, kernels=options.kernels or "viper", ram=None, arena=None)
        self._smallest: dict[tuple[str, str], dict[str, Any]] = {}

    def verdict(self, board: Board) -> dict[str, Any]:
        options = replace(self._options, board=board)
        key = (board.architecture, options.weights or board.weights)
        if key not in self._smallest:
            self._smallest[key] = self._compiled(replace(options, ram="min"))
        report = self._smallest[key]
        fits_flash = report["bundle_bytes"] <= board.flash_bytes
        if fits_flash and report["ram_bytes"] > board.heap_bytes:
            # A plan that computes some values twice may still fit.
            with suppress(RowcastError):
                report = self._compiled(options)
        fits_ram = report["ram_bytes"] <= board.heap_bytes
        return {
            "board": board.name,
            "fits": fits_ram and fits_flash,
            "ram_bytes": report["ram_bytes"],
            "heap_bytes": board.heap_bytes,
            "bundle_bytes": report["bundle_bytes"],
            "flash_bytes": board.flash_bytes,
        }

    def _compiled(self, options: Options) -> dict[str, Any]:
        with TemporaryDirectory() as folder:
            bundle = Path(folder, "check.rcb")
            bundle.write_bytes(compile_program(self._program, options))
            return inspect_bundle(bundle)
