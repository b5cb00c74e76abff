"""Train lesson 19's detector on scenes of the shipped training digits, and export it to ONNX.

    python data/models/train_detector.py data/models/detector.onnx

It needs PyTorch, and takes about three minutes on one CPU core. Each cell of an 8-pixel grid
proposes a box, and every cell near a digit's centre is taught to find it. So a digit gets several
boxes, as in YOLO, and they have to be thinned by non-maximum suppression.
"""

import sys

import numpy as np
import onnx
import torch
from torch import nn
from torch.nn import functional

from trtlab.zoo.digit_data import load_digits
from trtlab.zoo.scenes import SIDE, STRIDE, Scene, scatter

STEPS, BATCH = 4500, 16
TRAINING_SIDE = 80  # small pages are quicker, and a net of convolutions takes any size
REACH = 9.5  # a cell this many pixels from a digit's centre should find it
LAYERS = ((16, 2), (32, 2), (32, 1), (48, 2), (56, 1), (64, 1))  # (width, stride)


def cell_centres(side: int) -> torch.Tensor:
    """The x and y of each cell, row by row."""
    steps = torch.arange(0, side, STRIDE) + STRIDE / 2
    return torch.cartesian_prod(steps, steps).flip(1)


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers, before = [], 1
        for width, stride in LAYERS:
            layers += [nn.Conv2d(before, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)]
            layers.append(nn.ReLU())
            before = width
        self.body = nn.Sequential(*layers)
        self.box, self.score, self.label = (nn.Conv2d(before, n, 1) for n in (4, 1, 10))
        nn.init.constant_(self.score.bias, -2)  # most cells see no digit
        self.box.bias.data = torch.tensor([-1.5, -1.5, 1.5, 1.5])

    def propose(self, image: torch.Tensor, centres: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """For each cell: a box, the logit of its score, and the logits of the ten digits."""
        features, cells = self.body(image), centres.shape[0]
        offsets = self.box(features).reshape(-1, 4, cells).transpose(1, 2)
        boxes = offsets * STRIDE + torch.cat([centres, centres], 1)
        scores = self.score(features).reshape(-1, cells)
        return boxes, scores, self.label(features).reshape(-1, 10, cells)

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, ...]:
        boxes, scores, logits = self.propose(image, CENTRES)
        return boxes, scores.sigmoid(), logits.argmax(1).int()


CENTRES = cell_centres(SIDE)


def targets(scene: Scene, centres: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each cell: the nearest digit's box and label, and the score to learn, 0 if it is far."""
    if not len(scene.labels):
        return np.zeros((len(centres), 4)), np.zeros(len(centres), int), np.zeros(len(centres))
    middles = (scene.boxes[:, :2] + scene.boxes[:, 2:]) / 2
    distances = np.linalg.norm(centres[:, None] - middles, axis=2)
    nearest, distance = distances.argmin(1), distances.min(1)
    scores = np.where(distance < REACH, 1 - 0.5 * (distance / REACH) ** 2, 0)
    return scene.boxes[nearest], scene.labels[nearest], scores


def train(net: Detector) -> None:
    digits, random = load_digits("training"), np.random.default_rng(0)
    centres = cell_centres(TRAINING_SIDE)
    optimizer = torch.optim.AdamW(net.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=STEPS)
    net.to(memory_format=torch.channels_last)
    for step in range(STEPS):
        scenes = [scatter(digits, n, random, TRAINING_SIDE) for n in random.integers(0, 8, BATCH)]
        wanted = zip(*(targets(scene, centres.numpy()) for scene in scenes), strict=True)
        true_boxes, labels, true_scores = (torch.from_numpy(np.stack(x)) for x in wanted)
        images = torch.from_numpy(np.concatenate([scene.image for scene in scenes]))
        boxes, scores, logits = net.propose(images, centres)
        near = true_scores > 0
        loss = (
            5 * functional.binary_cross_entropy_with_logits(scores, true_scores.float())
            + functional.l1_loss(boxes[near], true_boxes[near].float()) / 4
            + functional.cross_entropy(logits.transpose(1, 2)[near], labels[near])
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 250 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    net.to(memory_format=torch.contiguous_format).eval()


def export(net: Detector, path: str) -> None:
    outputs = ["boxes", "scores", "labels"]
    torch.onnx.export(
        net,
        (torch.zeros(2, 1, SIDE, SIDE),),
        path,
        input_names=["image"],
        output_names=outputs,
        dynamic_axes={name: {0: "batch"} for name in ["image", *outputs]},
        opset_version=13,
        dynamo=False,
    )
    model = onnx.load(path)
    for output in model.graph.output:  # the exporter leaves every axis unknown
        for axis, size in zip(
            output.type.tensor_type.shape.dim[1:], (len(CENTRES), 4), strict=False
        ):
            axis.dim_value = size
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, path)


if __name__ == "__main__":
    torch.manual_seed(0)
    network = Detector()
    train(network)
    export(network, sys.argv[1])
