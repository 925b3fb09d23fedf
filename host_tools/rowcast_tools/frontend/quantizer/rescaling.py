"""What the first layers of a model show about the pixels that it takes."""

from __future__ import annotations

import numpy as np

from ...pictures.tones import Normalisation
from ..floats.arithmetic import Affine
from ..floats.steps import Network, Step
from ..floats.weighted import Weighted

BYTES = Normalisation((0, 255))
# Dividing pixels by a deviation takes about 1/60, and dividing by their range takes 1/255.
_RESCALING = (1 / 300, 1 / 32)
# A trained filter has a length near 1. Converters fold a rescaling into it, which shortens it.
_SHORT_FILTER = 1 / 48


def _first_layer(network: Network) -> Step | None:
    readers, step = network.readers(), network.input
    while True:
        reader, *others = readers[step]
        if others or reader is None or not reader.operation.only_selects:
            return None if others else reader
        step = reader


def rescaling_layer(network: Network) -> Step | None:
    """The first layer, if it scales a float input down as one does pixels of 0 to 255."""
    step = _first_layer(network)
    if step is None or network.given.dtype != "float32" or network.input.quantization:
        return None
    layer = step.operation
    if isinstance(layer, Affine):
        return (
            step if _RESCALING[0] < layer.scale.min() <= layer.scale.max() < _RESCALING[1] else None
        )
    if isinstance(layer, Weighted):
        filters = layer.weights.reshape(len(layer.weights), -1)
        lengths = np.linalg.norm(filters.astype(np.float64), axis=1)  # float32 could overflow
        return step if 0 < np.quantile(lengths, 0.9) < _SHORT_FILTER else None
    return None


def own_normalisation(network: Network) -> Normalisation | None:
    """The pixels that the model must take, if its rescaling leaves no doubt."""
    step = rescaling_layer(network)
    if step is None:
        return None
    # Models from Caffe and PyTorch often take bytes less a mean, and have short filters too.
    is_doubtful = isinstance(step.operation, Weighted) and network.given.channels_first
    return None if is_doubtful else BYTES
