"""Writes the lists in docs/reference/operators.md from the importers' definitions.

python -m model_making.operator_page
"""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from rowcast_tools.frontend.onnx import TRANSLATORS as ONNX_TRANSLATORS
from rowcast_tools.frontend.tflite.folding import FOLDED
from rowcast_tools.frontend.tflite.operators import OPERATORS
from rowcast_tools.frontend.tflite.variables import LATEST

PAGE = Path(__file__).resolve().parents[2] / "docs" / "reference" / "operators.md"


def _listed(kinds: Iterable[str]) -> str:
    return textwrap.fill(", ".join(f"`{kind}`" for kind in sorted(kinds)) + ".", 100)


def updated(page: str) -> str:
    """Each list lies between two HTML comments."""
    listed = {kind: each for kind, each in OPERATORS.items() if kind != LATEST}
    int8 = {kind: each for kind, each in sorted(listed.items()) if each.runs_as}
    alike = defaultdict(list)  # Operators that are described alike share a row.
    for kind, each in int8.items():
        alike[each.runs_as, each.notes].append(f"`{kind}`")
    rows = (f"| {', '.join(kinds)} | {how} | {notes} |" for (how, notes), kinds in alike.items())
    lists = {
        "int8": "\n".join(["| Operator | Runs as | Notes |", "|---|---|---|", *rows]),
        "float": _listed(listed.keys() - int8.keys()),
        "folded": _listed(FOLDED),
        "onnx": _listed(ONNX_TRANSLATORS),
    }
    for name, text in lists.items():
        before, _, after = re.split(f"<!-- {name} -->(.*?)<!-- end -->", page, flags=re.DOTALL)
        page = f"{before}<!-- {name} -->\n\n{text}\n\n<!-- end -->{after}"
    return page


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text("utf-8")), "utf-8")
