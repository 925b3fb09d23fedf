"""Works out which recurrent layer, if any, one step in time computes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations, product
from typing import Any, NamedTuple

import numpy as np

from ...ir.ops.recurrent import Kind
from ..floats.arithmetic import Affine, Binary, WithConstant
from ..floats.moves import Concatenate, Literal, Reshape
from ..floats.recurrent import Function, Recurrent
from ..floats.steps import UNBOUNDED, Floats, Identity, Step
from ..floats.weighted import Dense
from ..functions import logistic
from ..problems import Problem

_PROBE = 1024.0  # A large input keeps the bias's rounding out of the measured weights.
TRIAL_SIZES = (0.3, 3, 30)  # of the random values on which a layer must agree with its ops
_TOLERANCE = 1e-3
_LONGEST_ACTIVATION = 4  # steps


def is_linear(step: Step) -> bool:
    match step.operation:
        case _ if step.bounds != UNBOUNDED:
            return False
        case Dense() | Affine() | Identity() | Concatenate() | Literal() | Binary("add" | "sub"):
            return True
        case WithConstant("add" | "sub" | "mul"):
            return True
    return step.operation.only_selects


def fits_a_cell(step: Step) -> bool:
    """A quantisation that the model states is a rounding that it expects, so it must stay."""
    return (is_linear(step) or step.operation.is_per_value) and step.quantization is None


@dataclass(frozen=True)
class Body:
    """The steps, in order, that make `hidden` of `source` and of the state before them.

    That state is an earlier `hidden`, and for an LSTM its cell. With none, it starts from zero.
    """

    steps: Sequence[Step]
    source: Step
    before: Sequence[Step]
    hidden: Step

    def run(self, given: Sequence[Any], forced: Mapping[Step, float] = {}) -> dict[Step, Floats]:
        """`given` is the source's values and the state's."""
        pairs = zip((self.source, *self.before), given, strict=False)
        values = {step: np.reshape(each, step.dimensions).astype("f4") for step, each in pairs}
        for step in self.steps:
            is_literal = isinstance(step.operation, Literal)
            values[step] = step.evaluate(*(values[each] for each in step.sources[is_literal:]))
            if step in forced:
                values[step] = np.full_like(values[step], forced[step])
        return values

    def follows(self, layer: Recurrent, cell: Step) -> bool:
        """Whether the layer's step gives `hidden` and `cell`, for random values of all sizes."""
        random, channels = np.random.default_rng(0), layer.hidden.weights.shape[1]
        sizes = (layer.inputs.weights.shape[1], channels, channels)
        steps = (self.source, *self.before, self.hidden, cell)
        if any(size_of(step) != sizes[min(place, 1)] for place, step in enumerate(steps)):
            return False
        for scale in TRIAL_SIZES:
            source, *state = (random.normal(0, scale, (1, size)).astype("f4") for size in sizes)
            state = [each * bool(self.before) for each in state]
            values = self.run([source, *state])
            wanted = layer.step(layer.inputs.evaluate(source), *state)
            for step, own in zip((self.hidden, cell), wanted, strict=True):
                error = np.abs(values[step].ravel() - own).max() if step in values else np.inf
                if not error <= _TOLERANCE * max(1, np.abs(own).max()):
                    return False
        return True


def size_of(step: Step) -> int:
    return int(np.prod(step.dimensions))


def is_vector(step: Step) -> bool:
    return step.dimensions[-1:] == (size_of(step),)


def bare(step: Step) -> Step:
    while isinstance(step.operation, Reshape) and step.quantization is None:
        step = step.sources[0]
    return step


def reshaped(step: Step, *dimensions: int) -> Step:
    return Step(f"{step.name}/reshape", Reshape(dimensions), (step,), dimensions)


class Activation(NamedTuple):
    """Steps that depend on each value of `root` alone. Each may be the function that is meant."""

    root: Step
    steps: list[Step]
    is_late: bool  # whether its root depends on another activation

    def functions(self) -> list[Function]:
        """They work on copies, since the steps themselves may be changed later."""
        copies = {step: replace(step) for step in self.steps}

        def apply(end: Step, values: Any) -> Any:
            known = {self.root: values}
            for step, copy in copies.items():
                given = [known[source] for source in copy.sources]
                known[step] = copy.evaluate(*given) if copy.operation.is_per_value else given[0]
                if step is end:
                    break
            return known[end]

        ends = [step for step in self.steps if step.operation.is_per_value]
        return [partial(apply, end) for end in ends[:_LONGEST_ACTIVATION]]


def activations_in(body: Body) -> list[Activation]:
    found: dict[Step, Activation] = {}
    owners: dict[Step, Step] = {}
    late: set[Step] = set()
    for step in body.steps:
        roots = {owners.get(source, source) for source in step.sources}
        goes_on = not owners.keys().isdisjoint(step.sources)
        is_per_value = step.operation.is_per_value or isinstance(step.operation, Reshape)
        if is_per_value and len(roots) == 1 and (goes_on or not is_linear(step)):
            root = owners[step] = roots.pop()
            found.setdefault(root, Activation(root, [], root in late)).steps.append(step)
        if step in owners or not late.isdisjoint(step.sources):
            late.add(step)
    return list(found.values())


def cell_of(body: Body) -> Step:
    """An LSTM's cell is what its last activation reads. Other layers keep only their result."""
    late = [each.root for each in activations_in(body) if each.is_late]
    return late[-1] if late and len(body.before) == 2 else body.hidden


def layer_of(body: Body) -> Recurrent | None:
    cell = cell_of(body)
    return next((layer for layer in _guesses(body) if body.follows(layer, cell)), None)


def _measured(body: Body, roots: Sequence[Step], forced: Mapping[Step, float] = {}) -> Any:
    """The roots' weights on the source and on the state, then their bias, by gate and channel."""
    depth, channels = size_of(body.source), size_of(body.hidden)

    def sums(point: Any) -> Any:
        values = body.run([point[:depth], point[depth:], np.zeros(channels)], forced)
        return np.concatenate([values[root].ravel() for root in roots]).astype(np.float64)

    bias, places = sums(np.zeros(depth + channels)), np.arange(depth + channels)
    columns = [(sums(_PROBE * (places == place)) - bias) / _PROBE for place in places]
    return np.stack([*columns, bias], axis=1).reshape(-1, channels, len(columns) + 1)


def _guesses(body: Body) -> Iterator[Recurrent]:
    """Every way in which the body's activations could be the gates of a layer."""
    found, depth, channels = activations_in(body), size_of(body.source), size_of(body.hidden)
    early = [each for each in found if not each.is_late]
    late = [each for each in found if each.is_late]
    if any(size_of(step) % channels for step in (*body.before, *(each.root for each in found))):
        return
    owners = [each for each in early for _ in range(size_of(each.root) // channels)]
    outline = len(body.before), len(owners), sum(size_of(each.root) for each in late) // channels
    if outline not in ((1, 1, 0), (1, 2, 1), (2, 4, 1)):
        return
    if any(size_of(each) != channels for each in body.before):
        return
    rows = _measured(body, [each.root for each in early])
    candidates: list[Any] = [None]
    if len(owners) == 2:
        # With the gates shut and then open, a GRU's candidate shows what its reset gate covers.
        candidates = [
            _measured(body, [late[0].root], {each.root: level for each in early})
            for level in (-_PROBE, _PROBE)
        ]
    for order in permutations(range(len(owners))):
        gates = rows[list(order)]
        hidden_bias = np.zeros(gates.shape[:2])
        kinds: Sequence[Kind] = ["lstm" if late else "rnn"]
        chains = [owners[order[0]], owners[order[-1]], (late or owners)[0]]
        if len(owners) == 2:
            shut, opened = candidates
            kinds, chains[1] = ["gru", "early_gru"], late[0]
            hidden_bias = np.vstack([hidden_bias, (opened - shut)[..., -1]])
            gates = np.vstack([gates, opened])
        bias = (gates[..., -1] - hidden_bias).ravel()
        flat = gates.reshape(len(bias), -1)
        for kind, (gate, first, last) in product(
            kinds, product(*map(Activation.functions, chains))
        ):
            with suppress(Problem):
                inputs = Dense(flat[:, :depth], bias, None)
                hidden = Dense(flat[:, depth:-1], hidden_bias.ravel(), None)
                yield Recurrent(
                    kind, inputs, hidden, logistic if kind == "rnn" else gate, first, last
                )
