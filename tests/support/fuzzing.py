"""Feeds seeded mutations of generated files to the importers and the bundle reader.

    PYTHONPATH=tests python -m support.fuzzing KIND FIRST_SEED COUNT

KIND is the end of a `fuzz_` function's name, such as tflite.

It prints a line for each seed that ended in anything but a clear error or an exact run, and then
the totals as JSON. It caps its own memory, and each case's processor time.
"""

import io
import json
import logging
import math
import random
import resource
import signal
import struct
import sys
import tempfile
import traceback
import warnings
import zipfile
from collections import Counter
from functools import cache
from pathlib import Path
from zlib import crc32

from support import ROOT, TESTS

sys.path.append(str(ROOT / "host_tools"))

import numpy as np
import soundfile

import rowcast
from rowcast import layout
from rowcast.selftest import check
from rowcast_tools import Options, RowcastError, compile_model, inspect_bundle
from rowcast_tools.ir.inputs import InputPlace
from rowcast_tools.pictures.tensors import Inputs
from rowcast_tools.sounds.files import read_sound
from support import sounds
from support.bundles import build
from support.model_forms import SPELLINGS, in_floats, with_metadata
from support.random_layers import conv, dense, depthwise, image
from support.random_models import EDGE_MODELS, random_model
from support.recurrent_ops import FUSED_MODELS, STEPPED_MODELS
from support.state_ops import STATEFUL_MODELS

MEMORY_BYTES = 3 << 30
CASE_SECONDS = 20
# The checked interpreter runs about this many in a tenth of a second.
INTERPRETED_MACS = 10_000
EMULATED_MACS = 10_000_000
NATIVE_SHARE = 0.1
SOURCES = 40
_NUMBERS = (0, 1, 2, 3, -1, 127, 128, 255, 256, 65_535, 65_536, 1 << 20, 2**31 - 1, -(2**31))
_SNIPPETS = (*"\"'\\{}[](),;#-.\t\n\r\0 09xe²٣", "", "/*", "*/", "//", "1e999", "nan", "9" * 5000)
_FLOATS = (0.0, -1.0, 1e-38, 1e-45, 1e38, float("inf"), float("nan"))


def mutated(data, rng):
    """Most changes go to small numbers, since those are the sizes, indices and options."""
    data = bytearray(data)
    words = struct.unpack_from(f"<{len(data) // 4}i", data)
    small = [4 * index for index, word in enumerate(words) if -2 <= word < 4096]
    small = small if len(small) > 20 else [at for at, byte in enumerate(data) if byte < 32]
    small = small or range(len(data))
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at = rng.choice(small) if rng.random() < 0.6 else rng.randrange(len(data))
        kind = rng.randrange(9)
        if kind == 0:
            data[at] ^= 1 << rng.randrange(8)
        elif kind <= 2:
            data[at] = rng.choice([0, 1, 127, 255, rng.randrange(256), rng.randrange(16)])
        elif kind <= 4:
            data[at] = (data[at] + rng.choice([-1, 1])) % 256
        elif kind == 5:
            data[at : at + 4] = struct.pack("<i", rng.choice(_NUMBERS))
        elif kind == 6:
            data[at : at + 4] = struct.pack("<f", rng.choice(_FLOATS))
        elif kind == 7:
            source = rng.randrange(len(data) - 8)
            data[at : at + 8] = data[source : source + 8]
        else:
            size = rng.choice([1, 4, len(data)])
            return bytes(data[:at] + rng.choice([b"", bytes(size % 64)]) + data[at + size :])
    return bytes(data)


def mutated_text(text, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(min(len(text), rng.choice([200, len(text)])) + 1)
        text = text[:at] + rng.choice(_SNIPPETS) + text[at + rng.choice([0, 0, 1, 3]) :]
    return text.encode(rng.choice(["utf-8", "utf-8", "utf-16"]))


@cache
def tflite_source(number):
    edges = list(EDGE_MODELS.values())
    return random_model(number) if number % 2 else random.Random(number).choice(edges)()


@cache
def stateful_source(name):
    return STATEFUL_MODELS[name]().to_bytes()


@cache
def recurrent_sources():
    """Each has a file's bytes, its suffix, and samples if it is in floats."""
    folder = TESTS / "cases" / "recurrent"
    samples = list(np.load(folder / "answers.npz")["inputs"][:2])
    made = (each().to_bytes() for each in (FUSED_MODELS | STEPPED_MODELS).values())
    exports = (each for each in sorted(folder.iterdir()) if each.stat().st_size < 12_000)
    return [(data, ".tflite", None) for data in made] + [
        (each.read_bytes(), each.suffix, samples) for each in exports if each.suffix != ".npz"
    ]


@cache
def float_source(number):
    """Returns a float or a hybrid model, and samples to calibrate it with."""
    first = image(6, 4 + number % 3, 2)
    body = depthwise(conv(first, 3, stride=1 + number % 2, activation="RELU"))
    body = body.pool(("MAX", "AVERAGE")[number % 2], 2, 2, "SAME")
    last = dense(body.mean(1, 2) if number % 3 else body.reshape(1, -1), 3).softmax()
    return in_floats(last, number % 4 == 0).to_bytes(), list(first.samples[:2].astype(np.float32))


def zip_source(rng, damage):
    """Makes a zip in one of Edge Impulse's layouts. `damage` changes one member first."""
    model = dense(image(2, 2, 1).reshape(1, -1), 2).to_bytes()
    members = {"trained.tflite": model, "labels.txt": b"a crouching cat\r\na sleeping dog\r\n"}
    if rng.random() < 0.5:
        array = ", ".join(f"0x{byte:02x}" for byte in model)
        members = {
            "tflite-model/trained.h": f"const unsigned char model[] = {{ {array} }};".encode(),
            "model_variables.h": b'char* ei_classifier_inferencing_categories[] = { "a", "b" };',
        }
    name = rng.choice(list(members))
    members[name] = damage(members[name])
    packed = io.BytesIO()
    method = rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return packed.getvalue()


@cache
def onnx_source(number, folder):
    from support.onnx_cases import CASES, made
    from support.onnx_models import quantize_with_onnxruntime

    net, path = made(random.Random(number).choice(list(CASES)), folder)
    if number % 3 == 0:
        scheme = ("QDQ", "QInt8", "QInt8", True)
        path = quantize_with_onnxruntime(path, folder / "int8.onnx", net.samples(2), *scheme)
        return path.read_bytes(), None
    return path.read_bytes(), net.samples(2)


@cache
def bundle_source(number, folder):
    board, weights = ("unix", "pico")[number % 8 == 0], ("file", "mapped")[number % 2]
    return build(folder, random_model(number), board=board, weights=weights).path.read_bytes()


def compile_and_run(rng, data, suffix, folder, **options):
    """The interpreter checks every access of a viper bundle, and the emulator of a native one."""
    (folder / f"model{suffix}").write_bytes(data)
    is_native = rng.random() < NATIVE_SHARE
    options = Options(board="pico2" if is_native else "unix", **options)
    report = compile_model(folder / f"model{suffix}", folder / "net.rcb", options)
    work = report["macs_executed"] + 4 * sum(math.prod(each["shape"]) for each in report["layers"])
    if work > (EMULATED_MACS if is_native else INTERPRETED_MACS):
        return "compiled"
    check(folder / "net.rcb")
    return "ran"


def fuzz_tflite(rng, folder):
    data = tflite_source(rng.randrange(4 * SOURCES))
    return compile_and_run(rng, mutated(data, rng), ".tflite", folder)


def fuzz_state(rng, folder):
    data = stateful_source(rng.choice(list(STATEFUL_MODELS)))
    return compile_and_run(rng, mutated(data, rng), ".tflite", folder)


def fuzz_recurrent(rng, folder):
    data, suffix, samples = rng.choice(recurrent_sources())
    return compile_and_run(rng, mutated(data, rng), suffix, folder, calibrate=samples)


def fuzz_float(rng, folder):
    data, samples = float_source(rng.randrange(12))
    return compile_and_run(rng, mutated(data, rng), ".tflite", folder, calibrate=samples)


def fuzz_onnx(rng, folder):
    data, samples = onnx_source(rng.randrange(4 * SOURCES), folder)
    return compile_and_run(rng, mutated(data, rng), ".onnx", folder, calibrate=samples)


def fuzz_zip(rng, folder):
    inside = rng.random() < 0.4
    data = zip_source(rng, lambda member: mutated(member, rng) if inside else member)
    return compile_and_run(rng, data if inside else mutated(data, rng), ".zip", folder)


def fuzz_source(rng, folder):
    text = rng.choice(list(SPELLINGS.values()))(tflite_source(rng.randrange(SOURCES)))
    return compile_and_run(rng, mutated_text(text, rng), ".h", folder)


def fuzz_metadata(rng, folder):
    model = dense(conv(image(4, 4, 3), 2).reshape(1, -1), 2).to_bytes()
    data = with_metadata(model, "cat\ndog", [100, 110, 120], [50], lambda x: mutated(x, rng))
    return compile_and_run(rng, rng.choice([data, mutated(data, rng)]), ".tflite", folder)


def fuzz_samples(rng, folder):
    """Damages a spreadsheet or an .npz file, for a model with two inputs."""
    inputs = Inputs(
        [InputPlace("a", (1, 2), "float32"), InputPlace("b", (1,), "int8", start=8)], 16
    )
    if rng.random() < 0.3:
        np.savez(path := folder / "samples.npz", a=np.ones((3, 2)), b=np.ones((3, 1), np.int8))
        path.write_bytes(mutated(path.read_bytes(), rng))
    else:
        text = "time,a,b,c,label\n" + '1,-0.5,"1,013.25",3,cat\n' * rng.randrange(4)
        path = folder / "samples.csv"
        path.write_bytes(mutated_text(text.replace(",", rng.choice(",;\t")), rng))
    assert all(len(each.frame) == 16 for each in inputs.samples_in(path))
    return "ran"


def fuzz_microphone(rng, folder):
    """Damages a model of sound, or its manifest."""
    model = rng.choice([sounds.streaming, sounds.spotting])().to_bytes()
    micro = {"probability_cutoff": 0.97, "sliding_window_size": 5, "feature_step_size": 10}
    manifest = json.dumps({"wake_word": "Hello", "version": 2, "micro": micro})
    is_manifest = rng.random() < 0.5
    text = mutated_text(manifest, rng) if is_manifest else manifest.encode()
    (folder / "word.json").write_bytes(text)
    options = {"microphone": "microwakeword", "wake_manifest": folder / "word.json"}
    data = model if is_manifest else mutated(model, rng)
    return compile_and_run(rng, data, ".tflite", folder, **options)


def fuzz_sound(rng, folder):
    path, rate = folder / rng.choice(["a.wav", "a.wav", "a.flac"]), rng.choice([16_000, 44_100])
    subtypes = ["PCM_16", "PCM_24"] + ["PCM_U8", "FLOAT", "IMA_ADPCM"] * (path.suffix == ".wav")
    soundfile.write(path, np.full((40, rng.choice([1, 2])), 0.5), rate, rng.choice(subtypes))
    path.write_bytes(mutated(path.read_bytes(), rng))
    assert read_sound(path).dtype == np.int16
    return "ran"


def fuzz_bundle(rng, folder):
    """Any change must be refused. Half the cases mend the header, to get past its checksum."""
    original = bundle_source(rng.randrange(SOURCES // 4), folder)
    end = layout.HEADER_BYTES + layout.SECTIONS * layout.SECTION_BYTES
    if rng.random() < 0.5:
        data = mutated(original, rng)
    else:
        head = mutated(original[:end], rng)
        checksum = struct.pack("<I", crc32(head[layout.HEADER_BYTES : end]))
        data = head[: layout.HEADER_BYTES - 4] + checksum + head[layout.HEADER_BYTES :]
        data += original[end:]
    (folder / "net.rcb").write_bytes(data)
    try:
        rowcast.load(data).close()
    except rowcast.Error:
        inspect_bundle(folder / "net.rcb")
    check(folder / "net.rcb")
    return "ran"


def _out_of_time(*arguments):
    raise KeyboardInterrupt(f"over {CASE_SECONDS} s")  # which no importer's `except` will catch


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))


def cap_time():
    signal.signal(signal.SIGPROF, _out_of_time)
    signal.setitimer(signal.ITIMER_PROF, CASE_SECONDS)


def main(kind, first, count):
    cap_memory()
    warnings.simplefilter("error", RuntimeWarning)
    logging.disable()  # onnxruntime's advice
    fuzz, totals = globals()[f"fuzz_{kind}"], Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + count):
            cap_time()
            try:
                totals[fuzz(random.Random(seed), Path(folder))] += 1
            except RowcastError:
                totals["refused"] += 1
            except (Exception, KeyboardInterrupt) as error:
                frames = traceback.extract_tb(error.__traceback__)
                place = [frame for frame in frames if "rowcast" in frame.filename][-1:] or frames
                print(
                    seed, repr(error)[:200], f"{place[-1].filename}:{place[-1].lineno}", flush=True
                )
                totals["failed"] += 1
    signal.setitimer(signal.ITIMER_PROF, 0)
    print(json.dumps(totals))
    sys.exit("failed" in totals)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
