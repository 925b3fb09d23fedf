"""`run`, `eval` and `profile` on sound files."""

import numpy as np
import pytest
import soundfile

from rowcast_tools import RowcastError, run_bundle
from rowcast_tools.sounds import files
from rowcast_tools.sounds.files import read_sound
from support import sounds
from support.bundles import build
from support.command_line import refusal, rowcast
from support.oracle import Oracle
from support.recurrent_ops import fused_lstm

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")
LABELS = ("silence", "low", "high")


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("pitch"), sounds.pitch_finder().to_bytes()
    return build(folder, model, labels=LABELS, microphone="microwakeword").path


def saved(path, sound, rate=sounds.RATE, subtype=None):
    soundfile.write(path, sound, rate, subtype)
    return path


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_every_width_and_count_of_channels_gives_the_same_samples(tmp_path, subtype):
    sound = sounds.hard_sound(0)
    given = sound if "PCM" in subtype else sound / 32768
    for channels in (1, 2, 6):
        path = saved(tmp_path / "Clip é.WAV", np.tile(given[:, None], channels), subtype=subtype)
        np.testing.assert_array_equal(read_sound(path), sound)


def test_a_channel_that_is_silent_throughout_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_VALUES", 300)
    sound = sounds.hard_sound(0) & -2
    late = np.where(np.arange(len(sound)) < 5000, 0, sound)
    for others, expected in (([0 * sound], sound), ([0 * sound, late], sound // 2 + late // 2)):
        found = read_sound(saved(tmp_path / "a.wav", np.column_stack([*others, sound])))
        np.testing.assert_array_equal(found, expected)
    assert not read_sound(saved(tmp_path / "a.wav", np.zeros((900, 2)))).any()


def test_a_fused_lstm_starts_afresh_on_each_window_as_it_slides(tmp_path):
    model = fused_lstm(sounds.features_in((1, 10, 40)), 3).to_bytes()
    bundle = build(tmp_path, model, microphone="microwakeword", hop_ms=20)
    sound = sounds.hard_sound(0, 0.02)
    windows = sounds.windows_of(sounds.levels_of(sounds.library_features(sound)), 10, 2)
    (result,) = run_bundle(bundle.path, [sound])
    expected = [Oracle(model).run(window[None]).outputs[0] for window in windows]
    np.testing.assert_array_equal(result.outputs[0], expected)


@pytest.mark.parametrize("length", [bytes(4), b"\xff" * 4])
def test_a_streamed_file_needs_no_length(tmp_path, length):
    sound, path = sounds.hard_sound(0), tmp_path / "a.wav"
    data = saved(path, sound).read_bytes()
    path.write_bytes(data[:4] + length + data[8:40] + length + data[44:])
    np.testing.assert_array_equal(read_sound(path), sound)


def test_bare_samples_are_not_taken_for_mpeg(tmp_path):
    sound = np.tile(np.int16([-1, 16, *[0] * 14]), 99)
    for name in ("a.pcm", "a.wav"):
        sound.tofile(tmp_path / name)
    np.testing.assert_array_equal(read_sound(tmp_path / "a.pcm"), sound)
    with pytest.raises(RowcastError, match="no header"):
        read_sound(tmp_path / "a.wav")


@pytest.mark.parametrize("rate", [8000, 22_050, 48_000])
def test_other_rates_are_resampled(tmp_path, monkeypatch, rate):
    monkeypatch.setattr(files, "_BLOCK_VALUES", 1000)
    found = read_sound(saved(tmp_path / "a.flac", sounds.tone(500, 1, 0.25, rate), rate))
    assert len(found) == sounds.RATE
    np.testing.assert_allclose(found[500:-500], sounds.tone(500, 1, 8192)[500:-500], atol=3)


def test_run_tells_when_each_word_fired_and_saves_every_step(bundle):
    clips = [saved("two.wav", sounds.beeps(500, 3000, rate=44_100), 44_100)]
    clips.append(saved("none.wav", np.zeros(1280)))
    two, none = rowcast("run", bundle, *clips, "--save", "steps.npz", "--json")["results"]
    assert [each["label"] for each in two["fired"]] == ["low", "high"]
    assert [each["seconds"] for each in two["fired"]] == pytest.approx([1.42, 2.92], abs=0.04)
    assert (none["fired"], none["label"]) == ([], "silence")
    with np.load("steps.npz") as steps:
        assert (steps["output0"].shape, list(steps["steps"])) == ((101, 1, 3), [99, 2])
    assert "never" in rowcast("run", bundle, "none.wav")
    assert rowcast("run", bundle, "none.wav", "--threshold", "-1", "--json")["results"][0]["fired"]


def test_a_short_clip_fills_the_window_before_anything_counts(tmp_path):
    model = sounds.pitch_finder(12).to_bytes()
    bundle = build(tmp_path, model, labels=LABELS, microphone="micro-speech")
    (result,) = run_bundle(bundle.path, [sounds.joined(sounds.tone(3000, 0.2))], cutoff=0.1)
    moments = [*result.hearing["fired"], result.hearing["peak"]]
    assert [(each["label"], each["seconds"]) for each in moments] == [("high", 0.25)] * 2


def test_each_clip_starts_afresh_on_a_board_too(tmp_path, bench):
    bundle = bench.build(sounds.streaming(3).to_bytes(), microphone="microwakeword")
    clips = [sounds.hard_sound(seed)[:2000] for seed in (0, 1, 0)]
    here, there = (list(run_bundle(bundle.path, clips, on)) for on in ("emulator", bench.port))
    for first, second in ((here[0], here[2]), *zip(here, there, strict=True)):
        np.testing.assert_array_equal(first.outputs[0], second.outputs[0])


def test_eval_scores_a_folder_for_each_class(bundle, tmp_path):
    for place, hertz in (("low/a", 500), ("high/a", 3000), ("high/b", 500), ("silence/a", 0)):
        (tmp_path / "clips" / place).parent.mkdir(parents=True, exist_ok=True)
        saved(f"clips/{place}.wav", sounds.beeps(hertz)[19_000:] * bool(hertz))
    scored = rowcast("eval", bundle, "clips", "--json")
    assert (scored["correct"], scored["confusion"]["high"]) == (3, {"high": 1, "low": 1})


def test_profile_gives_the_share_of_a_core(bundle):
    profile = rowcast("profile", bundle, "--json")
    assert 0 < profile["core_share"] - profile["expected_ms"] / 30 < 0.02
    assert "of one core" in rowcast("profile", bundle, "--input", saved("a.wav", np.zeros(900)))


def test_bad_files_get_clear_errors(bundle, tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("This is no sound at all." * 9)
    np.save("features.npy", np.zeros((1, 3, 40), np.int8))
    with open("long.raw", "wb") as file:
        file.truncate(1 << 34)
    for path, message in [
        ("empty.wav", "Cannot read empty.wav as sound"),
        ("text.wav", "Cannot read text.wav as sound"),
        ("absent.wav", "No such file"),
        (saved("none.wav", np.zeros(0)), "lasts 0 ms"),
        (saved("short.wav", np.zeros(799)), "one step takes 50"),
        (saved("nan.wav", np.full(900, np.nan), subtype="FLOAT"), "not numbers from -1 to 1"),
        (saved("slow.wav", np.zeros(900), 1), "rate of 1 Hz"),
        ("features.npy", "takes sound"),
        ("long.raw", "the limit is 60"),
    ]:
        assert message in " ".join(refusal("run", bundle, path).split())
    plain = build(tmp_path, sounds.mirror(1, 40).to_bytes())
    with pytest.raises(RowcastError, match="with --microphone"):
        list(run_bundle(plain.path, ["short.wav"]))
