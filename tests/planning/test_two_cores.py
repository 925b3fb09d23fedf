"""Two cores share a frame without a race, and the second is borrowed and given back."""

import sys
from dataclasses import replace
from itertools import count, pairwise
from types import SimpleNamespace

import pytest

import rowcast
from rowcast import layout, second_core
from rowcast.bundle import Bundle
from rowcast.finishing import reads
from rowcast_tools import RowcastError, profile_bundle
from rowcast_tools.bundle.checker import check
from rowcast_tools.bundle.records import UnsafePlan
from rowcast_tools.bundle.tables import pack_tables
from rowcast_tools.bundle.unrolling import steps_of
from rowcast_tools.codegen.native.backend import NativeBackend, Style
from rowcast_tools.commands.board_timing import _pausing_tables
from rowcast_tools.frontend.tflite import import_tflite
from rowcast_tools.planning import Pair, Part, Planner, Read, Rules, routes_of
from rowcast_tools.reports.bundles import facts
from support.bundles import assert_outputs_match, build
from support.racing import RacingEngine
from support.random_layers import conv, dense, depthwise, image
from support.random_models import inputs_for

MODEL = dense(conv(depthwise(conv(image(9, 12, 4), 16)), 32, stride=2), 40).to_bytes()
DENSE = dense(dense(image(1, 1, 256), 192), 32).to_bytes()  # Much of its time goes on reads.


def raw_outputs(path, engine=None):
    with rowcast.load(path, engine=engine) as net:
        net.run(bytes(index * 37 % 251 for index in range(net.frame_bytes)))
        return net.raw()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ram": "min"},
        {"method": "page", "arena": "min", "board": "pico2"},
        {"method": "band", "board": "pico2-riscv"},
        {"call_ms": 1},
        {"rings": ("4",)},
        {"pieces": "16K"},
    ],
)
def test_pairs_give_the_answer_of_one_core(tmp_path, options):
    expected = raw_outputs(build(tmp_path, MODEL).path)
    bundle, engines = build(tmp_path, MODEL, cores=2, **options), []
    assert_outputs_match(bundle, MODEL, inputs_for(MODEL)[:1])

    def engine(*arguments):
        engines.append(RacingEngine(*arguments))
        return engines[0]

    assert raw_outputs(bundle.path, engine) == expected
    assert engines[0].pairs > 4


def test_both_cores_warp_from_one_copy_of_the_frame(tmp_path):
    camera = {"camera": "rgb565be:40x30", "warp": True, "pixel_range": "0,1"}
    model = conv(image(24, 24, 3), 2, 1).to_bytes()
    one = build(tmp_path, model, **camera)
    expected, alone = raw_outputs(one.path), profile_bundle(one.path)["cycles"]
    two = build(tmp_path, model, cores=2, **camera)
    assert raw_outputs(two.path, RacingEngine) == expected
    assert profile_bundle(two.path)["cycles"] < 0.7 * alone


def test_the_profile_and_the_summary_say_what_the_second_core_gains(tmp_path):
    one = build(tmp_path, MODEL)
    assert "--cores 2" in facts("net", one.report)["Cores"]
    assert not one.manifest["hooks"]
    alone = profile_bundle(one.path)
    assert alone["core_cycles"] == [alone["cycles"]]
    two = build(tmp_path, MODEL, cores=2)
    shared = profile_bundle(two.path)
    assert max(shared["core_cycles"]) <= shared["cycles"] < 0.75 * alone["cycles"]
    assert two.report["ram"]["tables"] > one.report["ram"]["tables"] + layout.WORKER_STACK_BYTES


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cores": 3}, "Give 1 or 2"),
        ({"cores": 2, "board": "esp32c3"}, "RP2040 or RP2350"),
        ({"cores": 2, "kernels": "viper"}, "only native code"),
    ],
)
def test_a_second_core_that_cannot_be_had_is_refused(tmp_path, options, words):
    with pytest.raises(RowcastError, match=words):
        build(tmp_path, MODEL, **options)


def with_steps(plan, at, removed, *added):
    return replace(plan, steps=(*plan.steps[:at], *added, *plan.steps[at + removed :]))


def one_row_ring(plan):
    node = plan.steps[plan.steps.index(Pair()) + 1]
    placements = [*plan.placements]
    placements[node] = replace(placements[node], ring_rows=1)
    return replace(plan, placements=tuple(placements))


def pair_shifted(plan):
    """The second row of one layer now runs beside the next layer's first."""
    steps = plan.steps
    starts = (n for n, step in enumerate(steps) if step == Pair() == steps[n + 3])
    at = next(n for n in starts if steps[n + 1] != steps[n + 4])
    first, second, _, following = plan.steps[at + 1 : at + 5]
    return with_steps(plan, at, 5, first, Pair(), second, following)


def last_part_paired(plan):
    at = max(n for n, step in enumerate(plan.steps) if isinstance(step, Part))
    return with_steps(plan, at, 0, Pair())


@pytest.fixture(scope="module")
def planned():
    graph = import_tflite(MODEL).graph
    layers = NativeBackend("cortex-m0plus", Style.TRANSFORMED).lower(graph)
    rules = Rules(method="band", cores=2, pairs_rows=True, buffered=True)
    plan = Planner(routes_of(graph, rules), layers).smallest
    check(graph, layers, pack_tables(graph, layers, plan), plan.pieces)
    return graph, layers, plan


@pytest.mark.parametrize(
    ("problem", "spoil"),
    [
        ("the cores race", one_row_ring),
        ("mixes two layers", pair_shifted),
        ("no second call", last_part_paired),
        ("cannot run on two", lambda plan: replace(plan, rules=replace(plan.rules, cores=1))),
    ],
)
def test_the_checker_refuses_a_bad_pair(planned, problem, spoil):
    graph, layers, plan = planned
    with pytest.raises(UnsafePlan, match=problem):
        check(graph, layers, pack_tables(graph, layers, spoil(plan)), plan.pieces)


def test_the_checker_and_the_emulator_both_see_a_shared_scratch(tmp_path, monkeypatch):
    monkeypatch.setattr("rowcast_tools.bundle.structure._second_scratch", lambda *_: 0)
    with pytest.raises(UnsafePlan, match="the cores race"):
        build(tmp_path, MODEL, cores=2)
    monkeypatch.setattr("rowcast_tools.bundle.checker.races", lambda first, second: False)
    with pytest.raises(AssertionError, match="both calls wrote"):
        raw_outputs(build(tmp_path, MODEL, cores=2).path, RacingEngine)


def paired_reads(plan):
    """Where reads lie between two parts."""
    pairs = enumerate(pairwise(plan.steps), 1)
    return [
        at
        for at, (a, b) in pairs
        if isinstance(a, Part) and isinstance(b, Read) and Pair() in plan.steps[at - 3 : at]
    ]


def test_reads_overlap_the_second_cores_work(tmp_path, monkeypatch):
    bundle = build(tmp_path, DENSE, cores=2)
    assert_outputs_match(bundle, DENSE, inputs_for(DENSE)[:1])
    overlapped = profile_bundle(bundle.path)
    monkeypatch.setattr("rowcast_tools.planning.overlapping._LEAST_SAVING", 1 << 30)
    serial = profile_bundle(build(tmp_path, DENSE, cores=2).path)
    assert overlapped["cycles"] < serial["cycles"] - serial["read_cycles"] / 16


def read_too_late(plan, at):
    """The second part of the pair runs before the read."""
    end = next(n for n in range(at, len(plan.steps)) if isinstance(plan.steps[n], Part))
    last = max(n for n, step in enumerate(plan.steps) if isinstance(step, Part))
    return replace(
        plan,
        steps=(
            *plan.steps[:at],
            *plan.steps[end : last + 1],
            *plan.steps[at:end],
            *plan.steps[last + 1 :],
        ),
    )


def read_under_the_worker(plan, at):
    """It reads the worker's weights again, which leaves them right in the end."""
    node = next(step for step in plan.steps[at::-1] if isinstance(step, int))
    start = plan.placements[node].weights
    again = next(x for x in plan.steps[at::-1] if isinstance(x, Read) and x.offset == start)
    return with_steps(plan, at, 0, again)


@pytest.mark.parametrize(
    ("problem", "spoil"),
    [("without its weights", read_too_late), ("the cores race", read_under_the_worker)],
)
def test_the_checker_refuses_a_bad_read_within_a_pair(planned, problem, spoil):
    graph, layers, plan = planned
    spoilt = spoil(plan, paired_reads(plan)[-1])
    with pytest.raises(UnsafePlan, match=problem):
        check(graph, layers, pack_tables(graph, layers, spoilt), plan.pieces)


def test_a_frame_may_pause_or_be_dropped_within_a_pair(tmp_path):
    path = build(tmp_path, DENSE, cores=2).path
    with rowcast.load(path) as net:
        frame = bytes(index * 37 % 251 for index in range(net.frame_bytes))
        for steps in count():
            net.start(bytes(net.frame_bytes) if steps % 2 else frame)
            if any(net.step(0) for _ in range(steps)) and not steps % 2:
                break
        assert net.raw() == raw_outputs(path)


class Threads:
    """Stands in for `_thread` on a board with one spare core, and for the worker."""

    def __init__(self):
        self.busy, self.stack = False, 0

    def stack_size(self, size):
        before, self.stack = self.stack, size
        return before

    def start_new_thread(self, function, arguments):
        if self.busy:
            raise OSError("core1 in use")
        self.busy = True

    def wake(self, mailbox, *_):
        assert mailbox[layout.MAILBOX_JOB] == layout.JOB_STOP
        self.busy = mailbox[layout.MAILBOX_JOB] = False


def test_networks_share_one_worker_and_the_last_gives_the_core_back(monkeypatch):
    threads = Threads()
    monkeypatch.setattr(second_core, "sys", SimpleNamespace(platform="rp2", modules={}))
    monkeypatch.setattr(second_core, "Network", SimpleNamespace(close=id))
    monkeypatch.setattr(second_core, "_IS_OLD_FIRMWARE", False)
    monkeypatch.setitem(sys.modules, "_thread", threads)

    def loaded(serial):
        network = SimpleNamespace(serial=serial, advance=threads.wake, lent=())
        second_core.Hook(network, {}, None, 0)
        return network

    threads.busy = True
    first = loaded(1)
    assert first.cores() == 1
    threads.busy = False
    second, third = loaded(3), loaded(5)
    assert [each.cores() for each in (first, second, third)] == [2, 2, 2]
    for network in (second, second, first):
        network.close()
    assert threads.busy and third.cores() == 2
    third.close()
    assert not threads.busy and threads.stack == 0 and not second_core.sys.modules


def test_the_worker_is_idle_once_a_step_has_failed(monkeypatch):
    def resume(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(second_core, "sys", SimpleNamespace(platform="rp2", modules={}))
    monkeypatch.setattr(second_core, "Network", SimpleNamespace(resume=resume))
    monkeypatch.setattr(second_core, "_IS_OLD_FIRMWARE", False)
    monkeypatch.setitem(sys.modules, "_thread", Threads())
    settled = []
    network = SimpleNamespace(
        serial=1,
        lent=(),
        arena="arena",
        advance=lambda mailbox, arena, _: settled.append(arena),
        alone=lambda work, *arguments: work(*arguments),
    )
    second_core.Hook(network, {}, None, 0)
    for go_on in (network.step, network.resume):
        with pytest.raises(KeyboardInterrupt):
            go_on(None)
    assert settled == ["arena"] * 2


def test_bench_keeps_the_reads_that_lay_within_pairs(tmp_path):
    bundle = build(tmp_path, DENSE, cores=2)
    tables = bytes(Bundle(bundle.path.read_bytes()).section(layout.SECTION_TABLES))
    windows = bundle.manifest["windows"]
    assert any(part[4:] for *_, parts in steps_of(tables) for part in parts)
    assert [*reads(_pausing_tables(bundle)[0], windows)] == [*reads(tables, windows)]


def test_bench_times_each_layer_without_its_pairs(tmp_path):
    bundle = build(tmp_path, MODEL, cores=2)
    tables, units = _pausing_tables(bundle)
    assert units[2] == bundle.report["layers"][2]["units"] == 9
    assert all(step[:2] != (layout.STEP_ACT, layout.ACTION_PAIR) for step in steps_of(tables))
