"""Each call of torch.distributed, as a function that returns what it gave, so that two backends can be compared."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import Tensor
from torch.distributed import ReduceOp

NUMBERS = [
    torch.float32,
    torch.float64,
    torch.float16,
    torch.bfloat16,
    torch.int8,
    torch.uint8,
    torch.int32,
    torch.int64,
]


def values(*shape: int, dtype: torch.dtype = torch.float32, seed: int = 0) -> Tensor:
    """Small whole numbers, whose sums and products are exact in any order."""
    parts = torch.randint(0, 4, (2, *shape), generator=torch.Generator().manual_seed(100 * seed + dist.get_rank()))
    return (parts[0] + 1j * parts[1] if dtype.is_complex else parts[0]).to(dtype)


def reductions(group: dist.ProcessGroup) -> Iterator[tuple[str, Any]]:
    for dtype in [*NUMBERS, torch.bool, torch.complex64]:
        ops = [ReduceOp.SUM, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX, ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR]
        for op in ops[: 1 if dtype.is_complex else 4 if dtype.is_floating_point else None]:
            dist.all_reduce(data := values(7, dtype=dtype), op, group)
            yield f"all_reduce {dtype} {op}", data.view(torch.uint8) != 0 if dtype is torch.bool else data
    dist.all_reduce(data := values(6, 2).mul_(values(6, 2, seed=1) > 2).to_sparse(1), group=group)
    yield "sparse", data.to_dense()
    dist.all_reduce(data := torch.nn.Parameter(values(300, 200)), group=group)
    yield "a long parameter", data


def collectives(group: dist.ProcessGroup, dtype: torch.dtype, is_async: bool) -> Iterator[tuple[str, Any]]:
    rank, size, root = group.rank(), group.size(), dist.get_global_rank(group, group.size() - 1)
    make, is_root = partial(values, dtype=dtype), dist.get_rank() == root

    def call(function: Any, *given: Any, **named: Any) -> None:
        work = function(*given, **named, group=group, async_op=is_async)
        assert (work is not None) == is_async
        if is_async:
            work.wait()

    def several(*shape: int) -> list[Tensor]:
        return [make(*shape, seed=seed) for seed in range(size)]

    call(dist.barrier)
    call(dist.broadcast, data := make(2, 3), root)
    yield "broadcast", data
    call(dist.all_gather, outs := several(2, 3), make(2, 3))
    yield "all_gather", outs
    call(dist.all_gather_single, out := make(size * 2, 3), make(2, 3))
    yield "all_gather_single", out
    call(dist.all_gather_coalesced, outs := [[make(2), make(3)] for _ in range(size)], [make(2), make(3, seed=1)])
    yield "all_gather_coalesced", outs
    call(dist.scatter, out := make(4), several(4) if is_root else None, root)
    yield "scatter", out
    call(dist.all_to_all_single, out := make(2 * size, 3), make(2 * size, 3, seed=1))
    yield "all_to_all_single", out
    call(dist.all_to_all_single, out := make(rank * size, 2), make(sum(range(size)), 2), [rank] * size, [*range(size)])
    yield "all_to_all_single with splits", out
    if dtype.is_complex or dtype is torch.bool:
        return
    call(dist.gather, make(4), outs := several(4) if is_root else None, root)
    yield "gather", outs
    call(dist.reduce, data := make(5), root, ReduceOp.MAX)
    yield "reduce", data if is_root else None
    call(dist.all_reduce_coalesced, both := [make(2), make(3, 2)])
    yield "all_reduce_coalesced", both
    call(dist.reduce_scatter, out := make(4), several(4))
    yield "reduce_scatter", out
    call(dist.reduce_scatter_single, out := make(2, 3), make(2 * size, 3))
    yield "reduce_scatter_single", out


def others(group: dist.ProcessGroup) -> Iterator[tuple[str, Any]]:
    ranks, rank, size = dist.get_process_group_ranks(group), group.rank(), group.size()
    left, right, mine = ranks[rank - 1], ranks[(rank + 1) % size], {"rank": [rank] * rank}
    dist.all_gather_object(got := [None] * size, mine, group)
    yield "all_gather_object", repr(got)
    dist.gather_object(mine, got := [None] * size if rank == 0 else None, ranks[0], group)
    yield "gather_object", repr(got)
    dist.broadcast_object_list(got := [mine, rank], ranks[-1], group)
    yield "broadcast_object_list", repr(got)
    dist.scatter_object_list(got := [None], [*range(size)], ranks[0], group)
    yield "scatter_object_list", repr(got)
    if rank == 1:
        dist.send_object_list([mine], ranks[0], group)
        dist.send(values(3), ranks[0], group, tag=4)
    elif rank == 0:
        yield "recv_object_list", repr((dist.recv_object_list(got := [None], ranks[1], group), got))
        yield "recv from any", [dist.recv(out := values(3), None, group, tag=4), out]
    for count in (3, 100_000):
        out = values(count)
        both = [dist.P2POp(dist.isend, values(count, seed=1), right, group), dist.P2POp(dist.irecv, out, left, group)]
        assert all(work.wait() for work in dist.batch_isend_irecv(both))
        yield f"batch_isend_irecv {count}", out

    yield (
        "future",
        dist.all_reduce(values(3), group=group, async_op=True).get_future().then(lambda it: it.value()).wait(),
    )
    with dist._coalescing_manager(group):
        dist.all_reduce(first := values(2), group=group)
        dist.all_reduce(second := values(3), group=group)
    yield "coalescing", [first, second]
    yield "functional all_reduce", functional.all_reduce(values(3), "max", group) + 0
    yield "functional all_gather", functional.all_gather_single(values(2, 3), 0, group) + 0
    yield "functional reduce_scatter", functional.reduce_scatter_single(values(size, 3), "sum", 0, group) + 0
    yield "functional all_to_all", functional.all_to_all_single(values(size, 3), None, None, group) + 0
    yield "functional broadcast", functional.broadcast(values(3), 0, group) + 0


def results(group: dist.ProcessGroup) -> dict[str, Any]:
    found = dict(reductions(group)) | dict(others(group))
    for dtype in torch.float32, torch.bfloat16, torch.float16, torch.int64, torch.bool, torch.complex64:
        for is_async in False, True:
            found |= {f"{name} {dtype} {is_async}": it for name, it in collectives(group, dtype, is_async)}
    return found


def beyond_gloo(group: dist.ProcessGroup, gloo: dist.ProcessGroup) -> None:
    """What Gloo lacks or misreads, against what follows from everybody's tensors."""
    rank, size, same = group.rank(), group.size(), partial(torch.testing.assert_close, rtol=0, atol=0)

    def everyones(tensor: Tensor) -> list[Tensor]:
        dist.all_gather_object(found := [None] * size, tensor.clone(), gloo)
        return found

    for dtype in torch.float32, torch.float16, torch.bfloat16, torch.int8, torch.complex64:
        data = values(size, 4, dtype=dtype) * (20_000 if dtype is torch.float16 else 40)
        mean = (sum(it.to(torch.promote_types(dtype, torch.float32)) for it in everyones(data)) / size).to(dtype)
        dist.reduce_scatter_single(out := torch.empty_like(data[:1]), data, ReduceOp.AVG, group)
        torch.testing.assert_close(out[0], mean[rank])
        dist.all_reduce(data, ReduceOp.AVG, group, async_op=True).wait()
        torch.testing.assert_close(data, mean)

    expected, matrix = values(4, 6), values(4, 6)
    expected[:, ::2] = sum(everyones(matrix))[:, ::2]
    dist.all_reduce(matrix[:, ::2], group=group, async_op=True).wait()
    same(matrix, expected)
    matrix = values(size, 5)
    expected = torch.stack([it[other] for other, it in enumerate(everyones(matrix))])
    dist.all_gather_single(matrix, matrix[rank], group)
    same(matrix, expected)
    data = values(size) * 1j
    dist.reduce_scatter_single(out := torch.empty_like(data[:1]), data.conj(), group=group)
    same(out[0], -sum(everyones(data))[rank])
    dist.all_gather(outs := [torch.empty(other) for other in range(size)], values(rank), group)
    same(outs, everyones(values(rank)))
    dist.all_to_all(outs := [torch.empty(rank, 2) for _ in range(size)], [values(to, 2) for to in range(size)], group)
    same(outs, [it[rank] for it in map(list, zip(*(everyones(values(to, 2)) for to in range(size))))])
    dist.reduce_scatter(out := torch.empty(rank), [values(to) for to in range(size)], group=group)
    same(out, [sum(everyones(values(to))) for to in range(size)][rank])
    with torch.inference_mode():
        work = dist.all_gather(outs := [torch.empty(2) for _ in range(size)], values(2), group, async_op=True)
    work.wait()
    same(outs, everyones(values(2)))
