"""Puts the audio front end before a model, and settles when its scores count as a word."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rowcast.kernels.sound import BANDS, ROW_SAMPLES

from ..errors import RowcastError
from ..ir.graph import Graph, Node
from ..ir.ops.elementwise import Frame, Reshape, quantize
from ..ir.ops.features import QuantizeFeatures
from ..ir.ops.movement import Gather
from ..ir.ops.recurrent import LastingRecurrent
from ..ir.ops.sound import FEATURE_COUNT, FEATURE_UNIT, BandLevels
from ..ir.ops.state import History
from ..ir.program import Program
from ..ir.report import FramesReport, Listening
from ..ir.tensors import STORED_OFFSET, Int8Array, Shape, Tensor
from ..options import Options
from ..sounds.front_ends import FEATURE_RANGE, MOST_STREAMED_SLICES, FrontEnd, front_end_of

_USUAL_SPAN = round(FEATURE_RANGE[1] * FEATURE_UNIT)  # the features that 256 levels cover
_USUAL_TOPS = (24, 28)  # of an input that is quantised for the usual scaling
_LIKELY_TOPS = (13, 40)  # of any input that was trained on these features
_BACKGROUNDS = ("silence", "unknown", "background", "noise", "background noise", "other", "none")
_MOST_CLASSES = 256
_REST_MS = 1000


def attach_microphone(program: Program, options: Options) -> Program:
    front_end, model = front_end_of(options), program.graph
    if not front_end:
        return program
    if options.camera or options.source != "buffer" or options.by_rows or options.region:
        raise RowcastError(
            "--microphone takes sound, and gives whole outputs at each step. "
            "Leave out --camera, --source, --by-rows and --region."
        )
    if model.input.places:
        raise front_end.refusal("it has several inputs")
    wanted = model.nodes[model.input.node].tensor
    slices, is_by_bands = front_end.layout_of(wanted.shape)
    levels = _levels(front_end, model)
    if model.takes_sequences and slices > MOST_STREAMED_SLICES:
        model = _afresh(model)
    new = front_end.new_slices(slices, model.has_state, options.hop_ms)

    is_wake_word = model.has_state and model.outputs[0].dtype == "uint8"
    is_told = options.wake_manifest or options.hop_ms or front_end.is_signal_ops
    if is_wake_word and slices == 1 and not is_told:
        raise RowcastError(
            "This looks like a microWakeWord model of version 1, which hears nothing unless its "
            "slices are 20 ms apart. Give its JSON file with --wake-manifest. If it was trained on "
            "slices 10 ms apart, add --hop-ms 10 instead."
        )

    def features(rows: int) -> Tensor:
        is_by_rows = wanted.shape.row_bytes == BANDS
        row = wanted.shape[1:] if is_by_rows else (1, BANDS)
        return replace(wanted, shape=Shape(rows, *row))

    frame = Shape(front_end.samples_for(new) // ROW_SAMPLES, ROW_SAMPLES, 2)
    nodes = [
        Node("microphone", Frame(), (), Tensor(frame)),
        Node("microphone/bands", front_end.bands, (0,), Tensor(Shape(new, 1, 4 * BANDS))),
        Node("microphone/features", BandLevels(levels), (1,), features(new)),
    ]
    if new < slices:
        silence = np.full(features(slices).shape, levels[0])
        nodes.append(Node("microphone/history", History(silence), (2,), features(slices)))
    if is_by_bands:
        turned = replace(wanted, shape=Shape(BANDS, slices, 1))
        positions = np.arange(slices * BANDS).reshape(slices, BANDS).T
        turning = Gather.of(positions, nodes[-1].tensor.shape, "transpose")
        assert turning
        nodes.append(Node("microphone/transpose", turning, (len(nodes) - 1,), turned))
    if nodes[-1].tensor.shape != wanted.shape:
        nodes.append(Node("microphone/copy", Reshape(), (len(nodes) - 1,), wanted))
    labels = program.labels
    if front_end.word and not labels and math.prod(model.outputs[0].shape) == 1:
        labels = [front_end.word]
    frames = FramesReport(
        camera=None,
        pixels=None,
        pixel_range=None,
        normalisation=None,
        picture=None,
        planes=False,
        settings={},
        microphone=front_end.name,
        listening=_listening(front_end, model, labels, slices, new),
    )
    return replace(program, graph=model.after(nodes), frames=frames, labels=labels, view=())


def _afresh(model: Graph) -> Graph:
    """The windows overlap, and nobody can call `reset` between them."""
    nodes = (
        replace(node, op=node.op.afresh()) if isinstance(node.op, LastingRecurrent) else node
        for node in model.nodes
    )
    return replace(model, nodes=tuple(nodes))


def _levels(front_end: FrontEnd, model: Graph) -> Int8Array:
    """The model's input for each feature."""
    node, features = model.nodes[model.input.node], np.arange(FEATURE_COUNT)
    low, high = ((end - node.tensor.zero_point) * node.tensor.scale for end in (-128, 127))
    if isinstance(node.op, QuantizeFeatures):
        raise front_end.refusal("its inputs are in mixed units")
    if low < -1 or not _LIKELY_TOPS[0] <= high <= _LIKELY_TOPS[1]:
        raise front_end.refusal(f"its input spans {low:.3g} to {high:.3g}")
    if model.input.dtype == "float32" or low or not _USUAL_TOPS[0] <= high <= _USUAL_TOPS[1]:
        return quantize(np.asarray(features / FEATURE_UNIT, np.float32), node.tensor)
    # ESPHome and the micro_speech example both scale like this, whatever the model's exact scale.
    levels = (features * 256 + _USUAL_SPAN // 2) // _USUAL_SPAN
    return np.asarray(levels.clip(max=255) - STORED_OFFSET, np.int8)


def _listening(
    front_end: FrontEnd, model: Graph, labels: Sequence[str], slices: int, new: int
) -> Listening:
    tensor, hop_ms = model.nodes[model.outputs[0].node].tensor, new * front_end.slice_ms
    return Listening(
        cutoff=front_end.cutoff,
        mean_ms=front_end.mean_ms or front_end.mean_steps * hop_ms,
        rest_ms=_REST_MS,
        hop_ms=hop_ms,
        wait_ms=(slices - 1) // new * hop_ms,
        words=_words(front_end, model, labels),
        zero=tensor.zero_point + STORED_OFFSET,
        # A probability's highest level counts as 1, as it does in ESPHome.
        unit=255 if math.isclose(tensor.scale, 1 / 256, rel_tol=1e-3) else 1 / tensor.scale,
    )


def _words(front_end: FrontEnd, model: Graph, labels: Sequence[str]) -> list[int]:
    """The classes that may fire. The others stand for silence, or for any other sound."""
    port = model.outputs[0]
    count = math.prod(port.shape)
    is_scores = count == max(port.shape, default=1) and port.dtype not in ("int32", "int64")
    if not is_scores or count > _MOST_CLASSES:
        return []
    if len(labels) == count > 1:
        names = (label.replace("_", " ").strip().lower() for label in labels)
        return [number for number, name in enumerate(names) if name not in _BACKGROUNDS]
    # micro_speech's training script always puts silence and unknown first.
    return list(range(min(count - 1, 1 + front_end.is_signal_ops), count))
