"""Train the lessons' digit classifier on the shipped training digits, and export it to ONNX.

    python data/models/train.py data/models/digits.onnx

It needs PyTorch, and takes seconds on a GPU. The net is far wider than MNIST calls for: a
narrow one spends its time launching kernels, and then precision makes no difference to its speed.
"""

import sys
from collections import OrderedDict

import onnx
import torch
from torch import nn
from torch.nn import functional

from trtlab.zoo.digit_data import load_digits

EPOCHS, BATCH = 80, 100


def make_net(widths: tuple[int, ...] = (32, 128, 128, 128)) -> nn.Sequential:
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for n, (before, after) in enumerate(zip((1, *widths), widths, strict=False), start=1):
        layers[f"conv{n}"] = nn.Conv2d(before, after, 3, padding=1, bias=False)
        layers[f"norm{n}"] = nn.BatchNorm2d(after)  # the export folds it into the convolution
        layers[f"relu{n}"] = nn.ReLU()
        if n % 2 == 0:
            layers[f"pool{n // 2}"] = nn.MaxPool2d(2)
    layers["flatten"] = nn.Flatten()
    layers["dropout"] = nn.Dropout(0.3)
    layers["dense"] = nn.Linear(widths[-1] * 7 * 7, 10)
    return nn.Sequential(layers)


def distort(images: torch.Tensor) -> torch.Tensor:
    """Turn, stretch, shift and bend each digit a little: 3,500 are too few as they stand."""
    count, device = len(images), images.device
    affine = torch.eye(2, 3, device=device) + 0.36 * (torch.rand(count, 2, 3, device=device) - 0.5)
    grid = functional.affine_grid(affine, list(images.shape), align_corners=False)
    bend = 0.05 * torch.randn(count, 2, 4, 4, device=device)
    grid += functional.interpolate(bend, size=28, mode="bicubic").permute(0, 2, 3, 1)
    return functional.grid_sample(images, grid, align_corners=False)


def train(net: nn.Module) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    digits = load_digits("training")
    images, labels = (torch.from_numpy(x).to(device) for x in (digits.images, digits.labels))
    optimizer = torch.optim.AdamW(net.to(device).parameters(), weight_decay=0.05)
    steps = EPOCHS * len(images) // BATCH
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images), device=device).split(BATCH):
            optimizer.zero_grad()
            functional.cross_entropy(net(distort(images[batch])), labels[batch]).backward()
            optimizer.step()
            schedule.step()
    net.cpu().eval()


def export(net: nn.Module, path: str) -> None:
    torch.onnx.export(
        net,
        (torch.zeros(2, 1, 28, 28),),
        path,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=13,
        dynamo=False,
    )
    # The exporter's names, such as /conv1/Conv_output_0, would crowd every picture.
    model = onnx.load(path)
    names = {"logits": "logits"}
    for node in model.graph.node:
        node.name = node.name.split("/")[1]
        names.setdefault(node.output[0], f"{node.name}_out")
        names.update(
            zip(node.input[1:], (f"{node.name}.weight", f"{node.name}.bias"), strict=False)
        )
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names[node.output[0]]]
    for weight in model.graph.initializer:
        weight.name = names[weight.name]
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, path)


if __name__ == "__main__":
    torch.manual_seed(0)
    network = make_net()
    train(network)
    export(network, sys.argv[1])
