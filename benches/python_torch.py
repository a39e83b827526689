"""The ranks of a torchrun job that times calls and steps of training on allhands and on Gloo, in alternating samples.

Rank 0 prints a line for each: its name, the median microseconds on each backend, and the median of the samples' ratios.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

import torch
import torch.distributed as dist
from torch import nn

import allhands.torch

SAMPLES, CALLS = 11, 10
Step = Callable[[], object]


def trainer(model: nn.Module, shape: tuple[int, ...], group: dist.ProcessGroup) -> Step:
    parallel = nn.parallel.DistributedDataParallel(model, process_group=group)
    optimiser, batch = torch.optim.SGD(parallel.parameters(), lr=1e-3), torch.randn(shape)

    def step() -> None:
        optimiser.zero_grad()
        parallel(batch).square().mean().backward()
        optimiser.step()

    return step


def steps(group: dist.ProcessGroup) -> Iterator[tuple[str, Step]]:
    for name, count in {"8 B": 2, "4 KiB": 1 << 10, "256 KiB": 1 << 16, "4 MiB": 1 << 20}.items():
        yield f"all_reduce of {name}", partial(dist.all_reduce, torch.zeros(count), group=group)
    part, whole = torch.zeros(1 << 16), torch.zeros(group.size() << 16)
    yield "all_gather of 256 KiB a rank", partial(dist.all_gather_single, whole, part, group=group)
    yield "reduce_scatter of 256 KiB a rank", partial(dist.reduce_scatter_single, part, whole, group=group)
    torch.manual_seed(0)
    perceptron = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    yield "a DDP step of a perceptron", trainer(perceptron, (32, 784), group)
    layers = (nn.TransformerEncoderLayer(128, 4, 512, dropout=0, batch_first=True) for _ in range(2))
    yield "a DDP step of a transformer", trainer(nn.Sequential(*layers), (4, 32, 128), group)


def main() -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    groups = [dist.new_group(backend=backend) for backend in (allhands.torch.BACKEND, "gloo")]
    for (name, our_step), (_, their_step) in zip(*map(steps, groups), strict=True):
        times = torch.zeros(1 + SAMPLES, 2, dtype=torch.float64)
        for sample in times:
            for side, step in enumerate((our_step, their_step)):
                dist.barrier(groups[0])
                start = time.perf_counter()
                for _ in range(CALLS):
                    step()
                sample[side] = (time.perf_counter() - start) * 1e6 / CALLS
        dist.all_reduce(times, dist.ReduceOp.MAX)
        # The first sample only warms up.
        ours, theirs = times[1:].T
        if dist.get_rank() == 0:
            print(name, *(f"{median(column.tolist()):.3f}" for column in (ours, theirs, theirs / ours)), sep=",")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
