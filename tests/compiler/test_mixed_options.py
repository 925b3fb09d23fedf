"""Under any mix of `compile`'s options, each of several frames gets the plain reference's answer.

ROWCAST_MIXES=1000 runs that many seeds, and ROWCAST_MIXES=500:600 runs those.
"""

import io
import os
import re
from collections import defaultdict
from dataclasses import fields

import numpy as np
import pytest

import rowcast
from rowcast.classes import top_k
from rowcast.feeding import Feeder
from rowcast.heat_maps import HeatMap, centroids
from rowcast_tools import Options, RowcastError, compile_model
from support.mixed_cases import DRAWS, EXEMPT, draw_case, refusals_due
from support.mixed_reference import Reference
from support.mixed_sound import draw_sound_case
from support.racing import RacingEngine

DEFAULT_MIXES = 100
SEEDS = range(*map(int, os.environ.get("ROWCAST_MIXES", str(DEFAULT_MIXES)).split(":")))
CAPS = {"pieces": 1024, "arena": 1, "ram": 1}  # the least that each option takes
EVERY_OBJECT = 1000


@pytest.fixture(scope="module")
def default_cases():
    return [draw_case(seed) for seed in range(DEFAULT_MIXES)]


def test_every_option_is_drawn_or_exempt():
    undrawn = {field.name for field in fields(Options)} - set(DRAWS)
    assert undrawn == set(EXEMPT), "Give each new option a line in mixed_cases.DRAWS."


def test_the_default_seeds_run_every_option_and_choice(default_cases):
    running = [case.options for case in default_cases if not refusals_due(case)]
    assert len(running) >= 0.9 * len(default_cases)
    for field in fields(Options):
        values = [options[field.name] for options in running if field.name in options]
        assert field.name in EXEMPT or len(values) >= 3, field.name
        for choice in field.metadata["choices"]:
            assert field.name in EXEMPT or choice in (field.default, *values), field.name


def test_the_default_seeds_reach_tiles_in_pieces(tmp_path, default_cases):
    def reaches(case):
        write_model(tmp_path, case)
        report = compiled_within_budget(tmp_path, case.options)
        return report["plan"]["tiles"] and len(report["pieces"]) > 1

    likely = [case for case in default_cases if case.tight and case.pieces is not None]
    assert any(reaches(case) for case in likely if not refusals_due(case))


def test_the_default_seeds_reach_strips(tmp_path, default_cases):
    def reaches(case):
        write_model(tmp_path, case)
        return "stand_ins" in compiled_within_budget(tmp_path, case.options)

    assert any(reaches(case) for case in default_cases if case.weighty and not refusals_due(case))


def test_the_default_seeds_reach_folds(tmp_path, default_cases):
    def reaches(case):
        write_model(tmp_path, case)
        layers = compiled_within_budget(tmp_path, case.options)["layers"]
        return any(layer["op"].startswith("conv 1x1/1, ") for layer in layers)

    likely = [case for case in default_cases if case.chain and case.kernels != "viper"]
    assert any(reaches(case) for case in likely if not refusals_due(case))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_mix_of_options_gives_the_plain_answer(tmp_path, seed):
    case = draw_case(seed)
    print(case)
    write_model(tmp_path, case)
    if refusals := refusals_due(case):
        with pytest.raises(RowcastError, match="|".join(refusals)):
            compiled(tmp_path, case.options | dict.fromkeys(CAPS))
        return
    decoded = seed % 2 and case.gives_maps and not case.by_rows
    report = compiled_within_budget(
        tmp_path, case.options | {"decode": "centroids"} if decoded else case.options
    )
    bundle, reference = tmp_path / "net.rcb", Reference(case, tmp_path)
    assert report["name"] == (case.name or "net")
    assert report["version"] == (case.version or bundle.read_bytes()[15:11:-1].hex())
    mapped = (case.weights or case.board.weights) == "mapped"
    engine = RacingEngine if case.cores else None
    with rowcast.load(bundle.read_bytes() if mapped else bundle, engine=engine) as net:
        if case.endless:
            check_signal(case, net, reference, report["hop_rows"])
        else:
            check_frames(case, net, reference)


@pytest.mark.parametrize("seed", SEEDS[::8])
def test_a_mix_of_options_with_a_microphone_gives_the_plain_answer(tmp_path, seed):
    case = draw_sound_case(seed // 8, tmp_path)
    print(case.options)
    compiled_within_budget(tmp_path, case.options)
    bundle, steps = tmp_path / "net.rcb", []
    mapped = case.options.get("weights", case.options["board"].weights) == "mapped"
    engine = RacingEngine if "cores" in case.options else None
    with rowcast.load(bundle.read_bytes() if mapped else bundle, engine=engine) as net:
        net.listener.on_step = lambda: steps.append(list(map(net.raw, range(len(net.outputs)))))
        for chunk in case.chunks:
            net.listener.push(chunk)
    assert [list(map(list, step)) for step in steps] == case.expected


def write_model(folder, case):
    (folder / "model.tflite").write_bytes(case.recipe.build().output.to_bytes())


def compiled(folder, options):
    return compile_model(folder / "model.tflite", folder / "net.rcb", Options(**options))


def compiled_within_budget(folder, options):
    """A drawn cap counts from the least that works, which often needs tiles."""
    spares = {cap: options[cap] for cap in CAPS if isinstance(options.get(cap), int)}
    options = options | dict.fromkeys(spares)
    for cap, spare in spares.items():
        options[cap] = least_cap(folder, options, cap) + spare
    report = compiled(folder, options)
    for cap in spares:
        assert (max(report[cap]) if cap == "pieces" else report[f"{cap}_bytes"]) <= options[cap]
    return report


def least_cap(folder, options, cap):
    """A cap that is too small must be refused with one that works."""
    try:
        compiled(folder, options | {cap: CAPS[cap]})
    except RowcastError as refusal:
        if named := re.search(rf"--{cap} (\d\d+)", str(refusal)):
            return int(named[1])
        raise
    return CAPS[cap]


class OneWay:
    """A stream that cannot seek, and gives short reads."""

    def __init__(self, file):
        self._file = file

    def readinto(self, target):
        return self._file.readinto(memoryview(target)[:50])


class Sender:
    """Gives a network its frames, in the way that the case says."""

    def __init__(self, case, net, frames):
        self._case, self._net = case, net
        self._sizes = [len(frame.data) for frame in frames]
        # More follows the last frame, so that reading too far shows.
        self._file = io.BytesIO(b"".join(frame.data for frame in frames) * 2)
        self._stream = OneWay(self._file) if case.delivery == "one way" else self._file
        self._feeder = Feeder(net) if case.delivery == "fed" else None
        if case.store:
            store = io.BytesIO() if case.store == "file" else bytearray(net.warp.store_bytes)
            net.warp.use_store(store)

    def send(self, number):
        case, net, size = self._case, self._net, self._sizes[number]
        if case.views[number]:
            net.warp.crop(*case.views[number])
        seeks = case.keeps_rows and case.delivery == "file"
        if seeks:
            net.warp.offset = number * size
        if self._feeder:
            rows = [self._feeder.row_bytes] * (size // self._feeder.row_bytes)
            finished = [self._feeder.push(self._file.read(row)) for row in rows]
            assert finished == [False] * (len(rows) - 1) + [True]
        else:
            self._run(self._file.read(size) if case.delivery == "buffer" else self._stream)
        assert seeks or self._file.tell() == sum(self._sizes[: number + 1]), "the bytes consumed"

    def _run(self, source):
        if not self._case.steps:
            self._net.run(source)
            return
        self._net.start(source)
        while not self._net.step(0):
            pass


def check_frames(case, net, reference):
    frames = [reference.next_frame(view) for view in case.views]
    assert net.frame_bytes == (0 if case.is_jpeg else len(frames[0].data))
    sender, rows = Sender(case, net, frames), defaultdict(list)
    indices = {f"output{index}": index for index in range(len(case.output_tensor or [0]))}
    indices |= {name: net.taps[name] for name in (case.tap or ()) + (case.by_rows or ())}
    by_rows = {indices[name] for name in case.by_rows} if case.takes_rows else set()
    if by_rows:
        net.on_row = lambda index, y, row: rows[index].append((y, bytes(row)))
    for number, frame in enumerate(frames):
        rows.clear()
        sender.send(number)
        assert set(rows) == by_rows
        for name, index in indices.items():
            note, output = f"frame {number}, {name}", frame.outputs[name]
            assert net.shape(index) == output.arranged(output.levels).shape, note
            if index in by_rows:
                stored = (output.levels + 128).astype(np.uint8)
                assert rows[index] == list(enumerate(map(bytes, stored))), note
            else:
                check_values(net, index, output, note)
        if case.gives_maps:
            check_objects(net, reference, frame, rows.get(0))
        elif 0 not in by_rows:
            check_classes(net, reference.top_k(frame.outputs["output0"]))


def check_values(net, index, output, note):
    raw = net.raw(index)
    expected = output.arranged(output.levels).ravel() + 128 * (raw.typecode == "B")
    np.testing.assert_array_equal(raw, expected, note)
    if output.quantization:
        expected = output.arranged(output.reals).ravel()
        np.testing.assert_allclose(net.output(index), expected, 1e-6, err_msg=note)


def check_classes(net, ranking):
    expected = [(label, pytest.approx(score)) for label, score in ranking]
    assert net.top() == expected[0]
    assert top_k(net, 3) == expected[:3]


def check_objects(net, reference, frame, rows):
    """The threshold lies between two levels, and some cell always reaches it."""
    output = frame.outputs["output0"]
    threshold = np.quantile(output.reals[..., -1], 0.7, method="lower") - output.quantization[0] / 2
    if rows:
        heat_map = HeatMap(net, threshold, limit=EVERY_OBJECT)
        for y, row in rows:
            heat_map.add_row(y, row)
        found = heat_map.objects()
    else:
        found = centroids(net, threshold, limit=EVERY_OBJECT)
        if hasattr(net, "decoder"):
            assert net.objects(threshold=threshold, limit=EVERY_OBJECT) == found
    expected = reference.centroids(frame, threshold)
    assert len(found) == len(expected)
    assert [each.score for each in found] == pytest.approx(sorted(e[1] for e in expected)[::-1])
    for each in expected:
        assert pytest.approx(each, abs=1e-3) in list(map(tuple, found))


def check_signal(case, net, reference, hop):
    """Each hop's scores are the model's on the latest window."""
    signal = np.concatenate([reference.draw_levels() for _ in range(case.frames)])
    height, rows, feeder = case.wanted_size[1], [], Feeder(net)
    net.on_row = lambda index, y, row: rows.append(bytes(row))
    windows = 0
    for end, step in enumerate(signal, 1):
        feeder.push(reference.tensor(step[None]).tobytes())
        if end >= height and (end - height) % hop == 0:
            output = reference.outputs(signal[end - height : end])["output0"]
            assert rows[windows:] == [bytes((output.levels + 128).astype(np.uint8))], end
            windows += 1
    assert windows > 1
