"""A model's bytes in the other forms that projects keep: source code, and with metadata."""

import io
import zipfile

import flatbuffers
import numpy as np
import pytest


def _lines(model, spell, between=", ", end=",\n  "):
    rows = (model[at : at + 12] for at in range(0, len(model), 12))
    return end.join(between.join(map(spell, row)) for row in rows)


def xxd(model):
    body = _lines(model, "0x{:02x}".format)
    return f"unsigned char net[] = {{\n  {body}\n}};\nunsigned int net_len = {len(model)};\n"


def _sketch(model):
    body = _lines(model, "0X{:02X}".format, end=", // it's {fine}\r\n")
    return (
        '#include "a//b.h"\n/* old[] = { 0x1c, 0, 0, 0, 0x54, 0x46, 0x4c, 0x33, 0 }; */\n'
        "const byte pins[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};\n"
        f"alignas(8) const uint8_t net[{len(model)}] PROGMEM =\n{{ {body},\n}};\nvoid loop() {{}}"
    )


SPELLINGS = {
    "xxd": xxd,
    "xxd from a pipe": lambda model: _lines(model, "0x{:02x}".format),
    "sketch": _sketch,
    "short hex": lambda model: f"const char net[] = {{{_lines(model, hex, ' ,')}}};",
    "signed": lambda model: f"int8_t net[] = {{{str(np.frombuffer(model, 'i1').tolist())[1:-1]}}};",
    "C string": lambda model: (
        'char net[] =\n"' + _lines(model, "\\{:03o}".format, "", '"\n"') + '";'
    ),
    "Python list": lambda model: f"# the model's bytes\nnet = bytearray({list(model)})\n",
    "Python bytes": lambda model: f"net = {model!r}\n",
}


def with_metadata(model, labels, mean, std, damage=bytes):
    """Adds TFLite Metadata. `damage` changes its flatbuffer first."""
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
    builder = flatbuffers.Builder()

    def table(offsets, small=None):
        builder.StartObject(8)
        for field, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(field, offset, 0)
        for field, value in (small or {}).items():
            builder.PrependUint8Slot(field, value, 0)
        return builder.EndObject()

    def one(offset):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    numbers = [builder.CreateNumpyVector(np.array(each, "<f4")) for each in (mean, std)]
    unit = table({1: table(dict(enumerate(numbers)))}, {0: 1})
    file = table({0: builder.CreateString("names.txt")}, {2: 2})
    graph = table({2: one(table({4: one(unit)})), 3: one(table({6: one(file)}))})
    builder.Finish(table({3: one(graph)}), b"M001")

    whole = schema.ModelT.InitFromPackedBuf(model)
    buffer, entry = schema.BufferT(), schema.MetadataT()
    buffer.data = np.frombuffer(damage(bytes(builder.Output())), np.uint8)
    entry.name, entry.buffer = "TFLITE_METADATA", len(whole.buffers)
    whole.buffers, whole.metadata = [*whole.buffers, buffer], [entry]
    builder = flatbuffers.Builder()
    builder.Finish(whole.Pack(builder), b"TFL3")
    packed = io.BytesIO(builder.Output())
    with zipfile.ZipFile(packed, "a") as archive:
        archive.writestr(zipfile.ZipInfo("names.txt"), labels)
    return packed.getvalue()


def in_floats(last, is_hybrid=False):
    """Turns an int8 flow's tensors into floats. A hybrid one keeps its int8 weights."""
    for tensor in last.writer.tensors:
        is_hybrid_weight = is_hybrid and tensor.data and tensor.dtype == "int8"
        if np.size(tensor.scale) and not is_hybrid_weight:
            if tensor.data:
                values = np.frombuffer(tensor.data, tensor.dtype).reshape(tensor.shape)
                tensor.data = (values * np.mean(tensor.scale)).astype(np.float32).tobytes()
            tensor.dtype, tensor.scale = "float32", ()
    return last
