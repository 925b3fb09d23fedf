"""The whole way from a network and its samples to a program."""

from __future__ import annotations

from ...errors import RowcastError
from ...graph import Graph
from ...options import Options
from ...stage import Program
from .agreement import agreement
from .calibration import Calibration, calibrate
from .joins import check_joins
from .quantizing import quantized, unsettled
from .samples import Samples, pixel_range
from .steps import Network, Range

_SAMPLES_COMPARED = 100
_LAYERS_SHOWN = 3


def program_of(network: Network, options: Options, name: str) -> Program:
    if options.calibrate is None:
        if need := samples_needed(network):
            raise RowcastError(f"{name} {need}")
        return Program(quantized(network, Calibration({}), name).graph)
    samples = Samples(network, options)
    outline(network, options, name)  # any problem should come before the wait
    calibration = calibrate(network, samples.each)
    if pixels := pixel_range(network, options):
        _check_pixels(calibration.ranges[network.input], pixels)
        calibration.ranges[network.input] = pixels
    check_joins(network, calibration.ranges)
    result = quantized(network, calibration, name)
    report = agreement(network, result, samples.each("Comparing", _SAMPLES_COMPARED))
    counts = {"samples_found": samples.found, "samples_used": len(samples)}
    return Program(result.graph, report={"quantization": {**counts, **report}})


def outline(network: Network, options: Options, name: str) -> Graph:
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
    return (
        f"{kind}. Rowcast quantises it from samples: add --calibrate DIR, a folder of about 100 "
        f"typical inputs. They are .npy tensors of {network.given.dtype} "
        f"{network.input.dimensions}, or pictures with the --pixel-range used in training."
    )


def _check_pixels(found: Range, stated: Range) -> None:
    margin = (stated[1] - stated[0]) / 16
    if found[0] < min(0, stated[0]) - margin or found[1] > max(0, stated[1]) + margin:
        raise RowcastError(
            "The samples span {:.3g} to {:.3g}, but the options make pixels span {:.3g} to {:.3g}. "
            "Make --pixel-range, --mean and --std agree with the samples.".format(*found, *stated)
        )
