"""The default base, MobileNetV3-small at half width, as float ONNX built from its weights."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...errors import RowcastError
from ...frontend.floats.steps import Floats
from .onnx_writer import INPUT, OnnxGraph

NAME = "timm/mobilenetv3_small_050.lamb_in1k"
SIDE = 96
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_NORM_EPSILON = 1e-5
# Each stage's number of blocks, the stride of its first, and its activation.
_STAGES = ((2, 2, "Relu"), (3, 2, "HardSwish"), (2, 1, "HardSwish"), (3, 2, "HardSwish"))
# The old last layer only shows the quantiser what matters, so a few of its classes will do.
_EVERY_FEW_CLASSES = slice(None, None, 32)


def fetch_weights() -> Mapping[str, Floats]:
    """Downloads them once. After that they come from Hugging Face's cache, with no network."""
    try:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from safetensors.numpy import load_file
    except ModuleNotFoundError as error:
        raise RowcastError(
            f"The default base needs the package {error.name}. "
            "Install it with: pip install 'rowcast[hub]'. Or give --base a model of your own."
        ) from None
    try:
        cached = try_to_load_from_cache(NAME, "model.safetensors")
        return load_file(
            cached if isinstance(cached, str) else hf_hub_download(NAME, "model.safetensors")
        )
    except Exception as error:  # The hub passes on the errors of several libraries.
        cause = str(error).partition("\n")[0].rstrip(".")
        raise RowcastError(
            f"Cannot fetch the default base, {NAME}, from Hugging Face: {cause}. "
            "It needs the network once, for 6 MB. Or give --base a model of your own."
        ) from None


def mobilenet(weights: Mapping[str, Floats], side: int) -> bytes:
    graph = OnnxGraph()

    def convolve(source: str, name: str, norm: str = "", then: str = "", stride: int = 1) -> str:
        filters = weights[f"{name}.weight"]
        bias = weights[f"{norm or name}.bias"]
        if norm:
            gain = weights[f"{norm}.weight"] / np.sqrt(
                weights[f"{norm}.running_var"] + _NORM_EPSILON
            )
            filters = filters * gain[:, None, None, None]
            bias = bias - gain * weights[f"{norm}.running_mean"]
        pads, groups = [filters.shape[2] // 2] * 4, len(filters) if name.endswith("_dw") else 1
        graph.add(
            "Conv", name, source, filters, bias, strides=[stride] * 2, pads=pads, group=groups
        )
        return graph.add(then, f"{name}.act", name) if then else name

    def excite(source: str, name: str) -> str:
        if f"{name}.conv_reduce.bias" not in weights:
            return source
        means = graph.add("GlobalAveragePool", f"{name}.mean", source)
        gates = convolve(convolve(means, f"{name}.conv_reduce", then="Relu"), f"{name}.conv_expand")
        gates = graph.add("HardSigmoid", f"{name}.gate", gates, alpha=1 / 6, beta=0.5)
        return graph.add("Mul", name, source, gates)

    x = convolve(INPUT, "conv_stem", "bn1", "HardSwish", 2)
    x = excite(convolve(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1", "Relu", 2), "blocks.0.0.se")
    x = convolve(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2")
    for stage, (blocks, first_stride, activation) in enumerate(_STAGES, 1):
        for number in range(blocks):
            block, stride = f"blocks.{stage}.{number}", 1 if number else first_stride
            y = convolve(x, f"{block}.conv_pw", f"{block}.bn1", activation)
            y = convolve(y, f"{block}.conv_dw", f"{block}.bn2", activation, stride)
            y = convolve(excite(y, f"{block}.se"), f"{block}.conv_pwl", f"{block}.bn3")
            depth = weights[f"{block}.conv_pw.weight"].shape[1]
            keeps_shape = stride == 1 and depth == len(weights[f"{y}.weight"])
            x = graph.add("Add", block, x, y) if keeps_shape else y
    x = convolve(x, "blocks.5.0.conv", "blocks.5.0.bn1", "HardSwish")
    x = convolve(graph.add("GlobalAveragePool", "pool", x), "conv_head", then="HardSwish")
    head = [weights[f"classifier.{part}"][_EVERY_FEW_CLASSES] for part in ("weight", "bias")]
    x = graph.add("Gemm", "classifier", graph.add("Flatten", "features", x), *head, transB=1)
    return graph.file((1, 3, side, side), x, len(head[1]))
