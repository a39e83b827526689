"""Models that train or infer on a process group, and return their values."""

from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


def perceptron() -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(10, 24), nn.Tanh(), nn.Linear(24, 7)).double()


def train(model: nn.Module, seed: int) -> torch.Tensor:
    optimiser, generator = torch.optim.SGD(model.parameters(), lr=0.1), torch.Generator().manual_seed(seed)
    for _ in range(4):
        optimiser.zero_grad()
        model(torch.randn(6, 10, generator=generator).double()).square().mean().backward()
        optimiser.step()
    with torch.no_grad():
        return model(torch.eye(10).double()) + 0


def results(group: dist.ProcessGroup) -> dict[str, Any]:
    mesh, rank = DeviceMesh.from_group(group, "cpu"), group.rank()
    found = {}
    for name, options in {
        "ddp": {},
        "unused": {"find_unused_parameters": True},
        "buckets": {"bucket_cap_mb": 1e-4},
    }.items():
        found[name] = train(nn.parallel.DistributedDataParallel(perceptron(), process_group=group, **options), rank)
    power = powerSGD_hook.PowerSGDState(group, start_powerSGD_iter=2, min_compression_rate=0.5)
    for state, hook in (group, default_hooks.allreduce_hook), (power, powerSGD_hook.powerSGD_hook):
        model = nn.parallel.DistributedDataParallel(perceptron(), process_group=group)
        model.register_comm_hook(state, hook)
        found[hook.__name__] = train(model, rank)

    model = perceptron()
    for part in model[0], model[2], model:
        fully_shard(part, mesh=mesh)
    found["fully_shard"] = train(model, rank)
    found["fsdp"] = train(FullyShardedDataParallel(perceptron(), group, device_id=torch.device("cpu")), rank)
    found["tensor"] = train(parallelize_module(perceptron(), mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()}), 0)
    return found
