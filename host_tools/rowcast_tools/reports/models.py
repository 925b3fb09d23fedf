"""What `check` finds, and what quantising cost."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rich.console import Group, RenderableType

from ..ir.report import QuantizationReport
from .tables import dimensions, grid, table

if TYPE_CHECKING:
    from ..commands.check import Checked, PortSummary

_FEW_SAMPLES = 20
_OUTPUTS_SHOWN = 4


def quantization_lines(found: QuantizationReport | None) -> dict[str, str]:
    """Headings and texts for a summary. There are none for a model that came quantised."""
    if not found:
        return {}
    used = f"from {found['samples_used']:,} of {found['samples_found']:,} samples"
    outputs = sorted(found["outputs"], key=lambda output: output["snr_db"])
    agreement = [
        f"with the original on {found['samples']} of them",
        *map(_output, outputs[:_OUTPUTS_SHOWN]),
    ]
    if len(outputs) > _OUTPUTS_SHOWN:
        agreement.append(f"and {len(outputs) - _OUTPUTS_SHOWN} outputs that agree better")
    return {
        "Quantised": used
        + ". About 100 give safer ranges" * (found["samples_used"] < _FEW_SAMPLES),
        "Agreement": "\n".join(agreement),
        **_accuracy(found),
        **({"Poor": "\n".join(found["poor"][:_OUTPUTS_SHOWN])} if found.get("poor") else {}),
        "Lose most": "\n".join(
            f"{_short(layer['name'])}: from {layer['snr_db_before']} to {layer['snr_db']} dB"
            for layer in found["worst_layers"]
        ),
    }


def _short(name: str) -> str:
    """TFLite's converter joins the names of all that it fuses into a layer."""
    return name.partition(";")[0]


def _output(output: Mapping[str, Any]) -> str:
    text = f"{output['name']}: signal to noise {output['snr_db']} dB"
    return text if output["top1"] is None else f"{text}, same best class {output['top1']:.0%}"


def _accuracy(found: QuantizationReport) -> dict[str, str]:
    if accuracy := found.get("accuracy"):
        text = "float {float:.1%}, int8 {quantized:.1%}, on {samples} labelled samples"
        return {"Accuracy": text.format_map(accuracy)}
    return {"Accuracy": f"not measured. {found['unlabelled']}"} if "unlabelled" in found else {}


def check_page(report: Checked) -> RenderableType:
    def ports(*each: PortSummary) -> str:
        return ", ".join(f"{port['dtype']} {dimensions(port['shape'])}" for port in each)

    lines = {
        "Model": f"{report['model']}: every layer is supported",
        "Input": ports(*report["inputs"]),
        "Outputs": ports(*report["outputs"]),
        "Work": f"{report['macs']:,} MACs per frame",
        **({"Needs": report["needs"]} if report["needs"] else {}),
        **quantization_lines(report.get("quantization")),
    }
    boards = table(
        "Board", "Fits", "RAM needed", "Free heap", "Bundle", "Filesystem", text_columns=2
    )
    for each in report["boards"]:
        sizes = each["ram_bytes"], each["heap_bytes"], each["bundle_bytes"], each["flash_bytes"]
        short = [name for name, a, b in (("RAM", *sizes[:2]), ("flash", *sizes[2:])) if a > b]
        verdict = f"no: {' and '.join(short)}" if short else "yes"
        boards.add_row(each["board"], verdict, *(f"{size:,}" for size in sizes))
    return Group(grid(lines), "", boards)
