"""The whole road from a model to a bundle: import, lower, plan, pack and check."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rowcast import layout

from .boards import Board, load_board
from .checker import check
from .errors import RowcastError
from .files import write_whole
from .frames import describe_frames, with_camera
from .graph import Graph
from .importers import import_model
from .labels import label_section, read_labels
from .layer import Layer, Target
from .options import Options, parse_size
from .packing.container import join_sections, json_section, open_bundle
from .packing.description import manifest_of, report_of
from .packing.tables import Tables, pack_tables
from .planning import Plan, Planner
from .runtime.build import CORE_MODULES, compiled_module
from .runtime.heap import Heap
from .runtime.viper_target import ViperTarget

_DEFAULT_TOLERANCE = 0.05
_BUDGET_TOLERANCE = 0.002  # a budget is there to be spent, but not on nothing


@dataclass(frozen=True)
class _Packed:
    plan: Plan
    tables: Tables
    manifest: dict[str, Any]
    ram: dict[str, int]

    @property
    def ram_bytes(self) -> int:
        return sum(self.ram.values())


def compile_model(
    model: str | Path, output: str | Path, options: Options | None = None
) -> dict[str, Any]:
    """Writes the bundle, and returns what `inspect_bundle` says of it."""
    if Path(output).resolve() == Path(model).resolve():
        raise RowcastError("The bundle would overwrite the model. Give -o another name.")
    write_whole(output, compile_graph(import_model(Path(model)), options or Options()))
    return inspect_bundle(output)


def inspect_bundle(bundle: str | Path) -> dict[str, Any]:
    return open_bundle(bundle).report


def compile_graph(model: Graph, options: Options) -> bytes:
    board = load_board(options.board)
    if options.kernels == "native":
        raise RowcastError(f"{board.name} has no native back end. Use --kernels viper.")
    graph = with_camera(model, options.camera)
    names = options.labels
    names = read_labels(names) if isinstance(names, (str, Path)) else names
    labels = b"" if names is None else label_section(names, graph)
    layers = _lower(graph, ViperTarget())
    mapped = (options.weights or board.weights) == "mapped"

    def pack(plan: Plan) -> _Packed:
        tables = pack_tables(graph, layers, plan)
        manifest = manifest_of(graph, plan, tables)
        heap = Heap(board.architecture)
        viper = (f"viper_{name}" for name in ("start", "advance", *tables.kernels))
        code = heap.modules(compiled_module(m, board.architecture) for m in (*CORE_MODULES, *viper))
        held = heap.network(manifest, tables.data, labels) - plan.arena_bytes
        return _Packed(
            plan, tables, manifest, {"arena": plan.arena_bytes, "code": code, "tables": held}
        )

    packed = _choose(Planner(graph, layers, options.method, mapped), pack, options, board)
    rows = check(graph, layers, packed.tables, packed.plan.arena_bytes)
    report = report_of(graph, layers, packed.plan, rows, board, packed.ram)
    report |= {"kernels": "viper", "frames": describe_frames(model, options.camera)}
    return join_sections(
        {
            layout.SECTION_MANIFEST: json_section({**packed.manifest, "ram": packed.ram_bytes}),
            layout.SECTION_TABLES: packed.tables.data,
            layout.SECTION_LABELS: labels,
            layout.SECTION_WEIGHTS: packed.tables.weights,
            layout.SECTION_REPORT: json_section(report),
        }
    )


def _lower(graph: Graph, target: Target) -> list[Layer]:
    layers = []
    for node in graph.nodes:
        try:
            layers.append(node.op.lower(graph.source_tensors(node), node.tensor, target))
        except RowcastError as error:
            raise RowcastError(f"Layer {node.name!r} cannot run: {error}") from None
    return layers


def _choose(
    planner: Planner, pack: Callable[[Plan], _Packed], options: Options, board: Board
) -> _Packed:
    smallest = pack(planner.smallest)
    least = "min" in (options.ram, options.arena)
    unlimited = 1 << layout.REGION_SHIFT
    ram = unlimited if options.ram in (None, "min") else parse_size(options.ram or 0, "--ram")
    arena = (
        unlimited if options.arena in (None, "min") else parse_size(options.arena or 0, "--arena")
    )
    by_default = options.ram is None and options.arena is None
    if by_default:
        ram = board.heap_bytes
    if smallest.plan.arena_bytes > arena or smallest.ram_bytes > ram:
        asked = f"the {ram:,} bytes that {board.name} has free" if by_default else "that budget"
        hints = [] if smallest.plan.mapped else ["--weights mapped"]
        hints += [] if options.method == "auto" else ["--method auto"]
        raise RowcastError(
            f"The network does not fit in {asked}. The smallest budget that works is "
            f"--ram {smallest.ram_bytes} (or --arena {smallest.plan.arena_bytes})."
            + (f" It may need less with {' or '.join(hints)}." if hints else "")
        )
    # Tables vary with the plan, so a first choice may pass the budget by a little.
    limit = min(arena, ram - smallest.ram_bytes + smallest.plan.arena_bytes)
    tolerance = _DEFAULT_TOLERANCE if by_default else _BUDGET_TOLERANCE
    while not least and (plan := planner.within(limit, tolerance)):
        packed = pack(plan)
        if packed.ram_bytes <= ram:
            return packed
        limit = plan.arena_bytes - (packed.ram_bytes - ram)
    return smallest
