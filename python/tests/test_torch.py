"""The PyTorch backend, against Gloo in the same processes."""

import os
import signal
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import pytest
import torch
import torch.distributed as dist
import torch_calls
import torch_models
from jobs import DONE, PRETEND_NODES, allhands_run, launch, succeed, torchrun
from torch.distributed.device_mesh import init_device_mesh

import allhands.torch


def compare(ours: dict[str, Any], gloos: dict[str, Any], tolerance: float) -> None:
    assert ours.keys() == gloos.keys()
    for name, value in ours.items():
        if isinstance(value, str):
            assert value == gloos[name], name
        else:
            torch.testing.assert_close({name: value}, {name: gloos[name]}, rtol=tolerance, atol=tolerance)


def against_gloo() -> None:
    default = os.environ["DEFAULT_BACKEND"]
    dist.init_process_group(default)
    ours = dist.group.WORLD if default == "allhands" else dist.new_group(backend="allhands")
    gloo = dist.new_group(backend="gloo")
    compare(torch_calls.results(ours), torch_calls.results(gloo), 0)
    torch_calls.beyond_gloo(ours, gloo)
    compare(torch_models.results(ours), torch_models.results(gloo), 1e-12)

    ends = [0, dist.get_world_size() - 1]
    pair = [dist.new_group(ends, backend=backend) for backend in ("allhands", "gloo")]
    if dist.get_rank() in ends:
        compare(*(dict(torch_calls.others(group)) for group in pair), 0)
        dist.destroy_process_group(pair[0])
    if default == "allhands":
        mesh = init_device_mesh("cpu", (1, dist.get_world_size()), mesh_dim_names=("data", "tensor"))
        assert dist.get_backend(mesh.get_group("tensor")) == "allhands"
        dist.all_reduce(total := torch.ones(1), group=mesh.get_group("tensor"))
        assert total == dist.get_world_size()

    # Nothing here calls the backend until the whole result has arrived.
    work = dist.all_reduce(data := torch.ones(1 << 21), group=ours, async_op=True)
    while (data != dist.get_world_size()).any():
        time.sleep(0.01)
    work.wait()
    with pytest.raises(allhands.ArgumentError, match="only CPU tensors.*meta"):
        dist.all_reduce(torch.ones(1, device="meta"), group=ours)
    dist.destroy_process_group()


@pytest.mark.parametrize(
    "ranks, default, variables", [(2, "gloo", {}), (3, "allhands", {}), (3, "allhands", PRETEND_NODES)]
)
def test_against_gloo(ranks: int, default: str, variables: dict[str, str]) -> None:
    succeed(torchrun(ranks), against_gloo, ranks, {"DEFAULT_BACKEND": default, **variables})


def failures() -> None:
    # torchrun would end the survivors before they could raise, so `allhands run` starts these.
    rank = int(os.environ["PMI_RANK"])
    dist.init_process_group("allhands", f"file://{os.environ['STORE']}", rank=rank, world_size=3)
    odd = torch.ones(5 if rank == 2 else 4)
    for call in [
        lambda group: dist.all_reduce(odd, group=group),
        lambda group: dist.broadcast(odd, 0, group),
        lambda group: dist.reduce(odd, 0, group=group),
        lambda group: dist.all_gather_single(torch.ones(12), odd, group),
        lambda group: dist.all_reduce(odd, group=group, async_op=True).get_future().wait(),
    ]:
        with pytest.raises(RuntimeError, match="rank 2|needs \\[15\\]"):
            call(dist.new_group())

    hasty = dist.new_group(timeout=timedelta(seconds=0.3))
    if rank < 2:
        with pytest.raises(allhands.TimedOutError, match="Not entered.*rank 2"):
            dist.barrier(hasty)
    dist.barrier()

    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    loss, spare = model(torch.ones(2)).sum(), dist.new_group()
    dist.barrier(spare)
    if rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(RuntimeError, match="rank 1"):
        loss.backward()
    with pytest.raises(allhands.LostError) as raised:
        dist.all_reduce(odd[:1], group=spare)
    assert raised.value.peer == 1
    dist.destroy_process_group()


def test_failures_raise_on_every_rank(tmp_path: Path) -> None:
    job = launch(allhands_run(3, "--keep-going"), failures, {"STORE": str(tmp_path / "store")})
    assert job.stdout.count(DONE) == 2
