"""The HTML report's pictures."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree.ElementTree import Element

from rowcast import layout

from ..bundle.unrolling import steps_of
from ..ir.report import Report
from ..targets.costs import REFERENCE
from .bundles import milliseconds, rows_kept
from .markup import number, tag

KINDS = ("page", "band", "weights", "code", "scratch", "control")
ROW_PIXELS = 22  # of the layer table, whose rows the graph lies beside
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 14, 10, 38
_WIDTH, _HEIGHT = 560, 300
_LANE_PIXELS, _MOST_LANES = 9, 12


class Unit(NamedTuple):
    node: int
    start: float  # in milliseconds
    stop: float


def timeline(report: Report, tables: bytes, cycles: Sequence[int]) -> list[Unit]:
    """Lists when each row is made, assuming that all the rows of a layer take equally long."""
    order = [node for kind, node, _ in steps_of(tables) if kind == layout.STEP_RUN]
    counts, units, now = Counter(order), [], 0.0
    for node in order:
        later = now + milliseconds(
            cycles[node] / counts[node] + REFERENCE.unit * bool(node), report
        )
        units.append(Unit(node, now, later))
        now = later
    return units


@dataclass(frozen=True)
class _Axis:
    title: str
    first: float  # at the left, or at the bottom
    last: float
    whole_numbers: bool = False

    def share(self, value: float) -> float:
        return (value - self.first) / (self.last - self.first)

    def ticks(self) -> Iterator[tuple[float, str]]:
        low, high = sorted((self.first, self.last))
        power = 10.0 ** math.floor(math.log10((high - low) / 7))
        step = next(power * each for each in (1, 2, 5, 10) if power * each * 7 >= high - low)
        step = max(1, step) if self.whole_numbers else step
        for index in range(math.ceil(low / step), math.floor(high / step) + 1):
            yield index * step, f"{index * step:,.10g}"


@dataclass(frozen=True)
class _Plot:
    across: _Axis
    up: _Axis

    def x(self, value: float) -> float:
        return _LEFT + self.across.share(value) * (_WIDTH - _LEFT - _RIGHT)

    def y(self, value: float) -> float:
        return _HEIGHT - _BOTTOM - self.up.share(value) * (_HEIGHT - _TOP - _BOTTOM)

    def draw(self, description: str, marks: Sequence[Element]) -> Element:
        floor, parts = _HEIGHT - _BOTTOM, []
        for value, text in self.across.ticks():
            x = self.x(value)
            parts.append(tag("line", x1=x, x2=x, y1=_TOP, y2=floor))
            parts.append(tag("text", text, x=x, y=floor + 15, text_anchor="middle"))
        for value, text in self.up.ticks():
            y = self.y(value)
            parts.append(tag("line", x1=_LEFT, x2=_WIDTH - _RIGHT, y1=y, y2=y))
            parts.append(tag("text", text, x=_LEFT - 6, y=y + 4, text_anchor="end"))
        middle = (_WIDTH + _LEFT) / 2
        parts.append(tag("text", self.across.title, x=middle, y=_HEIGHT - 4, text_anchor="middle"))
        turned = f"translate(10 {floor // 2}) rotate(-90)"
        parts.append(tag("text", self.up.title, transform=turned, text_anchor="middle"))
        box = f"0 0 {_WIDTH} {_HEIGHT}"
        return tag("svg", *parts, *marks, viewBox=box, role="img", aria_label=description)


def _time_axis(units: Sequence[Unit]) -> _Axis:
    return _Axis("ms into the frame", 0, units[-1].stop)


def _layer_name(report: Report, node: int) -> str:
    return "layer {number}, {name}".format_map(report["layers"][node])


def arena_map(report: Report, units: Sequence[Unit]) -> Element:
    plot = _Plot(_time_axis(units), _Axis("offset in the arena, bytes", 0, report["span"]))
    ends = {unit.node: unit.stop for unit in units}
    marks, start = [], 0.0
    for segment in report["segments"]:
        stop = max(start, *(ends.get(node, 0) for node in segment["nodes"]))
        for kind, node, offset, size in segment["extents"]:
            kind = "scratch" if kind == "pool" else kind
            owner = f" of {_layer_name(report, node)}" if node >= 0 else ""
            marks.append(
                tag(
                    "rect",
                    tag("title", f"{kind}{owner}: {size:,} bytes at {offset:,}"),
                    x=plot.x(start),
                    y=plot.y(offset + size),
                    width=max(1, plot.x(stop) - plot.x(start)),
                    height=max(0.5, plot.y(offset) - plot.y(offset + size)),
                    class_=kind,
                )
            )
        start = stop
    return plot.draw("What lies where in the arena during a frame", marks)


def row_schedule(report: Report, units: Sequence[Unit]) -> Element:
    layers = report["layers"]
    plot = _Plot(
        _time_axis(units),
        _Axis("row of the layer table", len(layers) - 0.5, -0.5, whole_numbers=True),
    )
    runs: dict[int, list[list[float]]] = defaultdict(list)
    for node, start, stop in units:
        left, right = plot.x(start), plot.x(stop)
        right = right - 0.8 if right - left > 2 else max(right, left + 0.5)
        if runs[node] and left - runs[node][-1][1] < 0.3:  # closer than a screen can show
            runs[node][-1][1] = right
        else:
            runs[node].append([left, right])
    marks = []
    for node, spans in runs.items():
        top, height = number(plot.y(node - 0.42)), number(max(0.6, plot.y(0.84) - plot.y(0)))
        boxes = (f"M{number(a)} {top}v{height}H{number(b)}v-{height}z" for a, b in spans)
        kind = "page" if rows_kept(layers[node]) == "page" else "band"
        title = tag("title", _layer_name(report, node))
        marks.append(tag("path", title, d="".join(boxes), class_=kind))
    return plot.draw("When each row of each layer is made", marks)


def ram_against_speed(report: Report) -> Element:
    def point(arena: int, cycles: int) -> tuple[int, float]:
        return arena, milliseconds(cycles, report)

    named = {
        name: point(plan["arena_bytes"], plan["cycles"])
        for name, plan in report["plan"]["methods"].items()
        if plan and name != "mixed" and not (name == "tiled" and report["plan"]["tiles"])
    }
    named["this plan"] = point(report["arena_bytes"], report["planned_cycles"])
    curve: list[tuple[int, float]] = []
    for size, time in sorted(
        [*(point(*each) for each in report["plan"]["curve"]), *named.values()]
    ):
        if not curve or time < curve[-1][1]:
            curve.append((size, time))
    sizes, times = zip(*curve, *named.values(), strict=True)
    spread = max(max(times) - min(times), max(times) / 50)
    plot = _Plot(
        _Axis("arena, bytes", 0, 1.15 * max(sizes)),
        _Axis("ms per frame", max(0, min(times) - spread / 4), max(times) + spread / 4),
    )
    # A budget between two plans buys the smaller one, so the curve goes in steps.
    steps = "".join(f"H{number(plot.x(size))}V{number(plot.y(time))}" for size, time in curve)
    start = f"M{number(plot.x(curve[0][0]))} {number(plot.y(curve[0][1]))}"
    marks = [tag("path", d=f"{start}{steps}H{_WIDTH - _RIGHT}", class_="curve")]

    def dot(size: int, time: float, radius: float, kind: str) -> Element:
        title = tag("title", f"{size:,} bytes, {time:,.2f} ms")
        return tag("circle", title, cx=plot.x(size), cy=plot.y(time), r=radius, class_=kind)

    marks += [dot(*each, 2.5, "page") for each in curve]
    labelled: list[tuple[float, float]] = []
    for name, (size, time) in named.items():
        x, y = plot.x(size) + 5, plot.y(time) - 6
        while any(abs(x - a) < 50 and abs(y - b) < 12 for a, b in labelled):
            y -= 12
        labelled.append((x, y))
        marks.append(dot(size, time, 4.5, "weights" if name == "this plan" else "control"))
        marks.append(tag("text", name, x=x, y=y, class_="label"))
    return plot.draw("The time that a frame takes with each size of arena", marks)


def graph(report: Report) -> Element:
    """Draws a dot for each layer. An edge that skips layers runs in the first free lane."""
    layers = report["layers"]
    edges = sorted({(source, n) for n, layer in enumerate(layers) for source in layer["sources"]})
    busy_until: list[int] = []
    lanes = {}
    for source, node in edges:
        if node > source + 1:
            free = (lane for lane, until in enumerate(busy_until) if until <= source)
            lanes[source, node] = lane = next(free, len(busy_until))
            busy_until[lane : lane + 1] = [node]
    x = 8 + _LANE_PIXELS * min(len(busy_until), _MOST_LANES)

    def y(node: int) -> float:
        return (node + 0.5) * ROW_PIXELS

    def edge(source: int, node: int) -> str:
        if (source, node) not in lanes:
            return f"M{x} {y(source)}V{y(node)}"
        side = x - _LANE_PIXELS * (lanes[source, node] % _MOST_LANES + 1)
        return f"M{x} {y(source)}L{side} {y(source) + 8}V{y(node) - 8}L{x} {y(node)}"

    lines = tag("path", d="".join(edge(*each) for each in edges), class_="edges")
    dots = [tag("circle", cx=x, cy=y(node), r=3.5, class_="dot") for node in range(len(layers))]
    size = {"width": x + 10, "height": len(layers) * ROW_PIXELS}
    return tag("svg", lines, *dots, **size, role="img", aria_label="The graph of the layers")
