"""Makes a classifier from a folder of photos, and scores the file that it writes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import TypedDict

import numpy as np

from ...errors import RowcastError
from ...files import TRAINED_MODEL, guard, write_whole
from ...frontend.floats.steps import Floats
from ...frontend.reading import Source, program_from
from ...ir.graph import Graph
from ...options.model import ModelOptions
from ...options.shared import PixelOptions
from ...pictures.files import Picture
from ...pictures.inputs import fitted
from ..running.evaluating import Evaluation, Mistake
from .head import fit, narrowed, with_head
from .photos import Photo, find_photos, split, varied

SMALLEST_SIDE, LARGEST_SIDE = 16, 512
# Small folders get more views of each photo, up to about this many in all.
_VIEWS_IN_ALL, _MOST_VIEWS = 600, 8
_VARIED_ENOUGH = 2000  # With more photos than this, each is learned from only as it is.


class Training(TypedDict):
    model: str
    base: str
    picture: Sequence[int]  # the input's height, width and channels
    labels: list[str]
    learned_from: int
    held_out: list[str]
    unscored: list[str]  # the classes whose photos are too alike to hold any out
    evaluation: Evaluation | None  # of those held out, with the most confident mistakes first


def train_model(
    folder: str | Path,
    output: str | Path,
    base: str | Path | None = None,
    size: int | None = None,
    pixels: PixelOptions | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Training:
    """`folder` has a subfolder of photos for each class. `pixels` says what `base` takes.

    `progress` counts up twice: through the photos that are read, and the views that are learned.
    """
    try:
        from .base import load_base
        from .default_base import NAME, fetch_weights
        from .onnx_writer import onnx_file
    except ModuleNotFoundError as error:
        raise RowcastError(
            f"Training needs the package {error.name}. Install it with: pip install 'rowcast[hub]'"
        ) from None
    options = _options_for(base, size, pixels or PixelOptions())
    guard(TRAINED_MODEL, output, inputs=[base])
    labels, photos = find_photos(Path(folder))
    fewest_views = 1 if len(photos) > _VARIED_ENOUGH else 2
    views = int(np.clip(_VIEWS_IN_ALL // len(photos) + 1, fewest_views, _MOST_VIEWS))
    if base is None:
        fetch_weights()  # Reading the photos can take minutes, so any failure comes first.
    done = count(1)
    learned, held = split(photos, lambda: progress(next(done), len(photos)))
    nodes, is_bgr = load_base(None if base is None else Path(base), size, options, learned)
    graph, shape = _read(onnx_file(nodes, is_bgr)), nodes[0].tensor.shape
    random, rows = np.random.default_rng(0), []
    for photo in learned:
        picture = photo.open(2 * max(shape))
        for view in range(views):
            rows.append(_run(graph, varied(picture, random) if view else picture))
            progress(len(rows), len(learned) * views)
    # The file's output has its channels first, and a node has them last.
    height, width, _ = nodes[-1].tensor.shape
    features = (
        np.reshape(rows, (len(rows), -1, height * width)).swapaxes(1, 2).reshape(len(rows), -1)
    )
    head = fit(features, np.repeat([photo.truth for photo in learned], views), len(learned))
    if height * width == 1:
        head = narrowed(head, features)
    data = onnx_file(with_head(nodes, head, features), is_bgr, labels)
    evaluation = _score(_read(data), held, labels) if held else None
    write_whole(output, data, TRAINED_MODEL)
    return {
        "model": str(output),
        "base": NAME if base is None else str(base),
        "picture": shape,
        "labels": labels,
        "learned_from": len(learned),
        "held_out": [str(photo.path) for photo in held],
        "unscored": sorted(set(labels) - {labels[photo.truth] for photo in held}),
        "evaluation": evaluation,
    }


def _options_for(base: str | Path | None, size: int | None, pixels: PixelOptions) -> ModelOptions:
    if size is not None and not SMALLEST_SIDE <= size <= LARGEST_SIDE:
        raise RowcastError(f"--size must be {SMALLEST_SIDE} to {LARGEST_SIDE}, such as 96.")
    options = ModelOptions(
        pixel_range=pixels.pixel_range,
        mean=pixels.mean,
        std=pixels.std,
        channel_order=pixels.channel_order,
    )
    if base is None and options != ModelOptions():
        raise RowcastError(
            "--pixel-range, --mean, --std and --channel-order describe a --base. The default base "
            "knows its own, so leave them out."
        )
    return options


def _read(data: bytes) -> Graph:
    """Reads the file as `compile` will, so that every figure is the board's."""
    from ...frontend.onnx import read_onnx

    source = Source("The trained model", read_onnx(data, Path("trained.onnx")))
    return program_from(source, ModelOptions()).graph


def _run(graph: Graph, picture: Picture) -> Floats:
    pixels = fitted(picture, graph.nodes[graph.input.node].tensor.shape, PixelOptions())
    port = graph.outputs[0]
    levels = graph.evaluate((pixels.transpose(2, 0, 1) / 255).astype("<f4").tobytes())[port.node]
    tensor = graph.nodes[port.node].tensor
    return (port.ordered(levels).ravel().astype(np.float32) - tensor.zero_point) * tensor.scale


def _score(graph: Graph, photos: Sequence[Photo], labels: Sequence[str]) -> Evaluation:
    shape = graph.nodes[graph.input.node].tensor.shape
    answers: dict[str, Counter[str]] = {}
    mistakes: list[Mistake] = []
    for photo in photos:
        scores = _run(graph, photo.open(2 * max(shape)))
        truth, label, score = labels[photo.truth], labels[int(scores.argmax())], float(scores.max())
        answers.setdefault(truth, Counter())[label] += 1
        if label != truth:
            mistakes.append(
                {"input": str(photo.path), "truth": truth, "label": label, "score": score}
            )
    return {
        "on": "host",
        "count": len(photos),
        "correct": len(photos) - len(mistakes),
        "accuracy": 1 - len(mistakes) / len(photos),
        "confusion": {name: dict(each.most_common()) for name, each in answers.items()},
        "mistakes": sorted(mistakes, key=lambda mistake: -mistake["score"]),
    }
