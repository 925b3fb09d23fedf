"""A model of the heap that a loaded network takes, runtime included.

It adds up what MicroPython's loader allocates for each part, in whole blocks. The constants for
objects were fitted to real firmware, and lean high.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from rowcast import layout
from rowcast.finishing import reads
from rowcast.linking import describe
from rowcast.nibbles import BLOCK_BYTES

from ...ir.layer import aligned
from ...ir.report import Listening
from ...targets import mpy
from .build import CORE_MODULES, compiled_module, is_wide

ESP32_ARCHITECTURES = ("xtensawin", "rv32imc")  # A profile cannot tell a C3 from an RP2350.

# The network itself, its open file, and the names that the loader leaves behind.
_OBJECT_WORDS = 580
# The board's table of names grows by doubling. The objects allow for one doubling, and a second
# can come if the modules that stay imported have more names than these.
_NAMES_IN_A_DOUBLING = 110
_DOUBLING_WORDS = 244
_GAP_WORDS = 1024  # Gaps stay between what is kept, mostly where an import had its file.
_OPENING_WORDS = 650  # what that step takes, which then lies where the arena will be
_STEP_WORDS = 380  # what a step takes besides the gaps, if it cannot use the arena's place
_XTENSA_WORDS = 768  # An ESP32 also imports what finds its executable RAM and its flash blocks.
_WARP_WORDS = 200  # Its modules are large, and are imported while a step is in RAM.


@dataclass(frozen=True)
class Heap:
    architecture: str

    @property
    def _word(self) -> int:
        return 8 if is_wide(self.architecture) else 4

    def _blocks(self, size: int) -> int:
        return aligned(size, 4 * self._word)

    @property
    def core(self) -> int:
        """What `import rowcast` takes."""
        return self._runtime(*CORE_MODULES)

    @property
    def lending(self) -> int:
        """What `load` borrows besides, when the caller's arena leaves its steps no place."""
        return self._runtime("lending") + (_STEP_WORDS + _OPENING_WORDS) * self._word

    def _runtime(self, *names: str) -> int:
        return self.modules(compiled_module(name, self.architecture) for name in names)

    def modules(self, files: Iterable[bytes]) -> int:
        modules = [mpy.parse(data) for data in files]
        names = {name for module in modules for name in module.names if name}
        slots = 2 * min(len(names), _NAMES_IN_A_DOUBLING)
        slots += max(_DOUBLING_WORDS, 2 * len(names) - slots) * (len(names) > _NAMES_IN_A_DOUBLING)
        interned = sum(len(name) + 1 for name in names) + slots * self._word
        return interned + sum(map(self._module, modules))

    def _module(self, module: mpy.Module) -> int:
        tables = self._blocks(2 * len(module.names) + self._word * len(module.constants))
        code = sum(self._body(each) + 12 * self._word for each in module.code.walk())
        return 32 * self._word + tables + code + sum(map(self._value, module.constants))

    def _body(self, code: mpy.Code) -> int:
        """The unix port maps machine code elsewhere. An ESP32's comes from RAM that it shares."""
        return 0 if code.is_viper and is_wide(self.architecture) else self._blocks(len(code.body))

    def _value(self, value: object) -> int:
        if isinstance(value, (bytes, str)):
            return 4 * self._word + self._blocks(len(value) + 1)
        if isinstance(value, (tuple, list)):
            slots = 4 << max(0, (len(value) - 1).bit_length() - 2)
            return 4 * self._word + self._blocks(self._word * slots) + sum(map(self._value, value))
        return 4 * self._word if isinstance(value, float) else 0

    def network(self, manifest: Mapping[str, Any], tables: bytes, labels: bytes) -> int:
        """Everything that `load` allocates, given the sections that stay in RAM."""
        if "state" in manifest:
            tables = tables.ljust(manifest["state"][layout.STATE_STOP])
        sections = self._value(tables) + self._value(labels)
        if manifest["windows"]:
            count = sum(size > 0 for _, size in reads(tables, manifest["windows"]))
            sections += 4 * self._word + self._blocks(4 * (layout.CHECKS_DIGESTS + count + 1))
        described = SimpleNamespace()
        # Each extent becomes a view, which is as large as a float.
        views = {key: [0.0] * len(manifest[key]) for key in ("windows", "frame_rows")}
        describe(described, {**manifest, **views})
        objects = _OBJECT_WORDS * self._word + sum(map(self._value, vars(described).values()))
        if hasattr(described, "hop_rows"):  # A Feeder keeps the rows of a whole frame.
            objects += self._blocks(manifest["frame_bytes"]) + 32 * self._word
        objects += self._listener(manifest)
        for name, *_ in manifest["hooks"]:
            if name == "second_core":  # The worker's stack and thread, and the mailbox.
                objects += layout.WORKER_STACK_BYTES + 96 * self._word
            if name == "nibbles":
                objects += self._value(bytes(BLOCK_BYTES))
        if manifest["hooks"] or manifest["taps"]:
            objects += 64 * self._word * len(manifest["hooks"]) + self._value(
                [*manifest["taps"]] * 2
            )
            objects += self._value(manifest["hooks"]) + 8 * self._word * len(manifest["pieces"])
        return sum(map(self._blocks, manifest["pieces"])) + sections + objects

    def _listener(self, manifest: Mapping[str, Any]) -> int:
        """A listener keeps a frame, and each word's label and latest scores."""
        if "listener" not in manifest:
            return 0
        given = Listening(*manifest["listener"])
        scores = bytes(len(given.words) * (given.mean_ms // given.hop_ms + 12 * self._word))
        return sum(map(self._value, (bytes(manifest["frame_bytes"]), scores)))

    def loading(self, manifest: Mapping[str, Any]) -> int:
        """What `load` borrows: gaps that nothing fills, and steps that the arena cannot hold."""
        if manifest["hooks"] or self.architecture in ESP32_ARCHITECTURES:
            words = _STEP_WORDS + _WARP_WORDS * ("warp" in manifest)
            words += _XTENSA_WORDS * (self.architecture == "xtensawin")
            return (_GAP_WORDS + words) * self._word
        read = max((size for _, size in manifest["windows"]), default=0)
        step = max(_OPENING_WORDS * self._word, layout.FINISHING_WORDS * self._word + read)
        # A listener's frame comes last, and takes the place of some of this.
        last: int = manifest["frame_bytes"] * ("listener" in manifest)
        beyond: int = max(0, step - manifest["arena"])
        return _GAP_WORDS * self._word + beyond - last
