"""Joining a job, and leaving it."""

import atexit
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Protocol

from . import _native
from ._team import Team
from .errors import Error, _make


class Communicator(Protocol):
    """What `init` uses of an mpi4py communicator."""

    def Get_rank(self) -> int: ...
    def Get_size(self) -> int: ...
    def allgather(self, mine: bytes, /) -> Sequence[bytes]: ...


# The world of each job that this process is in, oldest first.
_worlds: list[Team] = []
# The world of the launcher's job, and whether it has a progress thread.
_launched: tuple[Team, bool] | None = None


def init(communicator: Communicator | None = None, *, progress: bool = False) -> Team:
    """Joins a job, and returns the team of all its ranks.

    Without a `communicator` it is the launcher's job, and a second call returns the same team. With one of mpi4py's, it
    is a new job of that one's ranks. With `progress`, a thread advances started calls while the program computes.
    """
    global _launched
    if communicator is not None:
        return init_with(communicator.Get_rank(), communicator.Get_size(), communicator.allgather, progress=progress)
    if _launched is None:
        _launched = _join_launcher(progress), progress
    elif _launched[0] not in _worlds:
        raise _make("argument", "init was called after finalize, but a launcher serves a process only once")
    elif progress and not _launched[1]:
        raise _make("argument", "the job has started without a progress thread; give progress=True to the first init")
    return _launched[0]


def _join_launcher(progress: bool) -> Team:
    # A wait for the launcher runs no handlers, so Ctrl-C ends the process instead.
    is_main = threading.current_thread() is threading.main_thread()
    swaps = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if swaps:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        _worlds.append(Team(_native.join(progress)))
    finally:
        if swaps:
            signal.signal(signal.SIGINT, signal.default_int_handler)
    return _worlds[-1]


def init_with(rank: int, size: int, allgather: Callable[[bytes], Sequence[bytes]], *, progress: bool = False) -> Team:
    """Forms a job by the caller's own means. `allgather` takes this rank's bytes, and returns each rank's in order."""
    _worlds.append(world := Team(_native.join_with(rank, size, allgather, progress)))
    return world


def leave(world: Team, failure: str | None = None) -> None:
    if world in _worlds:
        _worlds.remove(world)
        world._team.finish(failure)


def finalize() -> None:
    """Leaves every job, once its other ranks do. It raises a failure that no call has. Python's exit does this too."""
    while _worlds:
        leave(_worlds[-1])


@atexit.register
def _at_exit() -> None:
    # An interactive interpreter keeps the last exception too, but goes on after it.
    uncaught = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    while _worlds:
        try:
            leave(_worlds[-1], None if uncaught is None else f"this rank ended with {uncaught!r}")
        except Error as error:
            print(f"allhands: {error}", file=sys.stderr)
