"""How closely an int8 graph follows the network that it came from."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...ir.report import Accuracy, Agreement, Holds, LayerLoss, OutputAgreement
from ...pictures.class_folders import Classes, Truth
from ..floats.reductions import Softmax
from ..floats.steps import Network, Output, Step
from ..labels import class_counts
from .calibration import Calibration
from .coding import AS_IT_IS
from .damage import Blame
from .quantizing import Quantized
from .ties import only_table

_LAYERS_NAMED = 5
_EXACT_DECIBELS = 99.0
# Scores this close, as a share of all samples' spread, may swap places under any rounding.
_NEAR_TIE = 0.1
# With fewer samples than this, a value that hardly varies among them may be an accident.
_FEWEST_TO_VARY = 10

Best = tuple[int, float]  # the place and the value of the best score


class Labelled(NamedTuple):
    """The first output's classes, and the right one for each sample."""

    classes: Classes
    truths: Sequence[Truth]

    def accuracy(self, bests: Iterable[Best]) -> float:
        pairs = zip(bests, self.truths, strict=True)
        return fmean(self.classes.answer(*best) in truth.numbers for best, truth in pairs)

    def chance(self, bests: Iterable[Best]) -> float:
        """What the same answers would score if they were dealt out at random."""
        answers = [self.classes.answer(*best) for best in bests]
        return fmean(answer in truth.numbers for answer in answers for truth in self.truths)


def best_of(scores: NDArray[Any]) -> Best:
    return int(scores.argmax()), float(scores.max())


class _Tally:
    def __init__(self) -> None:
        self.signal = self.noise = 0.0

    def add(self, wanted: NDArray[Any], found: NDArray[Any]) -> None:
        self.signal += float(np.square(wanted, dtype=np.float64).sum())
        self.noise += float(np.square(found - wanted, dtype=np.float64).sum())

    @property
    def share(self) -> float:
        return self.noise / (self.signal or 1)


class _OutputTally(_Tally):
    """Also counts changed answers: the best of an output's scores, or an index or truth value."""

    def __init__(self, output: Output, classes: int) -> None:
        super().__init__()
        self._kind: Holds = "probabilities" if _is_probability(output.step) else "numbers"
        if output.dtype in ("int32", "int64", "bool"):
            self._kind = "choices"
        is_vector = 1 < classes == math.prod(output.step.dimensions)
        self._is_scores = is_vector and self._kind != "choices"
        self._count, self._squared_deviations = 0, 0.0
        self._mean = np.zeros(output.step.dimensions)
        self._largest_error = 0.0
        self._same_best = self._choices = self._changed = 0
        self._ends: list[float] = []
        self._lost_leads: list[float] = []  # how far the right best score led the one chosen
        self.float_bests: list[Best] = []
        self.quantized_bests: list[Best] = []

    def add(self, wanted: NDArray[Any], found: NDArray[Any]) -> None:
        super().add(wanted, found)
        self._count += 1
        deviation = wanted - self._mean
        self._mean += deviation / self._count
        self._squared_deviations += float((deviation * (wanted - self._mean)).sum())
        self._largest_error = max(self._largest_error, float(np.abs(found - wanted).max()))
        self._same_best += int(found.argmax() == wanted.argmax())
        if self._is_scores:
            self._choices += 1
            self._ends += [wanted.min(), wanted.max()]
            self._lost_leads.append(wanted.max() - wanted.flat[found.argmax()])
        elif self._kind == "choices":
            # A map's background of zeros must not hide the loss of all else.
            self._choices += 1 if wanted.size == 1 else int(np.logical_or(wanted, found).sum())
            self._changed += int((wanted != found.round()).sum())
        self.float_bests.append(best_of(wanted))
        self.quantized_bests.append(best_of(found))

    @property
    def share(self) -> float:
        """The noise as a share of the output's variation. An offset is not signal."""
        if self._kind != "numbers":
            return super().share
        variation = self._squared_deviations
        # Each value of a vector may have an offset of its own. A map has one for all its cells.
        if self._mean.size not in self._mean.shape or self._count < _FEWEST_TO_VARY:
            variation += self._count * self._mean.size * float(self._mean.var())
        return self.noise / variation if variation else super().share

    def report(self, name: str) -> OutputAgreement:
        tie = _NEAR_TIE * (max(self._ends, default=0) - min(self._ends, default=0))
        return {
            "name": name,
            "holds": self._kind,
            "snr_db": _decibels(self.share),
            "largest_error": self._largest_error,
            "top1": self._same_best / self._count if self._is_scores else None,
            "choices": self._choices,
            "choices_changed": self._changed + sum(int(lead > tie) for lead in self._lost_leads),
        }


def agreement(
    network: Network,
    calibration: Calibration,
    quantized: Quantized,
    samples: Iterable[NDArray[Any]],
    labelled: Labelled | None,
    starts: Collection[int] = (),
) -> Agreement:
    """Runs both on the samples. The int8 side has the board's exact arithmetic.

    With state, `starts` are the numbers of the samples that begin a sequence. Without them,
    every sample does.
    """
    graph = quantized.graph
    layers = {step: _Tally() for step in quantized.nodes}
    outputs = [
        _OutputTally(*each) for each in zip(network.outputs, class_counts(graph), strict=True)
    ]
    readers = network.readers()
    blame, count = Blame(network, calibration.scales), 0
    states = graph.initial_states()
    for sample in samples:
        states = graph.initial_states() if count in starts or not starts else states
        count += 1
        wanted = network.evaluate(sample)
        levels = graph.evaluate(sample.astype(sample.dtype.newbyteorder("<")).tobytes(), states)

        def real(node: int, step: Step, levels: Any = levels) -> Any:
            tensor = graph.nodes[node].tensor
            steps = levels[node].astype(np.float32).ravel() - tensor.zero_point
            if steps.size != math.prod(step.dimensions):  # a large index takes two bytes
                steps = steps[::2] + 256 * steps[1::2]
            return steps.reshape(step.dimensions) * tensor.scale

        found = {
            step: calibration.codings.get(step, AS_IT_IS).real(real(node, step)).astype(np.float32)
            for step, node in quantized.nodes.items()
        }
        for step, values in found.items():
            # What the next function ignores is no noise, and a channel's offset is no signal.
            table, shift = only_table(readers[step]), calibration.codings.get(step, AS_IT_IS).shift
            pair = wanted[step], values
            layers[step].add(*(table.evaluate(each) if table else each - shift for each in pair))
        blame.add(wanted, found)
        for tally, output, port in zip(outputs, network.outputs, graph.outputs, strict=True):
            tally.add(wanted[output.step], real(port.node, output.step))
    return {
        "samples": count,
        "outputs": [
            tally.report(port.name) for port, tally in zip(graph.outputs, outputs, strict=True)
        ],
        "accuracy": _accuracy(outputs[0], labelled) if labelled else None,
        "worst_layers": _worst(network, layers, blame),
    }


def _is_probability(step: Step) -> bool:
    """Whether its values come from a softmax, or a function that goes from 0 to 1."""
    while step.operation.only_selects and len(step.sources) == 1:
        (step,) = step.sources
    if not step.operation.is_per_value or len(step.sources) != 1:
        return isinstance(step.operation, Softmax) and bool(step.evaluate(_full(step, 0)).min() > 0)
    ends = (step.evaluate(_full(step, far)) for far in (-50, 50))
    return all(np.allclose(each, end, atol=1e-6) for end, each in enumerate(ends))


def _full(step: Step, value: float) -> NDArray[np.float32]:
    return np.full(step.sources[0].dimensions, value, np.float32)


def _accuracy(output: _OutputTally, labelled: Labelled) -> Accuracy:
    return {
        "samples": len(labelled.truths),
        "largest_class": max(Counter(labelled.truths).values()),
        "float": labelled.accuracy(output.float_bests),
        "quantized": labelled.accuracy(output.quantized_bests),
        "float_chance": labelled.chance(output.float_bests),
        "quantized_chance": labelled.chance(output.quantized_bests),
    }


def _worst(network: Network, layers: dict[Step, _Tally], blame: Blame) -> list[LayerLoss]:
    """The layers whose own errors harm the outputs most, with the noise before and after each."""
    shares: dict[Step, float] = {}
    before: dict[Step, float] = {}
    for step in network.steps:
        before[step] = max((shares[source] for source in step.sources), default=0.0)
        shares[step] = layers[step].share if step in layers else before[step]
    return [
        {"name": s.name, "snr_db_before": _decibels(before[s]), "snr_db": _decibels(shares[s])}
        for s in blame.worst_first()[:_LAYERS_NAMED]
    ]


def _decibels(share: float) -> float:
    return min(_EXACT_DECIBELS, round(-10 * math.log10(share), 1)) if share else _EXACT_DECIBELS
