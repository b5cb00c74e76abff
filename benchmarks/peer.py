"""The peer: `torch.compile` in FP16, replayed as a CUDA graph. It needs torch, and not trtlab.

    python benchmarks/peer.py [resnet18:128 resnet18:1 minilm:32]

The networks have the real ones' layers and random weights. Inputs are on the GPU in the type and
layout that suit PyTorch best.
"""

import statistics
import sys

import torch
import torchvision
import transformers


def case(name: str, batch: int) -> tuple[torch.nn.Module, list[torch.Tensor]]:
    if name == "resnet18":
        layout = {"device": "cuda", "dtype": torch.half, "memory_format": torch.channels_last}
        images = torch.rand(batch, 3, 224, 224).to(**layout)
        return torchvision.models.resnet18().to(**layout), [images]
    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
    net = transformers.BertModel(transformers.BertConfig(**sizes), add_pooling_layer=False)
    ids = torch.randint(30000, (batch, 128), device="cuda")
    return net.cuda().half(), [ids, torch.ones_like(ids), torch.zeros_like(ids)]


def replay_ms(net: torch.nn.Module, inputs: list[torch.Tensor]) -> float:
    compiled, graph = torch.compile(net.eval(), dynamic=False), torch.cuda.CUDAGraph()
    with torch.inference_mode():
        for _ in range(3):
            compiled(*inputs)
        with torch.cuda.graph(graph):
            compiled(*inputs)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(600)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return statistics.median(events[n].elapsed_time(events[n + 1]) for n in range(200, 599))


if __name__ == "__main__":
    torch.backends.cudnn.benchmark = True
    print(f"PyTorch {torch.__version__}, {torch.cuda.get_device_name()}")
    for wanted in sys.argv[1:] or ("resnet18:128", "resnet18:1", "minilm:32"):
        model, _, size = wanted.partition(":")
        print(f"{wanted}: {replay_ms(*case(model, int(size))):.4f} ms", flush=True)
