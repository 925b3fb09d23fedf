"""Plans keep their budgets, size their rings exactly, and compute nothing twice."""

import random
import re

import pytest

import corpus
from bundles import build
from random_layers import conv, depthwise, image
from random_models import random_model
from rowcast import layout
from rowcast_tools import RowcastError
from rowcast_tools.packing import sequence


def ring_heights(bundle):
    return [layer["ring"][1] for layer in bundle.report["layers"]]


def test_rings_are_as_tall_as_their_readers_windows(tmp_path):
    model = conv(conv(conv(image(20, 8, 2), 4, 5), 4, 1), 4, 3, stride=2).to_bytes()
    assert ring_heights(build(tmp_path, model, method="band")) == [1, 5, 1, 3, 10]


def test_a_skip_connection_waits_in_a_ring(tmp_path):
    skipped = conv(image(20, 8, 2), 4, 1)
    model = conv(depthwise(depthwise(skipped)).add(skipped), 1, 1).to_bytes()
    # The sum of row r waits for row r + 2 of the skipped tensor.
    assert ring_heights(build(tmp_path, model, method="band")) == [1, 1, 3, 3, 1, 1, 20]


@pytest.mark.parametrize("seed", range(12))
def test_the_smallest_budget_named_works_and_one_byte_less_does_not(tmp_path, seed):
    model = random_model(seed)
    with pytest.raises(RowcastError, match="does not fit") as refusal:
        build(tmp_path, model, ram=1000)
    ram, arena = map(int, re.search(r"--ram (\d+).*--arena (\d+)", str(refusal.value)).groups())
    assert build(tmp_path, model, ram=ram).report["ram_bytes"] <= ram
    assert build(tmp_path, model, arena=arena).report["arena_bytes"] <= arena
    for budget in ({"ram": ram - 1}, {"arena": arena - 1}):
        with pytest.raises(RowcastError, match="does not fit"):
            build(tmp_path, model, **budget)


@pytest.mark.parametrize("seed", range(12))
def test_mixing_is_never_larger_than_pages_or_bands(tmp_path, seed):
    model = random_model(seed)
    auto, page, band = (
        build(tmp_path, model, kernels="viper", ram="min", method=method).report
        for method in ("auto", "page", "band")
    )
    assert auto["arena_bytes"] <= min(page["arena_bytes"], band["arena_bytes"])
    assert auto["macs_executed"] <= auto["macs"]


def test_person_detect_fits_its_ram_targets(tmp_path):
    model = corpus.model_path("tflm_person_detect").read_bytes()
    report = build(tmp_path, model, kernels="viper", ram="min", weights="file").report
    assert report["arena_bytes"] <= 21_000
    assert report["ram_bytes"] <= 42_000


def unroll(fields):
    steps, rounds, position = [], {}, 0
    while fields[position] != sequence.act(layout.ACTION_END)[0]:
        if fields[position] >> layout.STEP_SHIFT == layout.STEP_REPEAT:
            count, depth = fields[position + 1 : position + 3]
            rounds[depth] = (rounds.get(depth, 0) + 1) % count
            position += -(fields[position] % (1 << layout.STEP_SHIFT)) if rounds[depth] else 3
        else:
            steps.append(fields[position])
            position += 1
    return steps


@pytest.mark.parametrize("seed", range(20))
def test_a_sequence_unrolls_to_its_steps(seed):
    chance = random.Random(seed)

    def nest(depth):
        if not depth:
            return [chance.randrange(4)]
        return [
            s for _ in range(chance.randint(1, 3)) for s in nest(depth - 1) * chance.randint(1, 4)
        ]

    steps = nest(4)
    assert unroll(sequence.encode([(step,) for step in steps])) == steps


def test_a_steady_state_is_stored_once():
    assert len(sequence.encode([(0,), (1,), (0,), (1,), (2,)] * 5000)) < 12
