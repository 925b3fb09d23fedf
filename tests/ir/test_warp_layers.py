"""A warp inside a network follows AffineGrid and GridSample, computed here in floats."""

from dataclasses import replace

import numpy as np
import pytest

from rowcast_tools.commands.running.local import run_in_cpython, run_in_emulator
from rowcast_tools.commands.running.remote import run_on_unix_port
from rowcast_tools.ir.graph import Node, Port
from rowcast_tools.ir.ops.warp import TRANSFORM_SHAPE, Locate, Warp
from rowcast_tools.ir.tensors import Shape, Tensor
from support.bundles import build
from support.cameras import NATIVE_BOARDS, assert_within_a_level, mirror, seen_by, warped

SCALE, ZERO_POINT = 0.02, 9


def transformer(source, result, locate, repeats_edge):
    """Builds a graph that works out a transform from the picture, and then warps the picture."""
    graph = mirror(source, SCALE, ZERO_POINT)
    nodes = (
        Node("locate", locate, (1,), Tensor(TRANSFORM_SHAPE)),
        Node("warp", Warp(repeats_edge), (2, 1), Tensor(result, SCALE, ZERO_POINT)),
    )
    return replace(graph, nodes=graph.nodes + nodes, outputs=(Port("", 3, (1, *result), "int8"),))


def check_transformer(folder, seed, run, **options):
    rng = np.random.default_rng(seed)
    channels, align_corners, repeats_edge = (1, 3, 5)[seed % 3], bool(seed & 1), bool(seed & 2)
    source, result = (Shape(*rng.integers(1, 20, 2).tolist(), channels) for _ in range(2))
    pixels = rng.integers(0, 256, source, np.uint8)
    weights, bias = rng.normal(0, 0.2 / source.size**0.5, (6, source.size)), np.eye(2, 3).ravel()
    theta = weights @ (SCALE * (pixels.ravel() - 128.0 - ZERO_POINT)) + bias

    def grid(count):
        return np.linspace(-1, 1, count) * (1 if align_corners else (count - 1) / count)

    xs, ys = np.meshgrid(grid(result.width), grid(result.height))
    x, y = np.tensordot(theta.reshape(2, 3), [xs, ys, np.ones_like(xs)], 1)
    x, y = (
        (each + 1) * (side - 1) / 2 if align_corners else ((each + 1) * side - 1) / 2
        for each, side in ((x, source.width), (y, source.height))
    )
    expected = warped(pixels, x, y, None if repeats_edge else 128 + ZERO_POINT)
    locate = Locate.of(source, result, align_corners, weights, bias)
    graph = transformer(source, result, locate, repeats_edge)
    (found,) = seen_by(build(folder, graph, **options), [pixels.tobytes()], run)
    assert_within_a_level(found, expected)
    np.testing.assert_array_equal(graph.evaluate(pixels.tobytes())[-1], found - 128)


@pytest.mark.parametrize("seed", range(12))
def test_a_localisation_branch_steers_the_warp(tmp_path, seed):
    check_transformer(tmp_path, seed, run_in_emulator)
    check_transformer(tmp_path, seed, run_in_cpython, kernels="viper", ram="min")


@pytest.mark.parametrize("board", NATIVE_BOARDS)
@pytest.mark.parametrize("seed", range(3))
def test_on_every_back_end(tmp_path, seed, board):
    check_transformer(tmp_path, seed, run_in_emulator, board=board, kernels="native")


@pytest.mark.parametrize("seed", range(4))
def test_with_64_bit_ints(tmp_path, seed, micropython_on_path):
    check_transformer(tmp_path, seed, run_on_unix_port, board="unix")


@pytest.mark.parametrize("size", [1e3, -1e9, 1e20])
@pytest.mark.parametrize("run", [run_in_cpython, run_in_emulator])
def test_a_huge_transform_saturates_and_reads_nothing_outside(tmp_path, size, run):
    shape = Shape(6, 7, 1)
    locate = Locate.of(shape, shape, True, np.full((6, shape.size), size), np.full(6, size))
    graph, frame = transformer(shape, shape, locate, False), bytes([200]) * shape.size
    (found,) = seen_by(build(tmp_path, graph, kernels="viper"), [frame], run)
    np.testing.assert_array_equal(graph.evaluate(frame)[-1], found - 128)
    assert (found == 128 + ZERO_POINT).mean() > 0.9
