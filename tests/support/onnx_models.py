"""Small ONNX models made on the spot, and onnxruntime, which defines their right answer."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime import quantization

from rowcast_tools.frontend.reading import import_model, read_source
from rowcast_tools.ir.ops.elementwise import Reshape
from rowcast_tools.ir.ops.movement import Gather
from rowcast_tools.options import Options

onnxruntime.set_default_logger_severity(3)


class Net:
    """`net.Relu(x, name=value)` adds a node. An input that is not a tensor's name is a constant."""

    def __init__(self, shape=(1, 4, 8, 6), opset=20, dtype="float32"):
        self.stated, self.opset, self.dtype = shape, opset, np.dtype(dtype)
        self.shape = tuple(1 if isinstance(size, str) else size for size in shape)
        self.random = np.random.default_rng(0)
        self.nodes, self.constants = [], []

    def __getattr__(self, kind):
        def add(*inputs, outputs=1, **attributes):
            names = [f"{kind}{len(self.nodes)}_{place}" for place in range(outputs)]
            self.nodes.append(helper.make_node(kind, map(self._name, inputs), names, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def _name(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape):
        return self.random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))

    def conv(self, source="x", inputs=4, outputs=4, size=3, **attributes):
        weights = self.weights(outputs, inputs // attributes.get("group", 1), size, size)
        if "auto_pad" not in attributes:
            attributes.setdefault("pads", [size // 2] * 4)
        return self.Conv(source, weights, self.weights(outputs) / 4, **attributes)

    def model(self, outputs):
        outputs = [outputs] if isinstance(outputs, str) else outputs
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        graph = helper.make_graph(
            self.nodes,
            "net",
            [helper.make_tensor_value_info("x", kind, self.stated)],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            self.constants,
        )
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def save(self, path, outputs):
        onnx.save(onnx.shape_inference.infer_shapes(self.model(outputs)), path)
        return path

    def samples(self, count=8):
        return list(self.random.normal(size=(count, *self.shape)).astype(np.float32))


def session(model):
    """Opens the model with no optimisation, so that each node means what ONNX says."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model if isinstance(model, bytes) else str(model), options)


def reference(model, tensors):
    """Returns onnxruntime's outputs for each input."""
    runner = session(model)
    return [runner.run(None, {runner.get_inputs()[0].name: tensor}) for tensor in tensors]


def network_in(path, **options):
    return read_source(path, Options(**options)).model


def real_outputs(graph, tensor):
    """Runs the graph in the board's int8 arithmetic, and returns real values."""
    values = graph.evaluate(tensor.tobytes())
    tensors = [graph.nodes[port.node].tensor for port in graph.outputs]
    return [
        (values[port.node].astype(np.float64) - own.zero_point).reshape(port.shape) * own.scale
        for port, own in zip(graph.outputs, tensors, strict=True)
    ]


def decibels(wanted, found):
    wanted, found = np.asarray(wanted, np.float64), np.asarray(found, np.float64)
    return 10 * np.log10(np.sum(wanted**2) / (np.sum((found - wanted) ** 2) + 1e-30))


def quantize_with_onnxruntime(source, target, tensors, form, activations, weights, per_channel):
    """`form` is QDQ or QOperator, and the types are QInt8 or QUInt8."""
    name = session(source).get_inputs()[0].name
    feeds = ({name: tensor} for tensor in tensors)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    quantization.quantize_static(
        source,
        target,
        Reader(),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        weight_type=quantization.QuantType[weights],
        per_channel=per_channel,
        # On x86 without VNNI, onnxruntime's uint8 by int8 products otherwise saturate at 16 bits.
        reduce_range=activations != weights,
    )
    return target


def layer_errors(path, tensor):
    """Returns how many int8 steps each node is from onnxruntime, given the same inputs."""
    model = onnx.load(path)
    constants = {each.name for each in model.graph.initializer}
    computed = {each.name for each in model.graph.input} - constants
    for node in model.graph.node:
        if computed.intersection(node.input):
            computed.update(node.output)
    makers = [n for n in model.graph.node if n.op_type.startswith(("Quantize", "QLinear", "QGemm"))]
    names = [node.output[0] for node in makers if node.output[0] in computed]
    known = {each.name for each in model.graph.output}
    model.graph.output.extend(
        helper.make_empty_tensor_value_info(n) for n in names if n not in known
    )
    (values,) = reference(model.SerializeToString(), [tensor])
    wanted = dict(zip((each.name for each in model.graph.output), values, strict=True))
    graph = import_model(path, Options(output_tensor=names))
    forced = {}
    for port in graph.outputs:
        levels = wanted[port.name].astype(np.int16) - 128 * (port.dtype == "uint8")
        forced[port.node] = levels.astype(np.int8).reshape(graph.nodes[port.node].tensor.shape)
    return _errors_with_forced_inputs(graph, tensor, forced)


def _errors_with_forced_inputs(graph, tensor, forced):
    # An output in ONNX's layout is a gather of the node that later layers read. Undo it.
    for index in sorted(forced, reverse=True):
        while isinstance(op := graph.nodes[index].op, Gather | Reshape):
            (source,) = graph.nodes[index].sources
            shape = graph.nodes[source].tensor.shape
            places = (
                op.positions(shape).ravel() if isinstance(op, Gather) else np.arange(shape.size)
            )
            if source in forced or not np.array_equal(np.sort(places), np.arange(shape.size)):
                break
            forced[source] = forced[index].ravel()[np.argsort(places)].reshape(shape)
            index = source
    values, errors = graph.evaluate(tensor.tobytes())[:1], {}
    for index, node in enumerate(graph.nodes[1:], 1):
        inputs = [values[source] for source in node.sources]
        found = node.op.evaluate(inputs, graph.source_tensors(node), node.tensor)
        values.append(forced.get(index, found))
        if index in forced:
            errors[node.name] = int(np.abs(found.astype(int) - forced[index]).max())
    return errors
