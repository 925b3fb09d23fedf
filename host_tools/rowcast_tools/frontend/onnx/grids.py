"""Translates GridSample over an affine grid, however the exporter has written that grid out."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..floats.moves import Rearrange, Reshape
from ..floats.steps import Step
from ..floats.warping import Warp
from ..floats.weighted import Dense
from ..layouts import check_size
from ..problems import Problem
from ..quantizer.fusion import Chain
from .operands import Call
from .views import View, channels_last, held

_MATRIX_VALUES = 6
_NOT_AFFINE = Problem(
    "GridSample's grid is not an affine map of a 2x3 matrix", "Make the grid with affine_grid."
)


def _base_grid(height: int, width: int, align_corners: bool) -> NDArray[np.float64]:
    """Each pixel's x, y and 1, where the picture spans -1 to 1."""
    check_size((height, width, 3))
    down, across = (
        np.linspace(-1, 1, size) * (1 if align_corners else 1 - 1 / size)
        for size in (height, width)
    )
    return np.stack(np.broadcast_arrays(across, down[:, None], 1), axis=-1).reshape(-1, 3)


def _affine_grid(call: Call) -> View:
    size = call.constant(1).values.tolist()
    if call.view().shape != (1, 2, 3) or len(size) != 4:
        raise Problem("AffineGrid's matrix is not 1x2x3", "Warp one 2-D picture at a time.")
    base = _base_grid(size[2], size[3], bool(call.attributes.get("align_corners")))
    step = call.add(Dense(base, np.zeros(len(base)), None), held(call.sketch, call.view()))
    grid = View.of(step)
    return grid.moved(grid.places.swapaxes(1, 2).reshape(1, size[2], size[3], 2))


def _grid_sample(call: Call) -> View:
    padding = call.attributes.get("padding_mode", "zeros")
    is_bilinear = call.attributes.get("mode", "linear") in ("linear", "bilinear")
    if not is_bilinear or padding not in ("zeros", "border"):
        raise Problem(
            "GridSample samples in a way that is not supported",
            "Use the mode bilinear, and the padding zeros or border.",
        )
    grid, order = call.view(1), channels_last(4)
    _, height, width, _ = grid.shape
    align_corners = bool(call.attributes.get("align_corners"))
    chain = _from_matrix(held(call.sketch, grid))
    weights, bias = _affine_fit(chain, _base_grid(height, width, align_corners))
    warp = Warp(height, width, align_corners, padding == "border", weights, bias)
    return View.of(call.add(warp, held(call.sketch, call.view(), order), chain.root), order)


def _from_matrix(grid: Step) -> Chain:
    """The steps that make the grid from six values."""
    steps, root = [], grid
    while math.prod(root.dimensions) != _MATRIX_VALUES or isinstance(
        root.operation, Rearrange | Reshape
    ):
        if len(root.sources) != 1:
            raise _NOT_AFFINE
        steps.append(root)
        root = root.sources[0]
    return Chain(root, tuple(reversed(steps)))


def _affine_fit(chain: Chain, base: NDArray[np.float64]) -> tuple[Any, Any]:
    """Finds the matrix that the chain applies to the base grid, by running it on trial values."""

    def grid_for(values: Any) -> Any:
        return chain.evaluate(np.reshape(values, chain.root.dimensions)).reshape(-1, 2)

    def matrix_for(values: Any) -> Any:
        return np.linalg.lstsq(base, grid_for(values))[0].T.ravel()

    bias = matrix_for(np.zeros(_MATRIX_VALUES))
    weights = np.column_stack([matrix_for(unit) - bias for unit in np.eye(_MATRIX_VALUES)])
    trial = np.array([1.7, -0.6, 0.3, -2.1, 0.9, -1.3])
    if not np.allclose(base @ (weights @ trial + bias).reshape(2, 3).T, grid_for(trial), atol=1e-4):
        raise _NOT_AFFINE
    return weights, bias


TRANSLATORS: dict[str, Callable[[Call], Any]] = {
    "AffineGrid": _affine_grid,
    "GridSample": _grid_sample,
}
