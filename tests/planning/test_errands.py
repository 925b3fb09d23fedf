"""The worker decodes a JPEG's next blocks while other layers run, and disturbs none of them."""

import io
from dataclasses import replace

import numpy as np
import pytest

import rowcast
from rowcast import layout
from rowcast_tools import Options, profile_bundle
from rowcast_tools.bundle.checker import check
from rowcast_tools.bundle.records import UnsafePlan
from rowcast_tools.bundle.tables import pack_tables
from rowcast_tools.bundle.unrolling import steps_of
from rowcast_tools.codegen.native.backend import NativeBackend, Style
from rowcast_tools.commands.board_timing import _pausing_tables
from rowcast_tools.frontend.tflite import import_tflite
from rowcast_tools.ir.ops.jpeg import DecodeJpeg
from rowcast_tools.ir.program import Program
from rowcast_tools.passes.camera.attaching import attach_camera
from rowcast_tools.planning import Errand, Move, Planner, Read, Rules, routes_of
from support.bundles import build
from support.jpegs import encoded, scene
from support.racing import RacingEngine
from support.random_layers import conv, image

MODEL = conv(conv(image(24, 24, 3), 8), 4, stride=2).to_bytes()
CAMERA = {"camera": "jpeg:64x64", "pixel_range": "0,1"}


class ErrandEngine(RacingEngine):
    """Notes the arena offsets that errands change."""

    def __init__(self, bundle, manifest):
        super().__init__(bundle, manifest)
        self.changed, self._before = set(), None
        self._cpu.core.watch(self._program._entries["start_errand"], self._at_errand)

    def _bytes(self):
        return np.frombuffer(self._cpu.read(self._arena_at, self._size), np.uint8)

    def _at_errand(self):
        self._before = self._bytes()

    def _at_advance(self):
        super()._at_advance()
        if self._before is not None:
            self.changed.update(np.flatnonzero(self._before != self._bytes()).tolist())
            self._before = None


@pytest.mark.parametrize(
    "options", [{}, {"board": "pico2-riscv", "camera": "jpeg:32x44", "crop": "3,5,26,36"}]
)
def test_errands_change_only_the_decoders_scratch_and_no_result(tmp_path, options):
    options, engines = CAMERA | options | {"method": "band"}, []
    picture = scene(*map(int, options["camera"][5:].split("x")))
    frames = [encoded(picture), encoded(picture, "4:2:0", restart_marker_blocks=1)]
    with rowcast.load(build(tmp_path, MODEL, **options).path) as net:
        expected = [(net.run(frame), bytes(net.raw()))[1] for frame in frames]

    def engine(*arguments):
        engines.append(ErrandEngine(*arguments))
        return engines[0]

    bundle = build(tmp_path, MODEL, cores=2, **options)
    with rowcast.load(bundle.path, engine=engine) as net:
        for frame, wanted in zip(frames, expected, strict=True):
            with pytest.raises(rowcast.Error):
                net.run(frame[:-150])
            for source in (frame, io.BytesIO(frame)):
                net.run(source)
                assert bytes(net.raw()) == wanted
    extents = bundle.report["segments"][0]["extents"]
    ((start, size),) = [each[2:] for each in extents if tuple(each[:2]) == ("scratch", 1)]
    assert len(engines[0].changed) > 2 * layout.ERRAND_RECORD_BYTES
    assert engines[0].changed <= set(range(start, start + size))


def test_errands_save_time_and_bench_leaves_them_out(tmp_path, monkeypatch):
    bundle = build(tmp_path, MODEL, cores=2, method="band", **CAMERA)
    shared = profile_bundle(bundle.path)
    steps = [step[:2] for step in steps_of(_pausing_tables(bundle)[0])]
    assert (layout.STEP_ACT, layout.ACTION_ERRAND) not in steps
    monkeypatch.setattr(DecodeJpeg, "bursts", lambda self, result: None)
    serial = profile_bundle(build(tmp_path, MODEL, cores=2, method="band", **CAMERA).path)
    decoding = serial["layers"][0]["cycles"]
    assert decoding / 8 < serial["cycles"] - shared["cycles"] < decoding
    assert max(shared["core_cycles"]) <= shared["cycles"]


@pytest.fixture(scope="module")
def planned():
    graph = attach_camera(Program(import_tflite(MODEL).graph), Options(**CAMERA)).graph
    layers = NativeBackend("cortex-m0plus", Style.SPECIALISED).lower(graph)
    rules = Rules(method="band", cores=2, pairs_rows=True, buffered=True)
    plan = Planner(routes_of(graph, rules), layers).smallest
    check(graph, layers, pack_tables(graph, layers, plan), plan.pieces)
    return graph, layers, plan


def inserted(plan, after, step):
    at = plan.steps.index(after) + 1
    return replace(plan, steps=(*plan.steps[:at], step, *plan.steps[at:]))


def no_wait(plan):
    return replace(plan, steps=tuple(step for step in plan.steps if step != Errand.WAIT))


def weights_read_again(plan):
    start = plan.placements[1].weights
    again = next(x for x in plan.steps if isinstance(x, Read) and x.offset == start)
    return inserted(plan, Errand.START, again)


def ring_on_the_record(plan):
    (scratch,) = (x for x in plan.segments[0].extents if (x.kind, x.node) == ("scratch", 1))
    placements = [*plan.placements]
    placements[2] = replace(placements[2], ring=scratch.offset + scratch.size - 4)
    return replace(plan, placements=tuple(placements))


def scalers_errand(plan):
    steps = [step for step in plan.steps if not isinstance(step, Errand)]
    steps.insert(steps.index(2) + 2, Errand.START)
    return replace(plan, steps=tuple(steps))


def page_moved(plan):
    start = plan.placements[-1].ring
    return inserted(plan, Errand.START, Move(start + 4, start, 4))


@pytest.mark.parametrize(
    ("problem", "spoil"),
    [
        ("the cores race in camera/jpeg", no_wait),
        ("the cores race in camera/jpeg", weights_read_again),
        ("the cores race in camera/jpeg", ring_on_the_record),
        ("cannot have an errand", scalers_errand),
        ("bytes move", page_moved),
        ("out of place", lambda plan: inserted(plan, Errand.WAIT, Errand.START)),
    ],
)
def test_the_checker_refuses_a_bad_errand(planned, problem, spoil):
    graph, layers, plan = planned
    with pytest.raises(UnsafePlan, match=problem):
        check(graph, layers, pack_tables(graph, layers, spoil(plan)), plan.pieces)
