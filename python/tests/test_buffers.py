"""An array works or raises, is never misread, and stays alive while it is in flight."""

import array
import ctypes
import gc
import mmap
import os
import weakref

import numpy as np
import pytest
from jobs import PRETEND_NODES, on_ranks
from numpy.testing import assert_array_equal as same

import allhands

VIEWS = [np.s_[:, 1], np.s_[::2, 1::3], np.s_[1:-1, 1:-1]]


def other_buffers() -> None:
    world = allhands.init()
    for data in array.array("i", [2]), (ctypes.c_long * 1)(2), bytearray([2]), memoryview(array.array("d", [2])):
        world.allreduce(data)
        assert data[0] == 2 * world.size
    world.allreduce(scalar := np.array(1.5))
    world.allreduce(np.float64(1.5), out=(number := ctypes.c_double()))
    assert scalar == number.value == 1.5 * world.size
    world.bcast(b"text" if world.rank == 0 else (mapped := mmap.mmap(-1, 4)))
    assert world.rank == 0 or mapped[:] == b"text"

    records = np.zeros(5, [("Owner", "U3"), ("mass", "f8"), ("flag", "u1")])
    records["mass"], records["Owner"] = world.rank + 1, str(world.rank)
    world.bcast(records["mass"], 1)
    assert records[4].item() == (str(world.rank), 2, 0)
    world.bcast(records)
    assert records[4].item() == ("0", 2, 0)

    for side in (6, 300):
        matrix = [np.arange(side * side).reshape(side, side) + 10**6 * rank for rank in range(world.size)]
        for view in VIEWS:
            own, expected = matrix[world.rank].copy(), matrix[world.rank].copy()
            world.allgather(own[view], out := np.empty((world.size, *own[view].shape), int, order="F"))
            same(out, [each[view] for each in matrix])
            expected[view] = matrix[1][view]
            world.start.bcast(own[view], 1).wait()
            same(own, expected)
        own, right, left = matrix[world.rank].copy(), (world.rank + 1) % world.size, (world.rank - 1) % world.size
        world.exchange(own[:, 1], right, own[:, 0], left)
        same(own[:, 0], matrix[left][:, 1])
        world.bcast(data := np.asfortranarray(matrix[0]) if world.rank == 0 else np.empty_like(own))
        same(data, matrix[0])


@pytest.mark.parametrize("variables", [{}, PRETEND_NODES])
def test_other_buffers(variables: dict[str, str]) -> None:
    on_ranks(other_buffers, 3, variables)


def refusals() -> None:
    world = allhands.init()
    data, frozen = np.ones(4), np.frombuffer(bytes(32))
    for words, call in [
        ("read-only", lambda: world.allreduce(frozen)),
        ("read-only", lambda: world.start.receive(frozen)),
        ("read-only", lambda: world.bcast(frozen, 1 - world.rank)),
        ("not contiguous", lambda: world.allreduce(data[::2])),
        ("not contiguous", lambda: world.allreduce(np.ones((2, 2), order="F"))),
        ("not contiguous", lambda: world.exact_sum(data[::2])),
        ("backwards", lambda: world.bcast(data[::-1])),
        ("overlap", lambda: world.send(np.broadcast_to(data, (2, 4)), 0)),
        ("overlap", lambda: world.allreduce(data[:3], out=data[1:])),
        ("overlap", lambda: world.allgather(data[1::2], data)),
        ("not aligned", lambda: world.allreduce(np.frombuffer(bytearray(17), offset=1))),
        ("byte order", lambda: world.allreduce(data.astype(data.dtype.newbyteorder()))),
        ("objects", lambda: world.bcast(data.astype(object))),
        ("objects", lambda: world.bcast(np.zeros(1, [("a", "f8"), ("b", "O")]))),
        ("no array", lambda: world.allreduce([1.0])),
        ("no array", lambda: world.bcast(np.zeros(1, "M8[s]"))),
        ("is None", lambda: world.allreduce(None)),
        ("is None", lambda: world.allgather(data, None)),
        ("f64, but out holds i64", lambda: world.allreduce(data, out=np.ones(4, int))),
        ("takes f64", lambda: world.exact_sum(np.ones(2, "f4"))),
        ("no operator reduces", lambda: world.allreduce(np.array(["a"]))),
        ("sum of bools", lambda: world.allreduce(np.ones(1, bool))),
        ("bitand", lambda: world.allreduce(data, "bitand")),
        ("choose from sum", lambda: world.allreduce(data, "mean")),
        ("does not fit", lambda: world.allreduce(data, out=np.ones(5))),
        ("equal blocks", lambda: world.alltoall(np.ones(3), np.ones(3))),
        ("too short", lambda: world.allgatherv(data, np.ones(7), [4, 4])),
        ("counts", lambda: world.allgatherv(data, np.ones(8), [4])),
        ("counts", lambda: world.gatherv(data, np.ones(8), root=world.rank)),
        ("ranks 0 to 1", lambda: world.bcast(data, -1)),
        ("rank is -1", lambda: world.receive(data, -1)),
        ("cannot be ANY", lambda: world.send(data, allhands.ANY)),
        ("1 objects", lambda: world.alltoall_object([0])),
    ]:
        with pytest.raises(allhands.ArgumentError, match=words):
            call()
    if (child := os.fork()) == 0:
        try:
            world.barrier()
        except allhands.ArgumentError:
            os._exit(0)
        os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    world.allreduce(data, " Sum")
    same(data, 2)

    world.send(np.ones(2, "f4"), 1 - world.rank)
    with pytest.raises(allhands.MismatchError, match="f32"):
        world.receive(np.ones(2, "i4"))


def test_refusals_leave_the_team_sound() -> None:
    on_ranks(refusals, 2)


def dropped_in_flight() -> None:
    world = allhands.init()
    side = world.duplicate()
    if world.rank == 1:
        side.barrier()
        world.allreduce(total := np.ones(10**6))
        world.receive(got := np.empty(10**6))
        same(total, 3)
        same(got, 5)
        side.barrier()
        return
    arrays = [np.full(10**6, 2.0), np.full(10**6, 5.0)]
    watchers = [weakref.ref(each) for each in arrays]
    world.start.allreduce(arrays.pop(0))
    world.start.send(arrays.pop(), 1)
    request = world.start.receive(room := bytearray(8))
    gc.collect()
    assert all(watcher() is not None for watcher in watchers)
    with pytest.raises(BufferError):
        room.clear()
    assert request.cancel() and request.wait() is None
    room.clear()
    side.barrier()
    side.barrier()
    while any(watcher() is not None for watcher in watchers):
        world.start.send(room, None).wait()
        world.try_probe()


def test_arrays_in_flight_stay_alive_and_no_longer() -> None:
    on_ranks(dropped_in_flight, 2)
