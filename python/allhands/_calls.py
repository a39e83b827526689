"""The collectives and messages on arrays, each stated once for both of its forms."""

from collections.abc import Sequence
from typing import Any, Final, Generic, Literal, TypeAlias, TypeVar, cast

from . import _native as native

# Anything with the buffer protocol. NumPy's own types do not show that protocol before Python 3.12.
Array: TypeAlias = Any
Counts: TypeAlias = Sequence[int]
Op: TypeAlias = Literal[
    "sum", "product", "min", "max", "and", "or", "xor", "bitand", "bitor", "bitxor", "minloc", "maxloc"
]
ANY: Final = native.Team.ANY
"""As the source or the tag of a receive or a probe: any."""

Done = TypeVar("Done")
Got = TypeVar("Got")


def _listed(counts: Counts | None, displacements: Counts | None) -> tuple[Counts, Counts | None] | None:
    return None if counts is None else (counts, displacements)


class Calls(Generic[Done, Got]):
    """The calls of a team. Those of `team` block, and those of `team.start` return a `Request`.

    Counts and displacements are in elements, in row-major order. An array that a rank has no use for may be None.
    """

    __slots__ = ("_collective", "_only_starts", "_team")

    def __init__(self, team: native.Team, only_starts: bool) -> None:
        self._team = team
        self._only_starts = only_starts
        self._collective = cast("native.Collective[Done]", team.collective)

    def barrier(self) -> Done:
        """Is over on no rank until every rank has entered it."""
        return self._collective(self._only_starts, native.BARRIER)

    def bcast(self, data: Array, root: int = 0) -> Done:
        """Copies the root's `data` over every other rank's."""
        return self._collective(self._only_starts, native.BCAST, data, None, "", root)

    def reduce(self, data: Array, op: Op = "sum", root: int = 0, *, out: Array = None) -> Done:
        """Combines all ranks' `data`, element by element, into the root's `data`, or into its `out`."""
        return self._collective(self._only_starts, native.REDUCE, data, out, op, root)

    def allreduce(self, data: Array, op: Op = "sum", *, out: Array = None) -> Done:
        """Combines all ranks' `data`, element by element, into every rank's `data`, or into its `out`."""
        return self._collective(self._only_starts, native.ALLREDUCE, data, out, op)

    def scan(self, data: Array, op: Op = "sum", *, out: Array = None) -> Done:
        """Gives each rank the combination of the `data` of all ranks up to and including itself."""
        return self._collective(self._only_starts, native.SCAN, data, out, op)

    def exscan(self, data: Array, op: Op = "sum", *, out: Array = None) -> Done:
        """Gives each rank the combination of the `data` of all ranks before it. Rank 0's arrays are untouched."""
        return self._collective(self._only_starts, native.EXSCAN, data, out, op)

    def reduce_scatter_block(self, data: Array, out: Array, op: Op = "sum") -> Done:
        """Combines all ranks' `data`, and gives each rank its equal share of the result."""
        return self._collective(self._only_starts, native.REDUCE_SCATTER_BLOCK, data, out, op)

    def reduce_scatter(self, data: Array, out: Array, counts: Counts, op: Op = "sum") -> Done:
        """Combines all ranks' `data`, and gives each rank as many elements of the result as `counts` says."""
        return self._collective(self._only_starts, native.REDUCE_SCATTER, data, out, op, 0, (counts, None))

    def gather(self, data: Array, out: Array = None, root: int = 0) -> Done:
        """Puts each rank's `data` in the root's `out`, in rank order. A root whose share is there gives no `data`."""
        return self._collective(self._only_starts, native.GATHER, data, out, "", root)

    def gatherv(
        self,
        data: Array,
        out: Array = None,
        counts: Counts | None = None,
        root: int = 0,
        *,
        displacements: Counts | None = None,
    ) -> Done:
        """The same with a count for each rank, which only the root needs."""
        blocks = _listed(counts, displacements)
        return self._collective(self._only_starts, native.GATHERV, data, out, "", root, None, blocks)

    def scatter(self, data: Array, out: Array, root: int = 0) -> Done:
        """Gives each rank its equal share of the root's `data`, in rank order."""
        return self._collective(self._only_starts, native.SCATTER, data, out, "", root)

    def scatterv(
        self,
        data: Array,
        out: Array,
        counts: Counts | None = None,
        root: int = 0,
        *,
        displacements: Counts | None = None,
    ) -> Done:
        """The same with a count for each rank, which only the root needs."""
        return self._collective(self._only_starts, native.SCATTERV, data, out, "", root, _listed(counts, displacements))

    def allgather(self, data: Array, out: Array) -> Done:
        """Puts each rank's `data` in every rank's `out`, in rank order. Without `data`, its share is in `out`."""
        return self._collective(self._only_starts, native.ALLGATHER, data, out)

    def allgatherv(self, data: Array, out: Array, counts: Counts, *, displacements: Counts | None = None) -> Done:
        """The same with a count for each rank."""
        return self._collective(self._only_starts, native.ALLGATHERV, data, out, "", 0, None, (counts, displacements))

    def alltoall(self, data: Array, out: Array) -> Done:
        """Sends share `j` of rank `i`'s `data` to be share `i` of rank `j`'s `out`. Without `data`, `out` is sent."""
        return self._collective(self._only_starts, native.ALLTOALL, data, out)

    def alltoallv(
        self,
        data: Array,
        out: Array,
        send_counts: Counts,
        receive_counts: Counts,
        *,
        send_displacements: Counts | None = None,
        receive_displacements: Counts | None = None,
    ) -> Done:
        """The same with a count for each rank, both ways."""
        sent, received = (send_counts, send_displacements), (receive_counts, receive_displacements)
        return self._collective(self._only_starts, native.ALLTOALLV, data, out, "", 0, sent, received)

    def neighbor_allgather(self, data: Array, out: Array) -> Done:
        """On a grid or a graph, sends `data` to every destination. Share `i` of `out` comes from source `i`."""
        return self._collective(self._only_starts, native.NEIGHBOR_ALLGATHER, data, out)

    def neighbor_allgatherv(
        self, data: Array, out: Array, counts: Counts, *, displacements: Counts | None = None
    ) -> Done:
        """The same with a count for each source."""
        blocks = counts, displacements
        return self._collective(self._only_starts, native.NEIGHBOR_ALLGATHERV, data, out, "", 0, None, blocks)

    def neighbor_alltoall(self, data: Array, out: Array) -> Done:
        """On a grid or a graph, sends share `j` of `data` to destination `j`. Share `i` of `out` is source `i`'s."""
        return self._collective(self._only_starts, native.NEIGHBOR_ALLTOALL, data, out)

    def neighbor_alltoallv(
        self,
        data: Array,
        out: Array,
        send_counts: Counts,
        receive_counts: Counts,
        *,
        send_displacements: Counts | None = None,
        receive_displacements: Counts | None = None,
    ) -> Done:
        """The same with a count for each destination and one for each source."""
        sent, received = (send_counts, send_displacements), (receive_counts, receive_displacements)
        return self._collective(self._only_starts, native.NEIGHBOR_ALLTOALLV, data, out, "", 0, sent, received)

    def send(self, data: Array, to: int | None, tag: int = 0) -> Done:
        """Sends `data` to a rank, or to nobody. A long message is over only once the rank has begun to receive it."""
        done: Done = self._team.message(self._only_starts, None if to is None else (data, to, tag), None)
        return done

    def receive(self, out: Array, source: int | None = ANY, tag: int = ANY) -> Got:
        """Receives the oldest message with this tag from a rank, or from nobody, into the start of `out`."""
        got: Got = self._team.message(self._only_starts, None, None if source is None else (out, source, tag))
        return got

    def exchange(self, data: Array, to: int | None, out: Array, source: int | None, tag: int = 0) -> Got:
        """Sends and receives at once, so that ranks which exchange cannot block each other."""
        send, receive = None if to is None else (data, to, tag), None if source is None else (out, source, tag)
        got: Got = self._team.message(self._only_starts, send, receive)
        return got
