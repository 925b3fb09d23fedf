"""What to tell the user about an ONNX op that has no translator."""

from ..problems import Problem

_CUT = "End the model before it with --output-tensor NAME"
_REMEDIES = {
    "Scan": "Export a recurrent layer as LSTM, GRU or RNN, or with its steps unrolled.",
    "DynamicQuantizeLinear ConvInteger MatMulInteger DynamicQuantizeMatMul": (
        "It quantises as it runs. Pass the float model with --calibrate, or quantise statically."
    ),
    "NonMaxSuppression TopK NonZero": f"{_CUT}: the board's decoders do that work.",
    "LRN": "Train with batch normalisation, which folds into the weights.",
    "FusedConv FusedGemm FusedMatMul NhwcConv NhwcFusedConv NhwcMaxPool": (
        "It comes from onnxruntime's optimiser. Pass the model as it was before that."
    ),
}
_REMEDY_OF = {kind: remedy for kinds, remedy in _REMEDIES.items() for kind in kinds.split()}


def unsupported(kind: str, is_custom: bool = False) -> Problem:
    general = f"{_CUT}, or replace it with ops from docs/reference/operators.md."
    cause = f"{'The custom op ' * is_custom}{kind} is not supported"
    return Problem(cause, _REMEDY_OF.get(kind, general))
