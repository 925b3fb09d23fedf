"""TFLite Micro, which defines the right answer, and LiteRT for the ops that it lacks."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import tflite

from model_making.flow import Flow
from rowcast_tools.frontend.tflite import import_tflite
from support.prerequisites import missing

ARENA_BYTES = 16 << 20


class Expected(NamedTuple):
    """`outputs` are as the model returns them. `tensors` are all its ops' results, by index."""

    outputs: list[np.ndarray]
    tensors: dict[int, np.ndarray]


def as_held(values):
    """Rowcast holds a uint8 tensor as int8, with 128 taken from each value."""
    return (values ^ 128).view(np.int8) if values.dtype == np.uint8 else values


class Oracle:
    def __init__(self, model):
        try:
            from tflite_micro.python.tflite_micro import runtime
        except ImportError:
            missing("The oracle, tflite-micro,", "on Linux x86-64, `pip install tflite-micro`")
        self._model = model
        self._file = tflite.Model.GetRootAs(model).Subgraphs(0)
        self._interpreter = runtime.Interpreter.from_bytes(
            model,
            arena_size=ARENA_BYTES,
            intrepreter_config=runtime.InterpreterConfig.kPreserveAllTensors,
        )

    def run(self, tensor):
        interpreter, file = self._interpreter, self._file
        interpreter.set_input(tensor, 0)
        interpreter.invoke()
        operators = map(file.Operators, range(file.OperatorsLength()))
        made = (each.Outputs(at) for each in operators for at in range(each.OutputsLength()))
        results = (i for i in made if file.Tensors(i).Type() != tflite.TensorType.RESOURCE)
        return Expected(
            [interpreter.get_output(i).copy() for i in range(file.OutputsLength())],
            {i: interpreter.GetTensor(i, 0)["tensor_data"].copy() for i in results},
        )

    def node_values(self, tensor):
        """Returns TFLite Micro's int8 values for each node that has a tensor in the file."""
        graph, nodes = self._imported
        return {
            nodes[index]: as_held(values).reshape(graph.nodes[nodes[index]].tensor.shape)
            for index, values in self.run(tensor).tensors.items()
            if index in nodes
        }

    @cached_property
    def _imported(self):
        return import_tflite(self._model)


def litert(model, tensor):
    """Runs the model once on LiteRT's reference kernels, and returns the interpreter."""
    try:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType
    except ImportError:
        missing("LiteRT", "`pip install ai-edge-litert`")
    interpreter = Interpreter(
        model_content=model,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], tensor)
    interpreter.invoke()
    return interpreter


def litert_outputs(model, tensor):
    interpreter = litert(model, tensor)
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


def litert_function(kind, *constants):
    """Returns a function that runs one op in LiteRT, in floats. Constants are its later inputs."""

    def function(values):
        flow = Flow.start(values[None], "float32")
        operands = [flow.writer.constant(np.array(each, np.float32)) for each in constants]
        model = flow.then(kind, flow.samples, operands).to_bytes()
        return litert_outputs(model, values.astype(np.float32))[0]

    return function
