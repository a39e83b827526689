"""Teams."""

import sys
from collections.abc import Sequence
from typing import Literal, NoReturn

from . import _native as native
from ._calls import Array, Calls
from ._objects import ObjectCalls


class Team(ObjectCalls):
    """An ordered set of ranks, as an MPI communicator is. All make the same collective calls on it, in one order."""

    __slots__ = ("__weakref__", "rank", "size", "start")

    def __init__(self, team: native.Team) -> None:
        super().__init__(team, False)
        self.rank: int = team.rank
        self.size: int = team.size
        self.start: Calls[native.Request, native.Request] = Calls(team, True)
        """The non-blocking forms: `request = team.start.allreduce(data)`."""

    def __repr__(self) -> str:
        return f"<allhands.Team: rank {self.rank} of {self.size}>"

    def exact_sum(self, terms: Array) -> float:
        """The sum of all ranks' float64 `terms`, rounded once. It does not depend on how they are spread over ranks."""
        return self._team.exact_sum(terms, None)

    def exact_dot(self, left: Array, right: Array) -> float:
        """The sum of all ranks' products `left[i] * right[i]`, rounded once."""
        return self._team.exact_sum(left, memoryview(right))

    def duplicate(self) -> "Team":
        """A team of the same ranks, whose calls are independent of this one's."""
        return Team(self._team.duplicate())

    def split(self, colour: int | None, key: int = 0) -> "Team | None":
        """A team for each colour, ordered by key and then by rank. A rank whose colour is None gets none."""
        team = self._team.split(colour, key)
        return None if team is None else Team(team)

    def split_by(self, level: Literal["node", "package", "cache"]) -> "Team":
        """The ranks that share that level of the machine with this one."""
        return Team(self._team.split_by(level))

    def subset(self, ranks: Sequence[int]) -> "Team | None":
        """A team of the listed ranks, in that order. All give the same list, and one that is not in it gets none."""
        team = self._team.subset(ranks)
        return None if team is None else Team(team)

    def grid(self, sizes: Sequence[int], periodic: Sequence[bool]) -> "Team":
        """The same ranks on a grid, in row-major order. Each axis gives a rank its lower neighbour, then its upper."""
        return Team(self._team.grid(sizes, periodic))

    def graph(self, sources: Sequence[int | None], destinations: Sequence[int | None]) -> "Team":
        """The same ranks on a graph, of which each gives its own edges."""
        return Team(self._team.graph(sources, destinations))

    @property
    def sources(self) -> list[int | None]:
        """On a grid or a graph, the ranks that this one receives from. None is beyond an edge."""
        return self._team.neighbourhood()[0]

    @property
    def destinations(self) -> list[int | None]:
        """On a grid or a graph, the ranks that this one sends to."""
        return self._team.neighbourhood()[1]

    @property
    def coordinates(self) -> list[int] | None:
        """This rank's place, on a grid."""
        return self._team.neighbourhood()[2]

    def agree(self, succeeded: bool) -> bool:
        """Whether every rank took part and had `succeeded`. All survivors get one answer, even on a failed team."""
        return self._team.agree(bool(succeeded))

    def shrink(self) -> tuple["Team", list[int]]:
        """A team of the survivors in their present order, and the ranks of this one that are lost. This one fails."""
        team, lost = self._team.shrink()
        return Team(team), lost

    def set_name(self, name: str) -> None:
        """Sets what this rank's errors call the team."""
        self._team.set_name(name)

    def set_timeout(self, seconds: float) -> None:
        """Sets how long this team's calls may stand still on this rank, in place of `ALLHANDS_TIMEOUT`."""
        self._team.set_timeout(seconds)

    def free(self) -> None:
        """Frees the team, and waits until all its ranks have. One that is merely dropped is freed without a wait."""
        self._team.free()

    def abort(self, status: int = 1) -> NoReturn:
        """Ends every rank of the job at once."""
        sys.stdout.flush()
        sys.stderr.flush()
        self._team.abort(status)
