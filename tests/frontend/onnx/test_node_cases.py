"""ONNX's own test cases: each is right or refused, and never wrong."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from rowcast_tools.frontend.onnx import read_onnx
from rowcast_tools.frontend.onnx.translate import TRANSLATORS
from rowcast_tools.frontend.problems import ModelError


def with_one_input(case, place):
    """The case's model with its other inputs as constants, and the input that is left."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    inputs = list(zip(case.model.graph.input, case.data_sets[0][0], strict=True))
    kept, tensor = inputs.pop(place)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(v), i.name) for i, v in inputs
    )
    del model.graph.input[:]
    model.graph.input.append(kept)
    return model.SerializeToString(), np.asarray(tensor)


def stored(reals, output):
    """An output's real values in its own type."""
    if output.dtype not in ("int8", "uint8"):
        return reals
    step = output.step
    while step.quantization is None:
        step = step.sources[0]
    scale, zero_point = step.quantization
    levels = np.clip(np.rint(reals / scale) + zero_point, -128, 127)
    return levels + 128 * (output.dtype == "uint8")


def verdict(case, place):
    model, tensor = with_one_input(case, place)
    try:
        network = read_onnx(model, Path("case.onnx"))
    except ModelError:
        return "refused"
    values = network.evaluate(tensor)
    for output, wanted in zip(network.outputs, case.data_sets[0][1], strict=True):
        found = stored(values[output.step], output)
        slack = 1 if output.dtype.endswith("int8") else 1e-2 if wanted.itemsize == 2 else 1e-4
        if found.shape != wanted.shape or not np.allclose(found, wanted, 1e-3, slack, True):
            return "wrong"
    return "right"


def is_plain(case):
    """Whether it is all arrays, and has an op that Rowcast translates."""
    arrays = (each for group in case.data_sets[0] for each in group)
    return all(isinstance(each, np.ndarray | np.generic) for each in arrays) and any(
        node.op_type in TRANSLATORS for node in case.model.graph.node
    )


@pytest.fixture(scope="module")
def verdicts():
    with warnings.catch_warnings(action="ignore"):
        # An expanded case repeats another with a long graph of simpler ops.
        cases = [each for each in collect_testcases() if "expanded" not in each.name]
        return {
            (case.name, place): verdict(case, place)
            for case in filter(is_plain, cases)
            for place in range(min(2, len(case.model.graph.input)))
        }


def test_no_case_is_wrong(verdicts):
    assert [case for case, found in verdicts.items() if found == "wrong"] == []


def test_refusing_is_not_the_usual_answer(verdicts):
    assert list(verdicts.values()).count("right") >= 400
