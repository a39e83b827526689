"""Giving each new process group a team."""

from itertools import count
from typing import Any

import torch.distributed as dist

from .._job import init_with
from ._collectives import Group
from ._group import BACKEND

__all__ = ["BACKEND", "make_group"]


def make_group(options: Any, _backend_options: object) -> Group:
    """Only the group's own ranks call this. Under a default group of ours, all groups share that one's job."""
    ranks, name = list(options.global_ranks_in_group), options.group_id
    default = dist.group.WORLD
    if isinstance(default, Group):
        group = Group(default.open_team(ranks), None)
    else:
        store, rank, size = options.store, options.group_rank, options.group_size
        # A group that is made again under the same name must not read the last one's keys.
        generation, rounds = (store.add("joined", 1) - 1) // size, count()

        def allgather(mine: bytes) -> list[bytes]:
            prefix = f"{generation}/{next(rounds)}"
            store.set(f"{prefix}/{rank}", mine)
            return [store.get(f"{prefix}/{other}") for other in range(size)]

        group = Group(init_with(rank, size, allgather, progress=True), ranks or list(range(size)))
    group.team.set_name(f"of process group {name}")
    group.team.set_timeout(options.timeout.total_seconds())
    return group
