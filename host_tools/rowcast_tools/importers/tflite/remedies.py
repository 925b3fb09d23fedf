"""What to tell the user about an operator that has no converter."""

from ..problems import Problem
from .converters import CONVERTERS
from .reader import FileOperator
from .tensors import STATELESS

_REMEDIES = {
    "LOGISTIC TANH HARD_SWISH LEAKY_RELU PRELU ELU GELU": (
        "Train with ReLU or ReLU6, or drop a final activation and apply it to the output."
    ),
    "RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1": (
        "Put it straight after a convolution, dense layer or sum, so that the converter fuses it."
    ),
    "MUL SUB DIV": "Fold constant factors and offsets into a neighbouring layer's weights.",
    "SHAPE PACK STRIDED_SLICE EXPAND_DIMS SQUEEZE": (
        "If it only computes a shape, export with a fixed batch size of 1 and use Reshape."
    ),
    "TRANSPOSE": "Export the model channels-last (NHWC).",
    "CONCATENATION SPLIT SPLIT_V SLICE": "Join branches with ADD, or make each one an output.",
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR TRANSPOSE_CONV": (
        "End the model before it upsamples."
    ),
    "ARG_MAX ARG_MIN TOPK_V2": "Remove it: net.top() finds the best class on the board.",
    "REDUCE_MAX": "Use MAX_POOL_2D with a window as large as its input.",
    "PADV2 MIRROR_PAD": "Pad with zeros.",
    "CALL_ONCE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE SVDF RNN LSTM "
    "UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN": (
        f"It makes the model stateful. {STATELESS}"
    ),
}
_REMEDY_OF = {kind: remedy for kinds, remedy in _REMEDIES.items() for kind in kinds.split()}


def unsupported(operator: FileOperator) -> Problem:
    if operator.is_custom:
        return Problem(
            f"The custom op {operator.kind} is not supported",
            "Export the model without it, and do its work on the outputs.",
        )
    general = f"End the model before it, or build it from: {', '.join(CONVERTERS)}."
    return Problem(f"{operator.kind} is not supported", _REMEDY_OF.get(operator.kind, general))
