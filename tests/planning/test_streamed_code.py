"""Machine code is planned, checked and installed a block at a time."""

import struct
import sys
from dataclasses import replace

import pytest
import unicorn

import rowcast
from rowcast import code_buffer, layout
from rowcast.bundle import Bundle
from rowcast_tools import load_board
from rowcast_tools.bundle.checker import check
from rowcast_tools.bundle.records import UnsafePlan
from rowcast_tools.bundle.tables import pack_tables
from rowcast_tools.codegen.native.backend import NativeBackend, Style
from rowcast_tools.codegen.native.entry import barrier, sequencer_code
from rowcast_tools.emulator.engine import EmulatedEngine
from rowcast_tools.emulator.processor import Processor
from rowcast_tools.frontend.tflite import import_tflite
from rowcast_tools.planning import CodeBlock, Planner, Read, Rules, routes_of
from rowcast_tools.targets import mpy
from rowcast_tools.targets.cores import CORES, native_core
from rowcast_tools.targets.timings import TIMINGS
from support import corpus
from support.bundles import assert_outputs_match, build
from support.random_layers import conv, dense, depthwise, image
from support.random_models import inputs_for

MODEL = dense(conv(depthwise(conv(image(8, 8, 2), 8)), 16, stride=2), 10).to_bytes()


@pytest.mark.parametrize("weights", ["file", "mapped"])
def test_the_least_ram_holds_only_some_code_and_ample_ram_all(tmp_path, weights):
    for ram, resident in (("min", False), (100_000, True)):
        bundle = build(tmp_path, MODEL, ram=ram, weights=weights, method="page")
        code = bundle.report["code"]
        assert code["resident"] == resident and code["style"] != "plain"
        assert (bundle.manifest["native"]["code_bytes"] == code["bytes"]) == resident
        assert_outputs_match(bundle, MODEL, inputs_for(MODEL)[:2])


def without_second(kind, test=lambda step: True):
    def spoil(plan):
        at = [n for n, step in enumerate(plan.steps) if isinstance(step, kind) and test(step)][1]
        return replace(plan, steps=plan.steps[:at] + plan.steps[at + 1 :])

    return spoil


def moved(plan, **changes):
    *others, last = plan.placements
    return replace(plan, placements=(*others, replace(last, **changes)))


@pytest.mark.parametrize(
    ("problem", "spoil"),
    [
        ("without its code", without_second(CodeBlock)),
        ("has not been read", without_second(Read, lambda read: read.is_code)),
        ("without its code", lambda plan: moved(plan, routine=4)),
        ("without its code", lambda plan: moved(plan, ring=plan.code_blocks[-1].offset)),
    ],
)
def test_the_checker_refuses_a_call_that_misses_its_code(problem, spoil):
    graph = import_tflite(MODEL).graph
    layers = NativeBackend("cortex-m0plus", Style.TRANSFORMED).lower(graph)
    plan = Planner(routes_of(graph, Rules(method="page")), layers).smallest
    check(graph, layers, pack_tables(graph, layers, plan), plan.pieces)
    with pytest.raises(UnsafePlan, match=problem):
        check(graph, layers, pack_tables(graph, layers, spoil(plan)), plan.pieces)


def test_changed_code_is_refused_before_it_runs(tmp_path):
    bundle = build(tmp_path, MODEL, ram="min")
    start = Bundle(bundle.path.read_bytes()).locate(layout.SECTION_WEIGHTS)[0]
    offset, size = bundle.report["code"]["routines"][bundle.report["code"]["layers"][1]]
    with rowcast.load(bundle.path) as net, open(bundle.path, "r+b", buffering=0) as file:
        file.seek(start + offset)
        file.write(b"\xff" * size)
        net.file = file  # It has no buffer that could still hold the old code.
        with pytest.raises(rowcast.Error, match="changed"):
            net.run(inputs_for(MODEL)[0])


class Interrupted(EmulatedEngine):
    """Another network fills the code buffer between any two slices."""

    def advance(self, arena):
        word = self._cpu.read(self._arena_at + 4 * layout.CONTROL_CODE_BUFFER, 4)
        self._cpu.write(*struct.unpack("<I", word), b"\xff" * 64)
        return super().advance(arena)


def test_a_block_is_copied_again_after_another_network_used_the_buffer(tmp_path):
    bundle, tensor = build(tmp_path, MODEL, board="esp32s3", method="page"), inputs_for(MODEL)[0]
    assert bundle.report["code"]["resident"]
    answers, copies = [], []
    for kind in (EmulatedEngine, Interrupted):
        engine = kind(Bundle(bundle.path.read_bytes()), bundle.manifest, bundle.board.core)
        with rowcast.load(bundle.path, engine=lambda *_, engine=engine: engine) as net:
            net.run(tensor)
            answers.append(net.raw().tobytes())
        copies.append(engine.tally.sequencer)
    assert answers[0] == answers[1] and copies[0] < copies[1]


@pytest.mark.parametrize(
    ("core", "expected"), [("cortex-m0plus", ["dsb", "isb"]), ("rv32imc", ["fence.i"])]
)
def test_capstone_reads_the_barriers(core, expected):
    code = barrier(native_core(core).isa)
    names = [each[2] for each in TIMINGS[CORES[core].timings].disassembler().disasm_lite(code, 0)]
    assert [name for name in names if name in expected] == expected


@pytest.mark.parametrize("has_caches", [False, True])
def test_caches_are_emptied_only_where_they_are_on(has_caches):
    cpu, (code, starts), written = (
        Processor("cortex-m7", 1 << 29, False, False),
        sequencer_code("armv7emdp"),
        [],
    )
    cpu.core.map(0xE000E000, 4096, True, False)
    cpu.write(0xE000ED14, struct.pack("<I", 0x200 | has_caches * 3 << 16))
    cpu.core._cpu.hook_add(
        unicorn.UC_HOOK_MEM_WRITE,
        lambda _cpu, _kind, at, _size, value, _data: written.append((at, value)),
        begin=0xE000E000,
        end=0xE000EFFF,
    )
    cpu.call(cpu.load_code(code) + starts["synchronise"], 0x2400001C, 40)
    cleaned = [(0xE000EF68, 0x24000000 + 32 * line) for line in range(3)]
    assert written == [*cleaned, (0xE000EF50, 0)] * has_caches


@pytest.mark.parametrize("core", ["xtensa", "rv32imc"])
def test_the_code_buffer_is_a_sound_module(monkeypatch, core):
    architecture = replace(load_board("pico"), core=core).architecture
    model = mpy.cross_compile("@micropython.viper\ndef run():\n    pass\n", "b", architecture)
    version = int.from_bytes(model[1:3], "little")
    monkeypatch.setattr(sys.implementation, "_mpy", version, raising=False)
    head = code_buffer.head_of(5120)
    assert head.startswith(model[: mpy.parse(model).viper.extent.start])
    assert mpy.parse(head + bytes(6000)).viper.body == bytes(5120)


def test_a_default_plan_streams_code_that_would_add_much_ram_for_little_speed(tmp_path):
    model = corpus.model_path("mlperf_vww_int8").read_bytes()
    report = build(tmp_path, model, board="esp32").report
    assert not report["code"]["resident"] and report["ram"]["code"] < 20_000
