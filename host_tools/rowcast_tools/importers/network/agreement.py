"""How closely an int8 graph follows the network that it came from."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .quantizing import Quantized
from .steps import Network, Step

_LAYERS_NAMED = 5
_EXACT_DECIBELS = 99.0


class _Tally:
    def __init__(self) -> None:
        self.signal = self.noise = 0.0

    def add(self, wanted: NDArray[Any], found: NDArray[Any]) -> None:
        self.signal += float(np.square(wanted, dtype=np.float64).sum())
        self.noise += float(np.square(found - wanted, dtype=np.float64).sum())

    @property
    def share(self) -> float:
        return self.noise / (self.signal or 1)


def agreement(
    network: Network, quantized: Quantized, samples: Iterable[NDArray[Any]]
) -> dict[str, Any]:
    """Runs both on the samples. The int8 side has the board's exact arithmetic."""
    graph = quantized.graph
    layers = {step: _Tally() for step in quantized.nodes}
    outputs = [_Tally() for _ in graph.outputs]
    same_best: Counter[int] = Counter()
    count = 0
    for sample in samples:
        count += 1
        wanted = network.evaluate(sample)
        levels = graph.evaluate(sample.astype(sample.dtype.newbyteorder("<")).tobytes())

        def real(node: int, step: Step, levels: Any = levels) -> Any:
            tensor = graph.nodes[node].tensor
            steps = levels[node].astype(np.float32) - tensor.zero_point
            return steps.reshape(step.dimensions) * tensor.scale

        for step, node in quantized.nodes.items():
            layers[step].add(wanted[step], real(node, step))
        for place, (output, port) in enumerate(zip(network.outputs, graph.outputs, strict=True)):
            found = real(port.node, output.step)
            outputs[place].add(wanted[output.step], found)
            same_best[place] += int(found.argmax() == wanted[output.step].argmax())
    return {
        "samples": count,
        "outputs": [
            {
                "name": port.name,
                "snr_db": _decibels(outputs[place].share),
                "top1": same_best[place] / count if _is_scores(port.shape) else None,
            }
            for place, port in enumerate(graph.outputs)
        ],
        "worst_layers": _worst(network, layers),
    }


def _is_scores(shape: tuple[int, ...]) -> bool:
    return 1 < math.prod(shape) == max(shape, default=1)


def _worst(network: Network, layers: dict[Step, _Tally]) -> list[dict[str, Any]]:
    """The layers at which the share of noise in the values grows most."""
    shares: dict[Step, float] = {}
    before: dict[Step, float] = {}
    for step in network.steps:
        before[step] = max((shares[source] for source in step.sources), default=0.0)
        shares[step] = layers[step].share if step in layers else before[step]
    losing = [step for step in layers if shares[step] > before[step]]
    return [
        {"name": s.name, "snr_db_before": _decibels(before[s]), "snr_db": _decibels(shares[s])}
        for s in sorted(losing, key=lambda step: before[step] - shares[step])[:_LAYERS_NAMED]
    ]


def _decibels(share: float) -> float:
    return min(_EXACT_DECIBELS, round(-10 * math.log10(share), 1)) if share else _EXACT_DECIBELS
