"""What a bundle holds and needs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.text import Text

from ..ir.report import LayerReport, Listening, MethodReport, RamReport, Report
from ..targets.boards import Board
from .heads import known_head
from .models import quantization_lines
from .tables import dimensions, grid, table

if TYPE_CHECKING:
    from ..commands.arena import SharedArena

_MAP_COLUMNS = 48
_NAME_COLUMNS = 16
_WORTH_A_CORE = 1.15
_PARTS = {"page": ("#", "cyan"), "band": ("=", "green"), "other": (":", "yellow")}


def summary(name: str, report: Report) -> RenderableType:
    return grid(facts(name, report))


def facts(name: str, report: Report) -> dict[str, str]:
    board = report["board"]
    needs_buffer = report["source"] == "buffer" and "warp" not in report
    needs_buffer &= "microphone" not in report["frames"]
    lines = {
        "Bundle": f"{name}, for {board['name']}, with {report['kernels']} kernels",
        "Name": f"{report['name']}, version {report['version']}",
        "RAM": f"{report['ram_bytes']:,} bytes must be free: {_shares(report['ram'])}. "
        + _verdict(report["ram_bytes"], board["heap_bytes"], "heap")
        + _in_one_block(report)
        + _beside_frame(report),
        "Flash": f"{report['bundle_bytes']:,} bytes. "
        + _verdict(report["bundle_bytes"], board["flash_bytes"], "filesystem"),
        "Weights": _weights(report),
        "Work": _work(report),
        "Frames": _frames(report) + ". It needs a buffer, not a stream" * needs_buffer,
        "Outputs": ", ".join(f"{p['dtype']} {dimensions(p['shape'])}" for p in report["outputs"]),
        **quantization_lines(report.get("quantization")),
    }
    if "listening" in report["frames"]:
        lines["Fires"] = _firing(report)
    elif "state_bytes" in report:
        lines["State"] = _state(report)
    if causes := report.get("inexact"):
        lines["Inexact"] = "\n".join(["Results are not bit-exact with TFLite Micro:", *causes])
    if "code" in report:
        code = report["code"]
        lines["Code"] = f"{code['bytes']:,} bytes of machine code, in the {code['style']} style"
        lines["Code"] += "" if code.get("resident", True) else ", read as each segment needs it"
        if board["core"].startswith("xtensa") or board["name"].startswith("esp32"):
            lines["Code"] += (
                ". Its buffer takes IRAM until a soft reset, so load it before Wi-Fi starts"
            )
    if report["plan"].get("cores", 1) > 1:
        lines["Cores"] = "two. If a thread has the second when it loads, it runs on one"
    elif (gain := _gain_of_two_cores(report)) >= _WORTH_A_CORE:
        lines["Cores"] = f"one. With --cores 2 it would be about {gain:.1f} times as quick"
    if "decoder" in report:
        lines["Decoder"] = f"{report['decoder']}. On a board, call net.objects()"
    elif head := known_head(report):
        lines["Decoder"] = head.advice
    if "taps" in report:
        lines["Taps"] = ", ".join(f"{tap} is output {n}" for tap, n in report["taps"].items())
    if len(report["pieces"]) > 1:
        lines["Pieces"] = ", ".join(map(str, report["pieces"]))
    if milliseconds(report["longest_call"]["cycles"], report) > report["plan"]["call_ms"]:
        lines["Note"] = f"{_longest_call(report)}, and cannot be split further."
    return lines


def _state(report: Report) -> str:
    if report.get("takes_sequences"):
        return (
            "its LSTM goes on from the run before, as in TFLite Micro. If each input is a whole "
            "sequence, as in Keras, CALL net.reset() before each net.run()"
        )
    return f"{report['state_bytes']:,} bytes last from run to run, until net.reset()"


def _firing(report: Report) -> str:
    given = Listening(*report["frames"]["listening"])
    if not given.words:
        return "never, since its first output has no word's score. Use net.listener.on_step"
    steps = max(1, given.mean_ms // given.hop_ms)
    score = f"the mean of a word's last {steps} scores" if steps > 1 else "a word's score"
    port = report["outputs"][0]
    low, high = ((end - port["zero_point"]) * port["scale"] for end in (-128, 127))
    doubt = (
        f". But its scores span {low:.3g} to {high:.3g}, and are NOT probabilities. End the model "
        "with a softmax or a sigmoid, or choose a cutoff with net.listener.set()"
    )
    return f"when {score} passes {given.cutoff:g}" + doubt * (low < -0.1 or high > 1.1)


def _gain_of_two_cores(report: Report) -> float:
    cycles = report["planned_cycles"]
    return cycles / max(1, report["plan"].get("two_core_cycles", cycles))


def _shares(ram: RamReport) -> str:
    weights = f"{ram['weights']:,} of weights, " * bool(ram["weights"])
    return (
        f"{ram['arena']:,} of arena, {ram['code']:,} of code, {ram['tables']:,} of tables, "
        f"{weights}{ram['loading']:,} while it loads"
    )


def _verdict(needed: int, available: int, place: str) -> str:
    return (
        f"It {'fits' if needed <= available else 'does NOT fit'} the stock {place} ({available:,})."
    )


def _takes_jpeg(report: Report) -> bool:
    return (report["frames"]["camera"] or "").startswith("jpeg:")


def _in_one_block(report: Report) -> str:
    needed, largest = max(report["pieces"]), report["board"].get("largest_block_bytes")
    if not largest or needed <= largest:
        return ""
    return f" But its arena does NOT fit the largest block ({largest:,}), so add --pieces."


def _beside_frame(report: Report) -> str:
    spare, frame = report["board"]["heap_bytes"] - report["ram_bytes"], report["frame_bytes"]
    if "microphone" in report["frames"]:  # The listener's frame is counted already.
        return ""
    if _takes_jpeg(report):
        return f" A usual frame takes up to {frame:,}, unless it is a stream."
    board = Board(**report["board"])
    has_block = not board.largest_block_bytes or max(report["pieces"]) <= board.block_beside(frame)
    if spare < 0 or (frame <= spare and has_block):
        return f" A frame takes {frame:,}."
    remedy = "keep it outside the heap" if report["source"] == "buffer" else "pass a stream"
    return f" A whole frame ({frame:,}) does not fit beside it, so {remedy}."


def _work(report: Report) -> str:
    text = f"{report['macs_executed']:,} MACs per frame"
    if "hop_rows" in report:
        return f"an output for every {report['hop_rows']} rows of an endless signal"
    if listening := report["frames"].get("listening"):
        given = Listening(*listening)
        share = given.share_of_core(report["planned_cycles"], report["board"]["clock_mhz"])
        text = f"{report['macs_executed']:,} MACs every {given.hop_ms} ms. "
        return f"{text}The planner estimates {core_share(share)}"
    if report["plan"]["tiles"]:
        share = report["macs_executed"] / max(1, report["macs"])
        text += f", in tiles: {share:.1%} of the model's"
    return f"{text}. The planner estimates {milliseconds(report['planned_cycles'], report):,.0f} ms"


def core_share(share: float) -> str:
    remedy = (
        ", so it CANNOT keep up. Use a quicker board or model, or if it slides, a longer --hop-ms"
    )
    return f"{share:.1%} of one core" + remedy * (share >= 1)


def milliseconds(cycles: float, report: Report) -> float:
    return float(cycles / (1000 * report["board"]["clock_mhz"]))


def _longest_call(report: Report) -> str:
    call = report["longest_call"]
    time = milliseconds(call["cycles"], report)
    number = report["layers"][call["layer"]]["number"]
    return f"One call of layer {number} takes about {time:,.1f} ms"


def plan_facts(report: Report) -> dict[str, str]:
    plan = report["plan"]
    lines = {"Plan": f"{plan['method'].capitalize()}, for {plan['priority']}. {plan['reason']}"}
    if plan["tiles"]:
        lines["Tiles"] = "; ".join(
            f"{each['layers']} layers in {each['columns']} across by {each['rows']} down"
            for each in plan["tiles"]
        )
    return {**lines, "Longest call": f"{_longest_call(report)}."}


METHOD_HEADINGS = ("Method", "Arena", "Frame, ms", "First row, ms")


def method_rows(report: Report) -> list[tuple[str, str, str, str]]:
    """Lists this plan, and then the smallest plan of each method."""
    own = MethodReport(
        arena_bytes=report["arena_bytes"],
        cycles=report["planned_cycles"],
        latency=report["planned_latency"],
    )
    methods = report["plan"]["methods"]
    smallest = {f"smallest {name}": methods[name] for name in ("page", "band", "mixed")}
    plans = {"this plan": own, **smallest, "tiled": methods["tiled"]}

    def row(name: str, plan: MethodReport | None) -> tuple[str, str, str, str]:
        if plan is None:
            return name, "none", "", ""
        whole, first = (
            f"{milliseconds(each, report):,.1f}" for each in (plan["cycles"], plan["latency"])
        )
        return name, f"{plan['arena_bytes']:,}", whole, first

    return [row(*each) for each in plans.items()]


def plan_table(report: Report) -> RenderableType:
    methods = table(*METHOD_HEADINGS)
    for row in method_rows(report):
        methods.add_row(*row)
    return Group(grid(plan_facts(report)), "", methods, "Times are the planner's estimates.")


def sharing_table(shared: SharedArena) -> RenderableType:
    bundles = table("Bundle", "Arena")
    for bundle in shared["bundles"]:
        bundles.add_row(bundle["path"], f"{bundle['arena_bytes']:,}")
    sizes = shared["pieces"]
    arena = f"[bytearray(size) for size in {sizes}]" if sizes[1:] else f"bytearray({sizes[0]})"
    lines = {
        "Arena": f"{shared['arena_bytes']:,} bytes. Pass each load() the same arena={arena}",
        "RAM": f"{shared['ram_bytes']:,} bytes must be free, for the arena and all of them",
    }
    return Group(bundles, "", grid(lines))


def rows_kept(layer: LayerReport) -> str:
    rows = layer["ring"][1]
    return "page" if rows == layer["shape"][0] else str(rows)


def _weights(report: Report) -> str:
    if report["weights"] == "file":
        held = f"{report['ram']['weights']:,} bytes are held in RAM, and any others are "
        return (
            held * bool(report["ram"]["weights"]) + "read from the bundle's file during each frame"
        )
    if report["ram"]["weights"] and report["board"].get("psram_bytes"):
        return "copied to PSRAM once, by load()"
    if weights := report["ram"]["weights"]:
        return (
            "copied to RAM, since this board's stock firmware has no ROMFS. In one, or frozen, "
            f"they are read in place, and it needs {report['ram_bytes'] - weights:,} bytes"
        )
    return "read in place from ROMFS or a buffer; from any other file they are first copied to RAM"


def _frames(report: Report) -> str:
    frames, port = report["frames"], report["input"]
    if microphone := frames.get("microphone"):
        return f"16 kHz sound, as {microphone} features. On a board, call net.listener.push()"
    seen = f"which the model sees as {frames['normalisation']}"
    if frames["camera"]:
        warp = None if _takes_jpeg(report) else report.get("warp")
        held = f". The warp keeps {warp['upper_rows']} rows in the arena" if warp else ""
        return f"{frames['camera']} pixels, {seen}{held}"
    if inputs := frames.get("inputs"):
        return f"{report['frame_bytes']:,} bytes, with " + ", ".join(
            f"{name} ({dtype} {dimensions(shape)}) from byte {start:,}"
            for name, shape, dtype, *_, start in inputs
        )
    text = f"the model's own {port['dtype']} {dimensions(port['shape'])} tensor"
    if frames["pixels"]:
        return f"{text}. For a camera's pixels, {seen}, add --camera {frames['pixels']}"
    return text


def _ending(name: str) -> str:
    """Exporters' names are long paths that differ near the end."""
    return name if len(name) <= _NAME_COLUMNS else "..." + name[3 - _NAME_COLUMNS :]


LAYER_HEADINGS = ("Layer", "Name", "Op", "Shape", "Rows", "Weights", "MACs")


def layer_cells(layer: LayerReport) -> tuple[str, ...]:
    """The cells that follow a layer's number and name."""
    figures = (f"{layer['weight_bytes']:,}", f"{layer['macs']:,}")
    return layer["op"], dimensions(layer["shape"]), rows_kept(layer), *figures


def layer_table(report: Report) -> RenderableType:
    layers = table(*LAYER_HEADINGS, text_columns=3)
    for column in layers.columns[2:]:
        column.no_wrap = True
    last_of_segment = {segment["last"] for segment in report["segments"]}
    for index, layer in enumerate(report["layers"]):
        cells = (str(layer["number"]), _ending(layer["name"]), *layer_cells(layer))
        layers.add_row(*cells, end_section=index in last_of_segment)
    return layers


def ram_map(report: Report) -> RenderableType:
    """One line per segment: where its rings lie in the arena, and what else it holds."""
    arena = report["span"]
    rows = table("Layers", f"Arena, 0 to {arena:,}", "In use", text_columns=2)
    for segment in report["segments"]:
        first, last = (report["layers"][segment[end]]["number"] for end in ("first", "last"))
        cells = [(".", "dim")] * _MAP_COLUMNS
        for part, _, offset, size in sorted(segment["extents"], key=lambda extent: extent[3]):
            start, stop = (round(edge * _MAP_COLUMNS / arena) for edge in (offset, offset + size))
            cells[start:stop] = [_PARTS.get(part, _PARTS["other"])] * (stop - start)
        span = f"{first}-{last}" if last != first else str(first)
        rows.add_row(span, Text.assemble(*cells), f"{segment['bytes']:,}")
    legend = Text.assemble(
        _PARTS["page"], " pages  ", _PARTS["band"], " bands  ",
        _PARTS["other"], " weights, scratch and counters",
    )  # fmt: skip
    return Group(rows, legend)
