"""What a drawn case must answer: TFLite Micro on its recipe, built at the wanted size."""

import math
from collections.abc import Callable
from copy import copy
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from support.mixed_camera import ReferenceCamera, draw_bytes, draw_frame, normalised, numbers
from support.oracle import Oracle


class Output(NamedTuple):
    """`whole` has int8 levels, as rows x columns x channels. The slices are the kept cells."""

    whole: np.ndarray
    quantization: tuple[float, int]
    rows: slice
    columns: slice
    layout: str

    @property
    def levels(self):
        return self.whole[self.rows, self.columns]

    @property
    def reals(self):
        return (self.levels - self.quantization[1]) * self.quantization[0]

    def arranged(self, cells):
        """Puts the values in the order and shape in which the model returns them."""
        if self.layout in ("1xC", "dense"):
            return cells[0]
        return (np.moveaxis(cells, 2, 0) if self.layout in ("NCHW", "1xCx1x1") else cells)[None]


class Frame(NamedTuple):
    """`outputs` has the model's, as output0 and so on, and then each layer that could be kept."""

    data: bytes
    outputs: dict[str, Output]
    in_frame: Callable


class Reference:
    def __init__(self, case, folder):
        self._case, self._rng = case, np.random.default_rng(case.seed)
        self._built = case.recipe.build(case.wanted_size)
        self._oracle = Oracle(self._built.output.to_bytes())
        self._camera = case.camera and ReferenceCamera(case, folder)

    def next_frame(self, view):
        case = self._case
        if not case.camera:
            levels = self.draw_levels()
            return Frame(self.tensor(levels).tobytes(), self.outputs(levels), lambda x, y: (x, y))
        data = draw_frame(self._rng, case)
        pixels = self._camera.pixels(data, view)
        outputs = self.outputs(normalised(case, pixels))
        outputs["camera"] = self._output(pixels - 128, None)
        return Frame(data, outputs, copy(self._camera).in_frame)

    def draw_levels(self):
        shape = (*self._case.wanted_size[::-1], self._case.channels)
        return draw_bytes(self._rng, shape).astype(int) - 128

    def tensor(self, levels):
        """Returns the model's input, in the model's own type and layout."""
        case, (scale, zero) = self._case, self._case.quantization
        values = {"int8": levels, "uint8": levels + 128, "float32": (levels - zero) * scale}
        values = values[case.input_type].astype(case.input_type)
        return (np.moveaxis(values, 2, 0) if case.input_layout == "NCHW" else values)[None].copy()

    def outputs(self, levels):
        case, built, result = self._case, self._built, self._oracle.run(self.tensor(levels))

        def output(flow, layout="NHWC"):
            return self._output(result.tensors[flow.tensor.index], flow.quantization, layout)

        inner = {name: output(flow) for name, flow in built.inner.items()}
        ends = [inner[name] for name in case.output_tensor or ()]
        ends = ends or [output(built.answer, case.head)]
        return {f"output{index}": each for index, each in enumerate(ends)} | inner

    def _output(self, values, quantization, layout="NHWC"):
        """A region keeps each cell that lies over any part of it."""
        whole = values.reshape((1, 1, *values.shape)[-3:]).astype(int)
        size = self._case.wanted_size
        box = numbers(self._case.region) if self._case.region else (0, 0, *size)
        columns, rows = (
            slice(start * cells // pixels, math.ceil((start + length) * cells / pixels))
            for start, length, cells, pixels in zip(
                box[:2], box[2:], whole.shape[1::-1], size, strict=True
            )
        )
        return Output(whole, quantization, rows, columns, layout)

    def top_k(self, output):
        """Returns every class, best first. In a tie, the earlier class wins."""
        scores = output.reals.ravel()
        return [(self._label(each), scores[each]) for each in np.argsort(-scores, kind="stable")]

    def centroids(self, frame, threshold):
        """Returns each object's label, score, centroid and box, in any order."""
        output = frame.outputs["output0"]
        found, weights = [], np.maximum(1, output.levels - output.quantization[1])
        has_background = self._built.ends_in_softmax and not self._case.output_tensor
        for channel in range(output.levels.shape[2])[has_background:] or [0]:
            reals = output.reals[..., channel]
            blobs, _ = ndimage.label(reals >= threshold, np.ones((3, 3)))
            for blob, (rows, columns) in enumerate(ndimage.find_objects(blobs), 1):
                y, x = ndimage.center_of_mass(weights[..., channel], blobs, blob)
                corners = np.meshgrid([columns.start, columns.stop], [rows.start, rows.stop])
                xs, ys = frame.in_frame(*self._in_input(output, *corners))
                middle = frame.in_frame(*self._in_input(output, x + 0.5, y + 0.5))
                box = xs.min(), ys.min(), xs.max(), ys.max()
                found.append((self._label(channel), reals[blobs == blob].max(), *middle, *box))
        return found

    def _in_input(self, output, column, row):
        (width, height), (rows, columns, _) = self._case.wanted_size, output.whole.shape
        x = (output.columns.start + column) * width / columns
        y = (output.rows.start + row) * height / rows
        return x, y

    def _label(self, number):
        return self._case.labels[number] if self._case.labels else number
