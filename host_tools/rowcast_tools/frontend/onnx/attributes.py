"""Which attributes of an ONNX node may go unread."""

from __future__ import annotations

from functools import cache
from typing import Any

import onnx

from ..settings import Settings
from .reader import value_of

_IDLE = {
    # These matter only in training.
    "momentum": ("BatchNormalization",),
    "ratio": ("Dropout",),
    "seed": ("Dropout",),
    # These choose the precision of floats, or concern types and outputs that are refused.
    "stash_type": ("GroupNormalization", "LayerNormalization"),
    "precision": ("QuantizeLinear",),
    "saturate": ("Cast", "QuantizeLinear"),
    "round_mode": ("Cast",),
    "storage_order": ("MaxPool",),
    # These matter only to a resize that is cubic, smooths or crops, and all are refused.
    "exclude_outside": ("Resize",),
    "cubic_coeff_a": ("Resize",),
    "extrapolation_value": ("Resize",),
    # These repeat what the shapes say.
    "kernel_shape": ("Conv", "ConvTranspose", "QLinearConv"),
    "group": ("Conv", "QLinearConv"),
    "num_outputs": ("Split",),
}
# Before opset 7, any op could have a hint about memory, and had to ask for broadcasting.
_ALWAYS_IDLE = ("consumed_inputs", "broadcast")


def refuse_unread(kind: str, opset: int, attributes: Settings) -> None:
    idle = [name for name, kinds in _IDLE.items() if kind in kinds]
    attributes.refuse_unread(kind, _defaults(kind, opset), [*idle, *_ALWAYS_IDLE])


@cache
def _defaults(kind: str, opset: int) -> dict[str, Any]:
    # onnxruntime's quantised ops have the attributes of the float ops that they stand for.
    for name in (kind, kind.removeprefix("QLinear").removeprefix("Q")):
        if onnx.defs.has(name, opset):
            known = onnx.defs.get_schema(name, opset).attributes.items()
            return {n: value_of(each.default_value) for n, each in known if each.default_value.type}
    return {}
