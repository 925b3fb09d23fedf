"""Trains the two-stage demo's networks: one finds digits in a frame, and one reads a cut-out.

    pip install -e '.[train]'
    cd host_tools && python -m model_making.train_two_stage

It takes under two minutes on one core. The frames are MNIST digits pasted on generated clutter.
"""

from __future__ import annotations

import json
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from torch import nn
from torch.nn import functional

from . import train_demo
from .flow import Flow
from .train_demo import CREDIT, DATA, SEED, SIDE, Digits, as_array

FRAME = (160, 120)
FINDER_INPUT = (64, 48)
CELL = 8
ANCHOR = 14  # in the finder's pixels
NEAR = 0.2  # of a cell
DIGIT_SIDES = (26, 46)
SCENES = 2500
SHOWN_SCENES = 4
STEPS = 2000
BATCH = 32
# Inputs, outputs and stride of each 3x3 convolution.
BLOCKS = ((1, 8, 2), (8, 16, 2), (16, 24, 2), (24, 24, 1))


class Scene(NamedTuple):
    picture: Image.Image
    objects: list[tuple[int, float, float, int]]  # the digit, its middle and its side


def new_scene(digits: Digits, rng: np.random.Generator) -> Scene:
    shade = Image.fromarray(rng.integers(0, 110, (3, 4), np.uint8))
    picture = shade.resize(FRAME, Image.Resampling.BICUBIC)
    for _ in range(3):
        ends = rng.integers(-20, 180, 4).tolist()
        ImageDraw.Draw(picture).line(ends, int(rng.integers(0, 140)), int(rng.integers(1, 4)))
    objects: list[tuple[int, float, float, int]] = []
    for index in rng.integers(len(digits.labels), size=5):
        side = int(rng.integers(*DIGIT_SIDES))
        left, top = (int(rng.integers(length - side)) for length in FRAME)
        x, y = left + side / 2, top + side / 2
        if all(max(abs(x - u), abs(y - v)) > 0.45 * (side + other) for _, u, v, other in objects):
            ink = Image.fromarray(digits.frames[index]).resize((side, side))
            picture.paste(int(rng.integers(180, 256)), (left, top), ink)
            objects.append((int(digits.labels[index]), x, y, side))
    noisy = np.asarray(picture) + rng.normal(0, 4, FRAME[::-1])
    return Scene(Image.fromarray(noisy.clip(0, 255).astype(np.uint8)), objects)


def cut_outs(scenes: list[Scene], rng: np.random.Generator) -> Digits:
    """Cuts out each object a little inaccurately, as the finder would."""
    frames, labels = [], []
    for picture, objects in scenes:
        for label, x, y, side in objects:
            x, y, size = rng.normal((x, y, side), 0.04 * side)
            box = (x - size / 2, y - size / 2, x + size / 2, y + size / 2)
            cut = picture.transform(
                (SIDE, SIDE), Image.Transform.EXTENT, box, Image.Resampling.BILINEAR
            )
            frames.append(np.asarray(cut))
            labels.append(label)
    return Digits(np.array(frames), np.array(labels, np.uint8))


def finder_data(scenes: list[Scene]) -> tuple[NDArray[np.float64], torch.Tensor]:
    """Returns the inputs and each cell's target: x, y, width, height, and 1 for an object."""
    shrink = FINDER_INPUT[0] / FRAME[0]
    targets = torch.zeros(len(scenes), FINDER_INPUT[1] // CELL, FINDER_INPUT[0] // CELL, 5)
    for target, scene in zip(targets, scenes, strict=True):
        for _, x, y, side in scene.objects:
            x, y, size = x * shrink / CELL, y * shrink / CELL, side * shrink / ANCHOR
            # Near an edge both cells answer, or else neither would be sure.
            for column in {int(x - NEAR), int(x + NEAR)}:
                for row in {int(y - NEAR), int(y + NEAR)}:
                    target[row, column] = torch.tensor([x - column, y - row, size, size, 1])
    inputs = [scene.picture.resize(FINDER_INPUT, Image.Resampling.BOX) for scene in scenes]
    return np.array(inputs) / 255, targets


def train_finder(inputs: NDArray[np.float64], targets: torch.Tensor) -> nn.Sequential:
    """The finder ends as YOLOv5 does, with one anchor and no classes."""
    torch.manual_seed(SEED)
    torch.set_num_threads(1)
    blocks = (
        nn.Sequential(
            nn.ZeroPad2d((2 - stride, 1) * 2),  # TFLite's SAME padding, for even sides
            nn.Conv2d(channels, outputs, 3, stride, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
        )
        for channels, outputs, stride in BLOCKS
    )
    network = nn.Sequential(*blocks, nn.Conv2d(BLOCKS[-1][1], 5, 1))
    network = network.to(memory_format=torch.channels_last)
    images = torch.tensor(inputs, dtype=torch.float32)[:, None]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, STEPS)
    for batch in torch.randint(len(images), (STEPS, BATCH)):
        logits, wanted = network(images[batch]).permute(0, 2, 3, 1), targets[batch]
        present = wanted[..., 4] > 0
        doubled = 2 * logits[present].sigmoid()
        boxes = torch.cat([doubled[:, :2] - 0.5, doubled[:, 2:4] ** 2], 1)
        loss = functional.l1_loss(boxes, wanted[present][:, :4])
        loss += 3 * functional.binary_cross_entropy_with_logits(logits[..., 4], wanted[..., 4])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network.eval()


def quantised_finder(network: nn.Sequential, inputs: NDArray[np.float64]) -> bytes:
    flow = Flow.start(inputs[:, None, :, :, None], quantization=(1 / 255, -128))
    for (_, _, stride), block in zip(BLOCKS, network[:-1], strict=True):
        folded = nn.utils.fuse_conv_bn_eval(block[1], block[2])
        weights = as_array(folded.weight).transpose(0, 2, 3, 1)
        flow = flow.conv(weights, as_array(folded.bias), stride=stride, activation="RELU")
    weights = as_array(network[-1].weight).transpose(0, 2, 3, 1)
    # Empty cells have logits far below any that matter, and would coarsen the boxes.
    return flow.conv(weights, as_array(network[-1].bias), quantization=(1 / 32, 0)).to_bytes()


def main() -> None:
    rng = np.random.default_rng(SEED)
    training, held_out = train_demo.load_digits()
    scenes = [new_scene(training, rng) for _ in range(SCENES)]
    inputs, targets = finder_data(scenes)
    finder = quantised_finder(train_finder(inputs, targets), inputs[:64])
    (DATA / "finder.tflite").write_bytes(finder)
    cuts = cut_outs(scenes, rng).take(slice(len(training.labels)))
    reader = train_demo.quantised(train_demo.train(cuts), cuts.frames[:256])
    (DATA / "reader.tflite").write_bytes(reader)

    # The first scenes of held-out digits, whether or not the networks get them right.
    unseen = [new_scene(held_out, rng) for _ in range(300)]
    shown = unseen[:SHOWN_SCENES]
    np.savez_compressed(
        DATA / "two_stage_frames.npz", frames=np.array([each.picture for each in shown])
    )
    unseen_cuts = cut_outs(unseen, rng)
    facts = {
        **CREDIT,
        "objects": [each.objects for each in shown],
        "held_out_count": len(unseen_cuts.labels),
        "held_out_accuracy": train_demo.accuracy(DATA / "reader.tflite", unseen_cuts),
    }
    (DATA / "two_stage.json").write_text(json.dumps(facts) + "\n")
    print(facts)


if __name__ == "__main__":
    main()
