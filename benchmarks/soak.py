"""Right answers and flat GPU memory, over many calls and many runners. Use an idle GPU."""

import numpy as np

import trtlab
from trtlab.machine.gpu_memory import used_memory_mib
from trtlab.zoo.digit_engines import digit_plan


def main() -> None:
    plan, images = digit_plan(), trtlab.load_digits().images
    expected = trtlab.Reference(trtlab.DIGIT_MODEL).run_all(images)["logits"]
    random = np.random.default_rng(0)

    def call(runner: trtlab.Runner, count: int) -> None:
        rows = random.integers(0, len(images), count)
        trtlab.assert_close(runner(images[rows]), expected[rows], rtol=0, atol=0.1)

    for graph in (False, True):
        with trtlab.Runner(plan, cuda_graph=graph) as runner:
            memory = []
            call(runner, 256)
            for index in range(1, 10_001):
                call(runner, int(random.integers(1, 257)))
                if index % 2000 == 0:
                    memory.append(used_memory_mib())
        print(f"{runner.source}: 10,000 right calls, cuda_graph={graph}; MiB each 2,000: {memory}")
    memory = []
    for index in range(1, 101):
        with trtlab.Runner(plan, cuda_graph=index % 2 == 0) as runner:
            call(runner, 64)
        if index % 20 == 0:
            memory.append(used_memory_mib())
    print(f"100 runners opened and closed; MiB each 20: {memory}")


if __name__ == "__main__":
    main()
