"""Quantises a float network from its samples, and judges the result."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from ...errors import RowcastError
from ...ir.graph import Graph
from ...ir.program import Program
from ...ir.report import QuantizationReport
from ...options.model import ModelOptions
from ...pictures.class_folders import Classes
from ...pictures.tensors import Inputs
from ...sounds.front_ends import front_end_of
from ..floats.joins import check_joins
from ..floats.steps import Network, Range
from ..labels import class_counts, labels_for
from .agreement import Labelled, agreement, best_of
from .calibration import Calibration, calibrate
from .quantizing import quantized, unsettled
from .samples import Samples, pixel_range
from .verdict import CLEARLY_BETTER, faults_in, refusal, twice_rescaled

_SAMPLES_COMPARED = 100
_TYPICAL = 4  # samples that show how many of each layer's inputs are zero
_LAYERS_SHOWN = 3
_RANGES_TRIED = ("0,1", "-1,1", "0,255")


def program_of(
    network: Network, options: ModelOptions, name: str, labels: Sequence[str]
) -> Program:
    """`labels` came with the model. A poor result is refused, unless the options accept it."""
    if front_end := front_end_of(options):
        front_end.layout_of(network.input.dimensions)  # No samples would help a wrong shape.
    if options.calibrate is None:
        if need := samples_needed(network):
            sound = " With --microphone, they may be WAV files." * bool(front_end)
            raise RowcastError(f"{name} {need}{sound}")
        return Program(quantized(network, Calibration({}), name).graph)
    samples = Samples(network, options)
    sizes = outline(network, options, name)  # this finds problems before the slow calibration
    labels = labels if options.labels is None else labels_for(sizes, options.labels)
    calibration = calibrate(network, samples)
    if front_end:
        front_end.check_span("the samples span", *calibration.ranges[network.input])
    if pixels := samples.pixel_range:
        _check_pixels(calibration.ranges[network.input], pixels)
        calibration.ranges[network.input] = pixels
    check_joins(network, calibration.ranges)
    result = quantized(network, calibration, name)
    unlabelled = ""
    try:
        labelled = _labelled(result.graph, labels, samples)
    except RowcastError as error:
        # Subfolders need not be classes, so this is no reason to stop.
        labelled, unlabelled = None, str(error)
    compared = samples.each("Comparing", len(samples) if samples.starts else _SAMPLES_COMPARED)
    found = agreement(network, calibration, result, compared, labelled, samples.starts)
    accuracy = found["accuracy"]
    if labelled and accuracy and samples.are_pictures and accuracy["float"] <= 1 - CLEARLY_BETTER:
        accuracy["float_by_pixel_range"] = _by_pixel_range(network, options, labelled)
    faults = [*twice_rescaled(network, pixels), *faults_in(found, samples.are_pictures)]
    if faults and not options.accept_poor:
        raise refusal(name, faults, found)
    report = QuantizationReport(
        samples_found=samples.found,
        samples_used=len(samples),
        samples=found["samples"],
        outputs=found["outputs"],
        accuracy=accuracy,
        worst_layers=found["worst_layers"],
        poor=[f"{fault.cause} ({fault.node})" for fault in faults],
    )
    if unlabelled:
        report["unlabelled"] = unlabelled
    frames = (
        each.astype(each.dtype.newbyteorder("<")) for each in samples.each("Running", _TYPICAL)
    )
    typical = [result.graph.evaluate(each.tobytes())[result.graph.input.node] for each in frames]
    return Program(result.graph, quantization=report, typical_inputs=typical)


def _labelled(graph: Graph, labels: Sequence[str], samples: Samples) -> Labelled | None:
    port = graph.outputs[0]
    if class_counts(graph)[0] != math.prod(port.shape):
        return None
    tensor = graph.nodes[port.node].tensor
    classes = Classes(port.shape, port.dtype, tensor.scale, tensor.zero_point, labels)
    truths = samples.truths(classes, _SAMPLES_COMPARED)
    return Labelled(classes, truths) if truths else None


def _by_pixel_range(
    network: Network, options: ModelOptions, labelled: Labelled
) -> dict[str, float]:
    """The float model's accuracy under each usual range. A wrong one may still beat chance."""
    accuracies, output = {}, network.outputs[0].step
    for pixels in _RANGES_TRIED:
        samples = Samples(network, replace(options, pixel_range=pixels, mean=None, std=None))
        tensors = samples.each(f"Trying pixels of {pixels}", _SAMPLES_COMPARED)
        bests = (best_of(network.evaluate(tensor)[output]) for tensor in tensors)
        accuracies[pixels] = labelled.accuracy(bests)
    return accuracies


def outline(network: Network, options: ModelOptions, name: str) -> Graph:
    """The graph under arbitrary ranges. Its sizes are right, and its values mean nothing."""
    ranges = dict.fromkeys(network.steps, (0.0, 1.0))
    ranges[network.input] = pixel_range(network, options) or (0.0, 1.0)
    return quantized(network, Calibration(ranges), name).graph


def samples_needed(network: Network) -> str | None:
    """What to say after the model's name, if it cannot be quantised without samples."""
    steps = unsettled(network)
    if not steps:
        return None
    kind = f"is a {network.kind} model"
    if any(step.quantization for step in network.steps[1:]):
        names = ", ".join(step.name for step in steps[:_LAYERS_SHOWN])
        kind = f"has layers in float, such as {names}"
    if places := network.given.places:
        return (
            f"{kind}. Rowcast quantises it from samples: add --calibrate FILE.npz, with a stack of "
            f"about 100 typical tensors for each input: {Inputs(places, 0).describe()}."
        )
    return (
        f"{kind}. Rowcast quantises it from samples: add --calibrate DIR, a folder of about 100 "
        f"typical inputs. They are CSV, .npy tensors of {network.given.dtype} "
        f"{network.input.dimensions}, or pictures with the --pixel-range used in training."
    )


def _check_pixels(found: Range, stated: Range) -> None:
    margin = (stated[1] - stated[0]) / 16
    if found[0] < min(0, stated[0]) - margin or found[1] > max(0, stated[1]) + margin:
        raise RowcastError(
            "The samples span {:.3g} to {:.3g}, but the options make pixels span {:.3g} to {:.3g}. "
            "Make --pixel-range, --mean and --std agree with the samples.".format(*found, *stated)
        )
