"""A bundle's report as one web page, with no scripts and no links."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from rowcast import layout
from rowcast.bundle import Bundle

from ..bundle.container import BundleFile, open_bundle
from ..commands.profile import profile_bundle
from ..files import PAGE, guard, write_whole
from ..ir.report import Report
from . import charts
from .bundles import (
    LAYER_HEADINGS,
    METHOD_HEADINGS,
    facts,
    layer_cells,
    method_rows,
    plan_facts,
)
from .markup import Child, tag

_STYLE = f"""
:root {{ color-scheme: light dark; --rule: #8884; --faint: #888 }}
body {{ font: 14px/1.45 system-ui, sans-serif; max-width: 1160px; margin: 20px auto;
  padding: 0 20px; overflow-wrap: anywhere }}
h1 {{ font-size: 22px; margin: 0 0 8px }}
h2 {{ font-size: 16px; margin: 18px 0 2px }}
p {{ margin: 0 0 4px; color: var(--faint) }}
dl {{ display: grid; grid-template-columns: max-content 1fr; gap: 1px 14px; margin: 4px 0 }}
dt {{ font-weight: 600 }} dd {{ margin: 0 }}
.panels {{ display: grid; grid-template-columns: repeat(auto-fit, minmax(min(440px, 100%), 1fr));
  gap: 0 32px }}
table {{ border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }}
th, td {{ padding: 0 8px; text-align: right; white-space: nowrap;
  height: {charts.ROW_PIXELS}px; line-height: {charts.ROW_PIXELS}px }}
thead, .cut td {{ box-shadow: inset 0 -1px var(--rule) }}
.methods :first-child:is(td, th), .layers :is(td, th):is(:nth-child(2), :nth-child(3)) {{
  text-align: left }}
.layers {{ display: flex; align-items: start; overflow-x: auto }}
.layers svg {{ flex: none; margin-top: {charts.ROW_PIXELS}px }}
.layers td:nth-child(2) {{ width: 28%; max-width: 0; min-width: 90px; overflow: hidden;
  text-overflow: ellipsis }}
.layers td:last-child {{ width: 18%; min-width: 80px }}
.bar {{ height: 12px }} .key {{ display: inline-block; width: 10px; height: 10px; margin: 0 4px }}
svg text {{ font-size: 11px; fill: var(--faint) }} svg .label, .dot {{ fill: currentColor }}
svg line {{ stroke: var(--rule); stroke-width: .5 }} svg rect {{ stroke: Canvas; stroke-width: .4 }}
.page {{ --ink: #3b7dd8 }} .band {{ --ink: #2fa67a }} .weights {{ --ink: #e8933a }}
.scratch {{ --ink: #b06fc9 }} .control {{ --ink: #8a8f98 }} .code {{ --ink: #d1495b }}
.page, .band, .weights, .code, .scratch, .control {{ fill: var(--ink); background: var(--ink) }}
.curve {{ fill: none; stroke: #3b7dd8; stroke-width: 1.5 }}
.edges {{ fill: none; stroke: var(--faint); stroke-width: 1.2 }}
"""


def write_html_report(bundle: str | Path, output: str | Path, measure: bool = False) -> None:
    """With `measure`, each layer's cycles are counted in the emulator, not estimated."""
    opened = open_bundle(bundle)
    guard(PAGE, output, inputs=[bundle])
    cycles = [layer["planned_cycles"] for layer in opened.report["layers"]]
    method = "the planner's estimates"
    if measure:
        profile = profile_bundle(bundle, worst_case=False)
        cycles = [0, *(layer["cycles"] for layer in profile["layers"])]
        method = f"counted: {profile['method']}"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{opened.path.name}: Rowcast report"),
        tag("style", _STYLE),
    )
    page = tostring(
        tag("html", head, _body(opened, cycles, method), lang="en"), "unicode", method="html"
    )
    write_whole(output, f"<!DOCTYPE html>\n{page}\n".encode(errors="replace"), PAGE)


def _body(bundle: BundleFile, cycles: Sequence[int], method: str) -> Element:
    report, name = bundle.report, bundle.path.name
    tables = bytes(Bundle(bundle.path.read_bytes()).section(layout.SECTION_TABLES))
    units = charts.timeline(report, tables, cycles)
    lines = facts(name, report) | ({"Labels": ", ".join(bundle.labels)} if bundle.labels else {})
    methods = _table(METHOD_HEADINGS, [_row(*each) for each in method_rows(report)])
    panels = (
        _section("Arena over time", _legend(charts.KINDS), charts.arena_map(report, units)),
        _section(
            "Row schedule",
            ["Each mark makes a row of a", *_legend(("page", "band"))],
            charts.row_schedule(report, units),
        ),
        _section(
            "RAM against speed",
            ["The quickest plan with these kernels for each arena, by the planner's estimates."],
            charts.ram_against_speed(report),
        ),
        _section(
            "Why this plan",
            ["Times are the planner's estimates."],
            _list(plan_facts(report)),
            tag("div", methods, class_="methods"),
        ),
    )
    layers = tag("div", charts.graph(report), _layers(report, cycles), class_="layers")
    return tag(
        "body",
        tag("h1", name),
        _list(lines),
        tag("div", *panels, class_="panels"),
        _section("Graph and layers", [f"A rule ends each segment. Cycles are {method}."], layers),
    )


def _section(title: str, caption: Sequence[Child], *contents: Element) -> Element:
    return tag("section", tag("h2", title), tag("p", *caption), *contents)


def _legend(kinds: Sequence[str]) -> list[Child]:
    return [part for kind in kinds for part in (tag("span", class_=f"key {kind}"), f"{kind} ")]


def _list(lines: Mapping[str, str]) -> Element:
    return tag("dl", *(tag(*each) for key in lines for each in (("dt", key), ("dd", lines[key]))))


def _row(*cells: Child) -> Element:
    return tag("tr", *(tag("td", cell) for cell in cells))


def _table(headings: Sequence[str], rows: Sequence[Element]) -> Element:
    head = tag("thead", tag("tr", *(tag("th", heading) for heading in headings)))
    return tag("table", head, tag("tbody", *rows))


def _layers(report: Report, cycles: Sequence[int]) -> Element:
    cuts, most, rows = {each["last"] for each in report["segments"]}, max(1, *cycles), []
    for index, layer in enumerate(report["layers"]):
        name = tag("span", layer["name"], title=layer["name"])
        bar = tag("div", class_="bar page", style=f"width:{cycles[index] / most:.1%}")
        row = _row(str(layer["number"]), name, *layer_cells(layer), f"{cycles[index]:,}", bar)
        if index in cuts:
            row.set("class", "cut")
        rows.append(row)
    return _table((*LAYER_HEADINGS, "Cycles", ""), rows)
