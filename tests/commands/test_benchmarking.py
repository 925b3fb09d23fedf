"""`rowcast benchmark` times every kernel of an op, and times each op alone."""

from rowcast.kernels import KERNELS
from rowcast_tools import run_benchmark
from rowcast_tools.codegen.native.backend import NativeBackend, Style
from rowcast_tools.codegen.viper.backend import ViperBackend
from rowcast_tools.commands.benchmarking import recurrent, state
from rowcast_tools.commands.benchmarking.ops import OP_NAMES, op_graph
from rowcast_tools.passes.rewriting.scripting import scripted
from rowcast_tools.passes.simplifying.simplify import simplified


def test_the_benchmark_covers_the_kernels_of_ops():
    backends = ViperBackend("armv6m"), NativeBackend("cortex-m4", Style.TRANSFORMED)
    graphs = [simplified(op_graph(name)) for name in OP_NAMES]
    graphs += map(state.graph_of, state.CASES)
    graphs += (scripted(make()) for make in recurrent.CASES.values())
    used = {layer.kernel for graph in graphs for each in backends for layer in graph.lower(each)}
    of_cameras = ("frame_warp", "pixels", "resample", "tones", "jpeg", "jpeg_scaler", "row_warp")
    others = (*of_cameras, "sound")  # These have parts of their own.
    wanted = {name for name, each in KERNELS.items() if not each.__module__.endswith(others)}
    # The planner chooses the running forms.
    assert {name for name in wanted - used if not name.startswith("running_")} == set()


def test_the_benchmark_times_an_op_without_its_input():
    rows = run_benchmark(parts=["ops"], only=["slice", "int8 input"])["ops"]
    assert [row["op"] for row in rows] == [
        "slice channels",
        "int8 input",
        "int8 input, channels first",
    ]
    assert 0 < rows[0]["cycles"] < rows[2]["cycles"]
