"""Waits beside threads, signals and failures."""

import os
import signal
import threading
import time

import numpy as np
import pytest
from jobs import DONE, PRETEND_NODES, allhands_run, launch, on_ranks, succeed

import allhands


def press_control_c_soon() -> None:
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()


def threads() -> None:
    world = allhands.init()
    # Each rank's receive ends only if its peer's other thread runs meanwhile, and is no deadlock however long it takes.
    threading.Timer(1.5, world.send, (b"x", 1 - world.rank)).start()
    assert world.receive(bytearray(1), 1 - world.rank).count == 1

    def sums(team: allhands.Team) -> None:
        for step in range(200):
            team.allreduce(data := np.full(1 + step * 20, step))
            totals.append(data[-1] - 2 * step)

    totals: list[int] = []
    workers = [threading.Thread(target=sums, args=(world.duplicate(),)) for _ in range(3)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]
    assert totals == [0] * 600


def test_waits_release_the_gil() -> None:
    on_ranks(threads, 2)


def interrupted() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    world = allhands.init()
    first, second = world.duplicate(), world.duplicate()
    data = np.ones(1)
    if world.rank == 1:
        world.receive_object()
        world.allreduce(data)
        for team in first, second:
            with pytest.raises(allhands.LostError, match="interrupted"):
                while True:
                    team.barrier()
        with pytest.raises(allhands.LostError, match="interrupted"):
            world.receive(data, 0)
        return
    request = world.start.allreduce(data)
    with pytest.raises(TimeoutError):
        request.wait(0.01)
    assert not request.test()
    for wait in [request.wait, lambda: world.receive(np.ones(1)), world.probe, first.barrier, second.duplicate]:
        with pytest.raises(KeyboardInterrupt):
            press_control_c_soon()
            wait()
    never = world.start.receive(np.ones(1))
    world.send_object("go on", 1)
    assert allhands.wait_any([never, request]) == 1 and data[0] == 2
    with pytest.raises(KeyboardInterrupt):
        press_control_c_soon()
        world.agree(True)


def test_waits_answer_control_c() -> None:
    job = launch(allhands_run(2), interrupted)
    assert (job.returncode, job.stdout.count(DONE)) == (0, 2)


def failures() -> None:
    world = allhands.init()
    differing, slow = world.duplicate(), world.duplicate()
    with pytest.raises(allhands.MismatchError, match="2 x f64") as raised:
        differing.allreduce(np.ones(2 + world.rank))
    assert raised.value.kind == "mismatch" and raised.value.peer in (0, 1)
    with pytest.raises(allhands.DeadlockError):
        world.receive(np.ones(1), 1 - world.rank)
    slow.set_timeout(0.2)
    if world.rank == 0:
        for wait in lambda: slow.receive(np.ones(1), 1), slow.barrier:
            with pytest.raises(allhands.TimedOutError, match="after 0.2 s.*the team's timeout") as raised:
                wait()
            assert raised.value.peer == 1
    world.barrier()


def test_errors_carry_the_kind_and_the_peer() -> None:
    job = launch(allhands_run(2), failures)
    assert (job.returncode, job.stdout.count(DONE)) == (0, 2)


def late_for_shrink() -> None:
    team = allhands.init()
    team.set_timeout(0.2)
    if team.rank == 1:
        signal.pause()
    assert team.shrink()[1] == [1]
    team.abort(7)


def test_the_teams_timeout_limits_shrink() -> None:
    assert launch(allhands_run(2), late_for_shrink).returncode == 7


def survivors() -> None:
    team = allhands.init()
    team.barrier()
    if team.rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(allhands.LostError) as raised:
        team.allreduce(np.ones(1))
    assert (raised.value.kind, raised.value.peer) == ("lost", 1)
    assert not team.agree(True)
    living, lost = team.shrink()
    assert lost == [1] and living.allgather_object(team.rank) == [0, 2] and living.agree(True)


@pytest.mark.parametrize("variables", [{}, PRETEND_NODES])
def test_survivors_shrink(variables: dict[str, str]) -> None:
    assert launch(allhands_run(3, "--keep-going"), survivors, variables).stdout.count(DONE) == 2


def uncaught() -> None:
    world = allhands.init()
    if world.rank == 1:
        raise KeyError("my own slip")
    with pytest.raises(allhands.LostError, match="my own slip"):
        world.barrier()


def test_an_uncaught_exception_reaches_the_other_ranks() -> None:
    assert launch(allhands_run(2, "--keep-going"), uncaught).stdout.count(DONE) == 1


def overlap() -> None:
    world = allhands.init(progress=True)
    request = world.start.allreduce(data := np.ones(10**6))
    while (data != 2).any():
        time.sleep(0.01)
    request.wait()


def test_a_progress_thread_finishes_calls_alone() -> None:
    succeed(allhands_run(2), overlap, 2)
