"""A model that ends in ARG_MAX answers with that class, on the host and on a board."""

import numpy as np
import pytest

from rowcast import load
from rowcast.classes import top_k
from rowcast_tools import best_classes, run_bundle
from support.bundles import build
from support.flow_ops import arg_max
from support.random_layers import start


@pytest.mark.parametrize(("classes", "best", "dtype"), [(4, 2, "int32"), (700, 650, "int64")])
def test_the_index_is_the_answer(tmp_path, classes, best, dtype):
    bundle = build(tmp_path, arg_max(start((1, classes)), 1, dtype=dtype).to_bytes())
    tensor = np.eye(classes, dtype=np.int8)[None, best]
    (result,) = run_bundle(bundle.path, [tensor])
    assert (result.label, result.class_number, result.score) == (best, best, 1)
    with load(str(bundle.path)) as net:
        net.run(tensor.tobytes())
        assert [net.top()] == top_k(net) == best_classes(result, 3) == [(best, 1)]
