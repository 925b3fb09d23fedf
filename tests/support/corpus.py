"""Other people's models and frames, which tests read from outside the project."""

import os
from pathlib import Path

import numpy as np
import pytest

from rowcast_tools.frontend.tflite import import_tflite
from support import ROOT

SMALL_MODELS = (
    "emlearn_mnist_int8",
    "tinymaix_mnist_resnet",
    "tflm_micro_speech",
    "mlperf_ad_int8",
)
MODELS = (
    *SMALL_MODELS,
    "mlperf_kws_int8",
    "tflm_person_detect",
    "mlperf_vww_int8",
    "mlperf_resnet8_int8",
    "openmv_fomo_face_detection",
    "ei_mask_2020",
)
LARGE_MODELS = ("mcunet_vww", "mcunet_detection", "tflm_pytorch_mbv2_nchw")


def folder(name):
    root = Path(os.environ.get("ROWCAST_CORPUS") or ROOT.parent / "shared")
    if not (root / name).is_dir():
        pytest.skip(
            "The corpus is missing: set ROWCAST_CORPUS to a folder with models/ and frames/"
        )
    return root / name


def model_path(name):
    path = folder("models") / f"{name}.tflite"
    if not path.is_file():
        pytest.skip(f"The corpus lacks {path.name}: add it to {path.parent}")
    return path


def frame_paths(side):
    """Each file is a square 8-bit grey frame, stored row by row with no header."""
    return sorted(folder("frames").glob(f"gray{side}_*.raw"))


def frames_for(model):
    """Returns real frames as input tensors for an int8 model. Some sizes have none."""
    shape = import_tflite(model).graph.input.shape
    if len(shape) != 4 or shape[1] != shape[2]:
        return []
    greys = (np.fromfile(path, np.uint8).reshape(*shape[:3], 1) for path in frame_paths(shape[1]))
    return [(grey ^ 0x80).view(np.int8).repeat(shape[3], axis=3) for grey in greys]
