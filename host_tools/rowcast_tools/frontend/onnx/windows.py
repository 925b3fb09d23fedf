"""Translates the ONNX ops that combine many values: convolutions, pools and reductions."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...ir.spans import Padding
from ..floats.arithmetic import Map
from ..floats.formulas import log_softmax, smallest
from ..floats.moves import Pad
from ..floats.reductions import ArgMax, Pool, Reduce, Softmax
from ..floats.steps import Step
from ..floats.weighted import Conv, Dense, TransposedConv
from ..int8.layers import Slide
from ..problems import Problem
from .arithmetic import combine
from .operands import Call, Constant
from .views import View, channels_last, held, held_for_weights

_IMAGE = channels_last(4)
_SAME = {"SAME_UPPER": Padding("same"), "SAME_LOWER": Padding("same lower")}
_TERMS = {"ReduceL1": np.abs, "ReduceL2": np.square, "ReduceSumSquare": np.square}


def _image(call: Call) -> View:
    """Input 0 as batch x height x width x channels. A 1-D signal runs down the rows, to stream."""
    view = call.view()
    if len(view.shape) not in (3, 4):
        raise Problem(f"{call.kind} has an input of rank {len(view.shape)}", "Use 1-D or 2-D.")
    if view.shape[0] != 1:
        raise Problem(f"The batch size is {view.shape[0]}", "Export with a batch size of 1.")
    return view.moved(_as_image(view.places))


def _as_image(values: NDArray[Any]) -> NDArray[Any]:
    return (values[..., None] if values.ndim == 3 else values).transpose(_IMAGE)


def _result(call: Call, step: Step) -> View:
    view = View.of(step, _IMAGE, call.view().dtype)
    return view.moved(view.places[..., 0]) if len(call.view().shape) == 3 else view


def _slides(call: Call, taps: tuple[int, ...]) -> list[Slide]:
    """How the window moves down the rows, and along the columns."""
    sizes, slides = call.view().shape[2:], [Slide(1), Slide(1)]
    strides, gaps = (call.attributes.get(name, [1, 1]) for name in ("strides", "dilations"))
    pads, auto = call.attributes.get("pads", [0] * 4), call.attributes.get("auto_pad", "NOTSET")
    if auto not in ("NOTSET", "", "VALID", *_SAME):
        raise Problem(f"{call.kind} has the auto_pad {auto}")
    for axis, size in enumerate(sizes):
        slide = Slide(taps[axis], strides[axis], gaps[axis], pads[axis], pads[axis + len(sizes)])
        if min(slide.taps, slide.stride, slide.dilation) < 1 or min(slide.before, slide.after) < 0:
            raise Problem(f"{call.kind} has a window, stride or padding below its least value")
        if auto in _SAME and call.kind != "ConvTranspose":
            slide = slide.padded(_SAME[auto], size)
        slides[axis] = slide
    return slides


def _scales(weights: Constant, arrange: Callable[[NDArray[Any]], NDArray[Any]]) -> Any:
    """The scale of each output channel of weights that the model has quantised."""
    if weights.scales is None:
        return None
    scales = arrange(weights.scales)
    scales = scales.reshape(len(scales), -1)
    if (scales != scales[:, :1]).any():
        raise Problem(
            "Weights lack one scale in all, or one per output channel",
            "Quantise them per output channel, or pass the float model with --calibrate.",
        )
    return scales[:, 0]


def _bias(call: Call, outputs: int) -> NDArray[np.float64]:
    values = 0 if call.optional(2) is None else call.constant(2).values
    return np.broadcast_to(np.asarray(values, np.float64), outputs)


def _conv(call: Call) -> View:
    image, constant = _image(call), call.constant(1)
    if constant.values.ndim != len(call.view().shape):
        raise Problem(f"Conv has weights of rank {constant.values.ndim}, unlike its input")
    weights, scales = _as_image(constant.values), _scales(constant, _as_image)
    if weights.shape[3] == image.shape[3]:
        source, order = held_for_weights(call.sketch, image)
        weights = weights[..., order]
    else:
        source = held(call.sketch, image)
    rows, columns = _slides(call, weights.shape[1:3])
    operation = Conv(weights, _bias(call, len(weights)), scales, rows, columns)
    return _result(call, call.add(operation, source))


def _conv_transpose(call: Call) -> View:
    image, constant, groups = _image(call), call.constant(1), call.attributes.get("group", 1)

    def arrange(values: NDArray[Any]) -> NDArray[Any]:
        grouped = values.reshape(groups, -1, *values.shape[1:]).swapaxes(1, 2)
        return _as_image(grouped.reshape(-1, *grouped.shape[2:]))

    weights = arrange(constant.values)
    slides, auto = _slides(call, weights.shape[1:3]), call.attributes.get("auto_pad", "NOTSET")
    spatial = call.view().shape[2:]
    for axis, size in enumerate(spatial):
        slide, extra = slides[axis], call.attributes.get("output_padding", [0, 0])[axis]
        if "output_shape" in call.attributes or auto.startswith("SAME"):
            wanted = call.attributes.get("output_shape", [size * slide.stride] * 2)[-len(spatial) :]
            total = (size - 1) * slide.stride + extra + slide.span.extent - wanted[axis]
            if "output_shape" not in call.attributes:
                total = max(0, total)
            # A result that is larger than the windows reach grows at its far end.
            before = max(0, total // 2 if auto == "SAME_UPPER" else total - total // 2)
            slide = slide._replace(before=before, after=total - before)
        slides[axis] = slide._replace(after=slide.after - extra)
    bias, scales = _bias(call, len(weights)), _scales(constant, arrange)
    operation = TransposedConv(weights, bias, scales, slides[0], slides[1])
    return _result(call, call.add(operation, held(call.sketch, image)))


def _pool(kind: str, call: Call) -> View:
    source = held(call.sketch, _image(call))
    slides = _slides(call, call.attributes["kernel_shape"])
    padded = [(slide.before, slide.after) for slide in slides]
    is_same = any(slide.rule for slide in slides)
    if call.attributes.get("ceil_mode") and not is_same:
        slides = [
            slide.padded(Padding("ceil", slide.before, slide.after), size)
            for slide, size in zip(slides, source.dimensions[1:3], strict=True)
        ]
    if call.attributes.get("count_include_pad") and (is_same or np.any(padded)):
        source = call.sketch.move(Pad(((0, 0), *padded, (0, 0))), source)
        slides = [
            slide._replace(before=0, after=slide.after - after).tied_if_padded()
            for slide, (_, after) in zip(slides, padded, strict=True)
        ]
    operation = Pool(kind, *slides).simplest(source.dimensions)
    return _result(call, call.add(operation, source))


def _dense(call: Call, view: View, constant: Constant, transposed: bool) -> View:
    """`transposed` weights have a row for each output."""

    def arrange(values: NDArray[Any]) -> NDArray[Any]:
        matrix = values.reshape(values.shape[-2:])
        return matrix if transposed else matrix.T

    source, order = held_for_weights(call.sketch, view)
    weights = arrange(constant.values)
    if weights.shape[1] != len(order):
        raise Problem(
            f"Weights of depth {weights.shape[1]} do not suit {list(view.shape)}",
            "Check the size of the model's input.",
        )
    operation = Dense(weights[:, order], np.zeros(len(weights)), _scales(constant, arrange))
    return View.of(call.add(operation, source))


def _matmul(call: Call) -> View:
    if isinstance(call.operand(0), Constant):
        view = call.view(1)
        view = _dense(call, view.moved(view.places.swapaxes(-1, -2)), call.constant(0), True)
        return view.moved(view.places.swapaxes(-1, -2))
    if isinstance(call.operand(1), View):
        raise Problem("MatMul multiplies two computed tensors", "Use a model without attention.")
    return _dense(call, call.view(), call.constant(1), False)


def _gemm(call: Call) -> Any:
    view = call.view()
    if call.attributes.get("transA"):
        view = view.moved(view.places.T)
    view = view.moved(view.places.reshape(len(view.places), -1))
    view = _dense(call, view, call.constant(1), bool(call.attributes.get("transB")))
    if (alpha := call.attributes.get("alpha", 1)) != 1:
        view = combine(call, "mul", view, Constant(np.array(alpha)))
    beta = call.attributes.get("beta", 1)
    if call.optional(2) is None:
        return view
    return combine(call, "add", view, Constant(call.constant(2).values * beta))


def _reduce(kind: str, call: Call) -> Any:
    view = call.view()
    rank = len(view.shape)
    axes = range(2, rank) if call.kind.startswith("Global") else call.setting("axes", 1)
    is_kept = call.attributes.get("keepdims", 1)
    if call.attributes.get("noop_with_empty_axes") and not axes:
        # Each value is then a reduction of its own.
        term = np.abs if call.kind == "ReduceL2" else _TERMS.get(call.kind)
        return call.each(Map(term), view) if term else view
    over, order = {range(rank)[axis] for axis in axes or range(rank)}, view.order
    places, step = tuple(sorted(map(order.index, over))), held(call.sketch, view, order)
    if call.kind in _TERMS:
        step = call.add(Map(_TERMS[call.kind]), step)
    if kind == "min":
        result = View.of(smallest(call.sketch, call.name, step, places), order)
    else:
        result = View.of(call.add(Reduce(kind, places), step), order)
    if not is_kept:
        result = result.moved(result.places.squeeze(tuple(over)))
    if call.kind in ("ReduceSum", *_TERMS):
        count = math.prod(view.shape[axis] for axis in over)
        total = combine(call, "mul", result, Constant(np.array(count)))
        return call.each(Map(np.sqrt), total) if call.kind == "ReduceL2" else total
    return replace(result, dtype=view.dtype)


def along(call: Call, view: View, axis: int, make: Callable[[Step], Step]) -> View:
    """Applies `make`, which works on the last axis, along any axis."""
    order = (*(other for other in view.order if other != axis), axis)
    return View.of(make(held(call.sketch, view, order)), order)


def _softmax(call: Call) -> View:
    view = flat = call.view()
    axis = call.axis(len(view.shape), 1 if call.opset < 13 else -1)
    if call.opset < 13:
        flat = view.moved(view.places.reshape(*view.shape[:axis], -1))
    is_log = call.kind == "LogSoftmax"
    make = partial(log_softmax, call.sketch, call.name) if is_log else partial(call.add, Softmax())
    result = along(call, flat, axis, make)
    return result.moved(result.places.reshape(view.shape))


def _arg_max(call: Call) -> View:
    if call.attributes.get("select_last_index"):
        raise Problem("ArgMax selects the last of equal values", "Leave select_last_index at 0.")
    axis = call.axis(len(call.view().shape), 0)
    search = partial(call.add, ArgMax(call.kind == "ArgMin"))
    result = replace(along(call, call.view(), axis, search), dtype="int64")
    is_kept = call.attributes.get("keepdims", 1)
    return result if is_kept else result.moved(result.places.squeeze(axis))


TRANSLATORS: dict[str, Callable[[Call], Any]] = {
    "ArgMax": _arg_max,
    "ArgMin": _arg_max,
    "AveragePool": partial(_pool, "mean"),
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Gemm": _gemm,
    "GlobalAveragePool": partial(_reduce, "mean"),
    "GlobalMaxPool": partial(_reduce, "max"),
    "LogSoftmax": _softmax,
    "MatMul": _matmul,
    "MaxPool": partial(_pool, "max"),
    "ReduceMax": partial(_reduce, "max"),
    "ReduceMean": partial(_reduce, "mean"),
    "ReduceMin": partial(_reduce, "min"),
    **dict.fromkeys(("ReduceSum", *_TERMS), partial(_reduce, "mean")),
    "Softmax": _softmax,
}
