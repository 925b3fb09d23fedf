"""What to tell the user about an operator that is not supported."""

from ..problems import Problem
from .reader import FileOperator

_RECURRENT = (
    "RNN LSTM UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN"
)
_REMEDIES = {
    "TOPK_V2": "Remove it: net.top() finds the best class on the board.",
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5": (
        "Export the model without it, and suppress boxes on its outputs."
    ),
    "IF": "Export the model without branches, and fix every shape.",
    "SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND": (
        "Only a pair around one convolution is. Export with a batch size of 1."
    ),
    _RECURRENT: "Export it from Keras as an LSTM, GRU or SimpleRNN layer of fixed length.",
}
_REMEDY_OF = {kind: remedy for kinds, remedy in _REMEDIES.items() for kind in kinds.split()}
_NPU_OPS = ("ethos-u", "edgetpu-custom-op", "NeutronGraph")
_NPU = "An NPU's compiler made this file. Pass the model as it was before that."
_GENERAL = "End the model before it, or build it from the ops in docs/reference/operators.md."


def unsupported(operator: FileOperator) -> Problem:
    if operator.is_custom:
        return Problem(
            f"The custom op {operator.kind} is not supported",
            _NPU
            if operator.kind in _NPU_OPS
            else "Export the model without it, and do its work on the outputs.",
        )
    return Problem(f"{operator.kind} is not supported", _REMEDY_OF.get(operator.kind, _GENERAL))
