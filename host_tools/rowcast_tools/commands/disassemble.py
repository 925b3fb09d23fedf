"""Shows a layer's machine code."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from rowcast import layout
from rowcast.bundle import Bundle

from ..bundle import nibbles
from ..bundle.container import open_bundle
from ..errors import RowcastError
from ..ir.layer import aligned
from ..targets import mpy
from ..targets.cores import CORES, native_core
from ..targets.isa import xtensa
from ..targets.timings import TIMINGS


def disassemble_layer(bundle: str | Path, layer: int) -> list[str]:
    """One line per instruction of the routine that runs the layer, numbered as `inspect` has it."""
    opened = open_bundle(bundle)
    code = opened.report.get("code")
    if not code:
        raise RowcastError(f"{bundle} has no code of its own. Compile it with --kernels native.")
    numbers = [each["number"] for each in opened.report["layers"]]
    routine_name = code["layers"][numbers.index(layer)] if layer in numbers else ""
    if not routine_name:
        raise RowcastError(f"Layer {layer} has no code. Choose 1 to {max(numbers)}.")
    start, size = code["routines"][routine_name]
    sections = Bundle(opened.path.read_bytes())
    if "resident" in code:
        image = sections.section(
            layout.SECTION_TABLES if code["resident"] else layout.SECTION_WEIGHTS
        )
        if [nibbles.HOOK] in opened.manifest["hooks"] and not code["resident"]:
            image = nibbles.widened(bytes(image), opened.manifest.get("held", 0))
    else:
        image = mpy.parse(bytes(sections.section(layout.SECTION_CODE))).viper.body
    routine = bytes(image[start : start + size])
    return [f"{address:5x}  {text}" for address, text in _instructions(routine, opened.board.core)]


def _instructions(code: bytes, core: str) -> Iterator[tuple[int, str]]:
    if timings := CORES[core].timings:
        for address, _, name, operands in TIMINGS[timings].disassembler().disasm_lite(code, 0):
            yield address, f"{name} {operands}"
        return
    address, isa = 0, native_core(core).isa
    assert isinstance(isa, xtensa.Xtensa)
    while address < len(code) and (found := xtensa.decode(code[address:][:4], address, isa)):
        yield address, found.text
        address += found.size
        # A folded layer has several routines, and zeros fill the last word of each.
        if found.name == "return" and not any(code[address : aligned(address)]):
            address = aligned(address)
