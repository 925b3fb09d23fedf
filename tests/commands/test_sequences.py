"""When `run` and `eval` carry a model's state over, and when they reset it."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from model_making.flow import Flow
from rowcast_tools import evaluate_bundle, run_bundle, write_starter
from rowcast_tools.cli import main
from rowcast_tools.commands.running import run
from rowcast_tools.reports.bundles import facts
from support.bundles import build
from support.oracle import Oracle
from support.random_layers import dense, start
from support.recurrent_ops import fused_lstm
from support.state_ops import wake_word

MODEL = wake_word().to_bytes()
SEQUENCES = np.random.default_rng(0).integers(-128, 128, (3, 5, 1, 3, 1, 8), np.int8)


def in_turn(tensors):
    oracle = Oracle(MODEL)
    return [oracle.run(each).outputs[0].tolist() for each in tensors]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return build(tmp_path_factory.mktemp("state"), MODEL, labels=list("abcd")).path


def outputs(bundle, inputs, **settings):
    return [each.outputs[0].tolist() for each in run_bundle(bundle, inputs, **settings)]


@pytest.mark.parametrize("batch_bytes", [1 << 20, 50])
def test_each_input_starts_afresh_unless_state_is_carried(bundle, monkeypatch, batch_bytes):
    monkeypatch.setattr(run, "_BATCH_BYTES", batch_bytes)
    first, second, _ = SEQUENCES
    assert outputs(bundle, list(first)) == [in_turn([each])[0] for each in first]
    assert outputs(bundle, list(first), carry_state=True) == in_turn(first)
    assert outputs(bundle, [first, second]) == in_turn(first) + in_turn(second)


def test_a_stack_in_a_file_is_a_sequence(bundle, tmp_path):
    paths = [str(tmp_path / f"{number}.npy") for number in range(2)]
    np.save(paths[0], SEQUENCES[0])
    np.save(paths[1], SEQUENCES[1, :, 0])  # The batch axis may be left out.
    apart, joined = in_turn(SEQUENCES[0]) + in_turn(SEQUENCES[1]), in_turn(np.vstack(SEQUENCES[:2]))
    for flags, expected in (([], apart), (["--carry-state"], joined)):
        saved = str(tmp_path / f"out{len(flags)}.npz")
        arguments = ["run", str(bundle), *paths, "--json", "--save", saved, *flags]
        printed = json.loads(CliRunner().invoke(main, arguments, catch_exceptions=False).stdout)
        assert printed["results"][6]["input"] == f"{paths[1]}:2"
        assert next(iter(np.load(saved).values())).tolist() == expected


def test_eval_scores_the_last_step_of_each_sequence(bundle, tmp_path):
    sequences = np.random.default_rng(1).integers(-128, 128, (8, *SEQUENCES.shape[1:]), np.int8)
    answers = ["abcd"[np.argmax(in_turn(each)[-1])] for each in sequences]
    assert answers != ["abcd"[np.argmax(in_turn(each)[0])] for each in sequences]
    for number, (sequence, answer) in enumerate(zip(sequences, answers, strict=True)):
        (tmp_path / answer).mkdir(exist_ok=True)
        np.save(tmp_path / answer / f"{number}.npy", sequence)
    evaluation = evaluate_bundle(bundle, tmp_path)
    assert (evaluation["count"], evaluation["correct"]) == (8, 8)


def test_a_fused_lstm_of_several_steps_takes_each_input_as_a_whole_sequence(tmp_path):
    model = dense(fused_lstm(start((1, 2, 3)), 4).reshape(1, -1), 4).to_bytes()
    bundle, oracle = build(tmp_path, model, labels=list("abcd")), Oracle(model)
    stack = np.random.default_rng(0).integers(-128, 128, (12, 1, 2, 3), np.int8)
    fresh = [Oracle(model).run(each).outputs[0].tolist() for each in stack]
    carried = [oracle.run(each).outputs[0].tolist() for each in stack]
    assert outputs(bundle.path, [stack]) == fresh != carried
    assert outputs(bundle.path, [stack], carry_state=True) == carried

    answers = np.argmax(fresh, axis=-1).ravel()
    for answer in set(answers):
        (folder := tmp_path / "samples" / "abcd"[answer]).mkdir(parents=True)
        np.save(folder / "all.npy", stack[answers == answer])
    evaluation = evaluate_bundle(bundle.path, tmp_path / "samples")
    assert (evaluation["count"], evaluation["correct"]) == (12, 12)

    assert "net.reset() before each" in facts("net", bundle.report)["State"]
    write_starter(tmp_path / "main.py", bundle=str(bundle.path))
    assert "\nnet.reset()" in (tmp_path / "main.py").read_text()


def test_a_streaming_model_is_not_told_to_reset(bundle, tmp_path):
    write_starter(tmp_path / "main.py", bundle=str(bundle))
    assert "reset" not in (tmp_path / "main.py").read_text()


def test_a_camera_feeds_a_model_that_takes_a_picture_s_rows_as_steps(tmp_path):
    flow = Flow.start(np.repeat([0.0, 1.0], 60).reshape(2, 1, 4, 5, 3), "int8")
    model = fused_lstm(flow.reshape(1, 4, 15), 3).to_bytes()
    pixels = np.random.default_rng(0).integers(256, size=(1, 4, 5, 3), dtype=np.uint8)
    bundle = build(tmp_path, model, camera="rgb888:5x4")
    expected = Oracle(model).run((pixels ^ 128).view(np.int8)).outputs[0]
    assert outputs(bundle.path, [pixels.tobytes()]) == [expected.tolist()]
