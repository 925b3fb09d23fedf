"""The viper kernels equal TFLite Micro: as source in CPython, and as mpy-cross's machine code."""

import pytest

from rowcast_tools.commands.running.local import run_in_cpython
from support import corpus
from support.bundles import assert_layers_match, assert_outputs_match, build
from support.random_models import EDGE_MODELS, inputs_for, random_model
from support.rotation import in_rotation

CORES = ("cortex-m0plus", "rv32imc")
METHODS = ("auto", "page", "band")
ROOMY = "4M"


@pytest.mark.parametrize(("name", "core"), in_rotation(EDGE_MODELS, CORES, 1))
def test_edge_shapes_layer_by_layer(tmp_path, name, core):
    assert_layers_match(tmp_path, EDGE_MODELS[name](), settings={"core": core}, kernels="viper")


@pytest.mark.parametrize("name", EDGE_MODELS)
def test_edge_shapes_in_cpython(tmp_path, name):
    model = EDGE_MODELS[name]()
    assert_layers_match(tmp_path, model, run_in_cpython, inputs=1, kernels="viper", ram="min")


@pytest.mark.parametrize("seed", range(36))
def test_random_graphs(tmp_path, seed):
    model = random_model(seed)
    options = {"kernels": "viper", "weights": ("file", "mapped")[seed // 3 % 2]}
    settings = {"core": CORES[seed // 6 % 2], "check_alignment": True}
    assert_layers_match(tmp_path, model, settings=settings, inputs=2, **options)
    bundle = build(tmp_path, model, method=METHODS[seed % 3], ram="min", **options)
    assert_outputs_match(bundle, model, inputs_for(model, seed)[:2], **settings)


@pytest.mark.parametrize("core", [*CORES, "cortex-m3", "cortex-m4", "cortex-m7", "cortex-m33"])
def test_ram_above_two_gigabytes(tmp_path, core):
    for seed in range(4):
        model = random_model(seed)
        bundle = build(tmp_path, model, kernels="viper", ram="min")
        assert_outputs_match(bundle, model, inputs_for(model)[:1], core=core, ram=0x8000_0000)


@pytest.mark.parametrize(("name", "method"), in_rotation(corpus.MODELS, METHODS, 2))
def test_real_models(tmp_path, name, method):
    path = corpus.model_path(name)
    model = path.read_bytes()
    bundle = build(
        tmp_path, model, kernels="viper", method=method, ram=ROOMY if method != "auto" else "min"
    )
    tensors = inputs_for(model)[:1] + corpus.frames_for(model)[:1]
    for core in CORES:
        assert_outputs_match(bundle, model, tensors, core=core)


@pytest.mark.parametrize("name", corpus.SMALL_MODELS)
def test_small_real_models_in_cpython(tmp_path, name):
    model = corpus.model_path(name).read_bytes()
    bundle = build(tmp_path, model, kernels="viper")
    assert_outputs_match(bundle, model, inputs_for(model)[:1], run_in_cpython)
