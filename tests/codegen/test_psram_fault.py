"""Running code never meets either trigger of the early ESP32's PSRAM fault.

The compiler reasons about regions. This watches the real addresses instead.
"""

from collections import deque
from contextlib import nullcontext
from dataclasses import replace

import pytest

from rowcast_tools import load_board
from rowcast_tools.codegen.native.backend import NativeBackend, Style
from rowcast_tools.compiler import pipeline as compiler
from rowcast_tools.emulator import processor
from rowcast_tools.emulator.core import Fault
from rowcast_tools.emulator.xtensa_core import XtensaCore
from support.bundles import assert_outputs_match, build
from support.random_layers import conv, image
from support.random_models import inputs_for, random_model


class WatchedCore(XtensaCore):
    def __init__(self, base, isa):
        super().__init__(base, isa)
        self._names["watch"] = self.note_access
        self.recent = deque(maxlen=4)  # the bytes that each of the last instructions stored
        self.narrow = {}  # the size of the store to each byte, since the last barrier

    def _source(self, run):
        lines = []
        for each in run:
            on_stack = each.fields.get("a") == 1
            kind = "" if on_stack else each.name
            reached = "at" if kind.startswith(("load", "store")) else 0
            lines += [super()._source([each]), f"watch({kind!r}, {reached})\n"]
        return "".join(lines)

    def _function(self, source, result):
        # A branch takes a place in the pipeline too, but the end of a loop does not.
        return super()._function(source + "watch('', 0)\n" * ("rounds" not in source), result)

    def note_access(self, name, at):
        size = next((int(letter) for letter in name if letter.isdigit()), 4)
        cells = set(range(at, at + size))
        if name == "barrier":
            self.recent.clear()
            self.narrow.clear()
        elif name.startswith("store"):
            self.narrow |= dict.fromkeys(cells, size)
        elif name.startswith("load"):
            is_wider = any(self.narrow.get(cell, 4) < size for cell in cells)
            if is_wider or any(cells & stored for stored in self.recent):
                raise Fault("the PSRAM fault could strike")
        self.recent.append(cells if name.startswith("store") else set())


def run(folder, monkeypatch, model, core, style, **options):
    monkeypatch.setattr(processor, "XtensaCore", WatchedCore)
    monkeypatch.setattr(compiler, "backends_for", lambda *_: [NativeBackend(core, style)])
    board = replace(load_board("esp32"), core=core, heap_bytes=1 << 22)
    bundle = build(folder, model, board=board, **options)
    assert_outputs_match(bundle, model, inputs_for(model)[:1])


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs(tmp_path, monkeypatch, seed):
    core, style = ("xtensa-esp32", "xtensa")[seed // 8], list(Style)[seed % len(Style)]
    run(tmp_path, monkeypatch, random_model(seed), core, style, ram="min")


@pytest.mark.parametrize("core", ["xtensa-esp32", "xtensa-esp32s2"])
def test_the_watch_catches_code_without_barriers(tmp_path, monkeypatch, core):
    model = conv(conv(image(3, 5, 3), 4, 3), 4, 1).to_bytes()
    with nullcontext() if core == "xtensa-esp32" else pytest.raises(Fault, match="PSRAM"):
        run(tmp_path, monkeypatch, model, core, Style.SPECIALISED)
