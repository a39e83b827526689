"""The calls on any object that can be pickled."""

import pickle
from array import array
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeVar

from . import _native as native
from ._calls import ANY, Calls
from .errors import _make

T = TypeVar("T")


def _pickled(value: object) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def _unpickled(data: bytearray, lengths: Sequence[int]) -> list[Any]:
    view = memoryview(data)
    return [pickle.loads(view[start:end]) for start, end in pairwise(accumulate(lengths, initial=0))]


class ObjectCalls(Calls[None, native.Received | None]):
    """Each collective here is two of the team's: one for the pickles' lengths, and one for the pickles."""

    __slots__ = ()

    def _lengths(self) -> "array[int]":
        return array("q", [0]) * self._team.size

    def _one_for_each(self, values: Sequence[object] | None) -> tuple[bytes, "array[int]"]:
        if values is None or len(values) != self._team.size:
            given = "no" if values is None else len(values)
            raise _make("argument", f"there are {given} objects, but the team has {self._team.size} ranks")
        pickles = [_pickled(value) for value in values]
        return b"".join(pickles), array("q", map(len, pickles))

    def bcast_object(self, value: Any = None, root: int = 0) -> Any:
        """Returns the root's `value`."""
        data = _pickled(value) if self._team.rank == root else b""
        self.bcast(length := array("q", [len(data)]), root)
        if data:
            self.bcast(data, root)
            return value
        self.bcast(room := bytearray(length[0]), root)
        return pickle.loads(room)

    def gather_object(self, value: T, root: int = 0) -> list[T] | None:
        """Returns each rank's `value` on the root, and None elsewhere."""
        data, lengths = _pickled(value), self._lengths()
        self.gather(array("q", [len(data)]), lengths, root)
        self.gatherv(data, room := bytearray(sum(lengths)), lengths, root)
        return _unpickled(room, lengths) if self._team.rank == root else None

    def allgather_object(self, value: T) -> list[T]:
        """Returns each rank's `value`."""
        data, lengths = _pickled(value), self._lengths()
        self.allgather(array("q", [len(data)]), lengths)
        self.allgatherv(data, room := bytearray(sum(lengths)), lengths)
        return _unpickled(room, lengths)

    def scatter_object(self, values: Sequence[Any] | None = None, root: int = 0) -> Any:
        """Returns this rank's one of the root's `values`."""
        data, lengths = self._one_for_each(values) if self._team.rank == root else (None, None)
        self.scatter(lengths, length := array("q", [0]), root)
        self.scatterv(data, room := bytearray(length[0]), lengths, root)
        return pickle.loads(room)

    def alltoall_object(self, values: Sequence[T]) -> list[T]:
        """Sends each rank its one of `values`, and returns what each rank has sent here."""
        data, sent = self._one_for_each(values)
        self.alltoall(sent, lengths := self._lengths())
        self.alltoallv(data, room := bytearray(sum(lengths)), sent, lengths)
        return _unpickled(room, lengths)

    def sparse_exchange_object(self, values: Mapping[int, T]) -> dict[int, T]:
        """Sends each value to the rank that is its key, and returns those sent here, by their senders.

        Every rank calls it, and none needs to know who will send to it.
        """
        received = self._team.sparse_exchange([(rank, _pickled(value)) for rank, value in values.items()])
        return {rank: pickle.loads(data) for rank, data in received}

    def send_object(self, value: object, to: int, tag: int = 0) -> None:
        """Sends `value` to a rank."""
        self.send(_pickled(value), to, tag)

    def receive_object(self, source: int = ANY, tag: int = ANY) -> Any:
        """Returns the oldest object with this tag from a rank. `probe` tells beforehand whose it will be."""
        message = self.probe(source, tag)
        self.receive(room := bytearray(message.count), message.rank, message.tag)
        return pickle.loads(room)

    def probe(self, source: int = ANY, tag: int = ANY) -> native.Received:
        """Waits for a message that a receive with these arguments would take, and leaves it to be received."""
        message = self._team.probe(source, tag, True)
        assert message is not None
        return message

    def try_probe(self, source: int = ANY, tag: int = ANY) -> native.Received | None:
        """The same if such a message has arrived."""
        return self._team.probe(source, tag, False)
