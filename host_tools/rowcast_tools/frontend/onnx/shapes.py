"""Translates the ONNX ops that only move values."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..floats.moves import Concatenate, Literal, Pad, Rearrange, Take, mirrored, resizing
from ..layouts import check_size, gathered
from ..problems import Problem
from .operands import Call, Constant
from .views import View, channels_last, held, part


def _reshape(call: Call, values: NDArray[Any]) -> NDArray[Any]:
    shape = enumerate(call.setting("shape", 1, ()))
    keeps_zero = call.attributes.get("allowzero")
    return values.reshape([n if n or keeps_zero else values.shape[axis] for axis, n in shape])


def _flatten(call: Call, values: NDArray[Any]) -> NDArray[Any]:
    return values.reshape(int(np.prod(values.shape[: call.attributes.get("axis", 1)])), -1)


def _squeeze(call: Call, values: NDArray[Any]) -> NDArray[Any]:
    axes = call.setting("axes", 1)
    return values.squeeze(None if axes is None else tuple(axes))


def _is_channel_major(call: Call) -> bool:
    mode = call.attributes.get("mode", "DCR")
    if mode not in ("DCR", "CRD"):
        raise Problem(f"{call.kind} has the mode {mode}", "Use DCR or CRD.")
    return bool(mode == "CRD")


def _depth_to_space(call: Call, values: NDArray[Any]) -> NDArray[Any]:
    (batch, _, height, width), block = values.shape, call.attributes["blocksize"]
    if _is_channel_major(call):
        blocks = values.reshape(batch, -1, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
    else:
        blocks = values.reshape(batch, block, block, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    return blocks.reshape(batch, -1, height * block, width * block)


def _space_to_depth(call: Call, values: NDArray[Any]) -> NDArray[Any]:
    (batch, channels, height, width), block = values.shape, call.attributes["blocksize"]
    blocks = values.reshape(batch, channels, height // block, block, width // block, block)
    order = (0, 1, 3, 5, 2, 4) if _is_channel_major(call) else (0, 3, 5, 1, 2, 4)
    return blocks.transpose(order).reshape(batch, -1, height // block, width // block)


def _dropout(call: Call, values: NDArray[Any]) -> NDArray[Any]:
    is_test = call.attributes.get("is_test", call.opset >= 7)
    if (call.setting("training_mode", 2) or not is_test) and call.setting("ratio", 1, 0.5):
        raise Problem("Dropout is in training mode", "Call model.eval(), then export.")
    return values


REARRANGEMENTS: dict[str, Callable[[Call, NDArray[Any]], NDArray[Any]]] = {
    "DepthToSpace": _depth_to_space,
    "Dropout": _dropout,
    "Flatten": _flatten,
    "Identity": lambda call, values: values,
    "Reshape": _reshape,
    "SpaceToDepth": _space_to_depth,
    "Squeeze": _squeeze,
    "Transpose": lambda call, values: values.transpose(call.attributes.get("perm")),
    "Unsqueeze": lambda call, values: np.expand_dims(values, call.setting("axes", 1)),
}


def _rearrange(call: Call) -> View | Constant:
    source, move = call.operand(0), REARRANGEMENTS[call.kind]
    if isinstance(source, View):
        return source.moved(move(call, source.places))
    scales = None if source.scales is None else move(call, source.scales)
    return source._replace(values=move(call, source.values), scales=scales)


def _shape(call: Call) -> Constant:
    span = slice(call.attributes.get("start"), call.attributes.get("end"))
    return Constant(np.array(call.operand(0).shape[span], np.int64))


def _size(call: Call) -> Constant:
    return Constant(np.array(np.prod(call.operand(0).shape), np.int64))


def _taken(call: Call, view: View, picks: dict[int, Any]) -> View:
    """`picks` holds a slice or a list of indices for some axes."""
    indices = [np.arange(size)[picks.get(axis, ...)] for axis, size in enumerate(view.shape)]
    return part(call.sketch, call.name, view, Take(indices))


def _slice(call: Call) -> View:
    view, starts, ends = call.view(), call.setting("starts", 1), call.setting("ends", 2)
    axes = np.mod(call.setting("axes", 3, range(len(starts))), len(view.shape))
    steps = call.setting("steps", 4, [1] * len(starts))
    return _taken(call, view, dict(zip(axes, map(slice, starts, ends, steps), strict=True)))


def _split(call: Call) -> list[View | Constant]:
    view = call.view()
    axis = call.axis(len(view.shape), 0)
    sizes = call.setting("split", 1, [-(-view.shape[axis] // call.outputs)] * call.outputs)
    edges = pairwise(np.cumsum([0, *sizes]).tolist())
    empty = Constant(np.empty((*view.shape[:axis], 0, *view.shape[axis + 1 :]), np.float32))
    return [_taken(call, view, {axis: slice(a, b)}) if a != b else empty for a, b in edges]


def _gather(call: Call) -> View:
    view, indices = call.view(), call.constant(1).values
    axis = call.axis(len(view.shape), 0)
    taken = _taken(call, view, {axis: indices.ravel()})
    shape = (*view.shape[:axis], *indices.shape, *view.shape[axis + 1 :])
    return taken.moved(taken.places.reshape(shape))


def _gather_nd(call: Call) -> View:
    if call.attributes.get("batch_dims"):
        raise Problem("GatherND has batch dimensions", "Export it without batch_dims.")
    view = call.view()
    places = gathered(view.places, call.constant(1).values)
    return View.of(call.add(Rearrange.of(places), view.step), dtype=view.dtype)


def _concat(call: Call) -> View:
    parts = [each for each in call.operands() if all(each.shape)]
    main = max((each for each in parts if isinstance(each, View)), key=lambda v: v.places.size)
    order, axis = main.order, call.axis(len(main.shape), 1)
    if len(parts) == 1:
        return main
    steps = [
        held(call.sketch, each, order)
        if isinstance(each, View)
        else call.add(Literal(each.values.transpose(order)), call.sketch.input)
        for each in parts
    ]
    step = call.add(Concatenate(order.index(axis)), *steps)
    return View.of(step, order, main.dtype)


def _pad(call: Call) -> View:
    view, mode = call.view(), call.attributes.get("mode", "constant")
    amounts = np.zeros((len(view.shape), 2), int)
    axes = call.setting("axes", 3, range(len(amounts)))
    amounts[list(axes)] = np.reshape(call.setting("pads", 1), (2, -1)).T
    crops = (-amounts).clip(0)
    view = _taken(call, view, {axis: slice(a, -b or None) for axis, (a, b) in enumerate(crops)})
    fill = call.setting("value", 2, 0)
    if amounts.max() <= 0:
        return view
    if mode != "constant":
        return part(call.sketch, call.name, view, mirrored(view.shape, amounts.clip(0), mode))
    value = view.real(float(np.ravel(fill)[0]))
    order = view.order
    padding = Pad(tuple(tuple(amounts[axis].clip(0).tolist()) for axis in order), value)
    step = call.add(padding, held(call.sketch, view, order))
    return View.of(step, order, view.dtype)


def _resize(call: Call) -> View:
    view = call.view()
    is_old = call.kind == "Upsample" or call.opset < 11
    axes = list(call.attributes.get("axes", range(len(view.shape))))
    shape, factors = np.array(view.shape), np.ones(len(view.shape))
    if sizes := None if is_old else call.setting("sizes", 3):
        factors[axes], shape[axes] = sizes / shape[axes], sizes
    else:
        factors[axes] = call.setting("scales", 1 if is_old else 2)
        shape = np.array([int(size + 1e-4) for size in shape * factors], np.int64)
    check_size(tuple(shape.tolist()))
    order = channels_last(4) if (factors[:2] == 1).all() else (0, 1, 2, 3)
    mode = call.attributes.get("mode", "nearest")
    is_supported = call.attributes.get("keep_aspect_ratio_policy", "stretch") == "stretch"
    is_supported &= not (call.attributes.get("antialias") and factors.min() < 1)
    positions = list(map(partial(_positions, call, is_old), view.shape, shape, factors))
    if is_supported and tuple(shape) == view.shape:
        return view
    is_supported &= mode in ("nearest", "linear", "bilinear")
    if not is_supported or len(shape) != 4 or any(factors[[0, order[3]]] != 1):
        raise Problem(
            f"{call.kind} samples in a way that is not supported",
            "Resize an image's rows and columns, with the mode nearest or linear.",
        )
    source = held(call.sketch, view, order)
    rows, columns = (positions[axis] for axis in order[1:3])
    step = call.add(resizing(source.dimensions, rows, columns), source)
    return View.of(step, order, view.dtype)


def _positions(call: Call, is_old: bool, inputs: int, outputs: int, factor: float) -> Any:
    """The source position of each result along one axis, as ONNX defines it."""
    transform = call.attributes.get(
        "coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel"
    )
    index = np.arange(outputs)
    centred = (index + 0.5) / factor - 0.5
    positions = {
        "align_corners": index * (inputs - 1) / max(1, outputs - 1),
        "asymmetric": index / factor,
        "half_pixel": centred,
        "half_pixel_symmetric": centred + (inputs - outputs / factor) / 2,
        "pytorch_half_pixel": centred * (outputs > 1),
        "tf_half_pixel_for_nn": centred + 0.5,
    }.get(transform)
    if positions is None:
        raise Problem(f"Resize has the coordinate mode {transform}", "Use half_pixel.")
    positions = positions.round(5)
    # Before opset 11 there was no choice: onnxruntime rounds up when it shrinks, and else down.
    usual = ("ceil" if factor < 1 else "floor") if is_old else "round_prefer_floor"
    rounding = call.attributes.get("nearest_mode", usual)
    if call.attributes.get("mode", "nearest") == "nearest":
        positions = {
            "ceil": np.ceil(positions),
            "floor": np.floor(positions),
            "round_prefer_ceil": np.floor(positions + 0.5),
            "round_prefer_floor": np.ceil(positions - 0.5),
        }[rounding]
    return positions


def _expand(call: Call) -> View:
    view = call.view()
    sizes = tuple(call.setting("", 1))
    view = view.with_rank(len(sizes))
    shape = (
        np.multiply(view.shape, sizes)
        if call.kind == "Tile"
        else np.broadcast_shapes(view.shape, sizes)
    )
    check_size(tuple(shape))
    indices = [np.arange(size) % own for size, own in zip(shape, view.shape, strict=True)]
    return part(call.sketch, call.name, view, Take(indices, "repeat"))


TRANSLATORS: dict[str, Callable[[Call], Any]] = {
    **dict.fromkeys(REARRANGEMENTS, _rearrange),
    "Concat": _concat,
    "Expand": _expand,
    "Tile": _expand,
    "Gather": _gather,
    "GatherND": _gather_nd,
    "Pad": _pad,
    "Resize": _resize,
    "Shape": _shape,
    "Size": _size,
    "Slice": _slice,
    "Split": _split,
    "Upsample": _resize,
}
