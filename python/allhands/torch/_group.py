"""A process group's life, and its messages."""

import atexit
import warnings
from collections import Counter
from typing import NoReturn

import torch
import torch.distributed as dist
from torch import Tensor

from .._calls import ANY
from .._job import leave
from .._team import Team
from ..errors import Error, _make
from ._tensors import region, source, target
from ._work import Completer, Work

BACKEND = "allhands"


class BaseGroup(dist.ProcessGroup):  # type: ignore[misc, unused-ignore]
    def __init__(self, team: Team, global_ranks: list[int] | None) -> None:
        """With `global_ranks`, the team is the world of a job that this group has to itself."""
        super().__init__(team.rank, team.size)  # type: ignore[call-overload, unused-ignore]
        self.team, self._global_ranks = team, global_ranks
        self._completer = Completer()
        self._name = self._description = ""
        self._opened: Counter[tuple[int, ...]] = Counter()
        self._coalesced: list[Work] | None = None
        atexit.register(self._completer.stop)

    def open_team(self, ranks: list[int]) -> Team:
        """A team of some of the group's ranks, in which only they take part."""
        self._opened[tuple(ranks)] += 1
        return Team(self.team._team.open(ranks, self._opened[tuple(ranks)], ""))

    # PyTorch keeps these in a group's C++ backends, and this one has none.
    def getBackendName(self) -> str:
        return BACKEND

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def shutdown(self) -> None:
        self._completer.stop()
        atexit.unregister(self._completer.stop)
        try:
            leave(self.team)
        except Error as error:
            # Programs destroy their groups on the way out of a failure, which this must not hide.
            warnings.warn(f"allhands: {self._explain(error)}", stacklevel=2)
        self._completer.join()

    def abort(self) -> None:
        self.team._team.give_up("the process group was aborted")
        leave(self.team, "the process group was aborted")
        self.shutdown()

    def _explain(self, error: Error) -> Error:
        """A job of some ranks numbers them from 0, where PyTorch's users know them by their global ranks."""
        if error.peer is None or self._global_ranks is None or self._global_ranks[error.peer] == error.peer:
            return error
        peer = self._global_ranks[error.peer]
        return _make(error.kind, f"{error} (rank {error.peer} of this group is global rank {peer})", peer)

    def _refuse_sizes(self, cause: str) -> NoReturn:
        """Other ranks' sizes may be right, and they would wait for this one."""
        self.team._team.give_up(cause)
        raise _make("argument", cause)

    def _work(self, results: list[Tensor], is_message: bool = False) -> Work:
        work = Work(results, None if is_message else self._completer, self._explain)
        if self._coalesced is not None:
            self._coalesced.append(work)
        return work

    def _start_coalescing(self, device: torch.device) -> None:
        self._coalesced = []

    def _end_coalescing(self, device: torch.device) -> Work:
        parts, self._coalesced = self._coalesced or [], None
        work = self._work([], is_message=True)
        work.requests += (request for part in parts for request in part.requests)
        work.steps += (part.wait for part in parts)
        return work

    def send(self, tensors: list[Tensor], rank: int, tag: int = 0) -> Work:
        (tensor,), work = tensors, self._work(tensors, is_message=True)
        work.requests.append(self.team.start.send(region(source(tensor)), rank, tag))
        return work

    def recv(self, tensors: list[Tensor], rank: int, tag: int = 0) -> Work:
        (tensor,), work = tensors, self._work(tensors, is_message=True)
        request = self.team.start.receive(region(target(tensor, work.steps)), rank, tag)

        def require_all() -> None:
            if (got := request.wait()) is not None and got.count != tensor.numel():
                cause = f"rank {got.rank} sent {got.count} elements, but the tensor for them has {tensor.numel()}"
                raise _make("mismatch", cause, dist.get_global_rank(self, got.rank))

        work.requests.append(request)
        work.steps.insert(0, require_all)
        return work

    def recv_anysource(self, tensors: list[Tensor], tag: int = 0) -> Work:
        return self.recv(tensors, ANY, tag)
