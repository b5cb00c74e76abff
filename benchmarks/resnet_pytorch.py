"""Export ResNet-18 with random weights, or time it in PyTorch. It needs torch and torchvision.

python benchmarks/resnet_pytorch.py export resnet18.onnx
python benchmarks/resnet_pytorch.py time > pytorch.json
"""

import json
import statistics
import sys
import time

import torch
import torchvision


@torch.inference_mode()
def eager_ms(net: torch.nn.Module, batch: int) -> float:
    x = torch.rand(batch, 3, 224, 224, device="cuda").half().to(memory_format=torch.channels_last)
    times = []
    for _ in range(250):
        began = time.perf_counter()
        net(x)
        torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times[50:])


if __name__ == "__main__":
    torch.manual_seed(0)
    resnet = torchvision.models.resnet18().eval()
    if sys.argv[1] == "export":
        names = {"input_names": ["image"], "output_names": ["logits"]}
        axes = {"image": {0: "batch"}, "logits": {0: "batch"}}
        example = (torch.rand(1, 3, 224, 224),)
        torch.onnx.export(
            resnet, example, sys.argv[2], dynamic_axes=axes, opset_version=13, dynamo=False, **names
        )
    else:
        torch.backends.cudnn.benchmark = True
        resnet = resnet.cuda().half().to(memory_format=torch.channels_last)
        print(
            json.dumps({"version": torch.__version__, **{b: eager_ms(resnet, b) for b in (1, 128)}})
        )
