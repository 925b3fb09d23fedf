"""Lowers each form of the graph for each back end, and plans one such candidate for a budget."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from rowcast.decoding import DECODERS

from ..bundle.description import Contents, labels_section, manifest_of
from ..bundle.tables import pack_tables
from ..codegen.board_package.build import CORE_MODULES, PAIR_SEQUENCER, compiled_module
from ..codegen.board_package.heap import ESP32_ARCHITECTURES, Heap
from ..codegen.viper.backend import ViperBackend
from ..errors import RowcastError
from ..ir.layer import Layer
from ..ir.manifest import Manifest
from ..ir.program import Backend, Code, Program
from ..ir.report import RamReport
from ..passes.rewriting.tile_search import TileSearch
from ..passes.rewriting.tiles import Tiling
from ..planning import Plan, Planner, Route
from ..planning.workload import Workload
from .forms import Form, Forms, Job
from .limits import Budget, budgets_of, most_code_bytes

_MOST_RESIDENT_BYTES = 4 << 16  # as far as a node's record can point
_LEAST_STEP = 4  # bytes between the arenas that are tried
_STRIP_PLANS = 32  # the most sizes of arena that are tried, to find the least heap
_MOST_BUFFERED_BYTES = 16384  # Executable RAM is scarce, and is never given back.


@dataclass(frozen=True)
class Planned(Contents):
    """All that a bundle would hold for one plan of a candidate."""

    candidate: Candidate

    @property
    def budgeted_bytes(self) -> int:
        """The part of `ram_bytes` that must fit the budget."""
        copied = self.ram["weights"] * self.plan.rules.mapped
        return self.ram_bytes - (copied if copied and self.candidate.may_have_romfs else 0)


@dataclass(frozen=True, eq=False)
class Candidate:
    """One form under one back end. Most lose early, so each step is done only when it is needed."""

    form: Form
    backend: Backend
    given_layers: list[Layer] | None = None  # if it takes its layers from other candidates
    resident_code: bool = False
    is_squeezed: bool = False  # some of its layers are in the plain style, and not in its own
    _tiled: dict[tuple[Tiling, ...], Candidate] = field(default_factory=dict)  # a cache

    @cached_property
    def layers(self) -> list[Layer]:
        return self.given_layers or self.backend.lower(self.form.graph)

    @cached_property
    def may_have_romfs(self) -> bool:
        """Mapped weights that no budget covers may be meant for firmware with a ROMFS.

        That is so with no --ram, and with one that cannot hold them because they are most of it.
        """
        program, board, options = self.form.job
        if options.ram is None:
            return True
        compact = ViperBackend(board.architecture).lower(program.graph)
        cap = budgets_of(program, board, options)[-1].ram
        weights = sum(len(layer.weights) for layer in compact)
        rest = self.smallest.ram_bytes - self.smallest.ram["weights"]
        return weights > cap - min(rest, cap // 2)

    @cached_property
    def code(self) -> Code:
        code = self.backend.link(self.layers)
        if self.form.rules.cores == 1 or not code.native:
            return code
        sequencer = compiled_module(PAIR_SEQUENCER, self.form.job.board.architecture)
        native = code.native.copy()
        native["sequencer"] = PAIR_SEQUENCER
        return replace(code, modules=(sequencer,), native=native)

    @cached_property
    def planner(self) -> Planner:
        return self.planner_for(self.form.routes)

    def planner_for(self, routes: Sequence[Route], method: str = "") -> Planner:
        return Planner(routes, self.layers, method, self.resident_code)

    @cached_property
    def resident(self) -> Candidate | None:
        """The same with all its code in RAM at once, if it streams code and there may be room."""
        size = sum(map(len, {layer.code for layer in self.layers}))
        board = self.form.job.board
        is_scarce = self._may_need_buffer and not board.psram_bytes
        most = _MOST_BUFFERED_BYTES if is_scarce else _MOST_RESIDENT_BYTES
        fits = 0 < size <= min(most, most_code_bytes(board)) and not self.resident_code
        return Candidate(self.form, self.backend, self.layers, True) if fits else None

    @property
    def _may_need_buffer(self) -> bool:
        """An ESP32 copies each code block to its code buffer. An RP2350 has two cores, and none."""
        board = self.form.job.board
        return board.architecture in ESP32_ARCHITECTURES and board.cores < 2

    def suiting_the_options(self) -> Candidate:
        """Streamed code takes arena. That may be all that is capped, or too much for a piece."""
        options = self.form.job.options
        if options.caps_arena_alone or (options.pieces and not self.planner.is_possible):
            return self.resident or self
        return self

    @cached_property
    def rereading(self) -> Candidate | None:
        """The same, but its layers may run in strips, if that makes its least arena smaller."""
        rules = self.form.rules
        if rules.mapped or rules.cores > 1 or rules.piece_bytes or not self.planner.is_possible:
            return None
        other = replace(self.with_layers(self.layers), form=self.form.rereading)
        return other if other.planner.smallest.arena_bytes < self.planner.least else None

    @cached_property
    def _small_plans(self) -> list[Planned]:
        """Shorter strips take more tables, so the plan with the least heap may be any of these."""
        plans = [self._with_plan(self.planner.smallest)]
        if plans[0].plan.stand_ins:
            reach = plans[0].ram["tables"] // 2  # the most that longer strips might save there
            limit = plans[0].plan.arena_bytes + reach
            while plan := self.planner.within(limit, 0):
                plans.append(self._with_plan(plan))
                limit = plan.arena_bytes - max(_LEAST_STEP, reach // _STRIP_PLANS)
        return plans

    @cached_property
    def smallest(self) -> Planned:
        return min(self._small_plans, key=lambda each: each.ram_bytes)

    @cached_property
    def tile_search(self) -> TileSearch:
        if self.form.job.options.source == "buffer" and not self.form.rules.buffered:
            return TileSearch(self.planner_for([self.form.buffered_route]))
        return TileSearch(self.planner)

    def with_layers(self, layers: list[Layer]) -> Candidate:
        return replace(self, given_layers=layers, _tiled={})

    def mixed_with(self, smaller: Candidate, most_weights: int) -> Candidate:
        """The same, but a layer with more weights than that gives way to a smaller one."""
        pairs = zip(self.layers, smaller.layers, strict=True)
        layers = [b if len(a.weights) > max(most_weights, len(b.weights)) else a for a, b in pairs]
        return self.with_layers(layers)

    def holding(self, weights: frozenset[bytes]) -> Candidate:
        """The same, but the layers with these weights keep them in RAM."""
        layers = [replace(layer, is_held=layer.weights in weights) for layer in self.layers]
        return self.with_layers(layers)

    def in_tiles(self, tilings: tuple[Tiling, ...]) -> Candidate:
        if tilings not in self._tiled:
            tiled = Candidate(self.form.in_tiles(tilings), self.backend)
            self._tiled[tilings] = tiled.suiting_the_options()
        return self._tiled[tilings]

    def within(self, budget: Budget) -> Planned | None:
        """Its best plan for the budget, if it has one."""
        if not self.planner.is_possible or self.planner.smallest.arena_bytes > budget.arena:
            return None
        fitting = (each for each in self._small_plans if each.plan.arena_bytes <= budget.arena)
        smallest = min(fitting, key=lambda each: each.ram_bytes)
        if smallest.budgeted_bytes > budget.ram:
            return None
        if budget.priority == "ram":
            return smallest
        # Tables vary with the plan, and a larger arena may leave `load` less to borrow. So the
        # first choice counts on neither, and the next ones allow for the least that any needed.
        besides = smallest.budgeted_bytes - smallest.plan.arena_bytes - smallest.ram["loading"]
        limit = min(budget.arena, budget.ram - besides + smallest.ram["tables"] // 2)
        limit = min(limit, budget.block - smallest.tables.held_bytes)
        besides = budget.ram
        while plan := self.planner.within(limit, budget.tolerance, budget.priority == "latency"):
            planned = self._with_plan(plan)
            if planned.budgeted_bytes <= budget.ram:
                return planned
            besides = min(besides, planned.budgeted_bytes - plan.arena_bytes)
            limit = min(plan.arena_bytes - _LEAST_STEP, budget.ram - besides)
        return smallest

    def least_cost(self, budget: Budget) -> int:
        """None of its plans costs less than this, however much RAM it has."""
        if budget.priority == "latency" and self.planner.is_possible:
            return self.planner.least_latency
        return Workload(self.form.routes[0], self.layers).least_cycles

    @property
    def fullest_layer(self) -> str:
        """The layer that takes most of the smallest plan's fullest segment."""
        plan = self.planner.smallest
        fullest = max(plan.segments, key=lambda each: each.segment.size)
        sizes = Counter({extent.node: extent.size for extent in fullest.extents})
        if not plan.rules.mapped:
            sizes.update({node: len(self.layers[node].weights) for node in fullest.nodes})
        return self.form.graph.nodes[max(fullest.nodes, key=sizes.__getitem__)].name

    def _with_plan(self, plan: Plan) -> Planned:
        """Packs the plan's tables, and counts all the heap that the board would need for it."""
        (program, board, _), graph, layers = self.form.job, self.form.graph, self.layers
        tables = pack_tables(graph, layers, plan)
        manifest = manifest_of(program, graph, layers, self.code, plan, tables)
        if board.psram_bytes and len(plan.pieces) == 1:
            manifest["internal"] = True
        architecture, labels = board.architecture, labels_section(program)
        heap = Heap(architecture)
        names = _board_modules(program, manifest)
        names += ["block_reader"] * bool(manifest["windows"] and board.is_esp32)
        names += ["internal_ram"] * ("internal" in manifest)
        kept = [compiled_module(name, architecture) for name in names]
        resident = plan.largest_code_block * plan.resident_code  # It lies in the tables.
        buffer = plan.largest_code_block * self._may_need_buffer
        is_copied = plan.rules.mapped and board.weights != "mapped"
        ram = RamReport(
            arena=plan.arena_bytes,
            code=heap.modules([*kept, *self.code.modules]) + resident + buffer,
            tables=heap.network(manifest, tables.data, labels) - plan.arena_bytes - resident,
            weights=len(tables.weights) if is_copied else tables.held_bytes,
            loading=heap.loading(manifest),
        )
        return Planned(program, board, graph, layers, self.code, plan, tables, manifest, ram, self)


def _board_modules(program: Program, manifest: Manifest) -> list[str]:
    """The modules of the runtime that stay imported while this network is loaded."""
    names = {*CORE_MODULES}
    names |= {"aiming"} if program.warp else set()
    names |= {"feeding"} if program.signal else set()
    names |= {"bookmarks" if program.slides else "history"} if program.signal else set()
    names |= {name for module, *_ in manifest["hooks"] for name in (module, "hooks")}
    names |= {"warp_store"} if "warp" in names else set()
    names |= {"weight_checks"} if manifest["windows"] else set()
    names |= {"state"} & manifest.keys()
    names |= {"listening"} if "listener" in manifest else set()
    if program.decoder:
        module, _, *others = DECODERS[program.decoder.name]
        names |= {"decoding", "answers", module, *others}
    return sorted(names)


class Candidates(NamedTuple):
    """Each list runs from the quickest back end to the one with the smallest buffers."""

    job: Job
    backends: Sequence[Backend]  # all that the board offers
    untiled: list[Candidate]
    dense_by_rows: list[Candidate]

    @property
    def may_tile(self) -> bool:
        """Tiles would upset a method or ring heights that the user chose."""
        fixed_rings = set(self.job.options.rings) - {"node"}
        return self.untiled[0].form.rules.method == "auto" and not fixed_rings

    @property
    def rereading(self) -> list[Candidate]:
        """Those that need less arena when their layers may run in strips."""
        return [x for each in (*self.untiled, *self.dense_by_rows) if (x := each.rereading)]

    def under(self, backend: Backend) -> list[Candidate]:
        """The untiled candidate, and then the dense-by-rows one if there is one."""
        return [each for each in (*self.untiled, *self.dense_by_rows) if each.backend == backend]


def lower(forms: Forms, backends: Sequence[Backend]) -> Candidates:
    options = forms.untiled.job.options
    # Much slower kernels are no way to save a little RAM, but a cramped arena may need them.
    is_cramped = options.arena is not None or options.pieces is not None
    wanted = [each for each in backends if is_cramped or not each.is_last_resort] or backends
    untiled = [Candidate(forms.untiled, backend).suiting_the_options() for backend in wanted]
    if not untiled[0].planner.is_possible:
        # The quickest kernels want the most scratch, so small pieces may rule only them out.
        possible = [each for each in untiled if each.planner.is_possible]
        if not possible:
            raise RowcastError(untiled[-1].planner.obstacle())
        untiled = possible
    dense = forms.dense_by_rows
    dense_by_rows = (
        [Candidate(dense, each.backend).suiting_the_options() for each in untiled] if dense else []
    )
    return Candidates(forms.untiled.job, backends, untiled, dense_by_rows)
