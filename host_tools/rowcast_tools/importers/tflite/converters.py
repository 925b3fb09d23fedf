"""Every supported TFLite operator. docs/operators.md lists them from these definitions."""

from . import computing, convolving, moving
from .operands import Converter

CONVERTERS: dict[str, Converter] = dict(
    sorted({**computing.CONVERTERS, **convolving.CONVERTERS, **moving.CONVERTERS}.items())
)


def operator_table() -> str:
    """In Markdown."""
    rows = (f"| `{kind}` | {each.runs_as} | {each.notes} |" for kind, each in CONVERTERS.items())
    return "\n".join(["| Operator | Runs as | Notes |", "|---|---|---|", *rows])
