"""The viper kernels equal TFLite Micro as mpy-cross builds them for the ESP32 family."""

import pytest

from support.bundles import assert_layers_match
from support.random_models import EDGE_MODELS, random_model

OPTIONS = {"settings": {"core": "xtensa"}, "inputs": 1, "kernels": "viper"}


@pytest.mark.parametrize("name", list(EDGE_MODELS)[::20])
def test_edge_shapes(tmp_path, name):
    assert_layers_match(tmp_path, EDGE_MODELS[name](), **OPTIONS)


@pytest.mark.parametrize("seed", range(4))
def test_random_graphs(tmp_path, seed):
    weights = ("file", "mapped")[seed % 2]
    assert_layers_match(tmp_path, random_model(seed), weights=weights, **OPTIONS)
