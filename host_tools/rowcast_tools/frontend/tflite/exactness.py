"""Why an int8 model's results may not be TFLite Micro's, bit for bit."""

from __future__ import annotations

from ..int8.layers import PROBABILITIES, UNIT_RANGE
from .float_stretches import SOFTMAXES
from .loops import all_operators
from .operators import OPERATORS
from .reader import NOT_IN_FILE, FileModel, FileOperator, FileTensor
from .real_functions import PER_VALUE
from .tensors import QUANTIZED_DTYPES, activation_quantization

_OWN_ARITHMETIC = {kind for kind, each in OPERATORS.items() if each.is_rounded}
_KEEP_SCALE = {"CONCATENATION", "MAXIMUM", "MINIMUM", "PACK", "PADV2", "RELU6"}
_KEEP_SCALE |= {"REDUCE_MAX", "REDUCE_MIN"}
_FIXED_RESULTS = {"LOGISTIC": PROBABILITIES, "TANH": UNIT_RANGE}
_HARD_SWISH_RATIO = 128


def departures(model: FileModel) -> list[str]:
    """One sentence for each cause, in a model that has been converted."""
    found = ((each.kind, _departure(each)) for each in all_operators(model))
    causes = [cause.format(kind) for kind, cause in found if cause]
    if not _computed_floats(model).isdisjoint(model.outputs):
        causes.append("An output is computed in float in the file, and is rounded to 256 steps")
    return list(dict.fromkeys(causes))


def _computed_floats(model: FileModel) -> set[FileTensor]:
    """The float tensors that are more than int8 values, dequantised."""
    computed: set[FileTensor] = set()
    for operator in model.operators:
        if operator.kind in PER_VALUE or not computed.isdisjoint(operator.inputs):
            computed.update(each for each in operator.outputs if each.dtype == "float32")
    return computed


def _departure(operator: FileOperator) -> str | None:
    kind, inputs = operator.kind, [each for each in operator.inputs if each]
    if not (inputs and operator.outputs):
        return None
    result = operator.outputs[0]
    if result.index == NOT_IN_FILE and kind == "PAD":
        return "TFLite Micro can get SPACE_TO_BATCH_ND wrong, so Rowcast follows LiteRT"
    if kind == "STRIDED_SLICE" and any(map(operator.options.get, ("NewAxisMask", "EllipsisMask"))):
        return "TFLite Micro ignores the new axes or the ellipsis of {}"
    if result.dtype == "float32" and kind in SOFTMAXES:
        return "{} is in float in the file, and runs in int8"
    if result.dtype not in QUANTIZED_DTYPES or not len(result.scales):
        return None
    if "uint8" in {each.dtype for each in inputs} and kind != "QUANTIZE":
        return "The model is uint8, which TFLite Micro refuses"
    if kind in _OWN_ARITHMETIC or (kind in PER_VALUE and all(each.data for each in inputs)):
        return "{} is the real function, rounded"
    if _has_unusual_scale(kind, inputs, result):
        return "{} has a result's scale that TFLite Micro ignores or refuses"
    return None


def _has_unusual_scale(kind: str, inputs: list[FileTensor], result: FileTensor) -> bool:
    if kind in _FIXED_RESULTS:
        return activation_quantization(result) != _FIXED_RESULTS[kind]
    if kind == "HARD_SWISH":
        return bool((inputs[0].scales >= _HARD_SWISH_RATIO * result.scales[0]).any())
    quantizations = {
        (*each.scales.tolist(), *each.zero_points.tolist())
        for each in (*inputs, result)
        if each.dtype == result.dtype
    }
    return kind in _KEEP_SCALE and len(quantizations) > 1
