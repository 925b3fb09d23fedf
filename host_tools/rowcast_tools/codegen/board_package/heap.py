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
from rowcast.nibbles import BLOCK_BYTES
from rowcast.opening import describe, may_take_arena_last

from ...ir.layer import aligned
from ...ir.report import Listening
from ...targets import mpy
from .build import CORE_MODULES, compiled_module, is_wide

ESP32_ARCHITECTURES = ("xtensawin", "rv32imc")  # A profile cannot tell a C3 from an RP2350.

# The network itself, its open file, and the names that the loader leaves behind.
_OBJECT_WORDS = 580
_STEP_WORDS = 1450  # An import needs a whole block for its file, which the gaps may not offer.
_GAP_WORDS = 500  # Small gaps stay between what is kept, even when the arena is allocated last.
_OPENING_WORDS = 1350  # what the first step takes, which then lies where the arena will be
_FINISHING_WORDS = 600  # the same for the last step, besides its buffer for the largest read
_LISTENER_WORDS = 160
_XTENSA_WORDS = 768  # An ESP32 also imports what finds its executable RAM and its flash blocks.
_WARP_WORDS = 600  # Its modules are large, and are imported while a step is in RAM.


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
        return self._runtime("lending") + _STEP_WORDS * self._word

    def _runtime(self, *names: str) -> int:
        return self.modules(compiled_module(name, self.architecture) for name in names)

    def modules(self, files: Iterable[bytes]) -> int:
        modules = [mpy.parse(data) for data in files]
        names = {name for module in modules for name in module.names if name}
        interned = sum(len(name) + 1 + 2 * self._word for name in names)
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
        views = sum(self._value([0.0] * len(manifest[key])) for key in ("windows", "frame_rows"))
        if "state" in manifest:
            tables = tables.ljust(manifest["state"][layout.STATE_STOP])
        sections = self._value(tables) + self._value(labels)
        if manifest["windows"]:
            count = sum(size > 0 for _, size in reads(tables, manifest["windows"]))
            sections += 4 * self._word + self._blocks(4 * (layout.CHECKS_DIGESTS + count + 1))
        described = SimpleNamespace()
        describe(described, manifest)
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
        return sum(map(self._blocks, manifest["pieces"])) + views + sections + objects

    def _listener(self, manifest: Mapping[str, Any]) -> int:
        """A listener keeps its module, a frame, and each word's label and latest scores."""
        if "listener" not in manifest:
            return 0
        given = Listening(*manifest["listener"])
        scores = bytes(len(given.words) * (given.mean_ms // given.hop_ms + 12 * self._word))
        buffers = sum(map(self._value, (bytes(manifest["frame_bytes"]), scores)))
        code = self._runtime("listening", *CORE_MODULES) - self.core
        return code + buffers + _LISTENER_WORDS * self._word

    def loading(self, manifest: Mapping[str, Any]) -> int:
        """What `load` borrows. A listener comes last, and takes the place of most of that."""
        borrowed = self._borrowed(manifest)
        if "listener" not in manifest:
            return borrowed
        return max(borrowed - self._listener(manifest), _GAP_WORDS * self._word)

    def _borrowed(self, manifest: Mapping[str, Any]) -> int:
        """The steps leave gaps that nothing fills, and some cannot use the arena's place."""
        parsed = self._value([*manifest.values()])
        if may_take_arena_last(manifest) and self.architecture not in ESP32_ARCHITECTURES:
            read = max((size for _, size in manifest["windows"]), default=0)
            step = max(_OPENING_WORDS * self._word, _FINISHING_WORDS * self._word + read)
            return _GAP_WORDS * self._word + parsed + max(0, step - manifest["arena"])
        words = _STEP_WORDS + _WARP_WORDS * ("warp" in manifest)
        words += _XTENSA_WORDS * (self.architecture == "xtensawin")
        return words * self._word + parsed
