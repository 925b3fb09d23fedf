"""Several networks that take turns in one arena: what they need, and plans that fit together."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple, TypedDict

from rowcast import layout

from ..bundle.container import inspect_bundle
from ..codegen.board_package.heap import Heap
from ..compiler.limits import CALLER_BYTES
from ..errors import RowcastError
from ..files import BUNDLE, guard, write_whole
from ..frontend.reading import load_program
from ..ir.program import Program
from ..ir.report import Report
from ..options import Options
from ..options.declaration import parse_size
from ..targets.boards import Board
from .boards import load_board
from .compile import temporary_bundle

_LEAST_STEP = 256  # A smaller cut in a budget would seldom change the plan.


class BundleArena(TypedDict):
    path: str
    arena_bytes: int
    pieces: Sequence[int]


class SharedArena(TypedDict):
    arena_bytes: int
    pieces: list[int]
    ram_bytes: int  # the heap that must be free to make the arena, and load and run them all
    bundles: list[BundleArena]


def shared_arena(bundles: Sequence[str | Path], ram: int | str | None = None) -> SharedArena:
    """Refuses bundles that do not fit together in `ram`, which is by default their board's heap."""
    if not bundles:
        raise RowcastError("No bundles were given. Name one or more.")
    reports = [inspect_bundle(bundle) for bundle in bundles]
    board = min((Board(**report["board"]) for report in reports), key=lambda x: x.heap_bytes)
    needed = _ram_together(reports)
    if ram != "min" and needed > _limit(board, ram):
        raise RowcastError(
            f"{_too_large(needed, board, ram)} Give `rowcast arena` the models in place of the "
            "bundles, so that it plans them together, or close one network before loading the next."
        )
    pieces = _pieces(reports)
    return {
        "arena_bytes": sum(pieces),
        "pieces": pieces,
        "ram_bytes": needed,
        "bundles": [
            {"path": str(path), "arena_bytes": report["arena_bytes"], "pieces": report["pieces"]}
            for path, report in zip(bundles, reports, strict=True)
        ],
    }


def plan_together(
    networks: Sequence[str | Path | tuple[str | Path, Options]],
    folder: str | Path = ".",
    options: Options | None = None,
) -> SharedArena:
    """Writes a bundle for each model into `folder`, with plans that share an arena and fit.

    `options.board` and `options.ram` hold for the whole set. A model may come with its own other
    options. A bundle may stand among the models, and keeps its plan.
    """
    options = options or Options()
    board = load_board(options.board)
    members = []
    for network in networks:
        path, own = network if isinstance(network, tuple) else (network, options)
        members.append(_Member(Path(path), Path(folder), replace(own, board=board, ram=None)))
    bundles = [member.bundle for member in members]
    models = [member for member in members if member.is_model]
    if not models:
        return shared_arena(bundles, options.ram)
    for member in models:
        if [each.resolve() for each in bundles].count(member.bundle.resolve()) > 1:
            raise RowcastError(f"Two networks would both be {member.bundle}. Rename one's file.")
    manifests = [each.options.wake_manifest for each in models if each.options.wake_manifest]
    if len(set(map(Path, manifests))) < len(manifests):
        raise RowcastError(
            "--wake-manifest describes one model, and would give them all its word and cutoff. "
            "Compile each with its own, and give `rowcast arena` the bundles."
        )
    inputs = [path for each in members for path in (each.source, each.options.labels)]
    guard(BUNDLE, *(member.bundle for member in models), inputs=inputs)
    for member, plan in zip(members, _choose(members, board, options.ram), strict=True):
        if member.is_model:
            write_whole(member.bundle, plan.data, BUNDLE)
    return shared_arena(bundles, "min")


class _Plan(NamedTuple):
    report: Report
    data: bytes

    @property
    def own_bytes(self) -> int:
        """The heap that it keeps beside the arena."""
        return self.report["ram_bytes"] - self.report["arena_bytes"] - self.report["ram"]["loading"]


@dataclass(frozen=True)
class _Member:
    source: Path
    folder: Path
    options: Options

    @cached_property
    def is_model(self) -> bool:
        with suppress(OSError), self.source.open("rb") as file:
            if file.read(len(layout.MAGIC)) == layout.MAGIC:
                return False
        return self.source.suffix != ".rcb"

    @property
    def bundle(self) -> Path:
        return self.folder / f"{self.source.stem}.rcb" if self.is_model else self.source

    @cached_property
    def _program(self) -> Program:
        return load_program(self.source, self.options)

    @cached_property
    def usual(self) -> _Plan:
        return self._planned(None)

    @cached_property
    def smallest(self) -> _Plan:
        return self._planned("min")

    def within(self, ram: int) -> _Plan | None:
        try:
            return self._planned(ram) if self.is_model and ram > 0 else None
        except RowcastError:  # It has compiled before, so only the budget can be at fault.
            return None

    def _planned(self, ram: int | str | None) -> _Plan:
        if not self.is_model:
            return _Plan(inspect_bundle(self.source), b"")
        with temporary_bundle(self._program, replace(self.options, ram=ram)) as bundle:
            return _Plan(inspect_bundle(bundle), bundle.read_bytes())


def _choose(members: Sequence[_Member], board: Board, ram: int | str | None) -> list[_Plan]:
    """By default it tries first to leave room for the caller and the largest frame."""
    if ram == "min":
        return [member.smallest for member in members]
    limits = [_limit(board, ram)]
    if ram is None:
        buffered = [each for each in members if each.options.source == "buffer"]
        frame = max((each.usual.report["frame_bytes"] for each in buffered), default=0)
        limits.insert(0, board.heap_bytes - frame - CALLER_BYTES)
    for limit in limits:
        if plans := _shrink(members, limit):
            return plans
    needed = _ram_together([member.smallest.report for member in members])
    raise RowcastError(
        f"{_too_large(needed, board, ram)} That is with each at its smallest untiled plan. "
        "Leave a network out, or close one before loading the next."
    )


def _shrink(members: Sequence[_Member], limit: int) -> list[_Plan] | None:
    """Only the largest arena counts, so its network gives up RAM until the whole set fits."""
    plans = [member.usual for member in members]
    while (excess := _ram_together([plan.report for plan in plans]) - limit) > 0:
        largest = max(range(len(plans)), key=lambda index: plans[index].report["arena_bytes"])
        budget = plans[largest].report["ram_bytes"] - max(excess, _LEAST_STEP)
        if smaller := members[largest].within(budget):
            plans[largest] = smaller
            continue
        # It cannot give that much, so one of the networks must keep less beside the arena.
        savings = [a.own_bytes - b.smallest.own_bytes for a, b in zip(plans, members, strict=True)]
        if max(savings) <= 0:
            least = [member.smallest for member in members]
            return least if _ram_together([plan.report for plan in least]) <= limit else None
        chosen = savings.index(max(savings))
        plans[chosen] = members[chosen].smallest
    return plans


def _pieces(reports: Sequence[Report]) -> list[int]:
    """Each piece is as large as the largest that any of the networks needs in its place."""
    return [max(sizes) for sizes in zip_longest(*(x["pieces"] for x in reports), fillvalue=0)]


def _ram_together(reports: Sequence[Report]) -> int:
    """They share the runtime's core, and load one at a time. Other code is counted for each."""
    heap = Heap(Board(**reports[0]["board"]).architecture)
    own = sum(_Plan(report, b"").own_bytes for report in reports) - (len(reports) - 1) * heap.core
    loading = max(report["ram"]["loading"] for report in reports) + heap.lending
    return sum(_pieces(reports)) + own + loading


def _limit(board: Board, ram: int | str | None) -> int:
    return board.heap_bytes if ram is None else parse_size(ram, "--ram")


def _too_large(needed: int, board: Board, ram: int | str | None) -> str:
    offer = f"{board.name} has" if ram is None else "--ram gives"
    return f"Together the networks need {needed:,} bytes, and {offer} {_limit(board, ram):,}."
