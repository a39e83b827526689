"""Every call's result, in both forms."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pytest
from jobs import PRETEND_NODES, on_ranks
from numpy.testing import assert_array_equal as same

import allhands

OPERATORS = {"sum": np.add, "product": np.multiply, "min": np.minimum, "max": np.maximum}
ON_INTEGERS = {"bitand": np.bitwise_and, "bitor": np.bitwise_or, "bitxor": np.bitwise_xor}
LOGICAL = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}


def values(rank: int, count: int, dtype: Any = float) -> np.ndarray:
    numbers = np.random.default_rng([rank, count]).integers(0, 5, (2, count))
    return (numbers[0] + 1j * numbers[1] if np.dtype(dtype).kind == "c" else numbers[0]).astype(dtype)


def forms(team: allhands.Team) -> list[Callable[..., Any]]:
    return [
        lambda name, *given, **named: getattr(team, name)(*given, **named),
        lambda name, *given, **named: getattr(team.start, name)(*given, **named).wait(),
    ]


def reductions(team: allhands.Team, call: Callable[..., Any], count: int) -> None:
    rank, size, root = team.rank, team.size, team.size - 1
    everyone = [values(other, count) for other in range(size)]
    for name, expected in [
        ("allreduce", sum(everyone)),
        ("reduce", sum(everyone) if rank == 0 else None),
        ("scan", sum(everyone[: rank + 1])),
        ("exscan", sum(everyone[:rank]) if rank else None),
    ]:
        data, out = everyone[rank].copy(), np.full(count, -1.0)
        call(name, data, out=out)
        same(data, everyone[rank])
        same(out, -1 if expected is None else expected)
        call(name, data)
        same(data, everyone[rank] if expected is None else expected)
    call("reduce", data := everyone[rank].copy(), "max", root)
    same(data, np.max(everyone, axis=0) if rank == root else everyone[rank])

    call("reduce_scatter_block", values(rank, size * count), out := np.empty(count))
    same(out, sum(values(other, size * count) for other in range(size)).reshape(size, count)[rank])
    counts = np.arange(size) * count
    call("reduce_scatter", values(rank, sum(counts)), out := np.empty(counts[rank]), counts)
    same(out, np.split(sum(values(other, sum(counts)) for other in range(size)), counts.cumsum())[rank])


def movements(team: allhands.Team, call: Callable[..., Any], count: int) -> None:
    rank, size, root = team.rank, team.size, team.size - 1
    call("barrier")
    call("bcast", data := values(rank, count), root)
    same(data, values(root, count))
    for suffix, counts in [("", [count] * size), ("v", [count * other for other in range(size)])]:
        own, whole = values(rank, counts[rank]), np.concatenate([values(*each) for each in enumerate(counts)])
        listed = [counts] if suffix else []
        call("allgather" + suffix, own, out := np.empty_like(whole), *listed)
        same(out, whole)
        out[:] = -1
        out[sum(counts[:rank]) :][: len(own)] = own
        call("allgather" + suffix, None, out, *listed)
        same(out, whole)
        call("gather" + suffix, own, out := np.empty_like(whole) if rank == root else None, *listed, root)
        same(out, whole if rank == root else None)
        call("scatter" + suffix, whole if rank == root else None, out := np.empty_like(own), *listed, root)
        same(out, own)
    call("allgatherv", np.array([rank]), out := np.full(2 * size, -1), [1] * size, displacements=range(1, 2 * size, 2))
    same(out, [number for other in range(size) for number in (-1, other)])

    call("alltoall", data := values(rank, size * count), out := np.empty(size * count))
    same(out, np.concatenate([values(other, size * count).reshape(size, count)[rank] for other in range(size)]))
    call("alltoall", None, data)
    same(data, out)
    sent, received = [count * other for other in range(size)], [count * rank] * size
    call("alltoallv", np.full(sum(sent), rank), out := np.empty(sum(received), int), sent, received)
    same(out, np.repeat(range(size), count * rank))


def neighbours(ring: allhands.Team, call: Callable[..., Any]) -> None:
    left, right = (ring.rank - 1) % ring.size, (ring.rank + 1) % ring.size
    assert (ring.sources, ring.destinations, ring.coordinates) == ([left, right], [left, right], [ring.rank])
    own, out = np.array([ring.rank]), np.empty(2, int)
    call("neighbor_allgather", own, out)
    same(out, [left, right])
    call("neighbor_allgatherv", own, out, [1, 1], displacements=[1, 0])
    same(out, [right, left])
    call("neighbor_alltoall", np.array([ring.rank, -ring.rank]), out)
    same(out, [-left, right])
    call("neighbor_alltoallv", own, out[:1], [0, 1], [1, 0])
    same(out, [left, right])


def messages(team: allhands.Team, call: Callable[..., Any], count: int) -> None:
    left, right = (team.rank - 1) % team.size, (team.rank + 1) % team.size
    got = call("exchange", values(team.rank, count), right, out := np.empty(count + 1), left, 7)
    assert (got.rank, got.tag, got.count) == (left, 7, count)
    same(out[:count], values(left, count))
    request = team.start.receive(out, allhands.ANY, 8)
    call("send", values(team.rank + 1, count), right, 8)
    assert request.wait().rank == left and request.test()
    same(out[:count], values(left + 1, count))
    request = team.start.send(out[:count].copy(), right, 9)
    assert team.probe(left) == call("receive", out)
    request.wait()
    assert call("exchange", out, None, out, None) is None


def every_call() -> None:
    world = allhands.init()
    ring = world.grid([world.size], [True])
    for call in forms(world):
        for count in (0, 1, 3, 40_000):
            reductions(world, call, count)
            movements(world, call, count)
            messages(world, call, count)
    for call in forms(ring):
        neighbours(ring, call)
    for dtype in map(np.dtype, "bhilqBHILQefdFD?"):
        operators = {"c": dict(list(OPERATORS.items())[:2]), "f": OPERATORS, "b": LOGICAL}
        for op, function in operators.get(dtype.kind, OPERATORS | ON_INTEGERS | LOGICAL).items():
            world.allreduce(data := values(world.rank, 9, dtype), op)
            if world.size > 1:
                same(data, reduce(function, (values(other, 9, dtype) for other in range(world.size))).astype(dtype))
    located = np.array([(-world.rank, world.rank)], np.dtype([("value", "f8"), ("index", "i4")], align=True))
    world.allreduce(located, "minloc")
    assert located.item() == (1 - world.size, world.size - 1)


@pytest.mark.parametrize("ranks, variables", [(1, {}), (2, {}), (3, {}), (3, PRETEND_NODES)])
def test_every_call(ranks: int, variables: dict[str, str]) -> None:
    on_ranks(every_call, ranks, variables)


def objects_teams_and_sums() -> None:
    world = allhands.init()
    rank, mine = world.rank, {"rank": "x" * 30_000 * world.rank}
    everyone = [{"rank": "x" * 30_000 * other} for other in range(3)]
    assert allhands.init() is world
    assert world.bcast_object(mine, 2) == everyone[2]
    assert world.allgather_object(mine) == everyone
    assert world.gather_object(mine, 1) == (everyone if rank == 1 else None)
    assert world.scatter_object(everyone if rank == 1 else None, 1) == mine
    assert world.alltoall_object([(rank, other) for other in range(3)]) == [(other, rank) for other in range(3)]
    assert world.sparse_exchange_object({0: mine} if rank else {}) == (
        {} if rank else dict(list(enumerate(everyone))[1:])
    )
    assert world.try_probe(tag=5) is None
    world.barrier()
    if rank:
        world.send_object(mine, 0, 5)
    else:
        assert [world.receive_object(2), world.receive_object()] == [everyone[2], everyone[1]]

    odd, node, pair = world.split(rank % 2, -rank), world.split_by("node"), world.subset([2, 0])
    assert odd.allgather_object(rank) == ([1] if rank == 1 else [2, 0])
    assert node.size == 3 and world.split(None) is None
    assert pair is None if rank == 1 else pair.allgather_object(rank) == [2, 0]
    star = world.graph([1, 2] if rank == 0 else [], [0] if rank else [])
    star.neighbor_allgather(np.array([rank]), out := np.empty(len(star.sources), int))
    same(out, star.sources)
    (twin := world.duplicate()).free()
    with pytest.raises(allhands.ArgumentError, match="freed"):
        twin.barrier()

    terms = np.random.default_rng(0).standard_normal(300) * 10.0 ** np.arange(-150, 150)
    assert world.exact_sum(terms[rank::3].copy()) == math.fsum(terms)
    assert world.exact_dot(np.array([1e100, 1.0, -1e100]), np.full(3, 2.0)) == 6
    allhands.finalize()
    with pytest.raises(allhands.ArgumentError):
        world.barrier()


def test_objects_teams_and_sums() -> None:
    on_ranks(objects_teams_and_sums, 3)
