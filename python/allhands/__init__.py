"""Collectives and messages on NumPy arrays and other buffers.

    import allhands, numpy
    world = allhands.init()
    total = numpy.array([world.rank + 1.0])
    world.allreduce(total)

Start it with `allhands run -n 4 python program.py`, `srun` or `mpiexec`. For PyTorch, see `allhands.torch`.
"""

from ._calls import ANY, Calls, Op
from ._job import finalize, init, init_with
from ._native import VERSION, Received, Request, wait_any
from ._team import Team
from .errors import (
    ArgumentError,
    DeadlockError,
    Error,
    LostError,
    MismatchError,
    SettingError,
    TimedOutError,
    UnavailableError,
)

__version__ = VERSION
__all__ = [
    "ANY",
    "ArgumentError",
    "Calls",
    "DeadlockError",
    "Error",
    "LostError",
    "MismatchError",
    "Op",
    "Received",
    "Request",
    "SettingError",
    "Team",
    "TimedOutError",
    "UnavailableError",
    "finalize",
    "init",
    "init_with",
    "wait_any",
]
