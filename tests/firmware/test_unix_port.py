"""The runtime equals TFLite Micro on MicroPython's own VM, loader and viper."""

import pytest

from rowcast_tools.commands.running.remote import run_on_unix_port
from rowcast_tools.errors import RowcastError
from support import corpus
from support.bundles import assert_layers_match, assert_outputs_match, build
from support.random_models import EDGE_MODELS, inputs_for, random_model

pytestmark = pytest.mark.usefixtures("micropython_on_path")
METHODS = ("auto", "page", "band")


def assert_method_matches(folder, model, tensors, method, **options):
    bundle = build(folder, model, board="unix", method=method, **options)
    assert_outputs_match(bundle, model, tensors, run_on_unix_port)


@pytest.mark.parametrize("name", EDGE_MODELS)
def test_edge_model(tmp_path, name):
    model = EDGE_MODELS[name]()
    assert_layers_match(tmp_path, model, run_on_unix_port, board="unix")
    for method in METHODS:
        assert_method_matches(tmp_path, model, inputs_for(model)[:1], method, ram="min")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(20))
def test_random_model(tmp_path, seed, method):
    model, weights = random_model(seed), ("file", "mapped")[seed % 2]
    tensors = inputs_for(model, seed)
    assert_method_matches(tmp_path, model, tensors, method, ram="min", weights=weights)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", corpus.MODELS)
def test_corpus_model(tmp_path, name, method):
    model = corpus.model_path(name).read_bytes()
    tensors = inputs_for(model)[:1] + corpus.frames_for(model)
    assert_method_matches(tmp_path, model, tensors, method)


def test_an_error_in_the_runtime_reaches_the_host(tmp_path):
    bundle = build(tmp_path, random_model(0), board="unix")
    with pytest.raises(RowcastError, match=r"must be a stream or \d+ bytes, not 5 bytes"):
        list(run_on_unix_port(bundle, [bytes(5)]))


def test_without_the_unix_port(tmp_path, monkeypatch):
    bundle = build(tmp_path, random_model(0), board="unix")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RowcastError, match="no `micropython` on PATH"):
        list(run_on_unix_port(bundle, []))
