"""Whether a quantised model is fit to use, and what to tell the user if it is not."""

from __future__ import annotations

from collections.abc import Iterator

from ...ir.report import Accuracy, Agreement, OutputAgreement
from ..floats.steps import Network, Range
from ..problems import Finding, ModelError
from .rescaling import rescaling_layer

_POOR_DECIBELS = 15
_HARMLESS_PROBABILITY = 1 / 32
_POOR_CHANGES = 0.05
_NEAR_CHANCE = 0.25  # of the way from chance to every answer right
CLEARLY_BETTER = 0.2  # in accuracy
# Fewer wrong answers than this may be bad luck.
_FEWEST_WRONG = 3
_FINDINGS_SHOWN = 4
_WIDEST_RESCALED = 16  # even standardised pixels span less
_CHECK_PIXELS = "Give the --pixel-range, --mean, --std and --channel-order used in training."
_CHECK_TENSORS = "Check that the samples are scaled as in training."
_CHECK_LABELS = "Check too that the labels, and any numbered subfolders, are in the model's order."
_IMPROVE = (
    "Give about 100 samples that are typical, and scaled as in training. If an output's values "
    "differ much in size or in offset, scale them after the model. Or train the model for int8."
)


def faults_in(report: Agreement, from_pictures: bool) -> list[Finding]:
    """With no faults, the quantisation is sound."""
    faults = list(_disagreements(report))
    if accuracy := report["accuracy"]:
        fault = _wrong_pixel_range(accuracy) or _near_chance(accuracy, from_pictures)
        if fault:
            faults.insert(0, Finding(f"output {report['outputs'][0]['name']}", *fault))
    return faults


def twice_rescaled(network: Network, pixels: Range | None) -> Iterator[Finding]:
    """Both models agree on pixels that are rescaled twice, so no comparison would show it."""
    layer = rescaling_layer(network)
    if layer and pixels and pixels[1] - pixels[0] < _WIDEST_RESCALED:
        yield Finding(
            f"layer {layer.name.partition(';')[0]}",
            "The model rescales its own input, but the options make pixels span only "
            "{:.3g} to {:.3g}".format(*pixels),
            "Give --pixel-range 0,255, with no --std.",
        )


def _wrong_pixel_range(accuracy: Accuracy) -> tuple[str, str] | None:
    others = accuracy.get("float_by_pixel_range", {})
    best = max(others, key=others.__getitem__, default="")
    gain = others.get(best, 0) - accuracy["float"]
    if gain < CLEARLY_BETTER or round(gain * accuracy["samples"]) < _FEWEST_WRONG:
        return None
    score = _score("float", accuracy["float"], accuracy)
    return (
        f"{score}, but {others[best]:.0%} with pixels of {best}",
        f"The pixel range is wrong. Give --pixel-range {best}, with no --mean or --std.",
    )


def _near_chance(accuracy: Accuracy, from_pictures: bool) -> tuple[str, str] | None:
    # With nearly all the samples in one class, a sound model and a constant answer score alike.
    if accuracy["samples"] - accuracy["largest_class"] < _FEWEST_WRONG:
        return None
    checks = f"{_CHECK_PIXELS if from_pictures else _CHECK_TENSORS} {_CHECK_LABELS}"
    for model, share, chance, remedy in (
        ("float", accuracy["float"], accuracy["float_chance"], checks),
        ("int8", accuracy["quantized"], accuracy["quantized_chance"], _IMPROVE),
    ):
        if share - chance < _NEAR_CHANCE * (1 - chance):
            return f"{_score(model, share, accuracy)}, where chance gets {chance:.0%}", remedy
    return None


def _score(model: str, share: float, accuracy: Accuracy) -> str:
    return f"The {model} model gets {share:.0%} of {accuracy['samples']} labelled samples right"


def _disagreements(report: Agreement) -> Iterator[Finding]:
    for output in sorted(report["outputs"], key=lambda output: output["snr_db"]):
        place = f"output {output['name']}"
        changed, choices = output["choices_changed"], output["choices"]
        if _is_noisy(output):
            cause = f"Signal to noise is {output['snr_db']} dB, below {_POOR_DECIBELS}"
            yield Finding(place, cause, _IMPROVE)
        if changed > _POOR_CHANGES * choices and changed >= min(choices, _FEWEST_WRONG):
            yield Finding(place, f"The answer changes in {changed} of {choices} cases", _IMPROVE)


def _is_noisy(output: OutputAgreement) -> bool:
    # A probability that stays near 0 has hardly any signal, however well it is kept.
    if output["holds"] == "probabilities" and output["largest_error"] < _HARMLESS_PROBABILITY:
        return False
    # The distance between two indices means nothing.
    return output["holds"] != "choices" and output["snr_db"] < _POOR_DECIBELS


def refusal(name: str, faults: list[Finding], report: Agreement) -> ModelError:
    lines = [f"{name} would give wrong answers:"]
    lines += [f"- {fault.cause} ({fault.node})." for fault in faults[:_FINDINGS_SHOWN]]
    if len(faults) > _FINDINGS_SHOWN:
        lines.append(f"- And {len(faults) - _FINDINGS_SHOWN} more.")
    remedies = dict.fromkeys(fault.remedy for fault in faults)
    if _IMPROVE in remedies:
        lines += [
            f"The damage starts at layer {layer['name']}." for layer in report["worst_layers"][:1]
        ]
    lines += [*remedies, "To use it as it is, add --accept-poor."]
    return ModelError("\n".join(lines), faults)
