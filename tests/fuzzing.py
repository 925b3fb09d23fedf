"""Feeds seeded mutations of generated files to the importers and the bundle reader.

    python tests/fuzzing.py KIND FIRST_SEED COUNT

It prints a line for each seed that ended in anything but a clear error or an exact run, and then
the totals as JSON. It caps its own memory, and each case's processor time.
"""

import json
import random
import resource
import signal
import struct
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from functools import cache
from pathlib import Path
from zlib import crc32

sys.path.append(str(Path(__file__).parents[1] / "host_tools"))

import rowcast
from bundles import build
from random_models import EDGE_MODELS, random_model
from rowcast import layout
from rowcast.selftest import check
from rowcast_tools import Options, RowcastError, compile_model, inspect_bundle

MEMORY_BYTES = 3 << 30
CASE_SECONDS = 20
# The checked interpreter runs about this many in a tenth of a second.
RUN_MACS = 10_000
SOURCES = 40
_NUMBERS = (0, 1, 2, 3, -1, 127, 128, 255, 256, 65_535, 65_536, 1 << 20, 2**31 - 1, -(2**31))
_FLOATS = (0.0, -1.0, 1e-38, 1e-45, 1e38, float("inf"), float("nan"))


def mutated(data, rng):
    """Most changes go to small numbers, since those are the sizes, indices and options."""
    data = bytearray(data)
    words = struct.unpack_from(f"<{len(data) // 4}i", data)
    small = [4 * index for index, word in enumerate(words) if -2 <= word < 4096]
    small = small if len(small) > 20 else [at for at, byte in enumerate(data) if byte < 32]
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


@cache
def tflite_source(number):
    edges = list(EDGE_MODELS.values())
    return random_model(number) if number % 2 else random.Random(number).choice(edges)()


@cache
def onnx_source(number, folder):
    from onnx_cases import CASES, made
    from onnx_models import quantize_with_onnxruntime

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


def compile_and_run(data, suffix, folder, **options):
    (folder / f"model{suffix}").write_bytes(data)
    options = Options(board="unix", **options)
    report = compile_model(folder / f"model{suffix}", folder / "net.rcb", options)
    values = sum(each[0] * each[1] * each[2] for each in (e["shape"] for e in report["layers"]))
    if report["macs_executed"] + 4 * values > RUN_MACS:
        return "compiled"
    check(folder / "net.rcb")  # in CPython, every access is checked
    return "ran"


def fuzz_tflite(rng, folder):
    return compile_and_run(
        mutated(tflite_source(rng.randrange(4 * SOURCES)), rng), ".tflite", folder
    )


def fuzz_onnx(rng, folder):
    data, samples = onnx_source(rng.randrange(4 * SOURCES), folder)
    return compile_and_run(mutated(data, rng), ".onnx", folder, calibrate=samples)


def fuzz_bundle(rng, folder):
    """Any change must be refused. Half the cases mend the header, to get past its checksum."""
    original = bundle_source(rng.randrange(SOURCES), folder)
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


def main(kind, first, count):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGPROF, _out_of_time)
    warnings.simplefilter("error", RuntimeWarning)
    fuzz, totals = globals()[f"fuzz_{kind}"], Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + count):
            signal.setitimer(signal.ITIMER_PROF, CASE_SECONDS)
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


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
