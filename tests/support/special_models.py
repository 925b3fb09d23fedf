"""Models with 4-bit weights, and with several inputs."""

import numpy as np

from model_making.flow import Flow, activation_tensor
from support import flow_ops as ops
from support.random_layers import SAMPLES, conv, dense, image


def four_bits(flow, layer, shape):
    values = np.random.default_rng(0).integers(-8, 8, shape, np.int8)
    result = getattr(flow, layer)(values, np.zeros(len(values)), weight_scale=0.01)
    tensor = flow.writer.tensors[flow.writer.operators[-1].inputs[1]]
    nibbles = (values.ravel() & 15).astype(np.uint8)
    tensor.dtype, tensor.data = "int4", (nibbles[::2] | nibbles[1::2] << 4).tobytes()
    return result


def two_inputs(dtypes=("int8", "int8")):
    """A picture and five readings. Returns the inputs and the last layer."""
    picture = image(6, 5, 3, dtypes[0])
    readings = np.random.default_rng(1).uniform(-9, 30, (SAMPLES, 1, 5))
    tensor = activation_tensor(picture.writer, readings, dtypes[1], None)
    tensor.name = "serving_default_readings:0"
    picture.writer.inputs.append(tensor.index)
    inputs = [picture, Flow(picture.writer, tensor, readings)]
    first, second = (each if each.tensor.dtype == "int8" else each.quantize() for each in inputs)
    branches = dense(conv(first, 2).reshape(1, -1), 4), dense(second, 4)
    return inputs, dense(ops.binary("ADD", *branches), 3)
